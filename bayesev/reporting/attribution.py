"""The page of an event in two climates, and what other pages of an attribution share with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.analysis import attribution
from bayesev.core.arrays import Array, defined_quantiles, tails
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import number, percent
from bayesev.core.notes import Note, noted
from bayesev.data.censoring import has_a_zero
from bayesev.data.covariates import year_standing_for
from bayesev.gev.result import GEVFit
from bayesev.gev.risk import Change
from bayesev.reporting import gev, levels
from bayesev.reporting.page import (
    Composer,
    Options,
    Picture,
    Section,
    finite,
    opening,
    title_of,
    triple,
    with_units,
)

HEADING = "The event in the two climates"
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
        return [noted("climate", f"The climate of {self.year:g} is {self.covariates}.")]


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


@dataclass(frozen=True)
class Attribution:
    """An event in its own climate and in another, at one place or at many."""

    fit: GEVFit
    options: Options
    present: Climate
    past: Climate
    level: Any  # None if the event is given by its return period

    @classmethod
    def of(cls, fit: GEVFit, options: Options) -> Self:
        if options.versus is None:
            raise InputError(f"an attribution needs the other climate, {option('versus')}")
        named = [each for each in (options.event, options.event_period) if each is not None]
        year = options.event_year
        if len(named) > 1 or (not named and year is None):
            raise InputError(
                f"give the event by {option('event_year')}, or by one of "
                f"{either('event=', '--event-value')} and {option('event_period')}"
            )
        at = {"year": year} if options.at is None and year is not None else options.at
        present = Climate.of(fit, at, fit.latest(at))
        past = Climate.of(fit, options.versus, fit.other_climate(options.versus, present.values))
        level = options.event if named or year is None else attribution.extreme_of_year(fit, year)
        return cls(fit, options, present, past, level)

    @cached_property
    def ratio(self) -> xr.DataArray:
        return attribution.probability_ratio(
            self.fit, self.level, self.present.values, self.past.values, self.options.event_period
        )

    @np.errstate(all="ignore")
    def draws(self, has_a_zero: bool) -> dict[str, xr.DataArray]:
        """Return the draws of each figure. A change in per cent needs values with a true zero."""
        parts = self.ratio.reset_coords(Change._fields).drop_vars(
            ["level", "period"], errors="ignore"
        )
        draws = {
            "return_period": 1 / parts["probability"],
            "return_period_versus": 1 / parts["probability_versus"],
            "probability_ratio": parts["probability_ratio"],
            "intensity_change": parts["intensity_change"],
        }
        is_undefined = parts["percent_change"].isnull() & parts["intensity_change"].notnull()
        if has_a_zero and is_undefined.mean() < 0.01:
            draws["percent_change"] = parts["percent_change"]
        return draws

    @property
    def labels(self) -> dict[str, str]:
        units = self.fit.about.units
        return {
            "return_period": f"Return period {self.present.phrase} (years)",
            "return_period_versus": f"Return period {self.past.phrase} (years)",
            "probability_ratio": "Probability ratio",
            "intensity_change": f"Change in intensity ({units})"
            if units
            else "Change in intensity",
            "percent_change": "Change in intensity (%)",
        }

    def _looking_ahead(self, ends: Mapping[str, Array]) -> str:
        """Say what changes towards the other climate, if it was given as warmer or later."""
        versus = self.options.versus if isinstance(self.options.versus, Mapping) else {}
        at = self.options.at or {"year": self.options.event_year}
        year = at.get("year") if isinstance(at, Mapping) else None
        is_later = year is not None and versus.get("year", year) > year
        if not (is_later or versus.get("change", 0) > 0):
            return ""
        with np.errstate(divide="ignore"):
            times = in_words(1 / ends["probability_ratio"][::-1])
        shift = with_units(in_words(-ends["intensity_change"][::-1], True), self.fit.about.units)
        return (
            f"Looking ahead, it is {times} times as likely {self.past.phrase} as "
            f"{self.present.phrase}, and an equally rare event changes by {shift}. The other "
            "figures look back from that climate."
        )

    def in_front_of(
        self, levels: list[Section], ends: Mapping[str, Array], subject: str, lead: Section
    ) -> list[Section]:
        """Return the sections of the attribution, and then those of the present climate's levels.

        `ends` has each figure's quantiles, and `subject` names the event to open a sentence. `lead`
        has what is particular to one place or to many, and its sentences close the answer.
        """
        fit = self.fit
        shift = with_units(in_words(ends["intensity_change"], True), fit.about.units)
        if "percent_change" in ends and fit.has_a_zero:
            shift += f", or {in_words(ends['percent_change'], True)} per cent"
        rest = opening(levels)
        quantity = rest.figures.get("quantity") or fit.about.quantity
        lead = replace(
            lead,
            answer=[
                f"{subject} is {in_words(ends['probability_ratio'])} times as likely "
                f"{self.present.phrase} as {self.past.phrase}.",
                self._looking_ahead(ends),
                f"An equally rare event has changed by {shift}. These are best estimates "
                f"(posterior medians) with {self.options.share} intervals.",
                *lead.answer,
            ],
            notes=[
                *self.present.notes,
                *self.past.notes,
                *lead.notes,
                *(note for note in rest.notes if note.code != "extrapolation"),
                *fit.far_from_record(self.present.values, self.past.values),
            ],
            figures={
                **rest.figures,
                **{name: triple(figure) for name, figure in ends.items()},
                **lead.figures,
                "versus": self.past.values,
            },
            by_scenario=True,
            title=title_of("Attribution", replace(fit.about, quantity=quantity)),
        )
        return [lead, *(Section(each.heading, each.items) for each in levels)]


def compose(fit: GEVFit, options: Options, levels_of: Composer = gev.compose) -> list[Section]:
    """Return the sections of a report on an event at one place."""
    event = Attribution.of(fit, options)
    ratio = event.ratio
    if others := ratio.dims[2:]:
        raise InputError(f"this page is of one place: name one {others[0]} in {option('at')}")
    size = float(np.median(ratio["level"]))
    if np.isnan(ratio).mean() > 0.5:
        raise InputError(
            f"the fit takes {number(size)} to be impossible in both climates: include the event in "
            "the record"
        )
    ends = {
        name: defined_quantiles(each.values.ravel(), tails(options.ci_prob))
        for name, each in event.draws(fit.has_record and has_a_zero(fit.observations)).items()
    }
    there = event.past.phrase
    answer = [
        f"Its return period is {in_words(ends['return_period'])} years {event.present.phrase}, and "
        f"{in_words(ends['return_period_versus'])} {there}."
    ]
    infinite = float(np.isinf(ratio).mean())
    undefined = float(np.isnan(ratio).mean())
    if infinite + undefined > 0.005:
        answer.append(
            f"The chance that it was impossible {there} is {percent(infinite + undefined)}."
        )
    if undefined > 0.005:
        answer.append(
            f"The ratio leaves out the {percent(undefined)} of draws in which it is impossible in "
            "both."
        )
    # Values of unknown units may be degrees, so only programs are given their per cent.
    cells = {
        event.labels[name]: in_words(figure, "change" in name)
        for name, figure in ends.items()
        if fit.has_a_zero or name != "percent_change"
    }
    table = pd.Series(cells, name=f"Median ({options.share} interval)").to_frame()
    climates = {each.label: each.values for each in (event.present, event.past)}
    pictures = [
        Picture(
            lambda: plots.attribution.draw_against_covariate(fit, climates, size, options.ci_prob),
            "The record against the covariate, with the fit's levels.",
        ),
        Picture(
            lambda: plots.attribution.draw_two_climates(fit, climates, size, options.ci_prob),
            "Return levels in the two climates.",
        ),
    ]
    numbers = pd.DataFrame(ends, ["lower", "median", "upper"]).T.rename_axis("figure")
    lead = Section(
        HEADING,
        [table, *levels.slope_sentences(fit, options), *(pictures if fit.has_record else [])],
        answer,
        [_whether_fitted(fit, options.event_year)],
        {"share_infinite": infinite, "share_undefined": undefined, "event": finite(size)},
        table=table,
        numbers=numbers.assign(
            event=size,
            event_units=fit.about.units,
            at=event.present.covariates,
            versus=event.past.covariates,
        ),
    )
    what = with_units(f"{size:g}", fit.about.units)
    if options.event_period is not None:
        about = with_units(number(size), fit.about.units)
        what = f"the {options.event_period:g}-year event, about {about},"
    subject = f"{fit.about.direction.pick('Reaching', 'Falling to')} {what}"
    rest = levels_of(fit, replace(options, at=event.present.values))
    return event.in_front_of(rest, ends, subject, lead)


def _whether_fitted(fit: GEVFit, year: int | None) -> Note:
    """Studies differ on whether the event belongs in the fit, so the page says which was done."""
    years = fit.observations.years if fit.has_record else None
    if year in attribution.years_left_out(fit):
        return noted(
            "event", f"The event's own year, {year}, is left out of the fit.", included=False
        )
    if year is None or years is None or year not in years:
        return noted(
            "event", "The whole record is fitted, and the event is not added to it.", included=False
        )
    remedy = either(f"leave_out={year}", "--exclude-event")
    text = f"The event's own year, {year}, is part of the fit."
    return noted("event", text, f"{remedy} leaves it out.", included=True)
