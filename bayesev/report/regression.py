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
from bayesev.utils.formatting import chance, estimate, per_unit_of, percentages, plain

_WHAT = {"location": "the location", "scale": "the scale", "proportional": "every level"}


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


def slopes(fit: GEVFit, options: Options, kind: str = "slope") -> pd.DataFrame:
    """Return each slope's median and interval, and the probability that it is positive.

    The `kind` of a region's own slopes is "slope_mean".
    """
    rows = {}
    for part, names in {} if fit.about.populations else fit.about.sloped.items():
        draws = trees.flat(trees.group(fit.tree, "posterior")[f"{part}_{kind}"])
        for name, values in zip(names, draws.T):
            rows[part, name] = [*quantiles(values, tails(options.ci_prob)), np.mean(values > 0)]
    return pd.DataFrame(list(rows.values()), list(rows), ["lower", "median", "upper", "positive"])


def figures(fit: GEVFit, options: Options, kind: str = "slope") -> dict[str, Any]:
    """Return what covariates add to the JSON."""
    numbers: dict[str, Any] = {"at": options.at} if options.at else {}
    for (part, name), row in slopes(fit, options, kind).iterrows():
        numbers.setdefault(f"{part}_{kind}", {})[name] = row.iloc[:3].to_dict()
    return numbers


def sentences(fit: GEVFit, options: Options, kind: str = "slope") -> list[str]:
    """Return a sentence on each slope."""
    lines = []
    for (part, name), row in slopes(fit, options, kind).iterrows():
        if part == "location":
            size = with_units(estimate(*row.iloc[:3]), fit.about.units)
        else:
            size = percentages(*100 * np.expm1(row.iloc[:3]))
        subject = _WHAT[part].capitalize() if kind == "slope" else f"On average, {_WHAT[part]}"
        lines.append(
            f"{subject} changes by {size} {per_unit_of(name)}; the chance that it rises is "
            f"{chance(row['positive'])}."
        )
    offsets = fit.about.centres.get("offset", ())
    return lines + [f"Every level is taken to move one for one with {name}." for name in offsets]


def over_time(fit: GEVFit, period: float, options: Options) -> Picture:
    """Return the picture of the levels at each year's covariates."""
    from bayesev.plots.gev import draw_levels_over_time

    periods = sorted({2.0, period})
    caption = "Return levels at each year's own covariates, with the record."
    return Picture(lambda: draw_levels_over_time(fit, periods, options.ci_prob), caption)
