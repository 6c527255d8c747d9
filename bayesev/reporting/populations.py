"""The page of several populations together."""

from functools import partial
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


def sections(fit: Any, found: Levels) -> list[Section]:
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


def checks(fit: CombinedFit, options: Options) -> list[Section]:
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
