"""The page of an event in two climates, and what other pages of an attribution share with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.analysis import attribution, refits
from bayesev.core.arrays import Array, defined_quantiles, tails
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import number, percent
from bayesev.core.notes import Note, noted
from bayesev.data.censoring import has_a_zero
from bayesev.data.scenario import Climate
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
        present = fit.scenario.latest(at)
        past = fit.scenario.versus(options.versus, present)
        level = options.event if named or year is None else attribution.extreme_of_year(fit, year)
        return cls(fit, options, present, past, level)

    @cached_property
    def ratio(self) -> xr.DataArray:
        return attribution.probability_ratio(
            self.fit, self.level, self.present, self.past, self.options.event_period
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
        is_later = (self.past.year or -np.inf) > (self.present.year or np.inf)
        if not (is_later or any(change > 0 for change in self.past.changes.values())):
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
                *fit.far_from_record(self.present, self.past),
            ],
            figures={
                **rest.figures,
                **{name: triple(figure) for name, figure in ends.items()},
                **lead.figures,
                "versus": self.past.for_json(),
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
    other_ratio, sentence = _with_event_switched(event)
    answer.append(sentence)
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
    climates = {each.label: each for each in (event.present, event.past)}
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
        {"share_infinite": infinite, "share_undefined": undefined, "event": finite(size)}
        | other_ratio,
        table=table,
        numbers=numbers.assign(
            event=size,
            event_units=fit.about.units,
            at=event.present.in_full,
            versus=event.past.in_full,
        ),
    )
    what = with_units(f"{size:g}", fit.about.units)
    if options.event_period is not None:
        about = with_units(number(size), fit.about.units)
        what = f"the {options.event_period:g}-year event, about {about},"
    subject = f"{fit.about.direction.pick('Reaching', 'Falling to')} {what}"
    rest = levels_of(fit, replace(options, at=event.present))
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


def _with_event_switched(event: Attribution) -> tuple[dict[str, Any], str]:
    """Return the figures and a sentence for the fit without the event or, if it has none, with it.

    A study is often prompted by a record. Keeping that value favours a trend, and dropping it does
    not, so both answers are shown.
    """
    fit = event.fit
    year = event.options.event_year
    if year is None and fit.has_record and (data := fit.observations).years is not None:
        year = next(iter(data.years[data.shown(data.values) == event.level]), None)
    if year is None or not fit.about.family or fit.about.region:
        return {}, ""
    try:
        other = replace(event, fit=refits.with_year_switched(fit, year)).ratio
    except InputError:
        return {}, ""
    ratio, change = (
        defined_quantiles(draws.values.ravel(), tails(event.options.ci_prob))
        for draws in (other, other["intensity_change"])
    )
    is_added = year in attribution.years_left_out(fit)
    key = "with_event" if is_added else "without_event"
    figures = {key: {"probability_ratio": triple(ratio), "intensity_change": triple(change)}}
    lead = f"With {year} {'in' if is_added else 'left out of'} the fit"
    if np.isnan(other).mean() > 0.5:
        return figures, f"{lead}, the event is impossible in both climates."
    return figures, (
        f"{lead}, it is {in_words(ratio)} times as likely, and the change is "
        f"{with_units(in_words(change, True), fit.about.units)}."
    )
