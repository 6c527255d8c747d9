"""The page of several populations together."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis.populations import CombinedFit
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.formatting import estimate, listing, months_in_words, percent
from bayesev.gev import risk
from bayesev.reporting.levels import Levels, design_life, slope_sentences
from bayesev.reporting.page import (
    Item,
    Options,
    Picture,
    Section,
    triple,
)

_METHOD = [
    "Each population's annual extreme has a generalized extreme value (GEV) distribution of its "
    "own, fitted to its own events.",
    "The populations are taken as independent. A year stays within a level only if each of them "
    "does, so their distribution functions multiply.",
]


def compose(fit: CombinedFit, asked: Options) -> list[Section]:
    """Return the sections of a report on several populations together."""
    options = replace(asked, at=fit.latest(asked.at))
    found = Levels.of(fit, options)
    periods = np.array(list(found.ends))
    parts = dict(zip(fit.members, fit.law(options.at).parts))
    shares = _shares(parts, np.array(list(found.to_design_by.values())))
    labels = []
    columns = {}
    figures = {}
    checks: list[Item | None] = []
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
        slopes = " ".join(slope_sentences(member, options))
        checks += [
            f"For {name}: {slopes}" if slopes else None,
            Picture(
                lambda member=member: plots.gev.draw_fit_qq(member),  # type: ignore[misc]
                f"The record of {name} against its fit. Points outside the band speak against it.",
            ),
        ]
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
    has_life = fit.has_record or not options.at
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
        Section("Over a design life", lambda: design_life(fit, asked) if has_life else []),
        Section("Does the model fit the record?", checks),
        Section("Method", [[*fit.about.source, *_METHOD]]),
    ]


def _shares(parts: dict[str, Any], levels: Array) -> dict[str, Array]:
    """Return each population's share of the predicted exceedances of each level."""
    chances = {
        name: law.map(lambda array: trees.flat(array)[:, None]).exceedance(levels).mean(axis=0)
        for name, law in parts.items()
    }
    return {name: each / sum(chances.values()) for name, each in chances.items()}
