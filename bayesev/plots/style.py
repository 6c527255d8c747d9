"""What all figures share."""

import math
import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from io import BytesIO
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
POSTERIOR, LAPLACE, DATA, OTHER, BAND = "#0072b2", "#d55e00", "#222222", "#009e73", "#cfcfcf"
SEVERAL = [DATA, OTHER, "#cc79a7", "#e69f00", "#56b4e9"]
DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "color": DATA, "markersize": 3}

_FOR_A_PAGE = ContextVar("for_a_page", default=False)
# Matplotlib's settings are one set for the whole process, and pages need their own.
_SETTINGS_LOCK = threading.Lock()
# Text stays text, for the browser's fonts to show in any script.
_PAGE_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "bayesev"}


def as_svg(draw: Callable[[], Figure]) -> bytes:
    """A figure for a page: the same whatever the user's style, and unknown to pyplot."""
    token, buffer = _FOR_A_PAGE.set(True), BytesIO()
    try:
        with (
            _SETTINGS_LOCK,
            matplotlib.style.context(["default", _PAGE_SETTINGS]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw().savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    finally:
        _FOR_A_PAGE.reset(token)
    return buffer.getvalue()


def _new_figure(**options: Any) -> Figure:
    if _FOR_A_PAGE.get():
        return Figure(**options)
    import matplotlib.pyplot as plt

    return plt.figure(**options)


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.1, 2.9)
) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = math.ceil(count / columns)
    figure = _new_figure(
        figsize=(max(size[0] * columns, 4.6), size[1] * rows + 0.4),
        layout=ConstrainedLayoutEngine(hspace=0.06),
    )
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.ticklabel_format(scilimits=(-4, 7), useOffset=False)
    return figure, axes


def single(width: float = 7.5, height: float = 4.0) -> tuple[Figure, Axes]:
    figure, (ax,) = panels(1, size=(width, height))
    return figure, ax


def stacked(heights: list[float], unit: float) -> tuple[Figure, list[Axes]]:
    """Panels over one horizontal axis."""
    figure = _new_figure(figsize=(7.5, unit * sum(heights) + 0.6), layout="constrained")
    axes = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def log_axis(ax: Axes) -> None:
    """A logarithmic vertical axis with plain numbers."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 4, 5, 7)
    ax.yaxis.set_major_locator(LogLocator(subs=steps) if high > 2.5 * low else MaxNLocator(6))
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.yaxis.set_minor_locator(NullLocator())


def quantity_label(about: Any) -> str:
    """From a description, or from observations."""
    name, units = about.quantity or "level", about.units
    return literal(name, 36) + (f" ({literal(units, 16)})" if units and units not in name else "")


def legend_below(figure: Figure, ax: Axes, columns: int = 3) -> None:
    handles, labels = ax.get_legend_handles_labels()
    columns = columns if figure.get_figwidth() > 6 else min(columns, 2)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def literal(text: object, most: int = 50) -> str:
    """A user's text, kept from being read as mathematics."""
    short = "".join(c if c.isprintable() else " " for c in str(text))
    return (short if len(short) <= most else short[: most - 1] + "…").replace("$", r"\$")
