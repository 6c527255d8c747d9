"""The report of a user's own model whose GEV differs by site, by year or the like."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.extremes import risk
from bayesev.extremes.result import GEVFit
from bayesev.report import normality, regression
from bayesev.report.page import Item, Options, Page, triple
from bayesev.results import tree as trees
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.formatting import counted, estimate, listing

_MOST_ROWS = 500  # on a page; the JSON has all
_TERMINAL_ROWS = 30


def compose(tree: xr.DataTree, fits: list[GEVFit], options: Options) -> Page:
    """Make the page of a model that has several GEVs."""
    periods = np.unique(risk.read_periods(options.periods))
    main_period = options.main_period
    check = normality.run(tree, [main_period], replace(options, at=None))
    levels: dict[str, dict[str, np.ndarray]] = {}
    for fit in fits:
        for period in periods:
            draws = risk.return_level(fit, period, options.at)
            ends = quantiles(trees.flat(draws), tails(options.ci_prob), axis=0).reshape(3, -1).T
            for label, row in zip(trees.labels(fit.place.name, draws.shape[2:], draws), ends):
                levels.setdefault(label, {})[f"{period:.10g}"] = row
    rows = {
        label: {f"{period}-year level": estimate(*ends) for period, ends in by_period.items()}
        for label, by_period in list(levels.items())[:_MOST_ROWS]
    }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("GEV")
    medians = {label: by_period[f"{main_period:.10g}"] for label, by_period in levels.items()}
    lowest, highest = (pick(medians, key=lambda label: medians[label][1]) for pick in (min, max))
    dims = dict.fromkeys(dim for fit in fits for dim in fit.varies_over if not options.at)
    answer = [
        f"The {main_period:g}-year level runs from {estimate(*medians[lowest])} for {lowest} to "
        f"{estimate(*medians[highest])} for {highest}."
        if len(levels) > 1
        else f"The {main_period:g}-year level{regression.where(options)} is "
        f"{estimate(*medians[lowest])}.",
        f"These are posterior medians and {options.share} intervals, for "
        f"{counted(len(levels), 'GEV')} of the model{f' over {listing(dims)}' if dims else ''}.",
        normality.sentence(check),
    ]

    def sections() -> dict[str, list[Item]]:
        cut = [f"The table shows the first {_MOST_ROWS}."] if len(levels) > _MOST_ROWS else []
        shown = [f"{period:.10g}-year level" for period in periods]
        return {
            "Return levels": [*cut, table[shown] if len(table) > 1 else table[shown].T],
            "Method": [["A block is taken to be a year.", *normality.method(tree)]],
            normality.HEADING: normality.section(tree, check),
        }

    figures = {
        "ci_prob": options.ci_prob,
        "return_levels": {
            label: {period: triple(ends) for period, ends in by_period.items()}
            for label, by_period in levels.items()
        },
        **normality.figures(check),
    }
    notes = [*normality.warnings(check), *fits[0].about.notes, *fits[0].far_from_record(options.at)]
    brief = table[[f"{main_period:.10g}-year level"]].head(_TERMINAL_ROWS)
    cells = {
        (k, period): triple(quantile_row)
        for k, each in levels.items()
        for period, quantile_row in each.items()
    }
    numbers = pd.DataFrame(cells).T.rename_axis(["gev", "period"])
    return Page(
        title=options.title or "Return levels",
        answer=answer,
        notes=notes,
        table=brief,
        figures=figures,
        sections=sections,
        numbers=numbers,
    )
