"""The GEV distribution in NumPy. xi > 0 is a heavy tail; every function broadcasts.

All of it goes through the Gumbel variate u = log1p(xi z) / xi, z = (y - mu) / tau, which is
standard Gumbel when y is GEV.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.special import exprel

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.data.observations import Observations

PARAMETERS = ("mu", "tau", "xi")


def gumbel_variate(y: Any, mu: Any, tau: Any, xi: Any) -> Array:
    """-inf at and below a lower end point, +inf at and above an upper one."""
    with np.errstate(all="ignore"):
        z = np.subtract(y, mu) / tau
        product = xi * z
        u = np.log1p(np.maximum(product, -1)) / xi
        return np.where((xi == 0) | (np.abs(product) < 1e-17), z, u)


def level(u: Any, mu: Any, tau: Any, xi: Any) -> Array:
    """Return the value whose Gumbel variate is `u`."""
    with np.errstate(over="ignore"):
        return mu + tau * (u * exprel(xi * u))


def period_variate(period: Any) -> Array:
    """Return the Gumbel variate that is exceeded once in `period` blocks."""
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
    """A GEV of maxima or minima, over arrays or DataArrays.

    This is the one place that links covariates to the parameters, mirrors results back to minima,
    and applies the floor. mu and all levels are in the user's direction, and Gumbel variates grow
    towards the extremes.
    """

    mu: Any
    tau: Any
    xi: Any
    direction: Direction = Direction.MAXIMA
    floor: float = -np.inf  # the value is the larger of this and the GEV's

    @classmethod
    def of(cls, parameters: Any, data: Observations) -> Self:
        """Make the GEV from rows of mu, tau and xi in the user's direction."""
        mu, tau, xi = parameters[:3]
        return cls(mu, tau, xi, data.direction, -np.inf if data.floor is None else data.floor)

    @classmethod
    def of_maxima(cls, parameters: Any, data: Observations) -> Self:
        """Make the GEV from rows of mu, tau and xi in the direction of maxima."""
        return cls.of([data.shown(parameters[0]), *parameters[1:3]], data)

    def shifted(self, shifts: Mapping[str, Any], exp: Callable[[Any], Any] = np.exp) -> Self:
        """Return the GEV at other covariates.

        Each shift is one part's slopes times its covariates.
        """
        mu = self.mu + shifts["location"] if "location" in shifts else self.mu
        tau = self.tau * exp(shifts["scale"]) if "scale" in shifts else self.tau
        if "proportional" in shifts:
            growth = exp(shifts["proportional"])
            mu = mu * growth
            tau = tau * growth
        return self._replace(mu=mu + shifts["offset"] if "offset" in shifts else mu, tau=tau)

    @property
    def as_maxima(self) -> tuple[Any, Any, Any]:
        """mu, tau and xi of the mirrored values, which are always maxima."""
        return self.direction.mirror(self.mu), self.tau, self.xi

    @property
    def parts(self) -> tuple[Self]:
        """The GEVs of which the value is the most extreme. `Populations` has several."""
        return (self,)

    def to_the_power(self, blocks: Any) -> Self:
        """Return the GEV of the extreme of so many blocks, which may be part of one."""
        mu = self.direction.mirror(level(np.log(blocks), *self.as_maxima))
        return self._replace(mu=mu, tau=self.tau * blocks**self.xi)

    @property
    def dims(self) -> list[Any]:
        """Of parameters that are DataArrays."""
        return list(dict.fromkeys(dim for array in self[:3] for dim in array.dims))

    def _apply(self, function: Any, first: Any) -> Any:
        arguments = first, *self.as_maxima
        if any(isinstance(each, xr.DataArray) for each in arguments):
            return xr.apply_ufunc(function, *arguments, keep_attrs=False)
        return function(*arguments)

    def level(self, u: Any) -> Any:
        """Return the value whose Gumbel variate is `u`."""
        levels = self.direction.mirror(self._apply(level, u))
        return levels if self.floor == -np.inf else np.maximum(levels, self.floor)

    def return_level(self, period: Any) -> Any:
        return self.level(period_variate(period))

    def variate(self, y: Any) -> Any:
        return self._apply(gumbel_variate, self.direction.mirror(y))

    def log_within(self, y: Any) -> Any:
        """Return the log of the chance that a block is less extreme than y."""
        mirror = self.direction.mirror
        if self.floor == -np.inf:
            return self._apply(logcdf, mirror(y))
        # A level under the floor is passed by every maximum and by no minimum, as -inf would be.
        return self._apply(
            lambda x, *gev: logcdf(np.where(mirror(x) < self.floor, mirror(-np.inf), x), *gev),
            mirror(y),
        )

    def exceedance(self, y: Any) -> Any:
        """Return the chance that a block is more extreme than y."""
        return 0.0 - np.expm1(self.log_within(y))

    def logpdf(self, y: Any) -> Any:
        return self._apply(logpdf, self.direction.mirror(y))

    def end_point(self) -> Any:
        return np.maximum(self.mu - self.direction.mirror(self.tau / self.xi), self.floor)

    def map(self, function: Any) -> "Law":
        """Apply a function, such as a selection, to each parameter."""
        return self._replace(mu=function(self.mu), tau=function(self.tau), xi=function(self.xi))


def pointwise_loglik(data: Observations, fitted: Law) -> Array:
    """Return one term for each row, then for each censored block, along the parameters' last axis.

    That axis has one entry, or one for each row.
    """
    by_row = fitted if data.weights is None else fitted.to_the_power(data.weights)
    lower, upper = data.intervals()
    mu, tau, xi = by_row.as_maxima
    terms = logpdf(upper, mu, tau, xi)
    if (bounded := lower < upper).any():
        rows = [p[..., bounded] if p.shape[-1] > 1 else p for p in (mu, tau, xi)]
        terms[..., bounded] = log_between(lower[bounded], upper[bounded], *rows)
    if not len(data.thresholds.levels):
        return terms
    levels, shares = data.thresholds.one_by_one()
    return np.concatenate([terms, shares * logcdf(levels, *fitted.as_maxima)], axis=-1)
