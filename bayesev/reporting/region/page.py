"""Put a region's page together."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.analysis import regions
from bayesev.core import tree as trees
from bayesev.core.arrays import defined_quantiles, tails
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, estimate, months_in_words
from bayesev.core.notes import gathered
from bayesev.gev import risk
from bayesev.gev.result import NETWORK, GEVFit
from bayesev.reporting.attribution import HEADING, Attribution, in_words
from bayesev.reporting.levels import design_advice, slope_figures, slope_sentences, where
from bayesev.reporting.page import Item, Options, Picture, Section, title_of, with_units
from bayesev.reporting.region import idf, pooling, sites
from bayesev.reporting.region.subject import MOST_ROWS, Subject

_DEPTH_PERIODS = (2, 5, 10, 25, 50, 100)
_REGIONAL = "slope_mean"


def compose(fit: GEVFit, options: Options) -> list[Section]:
    """Return the sections of a report on a region, on a prediction from it, or on IDF curves."""
    if "hours" in fit.draws(fit.place.xi).coords and options.has_default_periods:
        options = replace(options, periods=_DEPTH_PERIODS)
    if not options.is_attribution:
        return _of_levels(Subject(fit, replace(options, at=fit.scenario.latest(options.at))))
    event = Attribution.of(fit, options)
    return _of_event(event, Subject(fit, replace(options, at=event.present)))


def _of_levels(subject: Subject) -> list[Section]:
    """Return the sections of a report on the levels at many places."""
    fit = subject.fit
    options = subject.options
    about = subject.fit.about
    levels = trees.flat(risk.return_level(fit, options.main_period, options.at))
    if asked := fit.question_of_floor(levels[None], (1 - options.ci_prob) / 2):
        raise InputError(asked)
    body = idf if subject.is_of_durations else sites
    answer = [
        _headline(subject),
        f"These are best estimates (posterior medians) and {options.share} intervals for "
        f"{counted(len(subject.rows), subject.noun)}. {pooling.gain(subject)}",
        _design_advice(subject),
        *slope_sentences(fit, options, _REGIONAL),
        *(idf if subject.is_of_durations else pooling).sentences(subject),
    ]
    if left_out := len(subject.numbers) - len(subject.rows):
        answer.append(f"Left out: {counted(left_out, subject.noun)}, as noted below.")
    figures: dict[str, Any] = {
        "n": len(subject.rows),
        "ci_prob": options.ci_prob,
        **pooling.figures(subject),
        **slope_figures(fit, options, _REGIONAL),
        f"{subject.noun}s": _as_json(subject),
    }

    kind = "Pooled return levels" if subject.is_gauged else "Predicted return levels"
    first, *others = body.sections(subject) + pooling.sections(subject)
    lead = replace(
        first,
        title=title_of(
            "Intensity, duration and frequency" if subject.is_of_durations else kind, about
        ),
        answer=answer,
        notes=[*gathered(about.notes), *options.at.notes, *fit.far_from_record(options.at)],
        figures=figures,
        table=subject.on_the_terminal(body.brief(subject)),
        numbers=subject.numbers,
        units=about.units,
    )
    return [lead, *others]


def _headline(subject: Subject) -> str:
    """Return the sentence with the range of the main level over the places."""
    options = subject.options
    key = f"{subject.main_level}_pooled"
    ends = subject.rows[[key + end for end in regions.ENDS]].to_numpy()
    if np.isnan(ends).all():
        raise InputError("that level lies short of every site's threshold: ask for a rarer one")
    what, place = ("depth", "over") if subject.is_of_durations else ("level", "at")
    about = subject.fit.about

    def at_row(i: Any) -> str:
        text = f"{with_units(estimate(*ends[i]), about.units)} {place} {subject.names[i]}"
        return f"{text}, or {idf.main_intensity(subject, i)}" if subject.is_of_durations else text

    low = at_row(np.nanargmin(ends[:, 1]))
    high = at_row(np.nanargmax(ends[:, 1]))
    span = f"runs from {low}{',' * subject.is_of_durations} to {high}"
    season = f" for {months_in_words(about.season)}" if about.season else ""
    lead = f"The {options.main_period:g}-year {what}{season}{where(options)}"
    return f"{lead} {span if len(ends) > 1 else f'is {low}'}."


def _design_advice(subject: Subject) -> str:
    fit = subject.fit
    notes = [note.fields for note in gathered(fit.about.notes) if note.code == "trend"]
    trending = sum(len(fields["sites"]) for fields in notes)
    is_amount = fit.about.floor == 0 or fit.measure.is_called_an_amount
    if subject.is_gauged:
        return design_advice(subject.noun, trending, len(subject.rows), is_amount)
    return design_advice("gauge", trending, fit.tree[NETWORK].sizes["gauge"], is_amount)


def _as_json(subject: Subject) -> Any:
    """Return a dict by name or, for the cells of a grid, a list."""
    if subject.is_grid:
        return json.loads(subject.numbers.reset_index().to_json(orient="records"))
    return json.loads(subject.numbers.to_json(orient="index"))


def _of_event(event: Attribution, subject: Subject) -> list[Section]:
    """Return the sections of a report on an event at each of the places."""
    fit = subject.fit
    options = subject.options
    draws = event.draws(fit.has_a_zero)
    by_place = xr.Dataset()
    for name, each in draws.items():
        by_place.update(regions.columns_of(name, each, options.ci_prob, defined_quantiles))
    by_place = by_place if by_place.dims else by_place.expand_dims("site")
    if not (count := int(by_place["probability_ratio"].count())):
        raise InputError("the fit takes the event to be impossible in both climates, everywhere")
    numbers = regions.as_rows(by_place)[list(by_place)].reindex(subject.numbers.index)
    table = _table(subject, numbers.loc[subject.rows.index], event.labels)
    lead = Section(
        HEADING,
        lambda: [*_maps(subject, by_place, event.labels), *subject.on_the_page(table)],
        [
            f"They are over {counted(count, subject.noun)}, and allow for the storms that those "
            "share.",
            *slope_sentences(fit, options, _REGIONAL),
        ],
        table=subject.on_the_terminal(table),
        numbers=pd.concat([numbers, subject.numbers], axis=1),
        units=fit.about.units,
    )
    typical = {name: _at_the_median(each, options) for name, each in draws.items()}
    words = f"At the median {subject.noun}, {_event(options, fit.about.units)}"
    return event.in_front_of(_of_levels(subject), typical, words, lead)


def _event(options: Options, units: str | None) -> str:
    if options.event_period is not None:
        return f"the {options.event_period:g}-year event"
    if options.event is not None:
        return with_units(f"an event of {options.event:g}", units)
    return f"the extreme of {options.event_year}"


def _at_the_median(draws: xr.DataArray, options: Options) -> np.ndarray:
    """Take the median over the places in each draw, since some ratios may be infinite."""
    flat = trees.flat(draws)
    by_place = flat.reshape(len(flat), -1).T
    lower, upper = (sign * defined_quantiles(sign * by_place, 0.5) for sign in (1, -1))
    return defined_quantiles((lower + upper) / 2, tails(options.ci_prob))


def _table(subject: Subject, numbers: pd.DataFrame, labels: dict[str, str]) -> pd.DataFrame:
    columns = {}
    for name in (name for name in labels if name in numbers and "period" not in name):
        ends = numbers[[name + end for end in regions.ENDS]].to_numpy()[:MOST_ROWS]
        columns[labels[name]] = [
            "no event" if np.isnan(each).all() else in_words(each, "change" in name)
            for each in ends
        ]
    return subject.table(columns)


def _maps(subject: Subject, by_place: xr.Dataset, labels: dict[str, str]) -> list[Item]:
    if subject.is_of_durations or not plots.region.can_map(subject.figures):
        return []
    names = (
        "probability_ratio",
        "percent_change" if "percent_change" in by_place else "intensity_change",
    )
    layers = {labels[name].lower(): by_place[name] for name in names}
    return [
        Picture(
            lambda: plots.region.draw_maps(subject.fit, layers, named=False), "The best estimates."
        )
    ]
