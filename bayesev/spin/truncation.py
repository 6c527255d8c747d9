"""Counts that could only be seen within a range. It bounds the count of the field's colour."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.spin import curie_weiss_sum
from bayesev.spin.counts import Groups, Window, whole_numbers
from bayesev.spin.family import CurieWeissFamily, Family, PottsFamily

MAX_POTTS = 2000  # units of a truncated group


def read_window(truncated: Any, model: Family, groups: Groups) -> Window | None:
    """Check a user's range of truncation against the counts, and return it."""
    if truncated is None or truncated is False:
        return None
    if np.shape(truncated) != (2,):
        raise InputError(
            f"truncated is the lowest and the highest count that could be seen, not {truncated}"
        )
    most = int(groups.sizes.max())
    ends = [end if value in (None, np.inf) else value for value, end in zip(truncated, (0, most))]
    sizes = whole_numbers([ends[0], abs(ends[1])], "the ends of truncated")
    window = int(sizes[0]), int(sizes[1] * np.sign(ends[1]))
    seen = groups.counts[:, model.field_colour]
    low, high = replace(groups, window=window).ends(groups.sizes)
    if (outside := (seen < low) | (seen > high)).any():
        raise InputError(
            f"a count of {seen[outside][0]} was seen, outside the range {low} to "
            f"{high[outside][0]} that truncated leaves a group of {groups.sizes[outside][0]}"
        )
    if low == high.max():
        raise InputError("truncated must leave more than one count")
    if isinstance(model, PottsFamily) and most > MAX_POTTS:
        raise InputError(f"truncated Potts groups are limited to {MAX_POTTS:,} units")
    return window


def normalizer(
    model: Family, n: int, point: Any, ends: Window, order: int
) -> tuple[float, Array, Array]:
    """log Z over these counts, with its derivatives in (beta, h)."""
    low, high = ends
    if isinstance(model, CurieWeissFamily):
        return model.evaluate(np.array([n, *point, low, high], float), order)
    if (low, high) == (0, n):
        return model.evaluate(np.r_[float(n), point, np.zeros(model.q - 1)], order)
    k = np.arange(low, high + 1)
    logs, means, variances = _given_first(model, n, float(point[0]))[:, k]
    logs = logs + point[1] * k
    weights = np.exp(logs - (total := logsumexp(logs)))
    gradient = (statistics := np.array([means, k])) @ weights
    centred = statistics - gradient[:, None]
    return total, gradient, (centred * weights) @ centred.T + np.diag([weights @ variances, 0])


def count_probabilities(model: Family, n: int, point: Array, ends: Window) -> tuple[Array, Array]:
    """Return the counts in this range that carry its mass, and their probabilities within it."""
    beta, h = map(float, point)
    low, high = map(int, ends)
    if isinstance(model, CurieWeissFamily):
        return curie_weiss_sum.law(int(n), model.p, beta, h, low, high)[1:]
    if (low, high) == (0, n):
        probabilities = model.count_law(n, beta, h)
        return probabilities.index.to_numpy(), probabilities.to_numpy()
    k = np.arange(low, high + 1)
    return k, softmax(_given_first(model, n, beta)[0, k] + h * k)


@lru_cache(maxsize=256)
def _given_first(model: Family, n: int, beta: float) -> Array:
    """Return log Z at h = 0 and its two derivatives in beta, for each count of the first colour."""
    k = np.arange(n + 1)
    rest = np.zeros((3, n + 1))
    for i, left in enumerate(n - k[:-1]):
        # The other colours are a Potts model of fewer units, whose shares are larger.
        scale = (left / n) ** (model.p - 1)
        if model.q == 2:
            rest[:2, i] = beta * scale * left, scale * left
            continue
        row = np.r_[float(left), beta * scale, np.zeros(model.q - 1)]
        log_z, gradient, hessian = model.evaluate(row, 2)
        rest[:, i] = log_z, scale * gradient[0], scale**2 * hessian[0, 0]
    first_term = n * (k / n) ** model.p
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return rest + np.array([ways + beta * first_term, first_term, 0 * first_term])
