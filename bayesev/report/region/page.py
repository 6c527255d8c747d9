"""Put a region's page together."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from bayesev.extremes import risk
from bayesev.extremes.region import summary
from bayesev.extremes.result import GEVFit
from bayesev.report import change, regression
from bayesev.report.page import PREDICTIVE, Item, Options, Page, title_of, with_units
from bayesev.report.region import attribution, checks, idf, pooling, sites
from bayesev.report.region.subject import Subject
from bayesev.results import tree as trees
from bayesev.results.notes import gathered
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, estimate, months_in_words

_DEPTH_PERIODS = (2, 5, 10, 25, 50, 100)
_REGIONAL = "slope_mean"


def compose(fit: GEVFit, options: Options) -> Page:
    """Make the page of a region, of a prediction from it, or of IDF curves."""
    if "hours" in fit.draws(fit.place.xi).coords and options.has_default_periods:
        options = replace(options, periods=_DEPTH_PERIODS)
    if not options.is_attribution:
        return _of_levels(Subject(fit, replace(options, at=fit.latest(options.at))))
    climates = change.climates_of(fit, options)
    subject = Subject(fit, replace(options, at=climates[0].values))
    return attribution.added_to(_of_levels(subject), subject, *climates)


def _of_levels(subject: Subject) -> Page:
    fit, options, about = subject.fit, subject.options, subject.fit.about
    levels = trees.flat(risk.return_level(fit, options.main_period, options.at))
    if asked := fit.question_of_floor(levels[None], (1 - options.ci_prob) / 2):
        raise InputError(asked)
    body = idf if subject.is_of_durations else sites
    answer = [
        _headline(subject),
        f"These are best estimates (posterior medians) and {options.share} intervals for "
        f"{counted(len(subject.rows), subject.noun)}. {pooling.gain(subject)}",
        f"Design by the predictive levels. {PREDICTIVE}",
        *regression.sentences(fit, options, _REGIONAL),
        *(idf if subject.is_of_durations else checks).sentences(subject),
    ]
    if left_out := len(subject.numbers) - len(subject.rows):
        answer.append(f"Left out: {counted(left_out, subject.noun)}, as noted below.")
    figures: dict[str, Any] = {
        "n": len(subject.rows),
        "ci_prob": options.ci_prob,
        **pooling.figures(subject),
        **regression.figures(fit, options, _REGIONAL),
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
    options, key = subject.options, f"{subject.main_level}_pooled"
    ends = subject.rows[[key + end for end in summary.ENDS]].to_numpy()
    if np.isnan(ends).all():
        raise InputError("that level lies short of every site's threshold: ask for a rarer one")
    what, place = ("depth", "over") if subject.is_of_durations else ("level", "at")
    about = subject.fit.about

    def at_row(i: Any) -> str:
        text = f"{with_units(estimate(*ends[i]), about.units)} {place} {subject.names[i]}"
        return f"{text}, or {idf.main_intensity(subject, i)}" if subject.is_of_durations else text

    low, high = at_row(np.nanargmin(ends[:, 1])), at_row(np.nanargmax(ends[:, 1]))
    span = f"runs from {low}{',' * subject.is_of_durations} to {high}"
    season = f" for {months_in_words(about.season)}" if about.season else ""
    lead = f"The {options.main_period:g}-year {what}{season}{regression.where(options)}"
    return f"{lead} {span if len(ends) > 1 else f'is {low}'}."


def _as_json(subject: Subject) -> Any:
    """Return a dict by name or, for the cells of a grid, a list."""
    if subject.is_grid:
        return json.loads(subject.numbers.reset_index().to_json(orient="records"))
    return json.loads(subject.numbers.to_json(orient="index"))
