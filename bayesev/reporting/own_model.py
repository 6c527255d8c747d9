"""The report of a user's own model whose GEV differs by site, by year or the like."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.analysis.lookup import find_rows
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, estimate, listing, number
from bayesev.core.notes import Note, noted
from bayesev.core.storage import describe
from bayesev.data.scenario import Climate
from bayesev.gev import risk
from bayesev.gev.residuals import LEVEL, Rows
from bayesev.gev.result import GEVFit
from bayesev.gev.risk import predictive_level
from bayesev.reporting import levels, normality
from bayesev.reporting.page import PREDICTIVE, Item, Options, Picture, Section, finite, triple

_MOST_ROWS = 500  # on a page; the JSON has all
_TERMINAL_ROWS = 30
_MOST_NAMED = 3  # covariates, to tell which row is meant


def compose(
    tree: xr.DataTree, fits: list[GEVFit], options: Options, rows: Rows | None
) -> list[Section]:
    """Return the sections on a model that has several GEVs. `rows` are its observed values."""
    periods = np.unique(risk.checked_periods(options.periods))
    main = options.main_period
    check = normality.run(tree, [main], replace(options, at=None))
    numbers = pd.concat(_levels(fit, periods, options) for fit in fits)
    of_main = numbers.xs(f"{main:.10g}", level="period")
    ends = {label: estimate(*row.iloc[:3]) for label, row in of_main.iterrows()}
    lowest = of_main["median"].idxmin()
    highest = of_main["median"].idxmax()
    dims = dict.fromkeys(dim for fit in fits for dim in fit.varies_over if not options.at)
    # A regression has a GEV for each observed value, which a picture shows better than a table.
    is_by_value = rows is not None and len(ends) >= rows.data["y"].size
    places = {label: f"for {label}" for label in (lowest, highest)}
    if rows is not None and len(ends) == rows.data["y"].size and len(dims) == 1:
        columns = dict(list(rows.covariates.items())[:_MOST_NAMED] or [rows.axis()])
        for label in places:
            row = of_main.index.get_loc(label)
            places[label] = Climate({name: column[row] for name, column in columns.items()}).phrase
    answer = [
        f"The {main:g}-year level{levels.where(options)} runs from {ends[lowest]} "
        f"{places[lowest]} to {ends[highest]} {places[highest]}."
        if len(ends) > 1
        else f"The {main:g}-year level{levels.where(options)} is {ends[lowest]}.",
        f"These are posterior medians and {options.share} intervals, for "
        f"{counted(len(ends), 'GEV')} of the "
        f"model{f' over {listing(dims)}' if dims and not is_by_value else ''}. Design by the "
        "predictive levels, which the table and its CSV file have too.",
    ]
    labels = list(dict.fromkeys([lowest, highest])) if is_by_value else list(ends)[:_MOST_ROWS]
    table = _table(numbers.loc[labels], lambda row: estimate(*row.iloc[:3]))
    to_design_by = _table(
        numbers.loc[labels], lambda row: number(row.predictive, row.upper - row.lower)
    )
    if is_by_value:
        table, to_design_by = (each.rename(index=places) for each in (table, to_design_by))

    items: list[Item] = []
    if rows is not None and is_by_value:
        items += level_pictures(rows, options)
    elif len(ends) > _MOST_ROWS:
        items.append(f"The table shows the first {_MOST_ROWS}.")
    shown = [each if len(each) > 2 else each.T for each in (table, to_design_by)]
    figures: dict[str, Any] = {
        "ci_prob": options.ci_prob,
        "return_levels": {},
        "predictive_levels": {},
    }
    for (label, period), *estimates, predictive in numbers.itertuples():
        figures["return_levels"].setdefault(label, {})[period] = triple(estimates)
        figures["predictive_levels"].setdefault(label, {})[period] = finite(predictive)
    heading = f"{main:.10g}-year level"
    return [
        Section(
            f"Return levels{levels.where(options)}",
            [*items, shown[0], PREDICTIVE, shown[1]],
            answer,
            [*fits[0].about.notes, *fits[0].far_from_record(options.at)],
            figures,
            title="Return levels",
            table=table[[heading]].assign(Predictive=to_design_by[heading]).head(_TERMINAL_ROWS),
            numbers=numbers,
        ),
        Section("Method", [["A block is taken to be a year.", *normality.method(tree)]]),
        normality.section(tree, check, normality.sentence(check) * (check.verdict == "far")),
    ]


def _levels(fit: GEVFit, periods: Array, options: Options) -> pd.DataFrame:
    """Return a row for each GEV and period."""
    to_design_by = predictive_level(fit, periods, options.at)
    columns = []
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


def _table(numbers: pd.DataFrame, write: Callable[[pd.Series], str]) -> pd.DataFrame:
    cells = numbers.apply(write, axis=1).unstack(sort=False)
    return cells.add_suffix("-year level").rename_axis(index="GEV", columns=None)


_FEWEST = 10
_MOST_COVARIATES = 4
_FAILS = 0.01  # for all the tests together


def rows_if_any(tree: xr.DataTree, model: Any, var_name: str | None) -> Rows | None:
    try:
        rows = find_rows(tree, model, var_name)
    except InputError:
        return None
    return rows if rows.data["y"].size >= _FEWEST else None


def residuals(tree: xr.DataTree, rows: Rows) -> Section:
    """Return the residuals' verdict and their pictures."""
    names = list(rows.covariates)[:_MOST_COVARIATES] or [rows.axis()[0]]
    along = {name: rows.along(rows.axis(name)[1]).p_value for name in names}
    shape = rows.distribution().p_value
    findings = {"do not follow the model's distribution": shape}
    findings |= {f"show a pattern along {name}": p for name, p in along.items()}
    text, least = min(findings.items(), key=lambda item: item[1])
    failed = least * len(findings) < _FAILS
    sentence = f"The residuals {text if least < LEVEL else 'show nothing against the model'}"
    sentence += (
        "." if failed or least >= LEVEL else f", though chance may explain it (p = {least:.2g})."
    )
    notes: list[Note] = []
    said_dependent = any(n.code in ("dependent_sites", "adjusted") for n in describe(tree).notes)
    if said_dependent and not rows.correlation:
        sentence += " Their bands take the values as independent, and so are too narrow here."
    elif failed:
        notes = [noted("does_not_fit", f"{sentence} The levels may be wrong.")]

    caption = (
        "The residuals against the distribution that they should have, twice, and along {}. "
        "A right model leaves each of the last two bands in at most one record of 20."
    )
    pictures = [
        Picture(lambda name=name: plots.record.draw_residuals(rows, name), caption.format(name))  # type: ignore[misc]
        for name in names
    ]
    figures = {"residuals": {"distribution_p": shape, "along_p": along}}
    heading = "Do the residuals agree with the model?"
    return Section(heading, [sentence, *pictures], [sentence], notes, figures)


def level_pictures(rows: Rows, options: Options) -> list[Item]:
    """Return the levels against time or, if there is none, against the first covariate."""
    periods = sorted({2.0, options.main_period})
    name = rows.axis()[0]
    caption = f"The levels of each observed value against {name}, with the record."
    return [Picture(lambda: plots.record.draw_levels(rows, periods, options.ci_prob), caption)]


def of_peaks(tree: xr.DataTree, rows: Rows, options: Options) -> list[Section]:
    """Return the sections on a GPD model, which has no yearly rate and so no return levels."""
    period = options.main_period
    ends = quantiles(rows.levels(period), tails(options.ci_prob), axis=0).T
    low, high = (estimate(*ends[pick(ends[:, 1])]) for pick in (np.argmin, np.argmax))
    answer = [
        f"The level that one peak in {period:g} passes "
        f"{f'runs from {low} to {high}' if rows.varies else f'is {low}'}.",
        f"These are posterior medians and {options.share} intervals, from {len(ends):,} peaks. "
        "The model has no yearly rate of them, and so no return periods in years.",
    ]
    numbers = pd.DataFrame(ends, columns=["lower", "median", "upper"]).assign(**rows.covariates)

    pictures = level_pictures(rows, options) if rows.varies else []
    return [
        Section("Levels", pictures, answer, describe(tree).notes, title="Peaks", numbers=numbers),
        Section("Method", [normality.method(tree)]),
        normality.section(tree, normality.run(tree, [], options)),
    ]
