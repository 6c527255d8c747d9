"""What bayesev raises and warns, and how a message names an option for its reader."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class InputError(ValueError):
    """The data or the arguments cannot be used; the message names the cause."""

    def __init__(self, cause: str, advice: str = "") -> None:
        """`advice` is a further sentence, which a caller may leave out where it does not apply."""
        super().__init__(f"{cause}. {advice}" if advice else cause)
        self.cause = cause


class NoMLEError(InputError):
    """The likelihood has no interior maximum."""


class ImproperPosteriorError(InputError):
    """The posterior has infinite mass under this prior and these data."""


class SuspectValuesError(InputError):
    """A few values are implausible beside the rest; the message names them and the remedies."""


class TooFewValuesError(InputError):
    """The record has too few distinct values for this fit."""


class ReachesFloorError(InputError):
    """Events reach the least possible value, where they cannot be told apart."""


class UnreliableDrawsError(InputError):
    """No sampler could vouch for its draws. `idata` has those that were made, if any."""

    idata: Any = None


class BayesevWarning(UserWarning):
    """The result stands, but there is something that its user must know."""


_ON_COMMAND_LINE = ContextVar("on_command_line", default=False)

_OTHER_FLAGS = {"per_year": "--peaks-per-year", "random_seed": "--seed"}


@contextmanager
def on_command_line() -> Iterator[None]:
    """Spell options as command-line flags within this context."""
    token = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(token)


def either(python: str, command: str) -> str:
    """Pick the wording for Python or the command line, where more than a spelling differs."""
    return command if _ON_COMMAND_LINE.get() else python


def flag_of(name: str) -> str:
    """Return the command-line flag of an option."""
    return _OTHER_FLAGS.get(name) or f"--{name.replace('_', '-')}"


def option(name: str, value: object = None) -> str:
    """Spell an option for the current reader, with a value if one is given.

    >>> option("censor_below"), option("suspects", "keep"), option("minima", True)
    ('censor_below', 'suspects="keep"', 'minima=True')
    >>> with on_command_line():
    ...     option("censor_below"), option("suspects", "keep"), option("minima", True)
    ('--censor-below', '--suspects keep', '--minima')
    """
    flag = flag_of(name)
    if value is None:
        return either(name, flag)
    written = f'"{value}"' if isinstance(value, str) else value
    typed = flag if value is True else f"--no-{flag[2:]}" if value is False else f"{flag} {value}"
    return either(f"{name}={written}", typed)
