"""A report as a list of sections, and its rendering as HTML and as text."""

import base64
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesev import __version__, plots
from bayesev.core.arrays import Array, require_probability
from bayesev.core.description import Description, Question
from bayesev.core.files import csv_bytes, write_whole
from bayesev.core.notes import Note
from bayesev.core.progress import progress
from bayesev.data.units import spoken_name
from bayesev.gev.law import period_variate
from bayesev.gev.result import GEVFit

PERIODS = (2, 5, 10, 20, 25, 50, 100, 200, 500, 1000)
PREDICTIVE = (
    "The predictive level, which hydrologists call the expected-probability level, allows for the "
    "uncertainty of the fit. It is passed as rarely as its period says, while the best estimate of "
    "a rare level is passed more often than that."
)


@dataclass(frozen=True)
class Options:
    """A question, with its defaults filled in."""

    ci_prob: float = 0.95
    periods: Sequence[float] = PERIODS
    at: Any = None
    versus: Any = None
    event: float | None = None
    event_period: float | None = None
    event_year: int | None = None
    is_attribution: bool = False

    @classmethod
    def of(cls, question: Question) -> Self:
        asked = {
            k: value
            for k, value in question._asdict().items()
            if value is not None and k != "title"
        }
        return cls(**asked, is_attribution=question.is_attribution)

    def __post_init__(self) -> None:
        require_probability(self.ci_prob, "ci_prob")

    @property
    def has_default_periods(self) -> bool:
        return self.periods is PERIODS

    @property
    def main_period(self) -> float:
        return 100.0 if 100 in np.atleast_1d(self.periods) else float(np.max(self.periods))

    @property
    def share(self) -> str:
        return f"{100 * self.ci_prob:g}%"


@dataclass(frozen=True)
class Picture:
    """A figure that is drawn only when the page is written."""

    draw: Callable[[], Any]
    caption: str

    def render(self) -> str:
        return base64.b64encode(plots.style.as_svg(self.draw)).decode()


type Item = str | list[str] | pd.DataFrame | Picture | Charts


@dataclass(frozen=True)
class Section:
    """One subject of a report: what stands under its heading, and what it adds to the opening."""

    heading: str
    # A function is called only when the page is written. Without items, the heading is left out.
    items: Sequence[Item | None] | Callable[[], Sequence[Item | None]] = ()
    answer: Sequence[str] = ()
    notes: Sequence[Note] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)  # the main numbers, for programs
    by_scenario: bool = False  # it is repeated for each of several scenarios
    # These belong to the first section of a report.
    title: str = ""
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # which the terminal shows too
    numbers: pd.DataFrame = field(default_factory=pd.DataFrame)  # that table's, unrounded
    units: str | None = None  # of those numbers

    def contents(self) -> list[Item]:
        items = self.items() if callable(self.items) else self.items
        return [item for item in items if item is not None]


def opening(sections: Sequence[Section]) -> Section:
    """Return the first section, with the sentences, notes and figures of all of them."""
    return replace(
        sections[0],
        answer=[sentence for each in sections for sentence in each.answer if sentence],
        notes=list({note.text: note for each in sections for note in each.notes}.values()),
        figures={key: value for each in sections for key, value in each.figures.items()},
    )


type Composer = Callable[[GEVFit, Options], list[Section]]


@dataclass(frozen=True)
class Page(Section):
    """A result's answer. ``str(page)`` is its text, and `figures` holds its main numbers."""

    sections: Sequence[Section] = ()

    def write(self, path: str | Path) -> None:
        """Write the page as HTML or, to a .csv path, its main table."""
        if Path(path).suffix.lower() == ".csv":
            return self.write_numbers(path)
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("bayesev.reporting", ""), autoescape=True, trim_blocks=True
        )
        environment.filters["unbroken"] = _unbroken
        environment.tests["picture"] = lambda item: isinstance(item, Picture)
        environment.tests["charts"] = lambda item: isinstance(item, Charts)
        environment.tests["table"] = lambda item: isinstance(item, pd.DataFrame)
        with progress("Drawing the page"):
            text = environment.get_template("page.html").render(page=self, version=__version__)
        write_whole(path, text.encode(errors="replace"))

    def write_numbers(self, path: str | Path) -> None:
        write_whole(path, self._csv())

    def advising_only(self, flags: Iterable[str]) -> Self:
        """Return the page without any advice that names other options than these."""
        known = set(flags)
        notes = [
            note
            if known >= set(re.findall(r"--[a-z-]+", note.advice))
            else replace(note, text=note.finding, advice="")
            for note in self.notes
        ]
        return replace(self, notes=notes)

    def _csv(self) -> bytes:
        table = self.numbers.assign(units=self.units) if self.units else self.numbers
        return csv_bytes(table, float_format="%.10g")

    @property
    def download(self) -> str | None:
        """Return the main table in base 64 for a link, unless it would swell the page."""
        return base64.b64encode(self._csv()).decode() if 0 < self.numbers.size < 50_000 else None

    def to_json(self) -> str:
        details = [vars(note) for note in self.notes]
        notes = {"notes": [note.text for note in self.notes], "note_details": details}
        return json.dumps({**self.figures, **notes}, allow_nan=False)

    def __str__(self) -> str:
        fill = textwrap.TextWrapper(100, break_on_hyphens=False).fill
        table = self.table.rename_axis(index=None, columns=self.table.index.name)
        parts = [
            fill(self.title),
            fill(" ".join(self.answer)),
            table.to_string() if len(table) else "",
        ]
        parts.append(
            "\n".join(
                fill(f"{'Warning' if note.severity == 'warning' else 'Note'}: {note}")
                for note in self.notes
            )
        )
        text = "\n\n".join(part for part in parts if part)
        # A name from the user's file must not steer their terminal.
        return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _unbroken(cell: Any) -> str:
    """Join an interval by non-breaking spaces, so that a narrow table wraps before it."""
    return str(cell).replace(" to ", "\xa0to\xa0").replace(" ± ", "\xa0±\xa0")


def finite(value: float) -> float | None:
    """Return the value, or None for NaN and infinity, which JSON lacks."""
    return float(value) if np.isfinite(value) else None


def triple(ends: Any) -> dict[str, float | None]:
    """Name a lower end, a median and an upper end for JSON."""
    return dict(zip(("lower", "median", "upper"), map(finite, ends)))


def with_units(text: str, units: str | None) -> str:
    """Append the units, if there are any.

    >>> with_units("772", "0.1 mm")
    '772 in units of 0.1 mm'
    """
    if not units:
        return text
    return f"{text} in units of {units}" if re.match(r"[\d.]+ ", units) else f"{text} {units}"


def title_of(subject: str, about: Description) -> str:
    """Return "subject of quantity at station", with the parts that are known."""
    name = spoken_name(about.quantity, about.units)
    title = f"{subject} of {name}" if name else subject
    return f"{title} at {about.station}" if about.station else title


# Small frequency curves, as the paths of SVG pictures.
#
# A page has one for each site, and matplotlib would take a minute over a thousand.

# Within the template's view of 200 by 140.
_LEFT = 42
_RIGHT = 196
_TOP = 6
_BOTTOM = 124
_PERIODS = 2, 10, 100, 500
_VARIATES = -1.0, 6.7  # at the left and the right edge
_MOST_DOTS = 150


class Chart(NamedTuple):
    title: str
    grid: str
    band: str
    curve: str
    dots: str
    periods: list[tuple[int, str]]  # the place and the text of each tick
    levels: list[tuple[int, str]]


@dataclass(frozen=True)
class Charts:
    """They are drawn only when the page is written."""

    each: Callable[[], Iterable[Chart]]
    caption: str


def chart(title: str, variates: Array, band: Array, record_variates: Array, record: Array) -> Chart:
    """Draw a band of levels against the Gumbel variate, with the record as dots."""
    essential = np.r_[band[1], record]
    low = essential.min()
    high = essential.max()
    # A wide band would flatten the curve, so it may run off the edge.
    margin = (high - low) / 2 or 1.0
    low = max(band.min(initial=low), low - margin)
    high = min(band.max(initial=high), high + margin)
    high = high if high > low else low + 1

    def across(values: Any) -> Array:
        return np.interp(values, _VARIATES, (_LEFT, _RIGHT)).round(1)

    def up(values: Any) -> Array:
        return np.interp(values, (low, high), (_BOTTOM, _TOP)).round(1)

    def path(x: Array, y: Array, step: str = "{:g} {:g} ") -> str:
        return "".join(map(step.format, across(x), up(y)))

    levels = plots.style.round_numbers(low, high)
    columns = across(period_variate(_PERIODS)).astype(int)
    rows = up(levels).astype(int)
    lines = [f"M{x} {_TOP}V{_BOTTOM}" for x in columns] + [f"M{_LEFT} {y}H{_RIGHT}" for y in rows]
    return Chart(
        title,
        "".join(lines),
        "M" + path(np.r_[variates, variates[::-1]], np.r_[band[0], band[2, ::-1]]),
        "M" + path(variates, band[1]),
        path(record_variates[-_MOST_DOTS:], record[-_MOST_DOTS:], "M{:.0f} {:.0f}h0"),
        list(zip(columns, map(str, _PERIODS))),
        [(row, f"{level + 0.0:g}") for row, level in zip(rows, levels)],
    )
