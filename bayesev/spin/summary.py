"""A spin model in the terms in which counts are reported: share, correlation and dispersion."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.spin import rows
from bayesev.spin.family import Family
from bayesev.spin.result import colour_names, from_tree
from bayesev.utils.arrays import Array, quantiles, tails

_FEWEST_DRAWS, _MOST_DRAWS, _WORK = 200, 4000, 2e7
_MOST_SIZES, _CLASS_RATIO = 40, 1.1


def draws_to_take(model: Family, sizes: Array) -> int:
    """Return as many draws as can be summed over all these groups in about a second."""
    terms = np.minimum(sizes, 20 * np.sqrt(sizes))
    work = terms.sum() if model.field_colour else model.q * np.sum(terms**2) / 20 + terms.sum()
    return int(np.clip(_WORK / work, _FEWEST_DRAWS, _MOST_DRAWS))


def summarize(
    model: Family, by_draw: Array, weights: Array, names: Sequence[str], ci_prob: float
) -> pd.DataFrame:
    """`by_draw` are the kernels' rows over (draw, group), and `weights` count the groups."""
    (means, variances), sizes = rows.moments(model, by_draw), by_draw[0, :, 0]
    binomial = (means * (1 - means / sizes[:, None])).sum(axis=-1)
    excess = variances.sum(axis=-1) - binomial
    shares = weights @ means / (weights @ sizes)
    figures = {f"share[{name}]": each for name, each in zip(names, shares.T)}
    with np.errstate(invalid="ignore", divide="ignore"):  # groups of one have no pairs
        figures = ({"share": shares[:, 1]} if model.field_colour else figures) | {
            "correlation": excess @ weights / (binomial @ (weights * (sizes - 1))),
            "dispersion": 1 + excess @ weights / (binomial @ weights),
        }
    ends = {name: quantiles(each, tails(ci_prob)[[1, 0, 2]]) for name, each in figures.items()}
    return pd.DataFrame.from_dict(ends, "index", columns=["median", "lower", "upper"])


def _in_classes(sizes: Array, weights: Array) -> tuple[Array, Array]:
    """Return few sizes that stand for many, with weights that keep each class's number of units.

    The classes are narrow in ratio, so a rare large group, which holds most of the pairs, stays.
    """
    if len(sizes) <= _MOST_SIZES:
        return sizes, weights
    classes = np.unique(np.floor(np.log(sizes) / np.log(_CLASS_RATIO)), return_inverse=True)[1]
    units = np.bincount(classes, weights * sizes)
    typical = np.round(np.bincount(classes, weights * sizes**2.0) / units)
    return typical, units / typical


def of_fit(tree: xr.DataTree, ci_prob: float) -> pd.DataFrame:
    model, groups, beta, h = from_tree(tree)
    sizes, weights = _in_classes(*groups.by_size)
    some = slice(None, None, max(len(beta) // draws_to_take(model, sizes), 1))
    by_draw = rows.rows_of(model, sizes, beta[some, None], rows.each_field(model, h)[some, None])
    return summarize(model, by_draw, weights, colour_names(tree), ci_prob)
