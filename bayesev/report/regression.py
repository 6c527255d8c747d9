"""The report of a GEV fit with covariates."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesev.extremes.result import GEVFit
from bayesev.report.page import Options, Picture, with_units
from bayesev.results import tree as trees
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.formatting import chance, estimate, plain

_WHAT = {
    "location": "location",
    "scale": "logarithm of the scale",
    "proportional": "logarithm of every level",
}


def climate(at: Mapping[str, float]) -> str:
    """Write covariates' values, as in "year = 2024 and soi = 0.5"."""

    def short(value: Any) -> str:
        if not isinstance(value, Real):  # a Bambi model's category
            return str(value)
        exact = float(value)
        return plain(round(exact, 3) if abs(exact) > 0.1 else float(f"{exact:.3g}"))

    return " and ".join(f"{name} = {short(value)}" for name, value in at.items())


def where(options: Options) -> str:
    """Return " at" the covariates that were asked for, or nothing."""
    return f" at {climate(options.at)}" if options.at else ""


def slopes(fit: GEVFit, options: Options) -> pd.DataFrame:
    """Return each slope's median and interval, and the probability that it is positive."""
    rows = {}
    for part, names in fit.about.centres.items():
        for name, values in zip(
            names, trees.flat(trees.group(fit.tree, "posterior")[f"{part}_slope"]).T
        ):
            rows[part, name] = [*quantiles(values, tails(options.ci_prob)), np.mean(values > 0)]
    return pd.DataFrame(list(rows.values()), list(rows), ["lower", "median", "upper", "positive"])


def figures(fit: GEVFit, options: Options) -> dict[str, Any]:
    """Return what covariates add to the JSON."""
    numbers: dict[str, Any] = {"at": options.at} if options.at else {}
    for (part, name), row in slopes(fit, options).iterrows():
        numbers.setdefault(f"{part}_slope", {})[name] = row.iloc[:3].to_dict()
    return numbers


def sentences(fit: GEVFit, options: Options) -> list[str]:
    """Return a sentence on each slope."""
    return [
        f"The {_WHAT[part]} changes by "
        f"{with_units(estimate(*row.iloc[:3]), fit.about.units if part == 'location' else None)} "
        f"{'a year' if name == 'year' else f'for each unit of {name}'}; the chance that it rises "
        f"is {chance(row['positive'])}."
        for (part, name), row in slopes(fit, options).iterrows()
    ]


def over_time(fit: GEVFit, period: float, options: Options) -> Picture:
    """Return the picture of the levels at each year's covariates."""
    from bayesev.plots.gev import draw_levels_over_time

    periods = sorted({2.0, period})
    caption = "Return levels at each year's own covariates, with the record."
    return Picture(lambda: draw_levels_over_time(fit, periods, options.ci_prob), caption)
