"""The spin models by brute force."""

from itertools import combinations

import numpy as np
from scipy import special

import bayesev as bev


def model_of(case):
    return bev.PottsModel(case["p"], case["q"]) if case.get("q") else bev.CurieWeissModel(case["p"])


def all_counts(n, q):
    bars = np.array(list(combinations(range(n + q - 1), q - 1)))
    return np.diff(bars, prepend=-1, append=n + q - 1) - 1


def energy_terms(model, counts):
    """log multiplicity, and n (T_beta, T_h)."""
    n = counts.sum(axis=-1, keepdims=True)
    x = counts / n
    ways = special.gammaln(n[..., 0] + 1) - special.gammaln(counts + 1).sum(axis=-1)
    if isinstance(model, bev.PottsModel):
        return ways, n * np.stack([(x**model.p).sum(axis=-1), x[..., 0]], axis=-1)
    m = 2 * x[..., 1] - 1
    return ways, n * np.stack([m**model.p, m], axis=-1)


def enumerate_law(model, n, beta, h):
    """Every count vector, its log probability, and log Z."""
    counts = all_counts(n, model.q)
    ways, terms = energy_terms(model, counts)
    logs = ways + beta * terms[:, 0] + (counts @ h if np.ndim(h) else h * terms[:, 1])
    return counts, logs - special.logsumexp(logs), special.logsumexp(logs)
