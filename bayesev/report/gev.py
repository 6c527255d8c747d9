"""The report of a GEV fit."""

import calendar
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.units import is_flow
from bayesev.extremes import design_life as life
from bayesev.extremes import risk, sensitivity
from bayesev.extremes.delta_method import laplace_levels, level_name
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.result import GEVFit
from bayesev.extremes.trend_beside import WithTrend, with_trend
from bayesev.normality.result import NormalityCheck
from bayesev.report import events, normality, regression
from bayesev.report.page import Item, Options, Page, Picture, title_of, triple, with_units
from bayesev.results import tree as trees
from bayesev.results.description import Description
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import (
    chance,
    counted,
    estimate,
    interval,
    listing,
    number,
    percent,
    plain,
)
from bayesev.utils.spelling import option

DESIGN_LIVES = (10, 25, 50, 100)
_VAST = 20


def compose(fit: GEVFit, asked: Options) -> Page:
    """Make the page of one GEV."""
    record, about = fit.observations, fit.about
    options = events.usable(fit, replace(asked, at=fit.latest(asked.at)))
    periods = np.unique(risk.read_periods(options.periods))
    main = options.main_period
    check = normality.run(fit.tree, [main], options)
    probabilities = tails(options.ci_prob)
    draws = trees.flat(risk.checked_level(fit, periods, options.at))
    if asked_for := fit.question_of_floor(draws[None], probabilities[0]):
        raise InputError(asked_for)
    levels = dict(zip(periods, quantiles(draws, probabilities, axis=0).T))
    trend = _with_trend(fit, main)
    answer = [
        f"The {main:g}-{about.block} "
        f"level{_nickname(fit, main)}{_season(fit)}{regression.where(options)} is "
        f"{with_units(estimate(*levels[main]), about.units)}.",
        f"Any one {'such season' if about.season else about.block} "
        f"{about.direction.pick('exceeds', 'falls under')} that level with a chance "
        f"of 1 in {main:g}. The figures are the best estimate (the posterior median) and its "
        f"{options.share} interval, from {_basis(fit)}.",
        *(
            []
            if trend is None
            else [f"The record trends. {trend.sentence(main, about.block, options.ci_prob)}"]
        ),
        *([] if about.kind == "blocks" else events.beside_annual(fit, options)),
        *regression.sentences(fit, options),
        _would_laplace_mislead(check, main, fit),
    ]
    variables = fit.place.mu, fit.place.tau, fit.place.xi
    figures: dict[str, Any] = {
        "station": about.station,
        "quantity": record.metadata.quantity,
        "units": about.units,
        "block": about.block,
        "season": list(about.season) or None,
        "n": len(record),
        "n_historical": int(np.sum(record.is_historic & ~record.under)),
        "n_missing": record.missing,
        "n_censored": int((~record.exact).sum()),
        "ci_prob": options.ci_prob,
        "return_levels": {f"{period:.10g}": triple(ends) for period, ends in levels.items()},
        "parameters": {
            key: triple(quantiles(fit.draws(variable).to_numpy(), probabilities))
            for key, variable in zip(PARAMETERS, variables)
        },
        **regression.figures(fit, options),
        **events.figures(fit, options),
        **normality.figures(check),
        "source": list(about.source),
    }
    if trend is not None:
        figures["with_trend"] = {"year": trend.year, "period": main} | triple(
            quantiles(trend.levels, probabilities)
        )
    table = _level_table(levels, about, options)

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots import gev as plots
        from bayesev.plots.record import draw_record

        moved = " Each value is moved to what it would have been there." if options.at else ""
        curve = Picture(
            lambda: plots.draw_return_levels(fit, options.at, options.ci_prob, laplace=False),
            f"Return levels{regression.where(options)}, with the record.{moved}",
        )
        history = Picture(lambda: draw_record(fit), "The record. The fit assumes no trend.")
        history = regression.over_time(fit, main, options) if options.at else history
        parts: dict[str, list[Item]] = {
            f"Return levels{regression.where(options)}": [table, curve],
            "Over a design life": _design_life(fit, asked),
            "The record": [*about.source, history],
            **events.sections(fit, options),
        }
        if fit.place.plain:
            caption = "The record against the fit. Points outside the band speak against it."
            parts["Does the model fit the record?"] = [
                Picture(lambda: plots.draw_fit_qq(fit), caption)
            ]
        if about.exact and not fit.averaged and not about.region:
            parts["Does the prior matter?"] = _other_priors(fit, main, options)
        evidence = normality.section(fit.tree, check)
        evidence[1:1] = _laplace_table(fit, levels, options)
        return parts | {"Method": _method(fit, options), normality.HEADING: evidence}

    notes = [*normality.warnings(check), *fit.notes, *_cautions(fit, levels, options)]
    notes += fit.far_from_record(options.at)
    numbers = pd.DataFrame(figures["return_levels"]).T.rename_axis("period")
    numbers = numbers.assign(annual_chance=1 / periods)
    title = options.title or title_of(
        "Return levels", replace(about, quantity=record.metadata.quantity)
    )
    return Page(title, answer, notes, table, figures, sections, numbers, about.units)


def _nickname(fit: GEVFit, period: float) -> str:
    """Return a low flow's usual name, such as 7Q10, in brackets; or nothing."""
    days = re.match(r"(\d+)-day mean", fit.about.quantity or "")
    low = fit.about.direction is Direction.MINIMA and is_flow(fit.about.units)
    return f" ({days[1]}Q{period:g})" if days and low else ""


def _season(fit: GEVFit) -> str:
    """Name the months that the level is for, if they are not the whole year."""
    months = fit.about.season
    names = [calendar.month_name[month] for month in months]
    if len(months) > 2 and np.all(np.diff(months) % 12 == 1):
        return f" for {names[0]} to {names[-1]}"
    return f" for {listing(names, 12)}" if months else ""


def _with_trend(fit: GEVFit, period: float) -> WithTrend | None:
    if (
        fit.about.covariates
        or fit.about.prior is None
        or not any(note.code == "trend" for note in fit.notes)
    ):
        return None
    annual = sensitivity.annual_extremes_of(fit)
    return None if annual is None or fit.about.region else with_trend(annual, fit.prior, period)


def _basis(fit: GEVFit) -> str:
    """Describe the data that the answer comes from, to follow "from"."""
    record, about = fit.observations, fit.about
    is_gauged = ~record.is_historic & ~(record.is_partial & record.under)
    kind = {"year": "annual", "month": "monthly"}.get(about.block, about.block)
    text = f"{is_gauged.sum():,} {'seasonal' if about.season else kind} {record.direction}"
    text = text if record.kind == "blocks" else events.basis(fit)
    if record.years is not None:
        text += (
            f", in the years {record.years[is_gauged].min():g} to {record.years[is_gauged].max():g}"
        )
    floods, censored = (
        np.sum(record.is_historic & ~record.under),
        np.sum(record.is_historic & record.under),
    )
    censored += record.thresholds.whole.blocks[
        record.thresholds.whole.levels > record.threshold
    ].sum()
    history = [counted(floods, "historical value")] if floods else []
    if censored:
        history.append(
            f"{counted(censored, 'year')} that stayed {record.direction.pick('under', 'over')} a "
            "threshold"
        )
    if not history:
        return text
    years = [first for first, *_ in about.periods]
    years += [] if record.years is None else record.years[record.is_historic].tolist()
    return f"{text}; and from {' and '.join(history)}{f', back to {min(years):g}' if years else ''}"


def _cautions(fit: GEVFit, levels: dict[float, Array], options: Options) -> list[Note]:
    """Return the notes that only the levels on show can prompt."""
    data = fit.observations
    main = options.main_period
    notes = []
    if np.ptp(levels[main]) > _VAST * np.ptp(data.values):
        text = (
            f"This record says too little about the {main:g}-{fit.about.block} level: its interval "
            f"is over {_VAST} times the range of the values. Add history, or a region's prior on "
            "the shape."
        )
        notes.append(warning("too_short", text))
    for note in (note for note in fit.notes if note.code == "low_outliers"):
        draws = sensitivity.uncensored(fit, note.fields["level"], main)
        if draws is not None:
            other = with_units(estimate(*quantiles(draws, tails(options.ci_prob))), fit.about.units)
            text = f"With the low outliers taken as exact, the {main:g}-year level is {other}."
            notes.append(info("uncensored", text))
    if fit.about.block == "block":
        text = (
            "The values have no dates, so the return periods count blocks, each with one value. If "
            f"those are years or months, say so, as with {option('block', 'year')}."
        )
        notes.append(info("undated", text))
    censored = data.upper[data.under & (data.values < data.upper) & (data.upper != data.floor)]
    limit = censored.min() if len(censored) > 1 and data.kind == "blocks" else -np.inf
    if low := [f"{period:g}" for period, ends in levels.items() if data.shown(ends[1]) < limit]:
        text = f"The level for {listing(low)} years lies among the censored values, and is rough."
        notes.append(info("among_censored", text))
    return notes


def _would_laplace_mislead(check: NormalityCheck, period: float, fit: GEVFit) -> str:
    """Return a sentence on whether the normal approximation would serve for this level."""
    if fit.about.no_laplace:
        return "The usual normal approximation gives no answer for this record."
    if level_name(period) not in check.derived.index:
        return normality.sentence(check)
    row = check.derived.loc[level_name(period)]
    promised = (1 - check.ci_prob) / 2
    judgement = "would serve for this level" if row["cdf_gap"] <= 0.1 else "would mislead"
    if row[f"mass_{fit.about.direction.pick('above', 'below')}"] > 2 * promised:
        judgement = "would understate the risk"
    ends = with_units(interval(row["laplace_lower"], row["laplace_upper"]), fit.about.units)
    caveat = ", at one threshold," if fit.averaged else ""
    return f"The usual normal approximation{caveat} {judgement}: it gives {ends}."


def _level_table(levels: dict[float, Array], about: Description, options: Options) -> pd.DataFrame:
    """Tabulate the return levels, rounded for reading."""
    rows = {
        f"{period:,.10g}": [
            f"{100 / period:.3g}%",
            number(median, upper - lower),
            interval(lower, upper),
        ]
        for period, (lower, median, upper) in levels.items()
    }
    columns = [
        "Annual chance" if about.block == "year" else f"Chance in a {about.block}",
        f"Level ({about.units})" if about.units else "Level",
        f"{options.share} interval",
    ]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis(
        f"Period ({about.block}s)"
    )


def _laplace_table(fit: GEVFit, levels: dict[float, Array], options: Options) -> list[Item]:
    """Tabulate the posterior's intervals beside the approximation's, with an explanation."""
    delta = laplace_levels(fit, list(levels), options.at)
    rows = {}
    for period, ends in levels.items():
        if quantity := delta.get(level_name(period)):
            approximate = quantity.approximate(tails(options.ci_prob))
            mirror = fit.about.direction.mirror
            beyond = np.mean(mirror(quantity.draws) > mirror(approximate).max())
            rows[f"{period:,.10g}"] = [estimate(*ends), estimate(*approximate), chance(beyond)]
    text = (
        "The last column is the chance that the true level is more extreme than the "
        "approximation's "
        f"interval allows. It promises {percent((1 - options.ci_prob) / 2)}."
    )
    table = pd.DataFrame.from_dict(
        rows, "index", columns=["Posterior", "Approximation", "Beyond it"]
    )
    return [table.rename_axis(f"Period ({fit.about.block}s)"), text] if rows else []


def _design_life(fit: GEVFit, options: Options) -> list[Item]:
    """Tabulate the levels that are passed with given chances over each design life."""
    chances = np.array([0.5, 0.1, 0.05])
    rows = {}
    for years in DESIGN_LIVES:
        maximum = risk.predictive_maximum(fit, years, life.covariates_ahead(fit, years, options.at))
        ends = maximum.ppf(fit.about.direction.pick(1 - chances, chances))
        rows[years] = [
            plain(level) if level == fit.about.floor else number(level, 3 * np.ptp(ends[:2]))
            for level in ends
        ]
    table = pd.DataFrame.from_dict(
        rows, "index", columns=[f"{each:.0%} chance" for each in chances]
    )
    text = (
        f"The level that {fit.about.direction.pick('is passed', 'the values fall under')} at least "
        "once in a design life, with a given chance. The uncertainty of the fit is averaged in."
    )
    first = life.covariates_ahead(fit, 1, options.at)
    if running := [
        f"{name} = {plain(np.round(value[0], 6))}"
        for name, value in first.items()
        if np.ndim(value)
    ]:
        text += f" The life starts at {listing(running)}, and the trend goes on through it."
        text += " Nothing in the record shows that it will, so doubt the longer lives."
    if held := [f"{name} = {plain(value)}" for name, value in first.items() if not np.ndim(value)]:
        text += f" It is taken to stay at {listing(held)}: any further change there is not counted."
    if fit.about.units:
        text += f" Levels are in {fit.about.units}."
    return [text, table.rename_axis(f"Life ({fit.about.block}s)")]


def _other_priors(fit: GEVFit, period: float, options: Options) -> list[Item]:
    """Tabulate the level and xi under other priors."""
    rows = {
        name: ["no answer", ""]
        if row.isna().any()
        else [estimate(*row["return_level"]), estimate(*row["xi"])]
        for name, row in sensitivity.compare_priors(fit, period, options.ci_prob).iterrows()
    }
    table = pd.DataFrame.from_dict(
        rows, "index", columns=[f"{period:g}-{fit.about.block} level", "Shape xi"]
    )
    text = (
        f"The same record under other priors, with {options.share} intervals. The beta prior is "
        "informative: it holds xi between -1/2 and 1/2, and favours 0.14. The rest say little."
    )
    return [text, table.rename_axis("Prior")]


def _method(fit: GEVFit, options: Options) -> list[Item]:
    """List the model's assumptions, and how it was fitted."""
    beta = risk.end_point(fit, options.at)
    bounded = beta.to_numpy()[beta["bounds_extremes"].to_numpy()]
    limit = f"The chance of a limit to the extremes (xi < 0) is {chance(bounded.size / beta.size)}."
    if len(bounded) >= 100:
        limit += f" If so, it is {estimate(*quantiles(bounded, tails(options.ci_prob)))}."
    lines = [
        f"Each value is taken as one {fit.about.block}'s extreme, independent of the others, from "
        "a generalized extreme value (GEV) distribution with location mu, scale tau and shape xi. "
        "xi > 0 is a heavy tail.",
    ]
    lines = lines if fit.about.kind == "blocks" else [events.method(fit)]
    if step := fit.about.resolution:
        lines.append(f"Each value is taken as rounded to a step of {step:g}.")
    if (floor := fit.about.floor) is not None and floor > -np.inf:
        lines.append(f"No value can be under {floor:g}, so the levels stop there.")
    if options.at:
        lines.append(
            "mu is linear in the location's covariates, and log tau in the scale's. Proportional "
            "ones multiply both. mu and tau hold at the covariates' means."
        )
    if prior := fit.about.prior:
        bounds = f"above {prior.lower:g}"
        bounds += f" and under {prior.upper:.3g}" if prior.upper < np.inf else ""
        lines.append(f"The prior is g(xi)/tau with the g called {prior.name}, for xi {bounds}.")
    return [[*lines, *normality.method(fit.tree), limit]]
