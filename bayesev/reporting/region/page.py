"""Put a region's page together."""

import json
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis import attribution, regions
from bayesev.core import tree as trees
from bayesev.core.arrays import tails
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, estimate, months_in_words
from bayesev.core.notes import gathered
from bayesev.gev import risk
from bayesev.gev.result import GEVFit
from bayesev.reporting.attribution import (
    Climate,
    climates_of,
    draws_of,
    ends_of,
    event_level,
    in_words,
    labels_of,
    looking_ahead,
)
from bayesev.reporting.levels import slope_figures, slope_sentences, where
from bayesev.reporting.page import (
    PREDICTIVE,
    Item,
    Options,
    Page,
    Picture,
    title_of,
    triple,
    with_units,
)
from bayesev.reporting.region import idf, pooling, sites
from bayesev.reporting.region.subject import MOST_ROWS, Subject

_DEPTH_PERIODS = (2, 5, 10, 25, 50, 100)
_REGIONAL = "slope_mean"


def compose(fit: GEVFit, options: Options) -> Page:
    """Make the page of a region, of a prediction from it, or of IDF curves."""
    if "hours" in fit.draws(fit.place.xi).coords and options.has_default_periods:
        options = replace(options, periods=_DEPTH_PERIODS)
    if not options.is_attribution:
        return _of_levels(Subject(fit, replace(options, at=fit.latest(options.at))))
    climates = climates_of(fit, options)
    subject = Subject(fit, replace(options, at=climates[0].values))
    return added_to(_of_levels(subject), subject, *climates)


def _of_levels(subject: Subject) -> Page:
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
        f"Design by the predictive levels. {PREDICTIVE}",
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

    def sections() -> dict[str, list[Item]]:
        return body.sections(subject) | pooling.sections(subject)

    kind = "Pooled return levels" if subject.is_gauged else "Predicted return levels"
    kind = "Intensity, duration and frequency" if subject.is_of_durations else kind
    return Page(
        title=options.title or title_of(kind, about),
        answer=answer,
        notes=[*gathered(about.notes), *fit.far_from_record(options.at)],
        table=subject.on_the_terminal(body.brief(subject)),
        figures=figures,
        sections=sections,
        numbers=subject.numbers,
        units=about.units,
        by_climate=2 if subject.is_of_durations else 1,
    )


def _headline(subject: Subject) -> str:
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


def _as_json(subject: Subject) -> Any:
    """Return a dict by name or, for the cells of a grid, a list."""
    if subject.is_grid:
        return json.loads(subject.numbers.reset_index().to_json(orient="records"))
    return json.loads(subject.numbers.to_json(orient="index"))


def added_to(rest: Page, subject: Subject, present: Climate, past: Climate) -> Page:
    """Put the attribution in front of the page of the present climate's levels."""
    fit = subject.fit
    options = subject.options
    level = event_level(fit, options)
    units = fit.about.units
    ratio = attribution.probability_ratio(
        fit, level, present.values, past.values, options.event_period
    )
    draws = draws_of(ratio, fit.has_a_zero)
    by_place = xr.Dataset(
        {key: column for name, each in draws.items() for key, column in _ends(name, each, options)}
    )
    by_place = by_place if by_place.dims else by_place.expand_dims("site")
    if not (count := int(by_place["probability_ratio"].count())):
        raise InputError("the fit takes the event to be impossible in both climates, everywhere")
    typical = {name: _at_the_median(each, options) for name, each in draws.items()}
    numbers = regions.as_rows(by_place)[list(by_place)].reindex(rest.numbers.index)
    labels = labels_of(present, past, units)
    table = _table(subject, numbers.loc[subject.rows.index], labels)
    shift = with_units(in_words(typical["intensity_change"], True), units)
    if "percent_change" in typical:
        shift += f", or {in_words(typical['percent_change'], True)} per cent"
    answer = [
        f"At the median {subject.noun}, {_event(options, units)} is "
        f"{in_words(typical['probability_ratio'])} times as likely {present.phrase} as "
        f"{past.phrase}.",
        *looking_ahead(typical, (present, past), options, units),
        f"An equally rare event has changed by {shift}. These are best estimates (posterior "
        f"medians) with {options.share} intervals, over {counted(count, subject.noun)}. They allow "
        "for the storms that those share.",
        *slope_sentences(fit, options, "slope_mean"),
    ]

    def sections() -> dict[str, list[Item]]:
        items = [*_maps(subject, by_place, labels), *subject.on_the_page(table)]
        return {"The event in the two climates": items} | rest.sections()

    figures: dict[str, Any] = {name: triple(ends) for name, ends in typical.items()}
    notes = [note for note in rest.notes if "covariate" not in note.fields]
    return replace(
        rest,
        title=options.title or title_of("Attribution", fit.about),
        answer=answer,
        notes=[
            *present.notes,
            *past.notes,
            *notes,
            *fit.far_from_record(present.values, past.values),
        ],
        table=subject.on_the_terminal(table),
        figures=rest.figures | figures | {"versus": past.values},
        sections=sections,
        by_climate=1,
        numbers=pd.concat([numbers, rest.numbers], axis=1),
    )


def _event(options: Options, units: str | None) -> str:
    if options.event_period is not None:
        return f"the {options.event_period:g}-year event"
    if options.event is not None:
        return with_units(f"an event of {options.event:g}", units)
    return f"the extreme of {options.event_year}"


def _quantiles_of_defined(values: np.ndarray, probabilities: Any, axis: int) -> np.ndarray:
    """A draw in which the event is impossible in both climates has no ratio."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanquantile(values, probabilities, axis=axis, method="inverted_cdf")


def _ends(name: str, draws: xr.DataArray, options: Options) -> list[tuple[str, xr.DataArray]]:
    ends = _quantiles_of_defined(trees.flat(draws), tails(options.ci_prob), 0)
    like = draws.isel(dict.fromkeys(trees.SAMPLE_DIMS, 0), drop=True)
    return [(name + regions.ENDS[j], like.copy(data=ends[j])) for j in (1, 0, 2)]


def _at_the_median(draws: xr.DataArray, options: Options) -> np.ndarray:
    """Take the median over the places in each draw, since some ratios may be infinite."""
    flat = trees.flat(draws)
    by_place = flat.reshape(len(flat), -1)
    lower, upper = (sign * _quantiles_of_defined(sign * by_place, 0.5, 1) for sign in (1, -1))
    medians = (lower + upper) / 2
    return ends_of(medians, options.ci_prob)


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
    from bayesev.plots.region import can_map, draw_maps

    if subject.is_of_durations or not can_map(subject.figures):
        return []
    names = (
        "probability_ratio",
        "percent_change" if "percent_change" in by_place else "intensity_change",
    )
    layers = {labels[name].lower(): by_place[name] for name in names}
    return [Picture(lambda: draw_maps(subject.fit, layers, named=False), "The best estimates.")]
