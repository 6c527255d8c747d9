"""What the pages of an attribution share: its two climates, its event, and their wording."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayesev.data.covariates import year_standing_for
from bayesev.extremes import attribution
from bayesev.extremes.result import GEVFit
from bayesev.report import regression
from bayesev.report.page import Options, with_units
from bayesev.results.notes import Note, info
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import number
from bayesev.utils.spelling import either, option

_OPEN = 1e6  # a period or a ratio beyond this is only "over" it


class Climate(NamedTuple):
    values: dict[str, Any]  # of the covariates
    year: float | None  # if the user gave one that stands for them

    @classmethod
    def of(cls, fit: GEVFit, asked: Any, values: Mapping[str, Any]) -> Self:
        return cls(dict(values), year_standing_for(asked, fit.about.covariates))

    @property
    def covariates(self) -> str:
        return regression.climate(self.values)

    @property
    def label(self) -> str:
        return self.covariates if self.year is None else f"{self.year:g}'s climate"

    @property
    def phrase(self) -> str:
        return f"{'at' if self.year is None else 'in'} {self.label}"

    @property
    def notes(self) -> list[Note]:
        if self.year is None:
            return []
        return [info("climate", f"The climate of {self.year:g} is {self.covariates}.")]


def climates_of(fit: GEVFit, options: Options) -> tuple[Climate, Climate]:
    """Return the event's climate and the other."""
    if options.versus is None:
        raise InputError(f"an attribution needs the other climate, {option('versus')}")
    at = options.at
    if at is None and options.event_year is not None:
        at = {"year": options.event_year}
    now = fit.latest(at)
    then = fit.other_climate(options.versus, now)
    return Climate.of(fit, at, now), Climate.of(fit, options.versus, then)


def looking_ahead(
    ends: Mapping[str, Array], climates: tuple[Climate, Climate], options: Options, units: Any
) -> list[str]:
    """If the other climate was given as a warmer or a later one, say what changes towards it."""
    versus, at = options.versus, options.at or {"year": options.event_year}
    if not isinstance(versus, Mapping):
        return []
    year = at.get("year") if isinstance(at, Mapping) else None
    if not ((year is not None and versus.get("year", year) > year) or versus.get("change", 0) > 0):
        return []
    with np.errstate(divide="ignore"):
        times = in_words(1 / ends["probability_ratio"][::-1])
    shift = with_units(in_words(-ends["intensity_change"][::-1], True), units)
    return [
        f"Looking ahead, it is {times} times as likely {climates[1].phrase} as "
        f"{climates[0].phrase}, and an equally rare event changes by {shift}. The other figures "
        "look back from that climate."
    ]


def event_level(fit: GEVFit, options: Options) -> Any:
    """None if the event is given by its return period."""
    named = [each for each in (options.event, options.event_period) if each is not None]
    if len(named) > 1 or (not named and options.event_year is None):
        raise InputError(
            f"give the event by {option('event_year')}, or by one of "
            f"{either('event=', '--event-value')} and {option('event_period')}"
        )
    if named or options.event_year is None:
        return options.event
    return attribution.extreme_of_year(fit, options.event_year)


@np.errstate(all="ignore")
def draws_of(ratio: xr.DataArray, has_a_zero: bool) -> dict[str, xr.DataArray]:
    """Return the draws of each figure. A change in per cent needs values that have a true zero."""
    parts = ratio.reset_coords([n for n in attribution.Change._fields if n in ratio.coords])
    draws = {
        "return_period": 1 / parts["probability"],
        "return_period_versus": 1 / parts["probability_versus"],
        "probability_ratio": parts["probability_ratio"],
        "intensity_change": parts["intensity_change"],
    }
    is_undefined = parts["percent_change"].isnull() & parts["intensity_change"].notnull()
    if has_a_zero and is_undefined.mean() < 0.01:
        draws["percent_change"] = parts["percent_change"]
    return {
        name: each.drop_vars(["level", "period"], errors="ignore") for name, each in draws.items()
    }


def labels_of(present: Climate, past: Climate, units: str | None) -> dict[str, str]:
    return {
        "return_period": f"Return period {present.phrase} (years)",
        "return_period_versus": f"Return period {past.phrase} (years)",
        "probability_ratio": "Probability ratio",
        "intensity_change": f"Change in intensity ({units})" if units else "Change in intensity",
        "percent_change": "Change in intensity (%)",
    }


def ends_of(values: Array, ci_prob: float) -> Array:
    defined = values[~np.isnan(values)]
    return quantiles(defined, tails(ci_prob)) if defined.size else np.full(3, np.nan)


def in_words(ends: Array, signed: bool = False) -> str:
    """Write an estimate and its interval. A ratio or a period may have no finite bound.

    >>> in_words(np.array([120, np.inf, np.inf])), in_words(np.array([3.14, 41, np.inf]))
    ('at least 120', '41 (at least 3.1)')
    """

    def word(value: float) -> str:
        if signed:
            return ("+" if value > 0 else "") + number(value, ends[2] - ends[0])
        return "over a million" if value >= _OPEN else f"{float(f'{value:.2g}'):,.10g}"

    lower, median, upper = map(word, ends)
    if lower == upper:
        return median
    if signed or ends[2] < _OPEN:
        return f"{median} ({lower} to {upper})"
    return f"at least {lower}" if ends[1] >= _OPEN else f"{median} (at least {lower})"
