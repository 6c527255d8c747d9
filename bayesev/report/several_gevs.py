"""The report of a user's own model whose GEV differs by site, by year or the like."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.api.diagnostics import has_comparison
from bayesev.extremes import risk
from bayesev.extremes.predictive.levels import predictive_level
from bayesev.extremes.residuals import Rows
from bayesev.extremes.result import GEVFit
from bayesev.report import normality, regression, residuals
from bayesev.report.page import PREDICTIVE, Item, Options, Page, finite, triple
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.formatting import counted, estimate, listing, number

_MOST_ROWS = 500  # on a page; the JSON has all
_TERMINAL_ROWS = 30
_MOST_NAMED = 3  # covariates, to tell which row is meant


def compose(tree: xr.DataTree, fits: list[GEVFit], options: Options, rows: Rows | None) -> Page:
    """Make the page of a model that has several GEVs. `rows` are its observed values, if known."""
    periods, main = np.unique(risk.checked_periods(options.periods)), options.main_period
    check = normality.run(tree, [main], replace(options, at=None))
    numbers = pd.concat(_levels(fit, periods, options) for fit in fits)
    of_main = numbers.xs(f"{main:.10g}", level="period")
    ends = {label: estimate(*row.iloc[:3]) for label, row in of_main.iterrows()}
    lowest, highest = of_main["median"].idxmin(), of_main["median"].idxmax()
    dims = dict.fromkeys(dim for fit in fits for dim in fit.varies_over if not options.at)
    # A regression has a GEV for each observed value, which a picture shows better than a table.
    is_by_value = rows is not None and len(ends) >= rows.data["y"].size
    places = {label: f"for {label}" for label in (lowest, highest)}
    if rows is not None and len(ends) == rows.data["y"].size and len(dims) == 1:
        columns = dict(list(rows.covariates.items())[:_MOST_NAMED] or [rows.axis()])
        for label in places:
            row = of_main.index.get_loc(label)
            places[label] = f"at {regression.climate({k: x[row] for k, x in columns.items()})}"
    answer = [
        f"The {main:g}-year level{regression.where(options)} runs from {ends[lowest]} "
        f"{places[lowest]} to {ends[highest]} {places[highest]}."
        if len(ends) > 1
        else f"The {main:g}-year level{regression.where(options)} is {ends[lowest]}.",
        f"These are posterior medians and {options.share} intervals, for "
        f"{counted(len(ends), 'GEV')} of the "
        f"model{f' over {listing(dims)}' if dims and not is_by_value else ''}. Design by the "
        "predictive levels, which the table and its CSV file have too.",
        *([normality.sentence(check)] if has_comparison(tree) else []),
    ]
    labels = list(dict.fromkeys([lowest, highest])) if is_by_value else list(ends)[:_MOST_ROWS]
    table, to_design_by = (_table(numbers.loc[labels], write) for write in (_estimate, _predictive))
    if is_by_value:
        table, to_design_by = (each.rename(index=places) for each in (table, to_design_by))

    def sections() -> dict[str, list[Item]]:
        items: list[Item] = []
        if rows is not None and is_by_value:
            items += residuals.level_pictures(rows, options)
        elif len(ends) > _MOST_ROWS:
            items.append(f"The table shows the first {_MOST_ROWS}.")
        shown = [each if len(each) > 2 else each.T for each in (table, to_design_by)]
        return {
            f"Return levels{regression.where(options)}": [*items, shown[0], PREDICTIVE, shown[1]],
            "Method": [["A block is taken to be a year.", *normality.method(tree)]],
        } | normality.last_part(tree, check)

    figures: dict[str, Any] = {
        "ci_prob": options.ci_prob,
        "return_levels": {},
        "predictive_levels": {},
    }
    for (label, period), *estimates, predictive in numbers.itertuples():
        figures["return_levels"].setdefault(label, {})[period] = triple(estimates)
        figures["predictive_levels"].setdefault(label, {})[period] = finite(predictive)
    notes = [*normality.warnings(check), *fits[0].about.notes, *fits[0].far_from_record(options.at)]
    heading = f"{main:.10g}-year level"
    brief = table[[heading]].assign(Predictive=to_design_by[heading]).head(_TERMINAL_ROWS)
    title = options.title or "Return levels"
    return Page(title, answer, notes, brief, figures | normality.figures(check), sections, numbers)


def _levels(fit: GEVFit, periods: Array, options: Options) -> pd.DataFrame:
    """Return a row for each GEV and period."""
    to_design_by, columns = predictive_level(fit, periods, options.at), []
    for period in periods:
        draws = risk.return_level(fit, period, options.at)
        ends = quantiles(trees.flat(draws), tails(options.ci_prob), axis=0).reshape(3, -1)
        own = to_design_by.sel(period=period).transpose(*draws.dims[2:])
        columns.append([*ends, np.ravel(own)])
    labels = trees.labels(fit.place.name, draws.shape[2:], draws)
    index = pd.MultiIndex.from_product(
        [labels, [f"{t:.10g}" for t in periods]], names=["gev", "period"]
    )
    values = np.moveaxis(np.array(columns), -1, 0).reshape(-1, 4)
    return pd.DataFrame(values, index, ["lower", "median", "upper", "predictive"])


def _estimate(row: pd.Series) -> str:
    return estimate(*row.iloc[:3])


def _predictive(row: pd.Series) -> str:
    return number(row["predictive"], row["upper"] - row["lower"])


def _table(numbers: pd.DataFrame, write: Callable[[pd.Series], str]) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for (label, period), row in numbers.iterrows():
        cells.setdefault(label, {})[f"{period}-year level"] = write(row)
    return pd.DataFrame.from_dict(cells, "index").rename_axis("GEV")
