"""The page of an event in two climates, and what other pages of an attribution share with it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis import attribution
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import number, percent
from bayesev.core.notes import Note, info
from bayesev.data.censoring import has_a_zero
from bayesev.data.covariates import year_standing_for
from bayesev.gev.result import GEVFit
from bayesev.gev.risk import Change
from bayesev.reporting import gev, levels
from bayesev.reporting.page import (
    Item,
    Options,
    Page,
    Picture,
    finite,
    title_of,
    triple,
    with_units,
)

_OPEN = 1e6  # a period or a ratio beyond this is only "over" it


class Climate(NamedTuple):
    values: dict[str, Any]  # of the covariates
    year: float | None  # if the user gave one that stands for them

    @classmethod
    def of(cls, fit: GEVFit, asked: Any, values: Mapping[str, Any]) -> Self:
        return cls(dict(values), year_standing_for(asked, fit.about.covariates))

    @property
    def covariates(self) -> str:
        return levels.climate(self.values)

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
    versus = options.versus
    at = options.at or {"year": options.event_year}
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
    parts = ratio.reset_coords([n for n in Change._fields if n in ratio.coords])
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


def compose(
    fit: GEVFit, options: Options, levels_page: Callable[[GEVFit, Options], Page] = gev.compose
) -> Page:
    """Put the attribution in front of the page of the present climate's levels."""
    present, past = climates_of(fit, options)
    level = event_level(fit, options)
    period = options.event_period
    now = present.values
    then = past.values
    ratio = attribution.probability_ratio(fit, level, now, then, period)
    if others := ratio.dims[2:]:
        raise InputError(f"this page is of one place: name one {others[0]} in {option('at')}")
    is_relative = fit.has_record and has_a_zero(fit.observations)
    event = ratio["level"].to_numpy()
    draws = draws_of(ratio, is_relative)
    ends = {name: ends_of(each.values, options.ci_prob) for name, each in draws.items()}
    # Values of unknown units may be degrees, so only programs are given their per cent.
    shown = {
        name: each for name, each in ends.items() if fit.has_a_zero or name != "percent_change"
    }
    here = present.phrase
    there = past.phrase
    if np.isnan(ratio).mean() > 0.5:
        raise InputError(
            f"the fit takes {number(float(np.median(event)))} to be impossible in both climates: "
            "include the event in the record"
        )
    units = fit.about.units
    what = with_units(f"{level:g}" if period is None else number(float(np.median(event))), units)
    what = what if period is None else f"the {period:g}-year event, about {what},"
    reach = fit.about.direction.pick("Reaching", "Falling to")
    shift = with_units(in_words(ends["intensity_change"], True), units)
    shift += (
        f", or {in_words(ends['percent_change'], True)} per cent"
        if "percent_change" in shown
        else ""
    )
    answer = [
        (
            f"{reach} {what} is {in_words(ends['probability_ratio'])} times as likely {here} as "
            f"{there}."
        ),
        f"Its return period is {in_words(ends['return_period'])} years {here}, and "
        f"{in_words(ends['return_period_versus'])} {there}. An equally rare event has changed by "
        f"{shift}. These are best estimates (posterior medians) with {options.share} intervals.",
    ]
    answer[1:1] = looking_ahead(ends, (present, past), options, units)
    shares = {
        "share_infinite": float(np.isinf(ratio).mean()),
        "share_undefined": float(np.isnan(ratio).mean()),
    }
    if (impossible := sum(shares.values())) > 0.005:
        answer.append(f"The chance that it was impossible {there} is {percent(impossible)}.")
    if shares["share_undefined"] > 0.005:
        answer.append(
            f"The ratio leaves out the {percent(shares['share_undefined'])} of draws in which it "
            "is impossible in both."
        )
    labels = labels_of(present, past, units)
    cells = {labels[name]: in_words(figure, "change" in name) for name, figure in shown.items()}
    table = pd.Series(cells, name=f"Median ({options.share} interval)").to_frame()
    rest = levels_page(fit, replace(options, at=now))
    climates = {present.label: now, past.label: then}
    marked = float(np.median(event))

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.attribution import draw_against_covariate, draw_two_climates

        pictures = [
            Picture(
                lambda: draw_against_covariate(fit, climates, marked, options.ci_prob),
                "The record against the covariate, with the fit's levels.",
            ),
            Picture(
                lambda: draw_two_climates(fit, climates, marked, options.ci_prob),
                "Return levels in the two climates.",
            ),
        ]
        shown = pictures if fit.has_record else []
        return {
            "The event in the two climates": [table, *levels.slope_sentences(fit, options), *shown]
        } | rest.sections()

    figures: dict[str, Any] = {name: triple(figure) for name, figure in ends.items()}
    figures |= shares | {"event": finite(marked), "versus": then}
    numbers = pd.DataFrame(ends, ["lower", "median", "upper"]).T.rename_axis("figure")
    numbers = numbers.assign(
        event=marked, event_units=units, at=present.covariates, versus=past.covariates
    )
    notes = [
        *present.notes,
        *past.notes,
        _whether_fitted(fit, options.event_year),
        *(note for note in rest.notes if note.code != "extrapolation"),
        *fit.far_from_record(now, then),
    ]
    quantity = rest.figures.get("quantity") or fit.about.quantity
    title = options.title or title_of("Attribution", replace(fit.about, quantity=quantity))
    return Page(title, answer, notes, table, rest.figures | figures, sections, numbers)


def _whether_fitted(fit: GEVFit, year: int | None) -> Note:
    """Studies differ on whether the event belongs in the fit, so the page says which was done."""
    years = fit.observations.years if fit.has_record else None
    if year in attribution.years_left_out(fit):
        return info(
            "event", f"The event's own year, {year}, is left out of the fit.", included=False
        )
    if year is None or years is None or year not in years:
        return info(
            "event", "The whole record is fitted, and the event is not added to it.", included=False
        )
    remedy = either(f"leave_out={year}", "--exclude-event")
    text = f"The event's own year, {year}, is part of the fit."
    return info("event", text, f"{remedy} leaves it out.", included=True)
