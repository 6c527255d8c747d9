"""The page of an event in two climates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.floors import has_a_zero
from bayesev.extremes import attribution
from bayesev.extremes.result import GEVFit
from bayesev.report import change, gev, regression
from bayesev.report.change import in_words
from bayesev.report.page import Item, Options, Page, Picture, finite, title_of, triple, with_units
from bayesev.results.notes import Note, info
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import number, percent
from bayesev.utils.spelling import either, option


def compose(
    fit: GEVFit, options: Options, levels_page: Callable[[GEVFit, Options], Page] = gev.compose
) -> Page:
    """Put the attribution in front of the page of the present climate's levels."""
    present, past = change.climates_of(fit, options)
    level, period = change.event_level(fit, options), options.event_period
    now, then = present.values, past.values
    ratio = attribution.probability_ratio(fit, level, now, then, period)
    if others := ratio.dims[2:]:
        raise InputError(f"this page is of one place: name one {others[0]} in {option('at')}")
    is_relative = fit.has_record and has_a_zero(fit.observations)
    event, draws = ratio["level"].to_numpy(), change.draws_of(ratio, is_relative)
    ends = {name: change.ends_of(each.values, options.ci_prob) for name, each in draws.items()}
    # Values of unknown units may be degrees, so only programs are given their per cent.
    shown = {
        name: each for name, each in ends.items() if fit.has_a_zero or name != "percent_change"
    }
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
    answer[1:1] = change.looking_ahead(ends, (present, past), options, units)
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
    labels = change.labels_of(present, past, units)
    cells = {labels[name]: in_words(figure, "change" in name) for name, figure in shown.items()}
    table = pd.Series(cells, name=f"Median ({options.share} interval)").to_frame()
    rest = levels_page(fit, replace(options, at=now))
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
        shown = pictures if fit.has_record else []
        return {
            "The event in the two climates": [table, *regression.sentences(fit, options), *shown]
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
