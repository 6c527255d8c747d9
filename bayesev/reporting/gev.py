"""The report of a GEV fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis import alternatives
from bayesev.analysis.approximations import laplace_levels, level_name
from bayesev.analysis.populations import CombinedFit
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import option
from bayesev.core.formatting import chance, counted, estimate, interval, listing, percent
from bayesev.core.notes import Note, noted
from bayesev.gev import risk
from bayesev.gev.allowances import uncensored
from bayesev.gev.law import PARAMETERS
from bayesev.gev.result import GEVFit
from bayesev.normality.result import NormalityCheck
from bayesev.reporting import distributions, events, normality, populations
from bayesev.reporting.levels import (
    Levels,
    design_life,
    over_time,
    slope_sentences,
    where,
)
from bayesev.reporting.page import (
    Item,
    Options,
    Picture,
    Section,
    triple,
    with_units,
)

_VAST = 20


def compose(fit: GEVFit, asked: Options) -> list[Section]:
    """Return the sections of a report on one place's GEV, or on its populations."""
    if isinstance(fit, CombinedFit):
        return populations.compose(fit, asked)
    options = events.usable(fit, replace(asked, at=fit.latest(asked.at)))
    main = options.main_period
    found = Levels.of(fit, options)
    moved = " Each value is moved to what it would have been there." if options.at else ""
    curve = Picture(
        lambda: plots.gev.draw_return_levels(fit, options.at, options.ci_prob, laplace=False),
        f"Return levels{where(options)}, with the record.{moved}",
    )
    steady = Picture(lambda: plots.record.plot_record(fit), "The record. The fit assumes no trend.")
    quantiles_plot = Picture(
        lambda: plots.gev.draw_fit_qq(fit),
        "The record against the fit. Points outside the band speak against it.",
    )
    check = normality.run(fit.tree, [main], options)
    verdict = normality.section(fit.tree, check, _would_laplace_mislead(check, main, fit))

    def with_laplace_table() -> list[Item]:
        first, *evidence = verdict.contents()
        return [first, *_laplace_table(fit, found.ends, options), *evidence]

    return [
        found.section(_basis(fit), curve, _figures(fit, options)),
        _with_trend(fit, options),
        Section("Over a design life", lambda: design_life(fit, asked)),
        Section(
            "The record",
            [*fit.about.source, over_time(fit, main, options) if options.at else steady],
            notes=_cautions(fit, found.ends, options),
        ),
        *events.sections(fit, options),
        Section("Does the model fit the record?", [quantiles_plot] if fit.place.plain else []),
        Section("In which season do the extremes fall?", lambda: distributions.by_season(fit)),
        Section(
            "Does the distribution matter?",
            lambda: (
                distributions.of_distributions(fit, options) + distributions.of_priors(fit, options)
            ),
        ),
        Section("Method", lambda: _method(fit, options), slope_sentences(fit, options)),
        replace(verdict, items=with_laplace_table),
    ]


def _figures(fit: GEVFit, options: Options) -> dict[str, Any]:
    """Return what the JSON says of the record and of the parameters."""
    record = fit.observations
    variables = zip(PARAMETERS, (fit.place.mu, fit.place.tau, fit.place.xi))
    return {
        "quantity": record.metadata.quantity,
        "block": fit.about.block,
        "season": list(fit.about.season) or None,
        "n": len(record),
        "n_historical": int(np.sum(record.is_historic & ~record.under)),
        "n_missing": record.missing,
        "n_censored": int((~record.exact).sum()),
        "parameters": {
            key: triple(quantiles(fit.draws(variable).to_numpy(), tails(options.ci_prob)))
            for key, variable in variables
        },
        **events.figures(fit, options),
    }


def _with_trend(fit: GEVFit, options: Options) -> Section:
    """Return the level under a linear trend, if the fit has none and its record does."""
    period = options.main_period
    if (trend := alternatives.trend_beside(fit, period)) is None:
        return Section("")
    ends = triple(quantiles(trend.levels, tails(options.ci_prob)))
    return Section(
        "",
        answer=[f"The record trends. {trend.sentence(period, fit.about.block, options.ci_prob)}"],
        figures={"with_trend": {"year": trend.year, "period": period} | ends},
    )


def _basis(fit: GEVFit) -> str:
    """Describe the data that the answer comes from, to follow "from"."""
    record = fit.observations
    about = fit.about
    is_gauged = ~record.is_historic & ~(record.is_partial & record.under)
    kind = {"year": "annual", "month": "monthly"}.get(about.block, about.block)
    text = f"{is_gauged.sum():,} {'seasonal' if about.season else kind} {record.direction}"
    text = text if record.kind == "blocks" else events.basis(fit)
    if record.years is not None:
        text += (
            f", in the years {record.years[is_gauged].min():g} to {record.years[is_gauged].max():g}"
        )
    floods = np.sum(record.is_historic & ~record.under)
    censored = np.sum(record.is_historic & record.under)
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
        notes.append(noted("too_short", text))
    if not options.at and any(note.code in ("low_outliers", "low_values") for note in fit.notes):
        draws = alternatives.stationary(fit, uncensored(data), main)[0]
        other = with_units(estimate(*quantiles(draws, tails(options.ci_prob))), fit.about.units)
        text = f"With the censored values taken as exact, the {main:g}-year level would be {other}."
        notes.append(noted("uncensored", text))
    if fit.about.block == "block":
        text = "The values have no dates, so the return periods count blocks, each with one value."
        advice = f"If those are years or months, say so, as with {option('block', 'year')}."
        notes.append(noted("undated", text, advice))
    censored = data.upper[data.under & (data.values < data.upper) & (data.upper != data.floor)]
    limit = censored.min() if len(censored) > 1 and data.kind == "blocks" else -np.inf
    if low := [f"{period:g}" for period, ends in levels.items() if data.shown(ends[1]) < limit]:
        text = f"The level for {listing(low)} years lies among the censored values, and is rough."
        notes.append(noted("among_censored", text))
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


def _method(fit: GEVFit, options: Options) -> list[Item]:
    """List the model's assumptions, and how it was fitted."""
    beta = risk.end_point(fit, options.at)
    bounded = beta.to_numpy()[beta["bounds_extremes"].to_numpy()]
    limit = f"The chance of a limit to the extremes (xi < 0) is {chance(bounded.size / beta.size)}."
    if len(bounded) >= 100:
        limit += f" If so, it is {estimate(*quantiles(bounded, tails(options.ci_prob)))}."
    lines = [
        f"Each value is taken as one {fit.about.block}'s extreme, from a generalized extreme value "
        "(GEV) distribution with location mu, scale tau and shape xi. xi > 0 is a heavy tail.",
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
    if fit.about.prior and fit.about.prior.name == "fixed":
        xi = fit.draws(fit.place.xi).item(0)
        name = "" if xi else ", which makes it the Gumbel distribution"
        lines.append(f"xi is held at {xi:g}{name}. The prior is 1/tau.")
        return [[*lines, *normality.method(fit.tree)]]
    if prior := fit.about.prior:
        bounds = f"above {prior.lower:g}"
        bounds += f" and under {prior.upper:.3g}" if prior.upper < np.inf else ""
        is_joint = any(note.code == "parameter_prior" for note in fit.about.notes)
        lead = "Apart from the priors noted above, the" if is_joint else "The"
        lines.append(f"{lead} prior is g(xi)/tau with the g called {prior.name}, for xi {bounds}.")
    return [[*lines, *normality.method(fit.tree), limit]]
