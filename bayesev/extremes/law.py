"""The GEV law in NumPy. xi > 0 is a heavy tail; every function broadcasts.

All of it goes through the Gumbel variate u = log1p(xi z) / xi, z = (y - mu) / tau, which is
standard Gumbel when y is GEV.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import exprel

from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array

PARAMETERS = ("mu", "tau", "xi")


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


def log_between(lower: Any, upper: Any, mu: Any, tau: Any, xi: Any) -> Array:
    """log(F(upper) - F(lower)). Either bound may be infinite."""
    low, high = (logcdf(bound, mu, tau, xi) for bound in (lower, upper))
    with np.errstate(all="ignore"):
        return np.where(high > low, high + np.log(-np.expm1(low - high)), -np.inf)


class Law(NamedTuple):
    """A GEV of maxima or minima, over arrays or DataArrays. Results are mirrored back here.

    mu and all levels are in the user's direction. Gumbel variates grow towards the extremes.
    """

    mu: Any
    tau: Any
    xi: Any
    direction: Direction = Direction.MAXIMA
    floor: float = -np.inf  # the value is the larger of this and the GEV's

    def _apply(self, function: Any, first: Any) -> Any:
        mu = self.direction.mirror(self.mu)
        return xr.apply_ufunc(function, first, mu, self.tau, self.xi, keep_attrs=False)

    def level(self, u: Any) -> Any:
        levels = self.direction.mirror(self._apply(level, u))
        return levels if self.floor == -np.inf else np.maximum(levels, self.floor)

    def variate(self, y: Any) -> Any:
        return self._apply(gumbel_variate, self.direction.mirror(y))

    def log_within(self, y: Any) -> Any:
        """The log of the chance that a block is less extreme than y."""
        within = self._apply(logcdf, self.direction.mirror(y))
        if self.floor == -np.inf:
            return within
        return xr.where(y < self.floor, self.direction.pick(-np.inf, 0.0), within)

    def logpdf(self, y: Any) -> Any:
        return self._apply(logpdf, self.direction.mirror(y))

    def end_point(self) -> Any:
        return np.maximum(self.mu - self.direction.mirror(self.tau / self.xi), self.floor)

    def map(self, function: Any) -> "Law":
        """With a function, such as a selection, applied to each parameter."""
        return self._replace(mu=function(self.mu), tau=function(self.tau), xi=function(self.xi))
