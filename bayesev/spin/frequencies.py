"""Observed frequencies beside those that a fit, and the plain binomial, expect."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesev.results.notes import Note, warning
from bayesev.spin.result import from_tree

_MOST_BINS = 25


def frequencies(tree: xr.DataTree, colour: int) -> pd.DataFrame:
    """How many groups have each count of one colour; wide ranges of counts are binned.

    The index holds the middle of each bin. `fitted` averages over some of the posterior's draws.
    """
    model, groups, beta, h = from_tree(tree)
    sizes, times = groups.by_size
    chosen = np.linspace(0, len(beta) - 1, int(np.clip(2e5 / (model.q * sizes.sum()), 5, 100)))
    own, top = groups.counts[:, colour], sizes.max() + 1
    share = groups.weights @ own / (groups.weights @ groups.sizes)
    laws = []
    for i in chosen.astype(int):
        field = h[i]
        if colour != model.field_colour:  # bring that colour to the front
            field = np.roll(h[i] if h.ndim > 1 else h[i] * np.eye(model.q)[0], -colour)
        laws += [
            model.count_law(n, beta[i], field) * weight / len(chosen)
            for n, weight in zip(sizes, times)
        ]
    fitted = pd.concat(laws).groupby(level=0).sum()

    bulk = fitted.index[fitted.cumsum().between(1e-4 * times.sum(), (1 - 1e-4) * times.sum())]
    low, high = (
        (0, top - 1)
        if top <= _MOST_BINS
        else (min(own.min(), *bulk[:1]), max(own.max(), *bulk[-1:]))
    )
    width = -(-(high - low + 1) // _MOST_BINS)
    edges = np.arange(low, high + width + 1, width) - 0.5
    columns = {
        "observed": np.histogram(own, edges, weights=groups.weights)[0],
        "fitted": np.histogram(fitted.index, edges, weights=fitted)[0],
        "binomial": np.diff(stats.binom.cdf(edges[:, None], sizes, share) @ times),
    }
    return pd.DataFrame(columns, index=edges[:-1] + width / 2)


def misfit(counts: pd.DataFrame, parameters: int) -> list[Note]:
    """A chi-square test of `frequencies`."""
    usable = counts[counts["fitted"] >= 5]
    freedom = len(usable) - 1 - min(parameters, 2)
    statistic = ((usable["observed"] - usable["fitted"]) ** 2 / usable["fitted"]).sum()
    if freedom < 1 or stats.chi2.sf(statistic, freedom) > 0.001:
        return []
    note = (
        f"The model does not fit these counts (chi-square {statistic:.0f} on {freedom} degrees of "
        "freedom), so its intervals are too sure."
    )
    ends = counts.iloc[[0, -1]]
    if not ends["observed"].any() and ends["fitted"].sum() > 5:
        note += " No group is unanimous: if such groups were left out, use pm.Truncated in PyMC."
    return [warning("does_not_fit", note, chi_square=statistic, freedom=freedom)]
