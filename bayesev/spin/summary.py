"""A spin model in the terms in which counts are reported: share, correlation and dispersion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize

from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.storage import describe
from bayesev.spin import frequencies, rows
from bayesev.spin.counts import Groups
from bayesev.spin.family import Family
from bayesev.spin.result import colour_names, from_tree

_FEWEST_DRAWS = 200
_MOST_DRAWS = 4000
_EDGE = 10  # draws at each end of a region
_WORK = 2e7
_MOST_SIZES = 40
_CLASS_RATIO = 1.1


def draws_to_take(model: Family, sizes: Array) -> int:
    """Return as many draws as can be summed over all these groups in about a second."""
    terms = np.minimum(sizes, 20 * np.sqrt(sizes))
    work = terms.sum() if model.field_colour else model.q * np.sum(terms**2) / 20 + terms.sum()
    return int(np.clip(_WORK / work, _FEWEST_DRAWS, _MOST_DRAWS))


def summarize(
    model: Family, by_draw: Array, weights: Array, names: Sequence[str], probabilities: Array
) -> pd.DataFrame:
    """`by_draw` are the kernels' rows over (draw, group), and `weights` count the groups."""
    means, variances = rows.moments(model, by_draw)
    sizes = by_draw[0, :, 0]
    binomial = (means * (1 - means / sizes[:, None])).sum(axis=-1)
    excess = variances.sum(axis=-1) - binomial
    shares = weights @ means / (weights @ sizes)
    figures = {f"share[{name}]": each for name, each in zip(names, shares.T)}
    with np.errstate(invalid="ignore", divide="ignore"):  # groups of one have no pairs
        figures = ({"share": shares[:, 1]} if model.field_colour else figures) | {
            "correlation": excess @ weights / (binomial @ (weights * (sizes - 1))),
            "dispersion": 1 + excess @ weights / (binomial @ weights),
        }
    ends = {name: quantiles(each, probabilities[[1, 0, 2]]) for name, each in figures.items()}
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
    """Return the summary of a fit. At a transition the truth lies at the posterior's edge.

    So there an interval is the range over the highest-density region.
    """
    model, groups, beta, h = from_tree(tree)
    sizes, weights = _in_classes(*groups.by_size)

    def at_points(betas: Array, fields: Array, probabilities: Array) -> pd.DataFrame:
        by_draw = rows.rows_of(
            model, sizes, betas[:, None], rows.each_field(model, fields)[:, None]
        )
        return summarize(model, by_draw, weights, colour_names(tree), probabilities)

    some = np.arange(0, len(beta), max(len(beta) // draws_to_take(model, sizes), 1))
    table = at_points(beta[some], h[some], tails(ci_prob))
    spin = describe(tree).spin
    if spin is None or h.ndim > 1 or not spin.reason:
        return table
    densities = trees.flat(trees.group(tree, "sample_stats")["lp"])
    inside = np.flatnonzero(densities >= np.quantile(densities, 1 - ci_prob))
    draws = np.column_stack([beta, h])
    points = [draws[np.intersect1d(some, inside)]]
    for column in (beta, -beta, h, -h):
        # The region ends a little beyond its last draw, which may be on the other side of a jump.
        edge = draws[inside[np.argsort(column[inside])[:_EDGE]]]
        points += [edge, 2 * edge[:1] - edge] if np.ptp(column) else []
    ranges = at_points(np.vstack(points)[:, 0], np.vstack(points)[:, 1], np.array([0, 0.5, 1]))
    return ranges.assign(median=table["median"])


_GROUPS_A_COEFFICIENT = 4
_MOST_COEFFICIENTS = 40


def _span(draws: Array) -> Array:
    """Return columns that span the draws of a parameter over (draw, group): its design matrix."""
    _, sizes, axes = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    return axes[sizes > 1e-8 * np.abs(draws).max() * len(draws)].T * np.sqrt(draws.shape[1])


@dataclass(frozen=True)
class Regression:
    model: Family
    counts: Array  # (group, colour)
    by_draw: Array  # the kernels' rows over (draw, group)
    names: list[str]
    is_truncated: bool

    def summary(self, ci_prob: float) -> pd.DataFrame:
        weights = np.ones(len(self.counts))
        return summarize(self.model, self.by_draw, weights, self.names, tails(ci_prob))

    @cached_property
    def _fields(self) -> Array:
        """Over (draw, group, colour but the first), as log odds against the first at beta = 0."""
        if self.model.field_colour:
            return 2 * self.by_draw[..., 2:3]
        return self.by_draw[..., 3:] - self.by_draw[..., 2:3]

    def comparison(self, name: str) -> dict[str, tuple[float, int]] | None:
        """Return each model's best log-likelihood and its number of parameters.

        The rivals take the same covariates, for their log odds and for their dispersion. There are
        none if those are so many that they must be group effects, which AIC cannot count.
        """
        draws, count, others = self._fields.shape
        odds = _span(self._fields.swapaxes(1, 2).reshape(draws * others, count))
        spread = _span(self.by_draw[..., 1])
        own = _span(self._fields.reshape(draws, -1)).shape[1]
        most = min(count / _GROUPS_A_COEFFICIENT, _MOST_COEFFICIENTS / others)
        if self.is_truncated or odds.shape[1] + spread.shape[1] > most:
            return None
        spread_of_rival = spread if spread.size else np.ones((count, 1))
        plain, mixed = (self._best(odds, each) for each in (None, spread_of_rival))
        labels = frequencies.names_for(self.model.q)
        size = others * odds.shape[1]
        return {
            name: (self._own_best(), own + spread.shape[1]),
            labels[0]: (plain, size),
            labels[1]: (max(mixed, plain), size + spread_of_rival.shape[1]),
        }

    def _own_best(self) -> float:
        """Return the log-likelihood at the posterior mean, which is next to the maximum."""
        centre = self.by_draw.mean(axis=0)
        logs = rows.log_normalizers(self.model, centre)
        return float(np.sum(rows.log_weights(self.model, centre, self.counts) - logs))

    def _best(self, odds: Array, spread: Array | None) -> float:
        groups = Groups(self.counts, np.ones(len(self.counts), int))
        others = self.model.q - 1
        size = others * odds.shape[1]

        def loss(x: Array) -> float:
            logits = np.pad(odds @ x[:size].reshape(-1, others), [(0, 0), (1, 0)])
            totals = None if spread is None else spread @ x[size:]
            return -frequencies.loglik(groups, 0, logits, totals) / len(odds)

        start = np.zeros(size) if spread is None else np.r_[np.zeros(size), 2 * spread.mean(axis=0)]
        return (
            float(-minimize(loss, start, tol=1e-8).fun * len(odds))
            if start.size
            else -loss(start) * len(odds)
        )
