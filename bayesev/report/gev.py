"""The report of a GEV fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayesev.arrays import Array, quantiles, tails
from bayesev.digits import chance, estimate, interval, number, percent
from bayesev.errors import InputError
from bayesev.extremes import covariates, law, risk
from bayesev.extremes.delta import laplace_levels, level_name
from bayesev.extremes.exact.posterior import exact_posterior
from bayesev.extremes.fit import PARAMETERS
from bayesev.extremes.notes import remarks
from bayesev.extremes.observations import Record
from bayesev.extremes.priors import NAMED
from bayesev.normality.check import NormalityCheck
from bayesev.normality.comparison import Quantity
from bayesev.plots.gev import plot_fit_qq, plot_record, plot_return_levels
from bayesev.report import normality, regression
from bayesev.report.page import Item, Options, Page, Picture, finite
from bayesev.results import tree as trees

DESIGN_LIVES = (10, 25, 50, 100)


def compose(tree: xr.DataTree, options: Options) -> Page:
    record, options = (
        Record.from_tree(tree),
        replace(options, at=covariates.latest(tree, options.at)),
    )
    periods = np.unique(risk.read_periods(options.periods))
    main = 100.0 if 100 in periods else float(periods[-1])
    check = normality.run(tree, [main], options)
    delta = laplace_levels(tree, list(periods), options.at)
    draws = trees.flat(risk.return_level(tree, periods, options.at))
    levels = dict(zip(periods, quantiles(draws, tails(options.ci_prob), axis=0).T))
    kind = "maxima" if record.sign > 0 else "minima"
    name = tree.attrs.get("variable")

    lower, median, upper = levels[main]
    answer = [
        f"The {main:g}-year level{regression.where(options)} is {estimate(lower, median, upper)}.",
        f"That is the level which a year {'exceeds' if record.sign > 0 else 'falls under'} with a "
        f"chance of 1 in {main:g}: its posterior median and {options.share} interval, from "
        f"{len(record.values):,} annual {kind}{_span(record)}{f' of {name}' if name else ''}.",
        *regression.sentences(tree, options),
        _would_laplace_mislead(check, main, record.sign),
    ]
    notes = (
        normality.warnings(check)
        + trees.notes(tree)
        + ([] if trees.is_exact(tree) else remarks(record))
    )
    figures = {
        "n": len(record.values),
        "n_missing": record.missing,
        "n_censored": int((~record.exact).sum()),
        "ci_prob": options.ci_prob,
        "return_levels": {f"{period:.10g}": _triple(ends) for period, ends in levels.items()},
        "parameters": {
            key: _triple(quantiles(tree["posterior"][key].to_numpy(), tails(options.ci_prob)))
            for key in PARAMETERS
        },
        **regression.figures(tree, options),
        **normality.figures(check),
        "notes": notes,
        "source": tree.attrs.get("source", "").splitlines(),
    }
    title = options.title or f"Return levels{f' of {name}' if name else ''}"
    if (irregular := tree.attrs.get("irregular_mass", 0)) > 0.05:
        notes.append(
            f"{percent(irregular)} of the posterior has xi at or under -1/2, where the theory "
            "behind the normal approximation does not hold. The posterior itself does."
        )
    notes += [] if options.at else _trend(record)
    table = _level_table(levels, delta, options)

    def sections() -> dict[str, list[Item]]:
        curve = Picture(
            lambda: plot_return_levels(tree, options.at, options.ci_prob),
            f"Return levels{regression.where(options) or ', with the record'}.",
        )
        fit = Picture(
            lambda: plot_fit_qq(tree),
            "The record against the fit. Points outside the band speak against the GEV.",
        )
        if options.at:
            history = regression.over_time(tree, main, options)
        else:
            history = Picture(lambda: plot_record(tree), "The record. The fit assumes no trend.")
        found: dict[str, list[Item]] = {
            f"Return levels{regression.where(options)}": [table, curve],
            "Over a design life": _design_life(tree, record, options),
            "The record": [*tree.attrs.get("source", "").splitlines(), history],
            "Does the GEV fit the record?": [fit],
            normality.HEADING: normality.section(tree, check),
        }
        if trees.is_exact(tree):
            found["Does the prior matter?"] = _other_priors(
                tree, record, main, levels[main], options
            )
        return found | {"Method": _method(tree, record, options)}

    return Page(title, answer, notes, table, figures, sections)


def _span(record: Record) -> str:
    years = record.years
    return "" if years is None else f" ({years.min():g} to {years.max():g})"


def _trend(record: Record) -> list[str]:
    """Spearman's test against time; not with historical values, which are large by selection."""
    if record.years is None or len(record.levels) or len(record.values) < 10:
        return []
    rho = np.corrcoef(
        pd.Series(record.years).rank(), pd.Series(record.sign * record.values).rank()
    )[0, 1]
    if abs(rho) * np.sqrt(len(record.values) - 1) < ndtri(1 - 0.01 / 2):
        return []
    return [
        f"The values {'rise' if rho > 0 else 'fall'} over time (rank "
        f"correlation {rho:.2f}, p < 0.01), "
        "and this fit assumes that they do not: fit a trend, with year as a location covariate."
    ]


def _triple(ends: Sequence[float] | Array) -> dict[str, float | None]:
    return dict(zip(("lower", "median", "upper"), map(finite, ends)))


def _would_laplace_mislead(check: NormalityCheck, period: float, sign: int) -> str:
    if level_name(period) not in check.derived.index:
        return normality.sentence(check)
    row, promised = check.derived.loc[level_name(period)], (1 - check.ci_prob) / 2
    beyond = row["mass_above" if sign > 0 else "mass_below"]
    judgement = (
        "would understate the risk" if beyond > 2 * promised else "would serve for this level"
    )
    if beyond <= 2 * promised and row["cdf_gap"] > 0.1:
        judgement = "would mislead"
    return (
        f"The usual normal approximation {judgement}: it gives "
        f"{interval(row['laplace_lower'], row['laplace_upper'])}, and the chance that the true "
        f"level lies {'above' if sign > 0 else 'below'} that range is {chance(beyond)}, "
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
        if delta:
            _, mean, sd = delta[level_name(period)]
            low, high = mean + sd * ndtri(tails(options.ci_prob)[::2])
            row["Laplace level"] = number(mean, high - low)
            row["Laplace interval"] = interval(low, high)
        rows[f"{period:,.10g}"] = row
    return pd.DataFrame.from_dict(rows, "index").rename_axis("Period (years)")


def _design_life(tree: xr.DataTree, record: Record, options: Options) -> list[Item]:
    chances, rows = np.array([0.5, 0.1, 0.05]), {}
    for years in DESIGN_LIVES:
        life = risk.predictive_maximum(tree, years, options.at)
        ends = life.ppf(1 - chances if record.sign > 0 else chances)
        rows[years] = [number(level, 3 * np.ptp(ends[:2])) for level in ends]
    table = pd.DataFrame.from_dict(
        rows, "index", columns=[f"{each:.0%} chance" for each in chances]
    )
    text = (
        "The level that is passed at least once in a design life, with a given chance. The "
        "uncertainty of the fit is averaged in."
    ) + (
        " The covariates are held fixed, so a trend that goes on is not counted."
        if options.at
        else ""
    )
    return [text, table.rename_axis("Life (years)")]


def _other_priors(
    tree: xr.DataTree, record: Record, period: float, ours: Array, options: Options
) -> list[Item]:
    probabilities, used = tails(options.ci_prob), tree.attrs["prior"]
    xi = quantiles(tree["posterior"]["xi"].to_numpy(), probabilities)
    rows = {f"{used} (used here)": [estimate(*ours), estimate(*xi)]}
    for name, prior in NAMED.items():
        if name == used and tree.attrs["xi_lower"] == prior.lower:
            continue
        try:
            mu, tau, xi, _ = exact_posterior(record, prior).draw(40_000, np.random.default_rng(0))
        except InputError:
            rows[name] = ["no answer", ""]
            continue
        draws = record.sign * law.level(law.period_variate(period), record.sign * mu, tau, xi)
        rows[name] = [estimate(*quantiles(values, probabilities)) for values in (draws, xi)]
    table = pd.DataFrame.from_dict(rows, "index", columns=[f"{period:g}-year level", "Shape xi"])
    text = (
        f"The same record under other priors, with {options.share} intervals. The beta prior is "
        "informative: it holds xi between -1/2 and 1/2, and favours 0.14. The rest say little."
    )
    return [text, table.rename_axis("Prior")]


def _method(tree: xr.DataTree, record: Record, options: Options) -> list[Item]:
    beta = risk.end_point(tree, options.at)
    bounded = beta.to_numpy()[beta["bounds_extremes"].to_numpy()]
    limit = f"The chance of a limit to the extremes (xi < 0) is {chance(bounded.size / beta.size)}."
    if len(bounded) >= 100:
        limit += f" If so, it is {estimate(*quantiles(bounded, tails(options.ci_prob)))}."
    lines = [
        "Each value is taken as one year's extreme, independent of the others, from a generalized "
        "extreme value (GEV) law with location mu, scale tau and shape xi. xi > 0 is a heavy tail.",
    ]
    if step := trees.setting(tree, "resolution"):
        lines.append(f"Each value is taken as rounded to a step of {step:g}.")
    if options.at:
        lines.append(
            "mu is linear in the location's covariates, and log tau in the scale's. The tables "
            "give mu and tau at the covariates' means."
        )
    name = tree.attrs.get("prior") or trees.group(tree, "constant_data")["prior"].item()
    lower, upper = trees.setting(tree, "xi_lower"), trees.setting(tree, "xi_upper", np.inf)
    bounds = f"above {lower:g}" + (f" and under {upper:.3g}" if upper < np.inf else "")
    return [
        [
            *lines,
            f"The prior is g(xi)/tau with the {name} g, for xi {bounds}.",
            *normality.method(tree),
            limit,
        ]
    ]
