"""Show that long work is going on: on a terminal or in a notebook, and only once it is slow."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 1.0  # seconds
_SHOWN = threading.Lock()  # one display at a time: the outermost
_DISPLAYS: list["_Display"] = []  # which holds that one


class _Display:
    def __init__(self, text: str, total: float | None) -> None:
        self.text = text
        self.total = total
        self.done = 0.0
        self.bar: Any = None

    def start(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        self.bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self.bar.add_task(self.text, total=self.total, completed=int(self.done))
        self.bar.start()

    def advance(self, amount: float = 1.0) -> None:
        self.done += amount
        if self.bar is not None and self.bar.task_ids:
            self.bar.update(self.bar.task_ids[0], completed=self.done, description=self.text)


def _watched() -> bool:
    """Say whether the output goes to a notebook or a terminal."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress(text: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Show progress, and yield a function to call with the amount of `total` just done."""
    display = _Display(text, total)
    if not (_watched() and _SHOWN.acquire(blocking=False)):
        yield display.advance
        return
    timer = threading.Timer(_PATIENCE, display.start)
    timer.start()
    _DISPLAYS.append(display)
    try:
        yield display.advance
    finally:
        _DISPLAYS.clear()
        timer.cancel()
        timer.join()
        if display.bar is not None:
            display.bar.stop()
        _SHOWN.release()


def stage(text: str) -> None:
    """Say what the work that is on display has come to."""
    for display in _DISPLAYS:
        display.text = text
        display.advance(0)
