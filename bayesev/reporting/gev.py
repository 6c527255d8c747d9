"""The report of a GEV fit, or of several populations together."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis import alternatives, refits
from bayesev.analysis.approximations import laplace_levels, level_name
from bayesev.analysis.populations import CombinedFit
from bayesev.analysis.refits import REJECTIONS
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import option
from bayesev.core.formatting import (
    chance,
    counted,
    estimate,
    interval,
    listing,
    months_in_words,
    percent,
)
from bayesev.core.notes import Note, noted
from bayesev.gev import risk
from bayesev.gev.allowances import uncensored
from bayesev.gev.law import PARAMETERS
from bayesev.gev.result import GEVFit
from bayesev.normality.verdict import NormalityCheck
from bayesev.reporting import distributions, events, normality
from bayesev.reporting.levels import Levels, design_life, over_time, slope_sentences, where
from bayesev.reporting.page import Item, Options, Picture, Section, opening, triple, with_units

_VAST = 20
_OF_A_MODEL = "persistence", "low_values", "uncensored"  # notes that a trend makes obsolete
_CAUSES = {"trend": "a trend", "two_populations": "two kinds of event, in different seasons"}


def compose(fit: GEVFit, asked: Options) -> list[Section]:
    """Return the sections of a report on one place's GEV, or on its populations."""
    options = events.usable(fit, replace(asked, at=fit.scenario.latest(asked.at)))
    found = Levels.of(fit, options)
    if isinstance(fit, CombinedFit):
        return [*_populations(fit, found), *_population_checks(fit, options)]
    sections = [*_levels(found), *_evidence(found)]
    if options.is_attribution or (better := refits.supported(fit)) is None:
        return sections
    return _led_by(better, sections, found)


def _levels(found: Levels) -> list[Section]:
    """Return the sections with the levels of one GEV."""
    fit = found.fit
    options = found.options
    moved = " Each value is moved to what it would have been there." if options.at else ""
    curve = Picture(
        lambda: plots.gev.draw_return_levels(fit, options.at, options.ci_prob, laplace=False),
        f"Return levels{where(options)}, with the record.{moved}",
    )
    lead = found.section(_basis(fit), curve, _figures(fit, options))
    return [lead, design_life(fit, options)]


def _led_by(better: GEVFit, sections: list[Section], simpler: Levels) -> list[Section]:
    """Put the answer of a model that the record supports before that of one which it rejects.

    The JSON's usual keys stay those of the model that was asked for.
    """
    fit = simpler.fit
    options = replace(simpler.options, at=better.scenario.latest(simpler.options.at or None))
    found = Levels.of(better, options)
    front = _populations(better, found) if better.about.populations else _levels(found)
    theirs = opening(front)
    asked = opening(sections)
    main = options.main_period
    rejections = [note for note in asked.notes if note.code in REJECTIONS]
    causes = " and ".join(_CAUSES[note.code] for note in rejections)
    kept = "at", "return_levels", "predictive_levels", "design_life"
    figures = {"supported_model": {k: theirs.figures[k] for k in kept if k in theirs.figures}}
    notes = [_as_answered(note) if note in rejections else note for note in asked.notes]
    if better.about.covariates != fit.about.covariates:
        notes = [*(note for note in notes if note.code not in _OF_A_MODEL), *better.about.notes]
        year = None if better.observations.years is None else options.at.year
        figures["with_trend"] = {"year": year, "period": main} | triple(found.ends[main])
        front.append(
            Section(
                "The trend", [*slope_sentences(better, options), over_time(better, main, options)]
            )
        )
    ends = with_units(estimate(*simpler.ends[main]), fit.about.units)
    comparison = (
        f"The record shows {causes}, which these figures allow for. The simpler model that was "
        f"asked for does not, and gives {ends}."
    )
    lead = replace(
        front[0],
        answer=[theirs.answer[0], comparison, *theirs.answer[1:]],
        notes=notes,
        figures={**asked.figures, **figures},
        title=asked.title,
        numbers=theirs.numbers.join(
            asked.numbers.drop(columns="annual_chance").add_prefix("simpler_")
        ),
    )
    beside = Section(
        "The simpler model",
        [
            "Do not design by these levels. They and all that follows are for the model that was "
            "asked for, which the record rejects.",
            simpler.table().drop(columns="Predictive"),
        ],
    )
    return [
        lead,
        *(Section(each.heading, each.items) for each in (*front[1:], beside, *sections[2:])),
    ]


def _as_answered(note: Note) -> Note:
    """Reword a warning whose cause the answer allows for."""
    text = (
        f"The model that was asked for ignores {_CAUSES[note.code]} (p = "
        f"{note.fields['p_value']:.2g}), so the answer leads with one that does not."
    )
    return noted(note.code, text, note.advice, **note.fields)


def _evidence(found: Levels) -> list[Section]:
    """Return the sections on the record, the model's checks and the method."""
    fit = found.fit
    options = found.options
    main = options.main_period
    steady = Picture(lambda: plots.record.plot_record(fit), "The record. The fit assumes no trend.")
    quantiles_plot = Picture(
        lambda: plots.gev.draw_fit_qq(fit),
        "The record against the fit. Points outside the band speak against it.",
    )
    slopes = slope_sentences(fit, options)
    check = normality.run(fit.tree, [main], options)
    sentence, misleads = _would_laplace_mislead(check, main, fit)
    verdict = normality.section(fit.tree, check, sentence if misleads else "")

    def with_laplace_table() -> list[Item]:
        if not (items := verdict.contents()):
            return []
        return [items[0], sentence, *_laplace_table(fit, found.ends, options), *items[1:]]

    return [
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
        Section("Method", lambda: [*slopes, *_method(fit, options)], slopes),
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
        text = (
            f"With the censored values taken as exact, the {main:g}-{fit.about.block} level "
            f"would be {other}."
        )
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


def _would_laplace_mislead(check: NormalityCheck, period: float, fit: GEVFit) -> tuple[str, bool]:
    """Return a sentence on the normal approximation of this level, and whether that misleads."""
    if fit.about.no_laplace:
        return "The usual normal approximation gives no answer for this record.", False
    if level_name(period) not in check.derived.index:
        return normality.sentence(check), check.verdict == "far"
    row = check.derived.loc[level_name(period)]
    promised = (1 - check.ci_prob) / 2
    understates = row[f"mass_{fit.about.direction.pick('above', 'below')}"] > 2 * promised
    misleads = understates or row["cdf_gap"] > 0.1
    judgement = "would mislead" if misleads else "would serve for this level"
    judgement = "would understate the risk" if understates else judgement
    ends = with_units(interval(row["laplace_lower"], row["laplace_upper"]), fit.about.units)
    caveat = ", at one threshold," if fit.averaged else ""
    return f"The usual normal approximation{caveat} {judgement}: it gives {ends}.", misleads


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


_METHOD = [
    "Each population's annual extreme has a generalized extreme value (GEV) distribution of its "
    "own, fitted to its own events.",
    "The populations are taken as independent. A year stays within a level only if each of them "
    "does, so their distribution functions multiply.",
]


def _populations(fit: Any, found: Levels) -> list[Section]:
    """Return the sections with the levels of several populations together."""
    options = found.options
    periods = np.array(list(found.ends))
    parts = dict(zip(fit.members, fit.law(options.at).parts))
    shares = _shares(parts, np.array(list(found.to_design_by.values())))
    labels = []
    columns = {}
    figures = {}
    for name, member in fit.members.items():
        season = member.about.season
        labels.append(f"{name} ({months_in_words(season)})" if season else name)
        draws = trees.flat(risk.levels_of(parts[name], periods))
        alone = quantiles(draws, tails(options.ci_prob), 0).T
        columns[f"{name} alone"] = [estimate(*ends) for ends in alone]
        columns[f"Share of {name}"] = list(map(percent, shares[name]))
        figures[name] = {
            f"{period:.10g}": triple(ends) | {"share": float(share)}
            for period, ends, share in zip(periods, alone, shares[name])
        }
    curve = Picture(
        lambda: plots.gev.draw_populations(fit, options.at, options.ci_prob),
        "Return levels of the populations together, and the best estimate for each alone.",
    )
    lead = found.section(
        f"{len(labels)} populations that were fitted apart: {listing(labels)}",
        curve,
        {"n": max(len(each.observations) for each in fit.members.values()), "tv_distance": None},
    )
    share, leader = max(
        (each[periods == options.main_period][0], name) for name, each in shares.items()
    )
    return [
        lead,
        Section(
            "Each population",
            [
                "Each population's own levels, and its share of the events that pass the design "
                "level.",
                pd.DataFrame(columns, lead.table.index),
            ],
            [f"Of the events that pass that level, {percent(share)} belong to {leader}."],
            figures={"populations": figures},
        ),
        design_life(fit, options),
    ]


def _population_checks(fit: CombinedFit, options: Options) -> list[Section]:
    """Return the sections on each population's fit, and on the method."""
    items: list[Item | None] = []
    for name, member in fit.members.items():
        slopes = " ".join(slope_sentences(member, options))
        caption = f"The record of {name} against its fit. Points outside the band speak against it."
        picture = Picture(partial(lambda each: plots.gev.draw_fit_qq(each), member), caption)
        items += [f"For {name}: {slopes}" if slopes else None, picture]
    return [
        Section("Does the model fit the record?", items),
        Section("Method", [[*fit.about.source, *_METHOD]]),
    ]


def _shares(parts: dict[str, Any], levels: Array) -> dict[str, Array]:
    """Return each population's share of the predicted exceedances of each level."""
    chances = {
        name: law.map(lambda array: trees.flat(array)[:, None]).exceedance(levels).mean(axis=0)
        for name, law in parts.items()
    }
    return {name: each / sum(chances.values()) for name, each in chances.items()}
