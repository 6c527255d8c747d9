"""Points that fill the unit cube evenly, and quantiles from them.

SciPy's Sobol points take half a second to import.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from bayesev.core.arrays import Array

_WORK = 2**18  # candidates times points, in the search for each multiplier
_SCORES = np.linspace(-0.5, 0.5, 33)  # around a quantile's own normal score
_PARABOLA = np.linalg.pinv(np.vander(_SCORES, 3))[-1]
_MOST_BENT = 5.0  # the rise on one side over that on the other; a parabola then misses by 2%


@cache
def even_points(power: int, dimension: int) -> Array:
    """Return a rank-1 lattice of 2^power points, over (axis, point).

    Point i has i z / 2^power on each axis, shifted and modulo 1. The multipliers z are chosen one
    by one for the least worst-case error (Sloan, Kuo and Joe, 2002).
    """
    count = 2**power
    rng = np.random.default_rng(0)
    steps = np.arange(count)
    bernoulli = 2 * np.pi**2 * ((steps / count) ** 2 - steps / count + 1 / 6)
    candidates = 2 * rng.permutation(count // 4)[: max(_WORK // count, 32)] + 1
    places = np.outer(candidates, steps) & (count - 1)
    terms = bernoulli[places]
    products = 1 + bernoulli
    rows = [steps]
    for _ in range(1, dimension):
        best = np.argmin(terms @ products)
        products = products * (1 + 0.3 * terms[best])
        rows.append((places[best] + rng.integers(count)) % count)
    return (np.array(rows) + 0.5) / count


def around(probabilities: Array) -> Array:
    """Return each probability's neighbours, along a new last axis, for `smoothed`."""
    return ndtr(ndtri(probabilities)[:, None] + _SCORES)


@np.errstate(invalid="ignore", over="ignore")
def smoothed(near: Array) -> Array:
    """Return each quantile from a parabola through those `around` it.

    Even points integrate what is smooth far better than a step. There is no smoothing across a
    floor or an infinite value, or in a tail so heavy that no parabola follows it.
    """
    some = near[..., ::4]
    middle = len(_SCORES) // 8
    plain = some[..., middle]
    smooth = (near * _PARABOLA).sum(axis=-1).clip(some[..., middle - 1], some[..., middle + 1])
    below = plain - some[..., 0]
    above = some[..., -1] - plain
    usable = (some[..., 1:] > some[..., :-1]).all(axis=-1)
    usable &= np.maximum(below, above) < _MOST_BENT * np.minimum(below, above)
    return np.where(usable, smooth, plain)
