"""The GEV law in NumPy. xi > 0 is a heavy tail; every function broadcasts.

All of it goes through the Gumbel variate u = log1p(xi z) / xi, z = (y - mu) / tau, which is
standard Gumbel when y is GEV.
"""

from typing import Any

import numpy as np
from scipy.special import exprel

from bayesev.arrays import Array


def gumbel_variate(y: Any, mu: Any, tau: Any, xi: Any) -> Array:
    """-inf at and below a lower end point, +inf at and above an upper one."""
    with np.errstate(all="ignore"):
        z = np.subtract(y, mu) / tau
        product = xi * z
        u = np.log1p(np.maximum(product, -1)) / xi
        return np.where((xi == 0) | (np.abs(product) < 1e-17), z, u)


def level(u: Any, mu: Any, tau: Any, xi: Any) -> Array:
    """The value whose Gumbel variate is `u`."""
    with np.errstate(over="ignore"):
        return mu + tau * (u * exprel(xi * u))


def period_variate(period: Any) -> Array:
    """The Gumbel variate that is exceeded once in `period` blocks."""
    return -np.log(-np.log1p(-1 / np.asarray(period, dtype=float)))


def logcdf(y: Any, mu: Any, tau: Any, xi: Any) -> Array:
    with np.errstate(over="ignore"):
        return -np.exp(-gumbel_variate(y, mu, tau, xi))


def logpdf(y: Any, mu: Any, tau: Any, xi: Any) -> Array:
    u = gumbel_variate(y, mu, tau, xi)
    with np.errstate(all="ignore"):
        return np.where(np.isinf(u), -np.inf, -np.log(tau) - (1 + xi) * u - np.exp(-u))
