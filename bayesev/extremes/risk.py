"""What a GEV posterior says about risk: return levels, probabilities and the end point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import brentq

from bayesev.arrays import Array, as_floats, quantiles
from bayesev.errors import InputError
from bayesev.extremes import law
from bayesev.extremes.covariates import At, parameters
from bayesev.extremes.observations import direction
from bayesev.results import tree as trees


def _axis(values: Any, name: str) -> xr.DataArray:
    array = as_floats(values, name)
    if array.ndim > 1 or np.isnan(array).any():
        raise InputError(f"{name} must be a number or a list of numbers, none of them missing")
    return xr.DataArray(array, coords={name: array}, dims=[name] * array.ndim)


def read_periods(periods: Any) -> xr.DataArray:
    axis = _axis(periods, "period")
    if not np.all((axis > 1) & np.isfinite(axis)):
        raise InputError(f"a return period is a finite number of blocks above 1, not {periods}")
    return axis


def over_draws(function: Any, first: xr.DataArray, idata: xr.DataTree, at: At) -> xr.DataArray:
    """A function of `law` over the draws, in the direction of maxima."""
    mu, tau, xi = parameters(idata, at)
    result = xr.apply_ufunc(function, first, direction(idata) * mu, tau, xi, keep_attrs=False)
    return result.transpose(*dict.fromkeys([*trees.SAMPLE_DIMS, *first.dims]), ...)


def return_level(idata: xr.DataTree, periods: Any, at: At = None) -> xr.DataArray:
    """Draws of the level that a block passes with probability 1 / period.

    For minima it is the low level that a block falls under. Summarise by medians and intervals:
    where xi is unbounded above, a return level has no posterior mean.

    Parameters
    ----------
    idata : xarray.DataTree
        Any fit with the variables mu, tau and xi.
    periods : float or list of float
        In blocks, above 1. A list adds the dimension `period`.
    at : dict, optional
        The value of each covariate of a `gev_model`. Lists add one dimension.

    Examples
    --------
    >>> bev.return_level(idata, [10, 100]).median(["chain", "draw"]).values.round(1)
    array([4.3, 4.7])
    """
    axis = read_periods(periods)
    levels = over_draws(law.level, axis.copy(data=law.period_variate(axis)), idata, at)
    return (direction(idata) * levels).rename("return_level")


def exceedance_probability(idata: xr.DataTree, level: Any, at: At = None) -> xr.DataArray:
    """Draws of the probability that one block passes `level`: for minima, that it falls under it.

    Their mean is the posterior predictive probability. A list adds the dimension `level`; `at`
    is as in `return_level`.

    Examples
    --------
    >>> round(float(bev.exceedance_probability(idata, 4.5).mean()), 2)
    0.04
    """
    logcdf = over_draws(law.logcdf, direction(idata) * _axis(level, "level"), idata, at)
    return logcdf.copy(data=0.0 - np.expm1(logcdf.to_numpy())).rename("exceedance_probability")


def end_point(idata: xr.DataTree, at: At = None) -> xr.DataArray:
    """Draws of the end point beta = mu - tau / xi; for minima, mu + tau / xi.

    It bounds the extremes where xi < 0, and the mild side where xi > 0. It is infinite at xi = 0,
    so summarise each side apart, by quantiles; the coordinate `bounds_extremes` tells them apart.

    Examples
    --------
    >>> beta = bev.end_point(idata)
    >>> round(float(beta.bounds_extremes.mean()), 1)  # the probability of a highest sea level
    0.7
    >>> bool(beta.where(beta.bounds_extremes).min() > port_pirie.max())
    True
    """
    mu, tau, xi = parameters(idata, at)
    beta = mu - direction(idata) * tau / xi
    return beta.assign_coords(bounds_extremes=xi < 0).rename("beta")


@dataclass(frozen=True)
class PredictiveMaximum:
    """A mixture of GEV laws, one for each draw, with SciPy's names for its methods.

    The arrays are (draw, climate), in the direction of maxima; each climate lasts `blocks`.
    """

    mu: Array
    tau: Array
    xi: Array
    blocks: float
    sign: int

    def _tail(self, level: float, upper: bool) -> float:
        terms = law.logcdf(self.sign * level, self.mu, self.tau, self.xi)
        with np.errstate(over="ignore"):
            logcdf = self.blocks * terms.sum(axis=1)
        return float(
            np.mean(0.0 - np.expm1(logcdf) if upper == (self.sign > 0) else np.exp(logcdf))
        )

    def cdf(self, level: Any) -> Array:
        """The probability that the extreme is at most `level`."""
        return np.vectorize(lambda x: self._tail(x, False), otypes=[float])(level)[()]

    def sf(self, level: Any) -> Array:
        """The probability that the extreme is above `level`."""
        return np.vectorize(lambda x: self._tail(x, True), otypes=[float])(level)[()]

    def ppf(self, probability: Any) -> Array:
        """The level that the extreme stays under with this probability."""
        return np.vectorize(self._quantile, otypes=[float])(probability)[()]

    def _quantile(self, probability: float) -> float:
        if not 0 < probability < 1:
            raise InputError(f"a probability must lie between 0 and 1, not {probability}")
        center, scale = self.sign * np.median(self.mu), quantiles(self.tau, 0.5)

        def miss(x: float) -> float:
            level = center + scale * np.sinh(x)
            if probability > 0.5:
                return 1 - probability - self._tail(level, True)
            return self._tail(level, False) - probability

        if miss(-400) > 0 or miss(400) < 0:
            return np.inf if miss(400) < 0 else -np.inf
        return float(center + scale * np.sinh(brentq(miss, -400, 400)))

    def rvs(self, size: int = 1, random_seed: Any = None) -> Array:
        rng = np.random.default_rng(random_seed)
        rows = rng.integers(len(self.mu), size=size)
        u = rng.gumbel(np.log(self.blocks), size=(size, self.mu.shape[1]))
        return self.sign * law.level(u, self.mu[rows], self.tau[rows], self.xi[rows]).max(axis=1)


def predictive_maximum(idata: xr.DataTree, blocks: float, at: At = None) -> PredictiveMaximum:
    """The posterior predictive law of the largest value in a design life of `blocks` blocks.

    For minima it is the law of the smallest. Unlike a return level, it has the uncertainty of the
    parameters averaged in. `at` gives each covariate one value, or one for each block.

    Returns
    -------
    PredictiveMaximum
        With the methods `cdf`, `sf`, `ppf` and `rvs`.

    Examples
    --------
    >>> life = bev.predictive_maximum(idata, 50)
    >>> round(float(life.sf(5.0)), 1)  # the chance of passing 5 m within 50 years
    0.1
    """
    if not 1 <= blocks < np.inf:
        raise InputError(f"a design life is at least one block, not {blocks}")
    draws = xr.broadcast(*parameters(idata, at))
    if extra := [dim for dim in draws[0].dims if dim in idata["posterior"].dims][2:]:
        raise InputError(f"the parameters vary over {extra[0]!r}: select one, with idata.sel")
    mu, tau, xi = (
        trees.flat(array).reshape(array.sizes["chain"] * array.sizes["draw"], -1) for array in draws
    )
    if mu.shape[1] not in (1, blocks):
        raise InputError(f"at= has {mu.shape[1]} values for a design life of {blocks} blocks")
    sign = direction(idata)
    return PredictiveMaximum(sign * mu, tau, xi, blocks / mu.shape[1], sign)
