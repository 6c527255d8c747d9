"""The parts of a page that are intensity-duration-frequency (IDF) curves."""

from functools import partial
from typing import Any

import pandas as pd

from bayesev import plots
from bayesev.analysis import regions
from bayesev.core.formatting import listing, number
from bayesev.region.durations import SLIDING
from bayesev.reporting import levels
from bayesev.reporting.page import PREDICTIVE, Item, Picture, Section, with_units
from bayesev.reporting.region.subject import Subject

_FAR = 0.15  # of a duration's own depth
_WHOLE_STEPS = (
    "The totals are taken as they are. If they are over whole steps of a gauge, sliding totals are "
    "larger: the wettest 24 hours hold a seventh more than the wettest calendar day."
)


def sentences(subject: Subject) -> list[str]:
    """Say what is assumed of the totals and of warming, and where pooling moves a duration far."""
    about = subject.fit.about
    lines = [] if any(note.code == SLIDING for note in about.notes) else [_WHOLE_STEPS]
    if about.known_rate:
        lines.append(f"Each degree of warming is taken to add {100 * about.known_rate:g}%.")
    if not subject.is_gauged:
        return lines
    pooled, alone = (subject.rows[f"{subject.main_level}_{key}"] for key in ("pooled", "alone"))
    moved = [
        f"{name} from {number(alone[name])} to {number(pooled[name])}"
        for name in pooled.index[abs(pooled / alone - 1) > _FAR]
    ]
    text = f"The curve moves some depths far from their own records' estimates: {listing(moved)}."
    return [*lines, text] if moved else lines


def _units(subject: Subject) -> tuple[str | None, str]:
    """Return those of the depth and of the intensity."""
    units = subject.fit.about.units
    return units, f"{units}/h" if units else "per hour"


def main_intensity(subject: Subject, row: int) -> str:
    key = f"intensity_{subject.options.main_period:.10g}_pooled"
    lower, median, upper = subject.rows[[key + end for end in regions.ENDS]].iloc[row]
    return f"{number(median, upper - lower)} {_units(subject)[1]}"


def brief(subject: Subject) -> pd.DataFrame:
    units, per_hour = _units(subject)
    period = subject.options.main_period
    depth, intensity = (f"{name}_{period:.10g}" for name in ("level", "intensity"))
    return subject.table(
        {
            with_units(f"{period:g}-year depth", units and f"({units})"): subject.estimates(
                f"{depth}_pooled"
            ),
            "Predictive depth": subject.to_design_by(depth),
            f"Intensity ({per_hour})": subject.estimates(f"{intensity}_pooled"),
            "Predictive intensity": subject.to_design_by(intensity),
        }
    )


def sections(subject: Subject) -> list[Section]:
    """Return the sections with the depths and the intensities."""
    options = subject.options
    periods = subject.periods
    units, per_hour = _units(subject)
    shown = sorted({*periods[:: max(len(periods) // 3, 1)][:3], options.main_period})

    def draw(intensity: bool) -> Any:
        return plots.region.plot_durations(
            subject.fit, shown, options.ci_prob, at=options.at, intensity=intensity
        )

    parts = []
    for quantity, name, in_units in (
        ("level", "Depth", f" ({units})" if units else ""),
        ("intensity", "Intensity", f" ({per_hour})"),
    ):
        caption = f"{name} by duration and return period, with {options.share} intervals."
        curves = [Picture(partial(draw, quantity == "intensity"), caption)]
        items: list[Item] = [
            f"The best estimates{levels.where(options)}, by return period.",
            subject.by_period(subject.medians, quantity),
            *(curves if len(subject.rows) > 1 else []),
            f"The same with their {options.share} intervals.",
            subject.by_period(subject.pooled, quantity),
            PREDICTIVE if quantity == "level" else "The predictive intensities.",
            subject.by_period(subject.to_design_by, quantity),
        ]
        parts.append(Section(name + in_units, items, by_scenario=True))
    return parts
