"""The report of a GEV fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.arrays import Array, quantiles, tails
from bayesev.digits import chance, estimate, interval, listing, number, percent, plain
from bayesev.errors import InputError
from bayesev.extremes import life, risk, sensitivity
from bayesev.extremes.delta import laplace_levels, level_name
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.result import GEVFit
from bayesev.normality.marginals import Quantity
from bayesev.normality.result import NormalityCheck
from bayesev.plots.gev import draw_fit_qq, draw_record, draw_return_levels
from bayesev.report import events, normality, regression
from bayesev.report.page import Item, Options, Page, Picture, triple
from bayesev.results import tree as trees
from bayesev.results.direction import Direction

DESIGN_LIVES = (10, 25, 50, 100)


def compose(fit: GEVFit, asked: Options) -> Page:
    record, about, options = fit.observations, fit.about, replace(asked, at=fit.latest(asked.at))
    options, blocks = events.usable(fit, options), about.kind == "blocks"
    periods, main = np.unique(risk.read_periods(options.periods)), options.main_period
    check, probabilities = normality.run(fit.tree, [main], options), tails(options.ci_prob)
    delta = laplace_levels(fit, list(periods), options.at)
    draws = trees.flat(risk.checked_level(fit, periods, options.at))
    if asked_for := fit.question_of_floor(draws[None], probabilities[0]):
        raise InputError(asked_for)
    levels = dict(zip(periods, quantiles(draws, probabilities, axis=0).T))
    of_what = f" of {record.quantity}" if record.quantity else ""
    years = record.years
    span = "" if years is None else f" ({years.min():g} to {years.max():g})"
    basis = f"{len(record):,} annual {about.direction}" if blocks else events.basis(fit)
    answer = [
        f"The {main:g}-year level{regression.where(options)} is {estimate(*levels[main])}.",
        f"That is the level which a year {about.direction.pick('exceeds', 'falls under')} with a "
        f"chance of 1 in {main:g}: its posterior median and {options.share} interval, from "
        f"{basis}{span}{of_what}.",
        *([] if blocks else events.beside_annual(fit, options)),
        *regression.sentences(fit, options),
        _would_laplace_mislead(check, main, about.direction),
    ]
    variables = fit.place.mu, fit.place.tau, fit.place.xi
    figures: dict[str, Any] = {
        "n": len(record),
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
    table = _level_table(levels, delta, options)

    def sections() -> dict[str, list[Item]]:
        curve = Picture(
            lambda: draw_return_levels(fit, options.at, options.ci_prob),
            f"Return levels{regression.where(options) or ', with the record'}.",
        )
        if options.at:
            history = regression.over_time(fit, main, options)
        else:
            history = Picture(lambda: draw_record(fit), "The record. The fit assumes no trend.")
        found: dict[str, list[Item]] = {
            f"Return levels{regression.where(options)}": [table, curve],
            "Over a design life": _design_life(fit, asked),
            "The record": [*about.source, history],
            **events.sections(fit, options),
        }
        if fit.place.plain:
            caption = "The record against the fit. Points outside the band speak against the GEV."
            found["Does the GEV fit the record?"] = [Picture(lambda: draw_fit_qq(fit), caption)]
        found[normality.HEADING] = normality.section(fit.tree, check)
        if about.exact and not fit.averaged and not about.region:
            found["Does the prior matter?"] = _other_priors(fit, main, options)
        return found | {"Method": _method(fit, options)}

    notes = [*normality.warnings(check), *fit.notes, *fit.far_from_record(options.at)]
    numbers = pd.DataFrame(figures["return_levels"]).T.rename_axis("period")
    title = options.title or f"Return levels{of_what}"
    return Page(title, answer, notes, table, figures, sections, numbers)


def _would_laplace_mislead(check: NormalityCheck, period: float, direction: Direction) -> str:
    if level_name(period) not in check.derived.index:
        return normality.sentence(check)
    row, promised = check.derived.loc[level_name(period)], (1 - check.ci_prob) / 2
    side = direction.pick("above", "below")
    beyond = row[f"mass_{side}"]
    judgement = (
        "would understate the risk" if beyond > 2 * promised else "would serve for this level"
    )
    if beyond <= 2 * promised and row["cdf_gap"] > 0.1:
        judgement = "would mislead"
    return (
        f"The usual normal approximation {judgement}: it gives "
        f"{interval(row['laplace_lower'], row['laplace_upper'])}, and the chance that the true "
        f"level lies {side} that range is {chance(beyond)}, "
        f"against the {percent(promised)} that it promises. {normality.sentence(check)}"
    )


def _level_table(
    levels: dict[float, Array], delta: dict[str, Quantity], options: Options
) -> pd.DataFrame:
    rows = {}
    for period, (lower, median, upper) in levels.items():
        row = {
            "Level": number(median, upper - lower),
            f"{options.share} interval": interval(lower, upper),
        }
        if level_name(period) in delta:
            low, mean, high = delta[level_name(period)].approximate(tails(options.ci_prob))
            row["Laplace level"] = number(mean, high - low)
            row["Laplace interval"] = interval(low, high)
        rows[f"{period:,.10g}"] = row
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Period (years)")


def _design_life(fit: GEVFit, options: Options) -> list[Item]:
    chances, rows = np.array([0.5, 0.1, 0.05]), {}
    for years in DESIGN_LIVES:
        law = risk.predictive_maximum(fit, years, life.covariates_ahead(fit, years, options.at))
        ends = law.ppf(fit.about.direction.pick(1 - chances, chances))
        rows[years] = [number(level, 3 * np.ptp(ends[:2])) for level in ends]
    table = pd.DataFrame.from_dict(
        rows, "index", columns=[f"{each:.0%} chance" for each in chances]
    )
    text = (
        "The level that is passed at least once in a design life, with a given chance. The "
        "uncertainty of the fit is averaged in."
    )
    first = life.covariates_ahead(fit, 1, options.at)
    if running := [
        f"{name} = {plain(np.round(v[0], 6))}" for name, v in first.items() if np.ndim(v)
    ]:
        text += f" The life starts at {listing(running)}, and the trend goes on through it."
    if held := [f"{name} = {plain(v)}" for name, v in first.items() if not np.ndim(v)]:
        text += f" It is taken to stay at {listing(held)}: any further change there is not counted."
    return [text, table.rename_axis("Life (years)")]


def _other_priors(fit: GEVFit, period: float, options: Options) -> list[Item]:
    rows = {
        name: ["no answer", ""]
        if row.isna().any()
        else [estimate(*row["return_level"]), estimate(*row["xi"])]
        for name, row in sensitivity.compare_priors(fit, period, options.ci_prob).iterrows()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=[f"{period:g}-year level", "Shape xi"])
    text = (
        f"The same record under other priors, with {options.share} intervals. The beta prior is "
        "informative: it holds xi between -1/2 and 1/2, and favours 0.14. The rest say little."
    )
    return [text, table.rename_axis("Prior")]


def _method(fit: GEVFit, options: Options) -> list[Item]:
    beta = risk.end_point(fit, options.at)
    bounded = beta.to_numpy()[beta["bounds_extremes"].to_numpy()]
    limit = f"The chance of a limit to the extremes (xi < 0) is {chance(bounded.size / beta.size)}."
    if len(bounded) >= 100:
        limit += f" If so, it is {estimate(*quantiles(bounded, tails(options.ci_prob)))}."
    lines = [
        "Each value is taken as one year's extreme, independent of the others, from a generalized "
        "extreme value (GEV) law with location mu, scale tau and shape xi. xi > 0 is a heavy tail.",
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
        lines.append(f"The prior is g(xi)/tau with the {prior.name} g, for xi {bounds}.")
    return [[*lines, *normality.method(fit.tree), limit]]
