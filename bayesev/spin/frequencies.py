"""Observed frequencies beside those that a fit expects, and beside the usual distributions."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import bdtr, betaln, kl_div, log_softmax, softmax

from bayesev.core.arrays import Array
from bayesev.spin.counts import Groups, log_multiplicity
from bayesev.spin.family import Family
from bayesev.spin.result import from_tree
from bayesev.spin.rows import each_field, rows_of

_TIGHTEST = 18.0  # log concentration, from which the mixed distribution is the plain one


def _log_seen(groups: Groups, name: str, *parameters: Any) -> Array | float:
    """Return the log probability that each group's count falls in the window of truncation."""
    if groups.window is None:
        return 0.0
    from scipy import stats  # slow to import

    distribution = getattr(stats, name)
    sizes, where = np.unique(groups.sizes, return_inverse=True)
    low, high = groups.ends(sizes)
    inside = distribution.cdf(high, sizes, *parameters) - distribution.cdf(
        low - 1, sizes, *parameters
    )
    return np.log(np.maximum(inside, 1e-300))[where]


def _rising(a: Array | float, count: Array) -> Array:
    """log(Gamma(a + count) / Gamma(a) / Gamma(count)), which keeps its digits for a vast a."""
    return np.where(count > 0, -betaln(a, np.maximum(count, 1)), 0.0)


def loglik(groups: Groups, colour: int, logits: Array, log_total: Any) -> float:
    """Return the multinomial log-likelihood, or with `log_total` the Dirichlet-multinomial one.

    `log_total` is the log concentration. Both may differ by group, unless they are truncated, which
    applies to the count of `colour`.
    """
    counts = groups.counts
    shares = softmax(logits, axis=-1)
    if log_total is None:
        terms = log_multiplicity(counts) + np.sum(counts * log_softmax(logits, axis=-1), axis=1)
        return float(groups.weights @ (terms - _log_seen(groups, "binom", shares[..., colour])))
    total = np.exp(np.minimum(log_total, _TIGHTEST))
    alpha = shares * total[..., None]
    by_colour = (_rising(alpha, counts) - np.log(np.maximum(counts, 1))).sum(axis=1)
    terms = by_colour - _rising(total, groups.sizes) + np.log(groups.sizes)
    seen = _log_seen(groups, "betabinom", alpha[..., colour], total - alpha[..., colour])
    return float(groups.weights @ (terms - seen))


def names_for(colours: int) -> tuple[str, str]:
    return (
        ("binomial", "beta-binomial") if colours == 2 else ("multinomial", "Dirichlet-multinomial")
    )


def _fit(groups: Groups, colour: int, mixed: bool) -> tuple[float, Array]:
    """Return the maximum log-likelihood and its logits. `mixed` means Dirichlet-multinomial."""
    logits = np.log(groups.weights @ groups.counts + 1e-9)
    size = groups.weights.sum()
    if not mixed and groups.window is None:
        return loglik(groups, colour, logits, None), logits
    optimum = minimize(
        lambda x: -loglik(groups, colour, x[1:], x[0] if mixed else None) / size,
        np.r_[2.0, logits],
        tol=1e-9,
    )
    return -optimum.fun * size, optimum.x[1:]


def binomial_share(groups: Groups, colour: int) -> float:
    return float(softmax(_fit(groups, colour, False)[1])[colour])


def rivals(groups: Groups, colour: int) -> dict[str, tuple[float, int]]:
    """Fit the usual distributions, and return each one's log-likelihood and parameter count.

    `colour` is the one that has the field.
    """
    q = groups.counts.shape[1]
    plain, mixed = (_fit(groups, colour, each)[0] for each in (False, True))
    names = names_for(q)
    return {names[0]: (plain, q - 1), names[1]: (max(mixed, plain), q)}


_MOST_BINS = 25
_REPLICAS = 2000
_WORTH_NAMING = 0.05


class Frequencies(NamedTuple):
    """How many groups have each count of one colour. Wide ranges of counts are binned."""

    table: pd.DataFrame  # by the middle of each bin: observed, fitted and binomial
    replicas: Array  # of the observed column, from the posterior
    names: list[str]  # of the bins


def _edges(observed: Array, bulk: Array, most: int) -> Array:
    """Return bin edges, at half-integers, that cover the observed counts and the fit's `bulk`."""
    low, high = (
        (0, most)
        if most < _MOST_BINS
        else (min(observed.min(), bulk[0]), max(observed.max(), bulk[-1]))
    )
    width = -(-(high - low + 1) // _MOST_BINS)
    # None at all is often a case of its own.
    edges = np.arange(low + (low == 0 and width > 1), high + width + 1, width)
    return np.union1d(low, edges) - 0.5


def _collected(
    groups: Groups, colour: int, edges: Array, fitted: Array, replicas: Array
) -> Frequencies:
    """Tabulate the observed and fitted frequencies beside those of the best binomial."""
    observed = groups.counts[:, colour]
    sizes, groups_of_size = groups.by_size
    low, high = groups.ends(sizes)
    most = np.floor(edges[:, None].clip(low - 0.5, high))
    binomial_cdf = np.where(most < 0, 0, bdtr(most, sizes, binomial_share(groups, colour)))
    binomial_cdf = (
        binomial_cdf / (binomial_cdf[-1] - binomial_cdf[0]) if groups.window else binomial_cdf
    )
    columns = {
        "observed": np.histogram(observed, edges, weights=groups.weights)[0],
        "fitted": fitted,
        "binomial": np.diff(binomial_cdf @ groups_of_size),
    }
    ends = zip((edges[:-1] + 0.5).astype(int), (edges[1:] - 0.5).astype(int))
    names = [f"{a:,}" if a == b else f"{a:,} to {b:,}" for a, b in ends]
    return Frequencies(pd.DataFrame(columns, (edges[1:] + edges[:-1]) / 2), replicas, names)


def _law(model: Family, row: Array, groups: Groups) -> tuple[Array, Array]:
    """Return the counts that can be seen and carry mass, and their distribution function."""
    counts, chances = model.law(row)
    low, high = groups.ends(int(row[0]))
    seen = (low <= counts) & (counts <= high)
    return counts[seen], chances[seen].cumsum() / chances[seen].sum()


def of_fit(tree: xr.DataTree, colour: int) -> Frequencies:
    """Return one colour's frequencies, with those expected under some draws of a spin fit."""
    model, groups, beta, h = from_tree(tree)
    sizes, groups_of_size = groups.by_size
    rng = np.random.default_rng(0)
    count = int(np.clip(2e5 / (model.q * sizes.sum()), 5, 100))
    chosen = np.linspace(0, len(beta) - 1, count).astype(int)
    fields = each_field(model, h)[chosen]
    if not model.field_colour:  # bring that colour to the front
        fields = np.roll(fields, -colour, axis=1)
    by_draw = rows_of(model, sizes, beta[chosen, None], fields[:, None])
    laws = [_law(model, row, groups) for row in by_draw.reshape(-1, by_draw.shape[-1])]
    bulk = np.array([counts[np.searchsorted(cdf, [1e-4, 1 - 1e-4])] for counts, cdf in laws])
    bulk = np.median(bulk.reshape(len(chosen), -1), axis=0).astype(int)
    edges = _edges(groups.counts[:, colour], np.sort(bulk, axis=None), sizes[-1])
    under = [np.append(0, cdf)[np.searchsorted(counts, edges)] for counts, cdf in laws]
    chances = np.diff(under)
    chances = (chances / chances.sum(axis=1, keepdims=True)).reshape(len(chosen), len(sizes), -1)
    rows = np.arange(_REPLICAS) % len(chosen)
    replicas = sum(rng.multinomial(int(t), chances[rows, j]) for j, t in enumerate(groups_of_size))
    return _collected(
        groups, colour, edges, groups_of_size @ chances.mean(axis=0), np.asarray(replicas)
    )


def of_replicas(counts: Array, replicas: Array, colour: int) -> Frequencies:
    """Return one colour's frequencies, given predictions over (replica, group, colour)."""
    groups = Groups(counts, np.ones(len(counts), int))
    replicated = replicas[..., colour]
    edges = _edges(
        counts[:, colour], np.quantile(replicated, [1e-4, 1 - 1e-4]).astype(int), groups.sizes.max()
    )
    histograms = np.array([np.histogram(row, edges)[0] for row in replicated])
    return _collected(groups, colour, edges, histograms.mean(axis=0), histograms)


def of_each_colour(counts: Array, replicas: Array) -> dict[int, Frequencies]:
    """Return those of the +1 spins, or of up to nine colours."""
    colours = [1] if counts.shape[1] == 2 else range(counts.shape[1])[:9]
    return {colour: of_replicas(counts, replicas, colour) for colour in colours}


class Miss(NamedTuple):
    colour: int
    bin: str
    observed: float
    fitted: float


def misfit(by_colour: dict[int, Frequencies]) -> tuple[float, list[Miss]]:
    """Return a posterior predictive p-value, and the worst bin with any misfit at a count of 0.

    It looks at each colour's whole table, its worst bin and its first, by Poisson's deviance.
    """
    statistics = []
    worst = dict[float, Miss]()
    firsts = []
    for colour, (table, replicas, names) in by_colour.items():
        gaps = kl_div(np.vstack([table["observed"], replicas]), table["fitted"].to_numpy() + 1e-9)
        statistics += [gaps.sum(axis=1), gaps.max(axis=1), gaps[:, 0]]
        k = int(gaps[0].argmax())
        worst[gaps[0, k]] = Miss(colour, names[k], *table.iloc[k, :2])
        if names[0] == "0" and np.mean(gaps[:, 0] >= gaps[0, 0]) < _WORTH_NAMING:
            firsts.append(Miss(colour, "0", *table.iloc[0, :2]))
    # Row 0 of `gaps` is the data. Each data set is scored by its most extreme rank among the
    # statistics, which allows for testing several.
    rarest = pd.DataFrame(np.transpose(statistics)).rank(method="max", ascending=False).min(axis=1)
    return float(np.mean(rarest <= rarest[0])), list(dict.fromkeys([worst[max(worst)], *firsts]))
