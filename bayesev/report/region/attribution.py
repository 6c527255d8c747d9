"""The page of an event in two climates, at each of a region's sites."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.extremes import attribution
from bayesev.extremes.region import summary
from bayesev.report import change, regression
from bayesev.report.change import in_words
from bayesev.report.page import Item, Options, Page, Picture, title_of, triple, with_units
from bayesev.report.region.subject import MOST_ROWS, Subject
from bayesev.results import tree as trees
from bayesev.utils.arrays import tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted


def added_to(rest: Page, subject: Subject, present: change.Climate, past: change.Climate) -> Page:
    """Put the attribution in front of the page of the present climate's levels."""
    fit, options = subject.fit, subject.options
    level, units = change.event_level(fit, options), fit.about.units
    ratio = attribution.probability_ratio(
        fit, level, present.values, past.values, options.event_period
    )
    draws = change.draws_of(ratio, fit.has_a_zero)
    by_place = xr.Dataset(
        {key: column for name, each in draws.items() for key, column in _ends(name, each, options)}
    )
    by_place = by_place if by_place.dims else by_place.expand_dims("site")
    if not (count := int(by_place["probability_ratio"].count())):
        raise InputError("the fit takes the event to be impossible in both climates, everywhere")
    typical = {name: _at_the_median(each, options) for name, each in draws.items()}
    numbers = summary.as_rows(by_place)[list(by_place)].reindex(rest.numbers.index)
    labels = change.labels_of(present, past, units)
    table = _table(subject, numbers.loc[subject.rows.index], labels)
    shift = with_units(in_words(typical["intensity_change"], True), units)
    if "percent_change" in typical:
        shift += f", or {in_words(typical['percent_change'], True)} per cent"
    answer = [
        f"At the median {subject.noun}, {_event(options, units)} is "
        f"{in_words(typical['probability_ratio'])} times as likely {present.phrase} as "
        f"{past.phrase}.",
        *change.looking_ahead(typical, (present, past), options, units),
        f"An equally rare event has changed by {shift}. These are best estimates (posterior "
        f"medians) with {options.share} intervals, over {counted(count, subject.noun)}. They allow "
        "for the storms that those share.",
        *regression.sentences(fit, options, "slope_mean"),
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
    return [(name + summary.ENDS[j], like.copy(data=ends[j])) for j in (1, 0, 2)]


def _at_the_median(draws: xr.DataArray, options: Options) -> np.ndarray:
    """Take the median over the places in each draw, since some ratios may be infinite."""
    flat = trees.flat(draws)
    by_place = flat.reshape(len(flat), -1)
    lower, upper = (sign * _quantiles_of_defined(sign * by_place, 0.5, 1) for sign in (1, -1))
    medians = (lower + upper) / 2
    return change.ends_of(medians, options.ci_prob)


def _table(subject: Subject, numbers: pd.DataFrame, labels: dict[str, str]) -> pd.DataFrame:
    columns = {}
    for name in (name for name in labels if name in numbers and "period" not in name):
        ends = numbers[[name + end for end in summary.ENDS]].to_numpy()[:MOST_ROWS]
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
