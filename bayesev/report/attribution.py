"""The page of an event in two climates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesev.data.covariates import year_standing_for
from bayesev.data.floors import has_a_zero
from bayesev.extremes import attribution
from bayesev.extremes.result import GEVFit
from bayesev.report import gev, regression
from bayesev.report.page import Item, Options, Page, Picture, finite, triple, with_units
from bayesev.results.notes import Note, info
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import number, percent
from bayesev.utils.spelling import either, option

_OPEN = 1e6  # a period or a ratio beyond this is only "over" it


class _Climate(NamedTuple):
    covariates: str  # as in "gmst = 1.1"
    year: float | None  # if the user gave one that stands for them

    @classmethod
    def of(cls, fit: GEVFit, asked: Any, values: Mapping[str, Any]) -> Self:
        return cls(regression.climate(values), year_standing_for(asked, fit.about.covariates))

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


def compose(fit: GEVFit, options: Options) -> Page:
    if options.versus is None:
        raise InputError(f"an attribution needs the other climate, {option('versus')}")
    level, period = _event_level(fit, options), options.event_period
    at = options.at
    if at is None and options.event_year is not None:
        at = {"year": options.event_year}
    now = fit.latest(at)
    then = now | fit.stated(options.versus)
    ratio = attribution.probability_ratio(fit, level, now, then, period)
    event, draws = ratio["level"].to_numpy(), _draws(fit, ratio)
    ends = {name: _ends(values, options.ci_prob) for name, values in draws.items()}
    present, past = _Climate.of(fit, at, now), _Climate.of(fit, options.versus, then)
    here, there = present.phrase, past.phrase
    if np.isnan(ratio).mean() > 0.5:
        raise InputError(
            f"the fit takes {number(float(np.median(event)))} to be impossible in both climates: "
            "include the event in the record"
        )
    units = fit.about.units
    what = with_units(f"{level:g}" if period is None else number(float(np.median(event))), units)
    what = what if period is None else f"the {period:g}-year event, about {what},"
    reach = fit.about.direction.pick("Reaching", "Falling to")
    change = with_units(_range(ends["intensity_change"], True), units)
    change += (
        f", or {_range(ends['percent_change'], True)} per cent" if "percent_change" in ends else ""
    )
    if (
        "percent_change" in ends
        and fit.about.floor != 0
        and "proportional" not in fit.about.centres
    ):
        change += " (which means nothing if the values are degrees)"
    answer = [
        (
            f"{reach} {what} is {_range(ends['probability_ratio'])} times as likely {here} as "
            f"{there}."
        ),
        f"Its return period is {_range(ends['return_period'])} years {here}, and "
        f"{_range(ends['return_period_versus'])} {there}. An equally rare event has changed by "
        f"{change}. These are best estimates (posterior medians) with {options.share} intervals.",
    ]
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
    labels = {
        "return_period": f"Return period {here} (years)",
        "return_period_versus": f"Return period {there} (years)",
        "probability_ratio": "Probability ratio",
        "intensity_change": f"Change in intensity ({units})" if units else "Change in intensity",
        "percent_change": "Change in intensity (%)",
    }
    cells = {labels[name]: _range(figure, "change" in name) for name, figure in ends.items()}
    table = pd.Series(cells, name=f"Median ({options.share} interval)").to_frame()
    rest = gev.compose(fit, replace(options, at=now))
    climates, marked = {present.label: now, past.label: then}, float(np.median(event))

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
        return {
            "The event in the two climates": [table, *regression.sentences(fit, options), *pictures]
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
    title = options.title or rest.title.replace("Return levels", "Attribution")
    return Page(title, answer, notes, table, rest.figures | figures, sections, numbers)


def _event_level(fit: GEVFit, options: Options) -> float | None:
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
    text = f"The event's own year, {year}, is part of the fit. {remedy} leaves it out."
    return info("event", text, included=True)


@np.errstate(all="ignore")
def _draws(fit: GEVFit, ratio: Any) -> dict[str, Array]:
    draws = {
        "return_period": 1 / ratio["probability"].to_numpy(),
        "return_period_versus": 1 / ratio["probability_versus"].to_numpy(),
        "probability_ratio": ratio.to_numpy(),
        "intensity_change": ratio["intensity_change"].to_numpy(),
    }
    share = ratio["percent_change"].to_numpy()
    return draws | (
        {"percent_change": share}
        if has_a_zero(fit.observations) and np.isnan(share).mean() < 0.01
        else {}
    )


def _ends(values: Array, ci_prob: float) -> Array:
    defined = values[~np.isnan(values)]
    return quantiles(defined, tails(ci_prob)) if defined.size else np.full(3, np.nan)


def _range(ends: Array, signed: bool = False) -> str:
    def word(value: float) -> str:
        if signed:
            return ("+" if value > 0 else "") + number(value, ends[2] - ends[0])
        if value >= _OPEN:
            return "infinite" if value == np.inf else "over a million"
        return f"{float(f'{value:.2g}'):,.10g}"

    lower, median, upper = map(word, ends)
    return median if lower == upper else f"{median} ({lower} to {upper})"
