"""The usual distributions for counts, at their maximum likelihood, to set beside a spin model."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, log_softmax, softmax

from bayesev.spin.counts import Groups, log_multiplicity
from bayesev.utils.arrays import Array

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
    counts, shares = groups.counts, softmax(logits, axis=-1)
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
    logits, size = np.log(groups.weights @ groups.counts + 1e-9), groups.weights.sum()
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
