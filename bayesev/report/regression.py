"""The report of a GEV fit with covariates."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.arrays import quantiles, tails
from bayesev.digits import chance, estimate, plain
from bayesev.extremes import covariates
from bayesev.plots.gev import plot_levels_over_time
from bayesev.report.page import Options, Picture
from bayesev.results import tree as trees


def where(options: Options) -> str:
    values = " and ".join(f"{name} = {plain(value)}" for name, value in (options.at or {}).items())
    return f" at {values}" if values else ""


def slopes(tree: xr.DataTree, options: Options) -> pd.DataFrame:
    """Lower, median and upper of each slope, and the probability that it is positive."""
    posterior, rows = trees.group(tree, "posterior"), {}
    for part in covariates.PARTS:
        if f"{part}_slope" in posterior:
            draws = trees.flat(posterior[f"{part}_slope"]).T
            for name, values in zip(posterior[f"{part}_covariate"].values, draws):
                rows[part, str(name)] = [
                    *quantiles(values, tails(options.ci_prob)),
                    np.mean(values > 0),
                ]
    return pd.DataFrame(list(rows.values()), list(rows), ["lower", "median", "upper", "positive"])


def figures(tree: xr.DataTree, options: Options) -> dict[str, Any]:
    found: dict[str, Any] = {"at": options.at} if options.at else {}
    for (part, name), row in slopes(tree, options).iterrows():
        found.setdefault(f"{part}_slope", {})[name] = row.iloc[:3].to_dict()
    return found


def sentences(tree: xr.DataTree, options: Options) -> list[str]:
    return [
        f"The {'location' if part == 'location' else 'logarithm of the scale'} changes by "
        f"{estimate(*row.iloc[:3])} for each unit of {name}; the chance that it rises is "
        f"{chance(row['positive'])}."
        for (part, name), row in slopes(tree, options).iterrows()
    ]


def over_time(tree: xr.DataTree, period: float, options: Options) -> Picture:
    periods = sorted({2.0, period})
    caption = "Return levels at each block's own covariates, with the record."
    return Picture(lambda: plot_levels_over_time(tree, periods, options.ci_prob), caption)
