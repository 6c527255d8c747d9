"""The page of several populations together."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.analysis.populations import CombinedFit
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.formatting import estimate, listing, months_in_words, percent
from bayesev.gev import risk
from bayesev.gev.result import GEVFit
from bayesev.reporting.levels import Levels, design_life, slope_sentences, where
from bayesev.reporting.page import PREDICTIVE, Item, Options, Page, Picture, title_of, triple

_METHOD = [
    "Each population's annual extreme has a generalized extreme value (GEV) distribution of its "
    "own, fitted to its own events.",
    "The populations are taken as independent. A year stays within a level only if each of them "
    "does, so their distribution functions multiply.",
]


def compose(fit: GEVFit, asked: Options) -> Page:
    assert isinstance(fit, CombinedFit)
    options = replace(asked, at=fit.latest(asked.at))
    found = Levels.of(fit, options)
    about = fit.about
    members = fit.members
    periods = np.array(list(found.ends))
    main = options.main_period
    parts = dict(zip(members, fit.law(options.at).parts))
    alone = {
        name: quantiles(trees.flat(risk.levels_of(law, periods)), tails(options.ci_prob), 0).T
        for name, law in parts.items()
    }
    shares = _shares(parts, np.array(list(found.to_design_by.values())))
    of_main = {name: each[periods == main][0] for name, each in shares.items()}
    leader = max(of_main, key=lambda name: of_main[name])
    labels = [
        f"{name} ({months_in_words(each.about.season)})" if each.about.season else name
        for name, each in members.items()
    ]
    answer = [
        *found.answer(f"{len(members)} populations that were fitted apart: {listing(labels)}"),
        f"Of the events that pass that level, {percent(of_main[leader])} belong to {leader}.",
    ]
    figures: dict[str, Any] = {
        "station": about.station,
        "quantity": about.quantity,
        "units": about.units,
        "n": max(len(each.observations) for each in members.values()),
        "ci_prob": options.ci_prob,
        **found.figures(),
        "populations": {
            name: {
                f"{period:.10g}": triple(ends) | {"share": float(share)}
                for period, ends, share in zip(periods, alone[name], shares[name])
            }
            for name in members
        },
        "tv_distance": None,
        "source": list(about.source),
    } | ({"at": options.at} if options.at else {})
    table = found.table()

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.gev import draw_fit_qq, draw_populations

        columns = {}
        for name in members:
            columns[f"{name} alone"] = [estimate(*ends) for ends in alone[name]]
            columns[f"Share of {name}"] = list(map(percent, shares[name]))
        curve = Picture(
            lambda: draw_populations(fit, options.at, options.ci_prob),
            "Return levels of the populations together, and the best estimate for each alone.",
        )
        checks: list[Item] = []
        for name, member in members.items():
            caption = (
                f"The record of {name} against its fit. Points outside the band speak against it."
            )
            own = slope_sentences(member, options)
            checks += [f"For {name}: {' '.join(own)}"] if own else []
            checks.append(Picture(lambda member=member: draw_fit_qq(member), caption))  # type: ignore[misc]
        text = (
            "Each population's own levels, and its share of the events that pass the design level."
        )
        life = {"Over a design life": design_life(fit, asked)}
        return {
            f"Return levels{where(options)}": [table, PREDICTIVE, curve],
            "Each population": [text, pd.DataFrame(columns, table.index)],
            **(life if fit.has_record or not options.at else {}),
            "Does the model fit the record?": checks,
            "Method": [[*about.source, *_METHOD]],
        }

    notes = [*fit.notes, *fit.far_from_record(options.at)]
    title = options.title or title_of("Return levels", about)
    return Page(title, answer, notes, table, figures, sections, found.numbers(), about.units)


def _shares(parts: dict[str, Any], levels: Array) -> dict[str, Array]:
    """Return each population's share of the predicted exceedances of each level."""
    chances = {
        name: law.map(lambda array: trees.flat(array)[:, None]).exceedance(levels).mean(axis=0)
        for name, law in parts.items()
    }
    return {name: each / sum(chances.values()) for name, each in chances.items()}
