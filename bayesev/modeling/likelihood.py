"""The likelihood of `gev_model`, for block extremes, peaks over a threshold and the r largest.

All three are one point process. An exact value contributes the intensity f / F, and every row
contributes F to the power of its level weight. That weight is 1 for a block's extreme, which gives
the GEV density f, the share that was observed for a partial year's, and 0 for a peak.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.data.observations import Observations
from bayesev.extremes.law import Law
from bayesev.modeling.distributions import formulas
from bayesev.modeling.distributions.gev import GEV
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array

# Up to this many censored years get a term each, as LOO needs. More share one for each level.
MAX_UNSEEN = 10_000

# What `pm.CustomDist` calls, with mu, tau, xi and a size, to draw new data.
type Simulator = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def add_likelihood(data: Observations, gev: Law) -> None:
    """Add the observed variables to the model in context: y, and any censored years as unseen."""
    if data.weights is None:
        _observe_blocks(data, gev)
    else:
        _observe_events(data, gev)
    if len(data.thresholds.levels):
        _observe_censored_years(data, gev)


def _observe_blocks(data: Observations, gev: Law) -> None:
    y, direction, step = data.shown(data.values), data.direction, data.resolution or None
    if direction is Direction.MAXIMA and data.exact.all():
        GEV("y", gev.mu, gev.tau, gev.xi, resolution=step, observed=y, dims="block")
        return

    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, direction).as_maxima
        points = _exact_values(data, value, mu)
        exact = pm.logp(GEV.dist(*parameters, resolution=step), points)
        if data.exact.all():
            return exact
        return pt.switch(data.exact, exact, _log_between_bounds(data, parameters))

    dist = _block_simulator(direction, step)
    pm.CustomDist("y", gev.mu, gev.tau, gev.xi, dist=dist, logp=logp, observed=y, dims="block")


def _observe_events(data: Observations, gev: Law) -> None:
    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, data.direction).as_maxima
        points = _exact_values(data, value, mu)
        lower, upper = data.intervals()
        is_point = lower == upper
        intensity = pt.switch(is_point, formulas.log_intensity(points, *parameters), 0.0)
        levels = pt.switch(is_point, points, np.where(upper < np.inf, upper, lower))
        terms = intensity + _weighted_logcdf(data.level_weights, levels, parameters)
        if not (is_interval := ~is_point & ~data.under).any():
            return terms
        # The term is (F(upper)^w - F(lower)^w) / w, whose limit at w = 0 is that of a peak.
        shares, (location, scale, shape) = np.maximum(data.level_weights, 1e-9), parameters
        rates = [
            -formulas.logcdf(pt.as_tensor(end), location, scale, shape)
            for end in (
                np.where(is_interval, lower, data.values),
                np.where(is_interval & (upper < np.inf), upper, data.values),
            )
        ]
        beyond = pt.switch(upper < np.inf, rates[1], 0.0)
        between = (
            pt.log1mexp(pt.switch(is_interval, shares * (beyond - rates[0]), -1.0))
            - shares * beyond
        )
        return pt.switch(is_interval, between - np.log(shares), terms)

    y, dist = data.shown(data.values), _event_simulator(data)
    pm.CustomDist("y", gev.mu, gev.tau, gev.xi, dist=dist, logp=logp, observed=y, dims="block")


def _observe_censored_years(data: Observations, gev: Law) -> None:
    """Add the time in which nothing else passed a threshold. For peaks it is no whole number."""
    (levels, years), direction = data.thresholds, data.direction
    if data.kind != "peaks" and years.sum() <= MAX_UNSEEN:
        levels, years = data.thresholds.one_by_one()

    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, direction).as_maxima
        return years * formulas.logcdf(direction.mirror(value), *parameters)

    dist, observed = _block_simulator(direction, None), data.shown(levels)
    pm.CustomDist("unseen", gev.mu, gev.tau, gev.xi, dist=dist, logp=logp, observed=observed)


def _exact_values(data: Observations, value: Tensor, mu: Tensor) -> Tensor:
    """Return the values as maxima, with mu in the inexact rows, whose gradient could be NaN."""
    return data.direction.mirror(value if data.exact.all() else pt.switch(data.exact, value, mu))


def _log_between_bounds(data: Observations, parameters: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    lower, upper = data.intervals()
    lower = np.where(data.exact, -np.inf, lower)
    return formulas.log_between(pt.as_tensor(lower), pt.as_tensor(upper), *parameters)


def _weighted_logcdf(
    weights: Array, levels: Tensor, parameters: tuple[Tensor, Tensor, Tensor]
) -> Tensor:
    """Return weights times log F. A weight of 0 gives 0, even where F is 0."""
    return weights * pt.switch(weights > 0, formulas.logcdf(levels, *parameters), 0.0)


def _block_simulator(direction: Direction, step: float | None) -> Simulator:
    def simulate(mu: Tensor, tau: Tensor, xi: Tensor, size: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, direction).as_maxima
        return direction.mirror(GEV.dist(*parameters, resolution=step, size=size))

    return simulate


def _event_simulator(data: Observations) -> Simulator:
    """Draw each row anew, keeping the numbers of peaks and of each block's events as they are."""

    def simulate(mu: Tensor, tau: Tensor, xi: Tensor, size: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, data.direction).as_maxima
        waits = pm.Exponential.dist(1.0, shape=len(data))
        if data.kind == "largest":
            # On the scale -log F, a block's events are the arrivals of a unit Poisson process.
            firsts = np.flatnonzero(data.opens_block)[np.cumsum(data.opens_block) - 1]
            arrivals = pt.cumsum(waits)
            variates = -pt.log(arrivals - (arrivals - waits)[firsts])
        else:
            # A peak passes the threshold by an exponential variable on the Gumbel scale. Any other
            # row is the extreme of the share of a year that its weight gives.
            is_peak = data.level_weights == 0
            threshold = formulas.gumbel_variate(
                pt.as_tensor(np.float64(data.threshold_by_row)), *parameters
            )[0]
            shares = np.where(is_peak, 1.0, data.level_weights)
            variates = pt.switch(is_peak, threshold + waits, -pt.log(waits / shares))
        return data.direction.mirror(formulas.level(variates, *parameters))

    return simulate
