"""Points that fill the unit cube evenly. SciPy's Sobol points take half a second to import."""

from functools import cache

import numpy as np

from bayesev.utils.arrays import Array

_WORK = 2**18  # candidates times points, in the search for each multiplier


@cache
def even_points(power: int, dimension: int) -> Array:
    """Return a rank-1 lattice of 2^power points, over (axis, point).

    Point i has i z / 2^power on each axis, shifted and modulo 1. The multipliers z are chosen one
    by one for the least worst-case error (Sloan, Kuo and Joe, 2002).
    """
    count, rng = 2**power, np.random.default_rng(0)
    steps = np.arange(count)
    bernoulli = 2 * np.pi**2 * ((steps / count) ** 2 - steps / count + 1 / 6)
    candidates = 2 * rng.permutation(count // 4)[: max(_WORK // count, 32)] + 1
    places = np.outer(candidates, steps) & (count - 1)
    terms, products, rows = bernoulli[places], 1 + bernoulli, [steps]
    for _ in range(1, dimension):
        best = np.argmin(terms @ products)
        products = products * (1 + 0.3 * terms[best])
        rows.append((places[best] + rng.integers(count)) % count)
    return (np.array(rows) + 0.5) / count
