"""Map the whole line onto the parameter values that keep the data inside the GEV's support."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.modeling.distributions import formulas
from bayesev.modeling.graphs import evaluate

FAR = 1e8  # stands for no bound: infinities would turn gradients into NaN
XI_NOISE = 0.8  # the posterior deviation of xi is about this over sqrt(n)
SOFTNESS = 3.0  # in posterior deviations: at 1, NUTS diverged five times as often


def squeeze(x: Tensor, lower: Tensor, upper: Tensor, softness: Tensor) -> tuple[Tensor, Tensor]:
    """Return a smooth clip of x, and the log of its derivative.

    It is the identity away from the bounds. A logistic map would instead make the whole posterior
    move with them, and with their kinks.
    """
    past_lower = (lower - x) / softness
    past_upper = (x - upper) / softness
    low = pt.softplus(past_lower)
    high = pt.softplus(past_upper)
    room = pt.log1mexp(-pt.maximum((upper - lower) / softness, 1e-300))
    return x + softness * (low - high), pt.switch(lower < upper, room - low - high, -np.inf)


def unsqueeze(value: Tensor, lower: Tensor, upper: Tensor, softness: Tensor) -> Tensor:
    """Return the x that `squeeze` maps to `value`."""
    to_lower = (lower - value) / softness
    to_upper = (value - upper) / softness
    return value + softness * (pt.log1mexp(to_lower) - pt.log1mexp(to_upper))


def largest(values: Tensor) -> Tensor:
    """Return the maximum along the last axis.

    It indexes by argmax, since the gradient of `max` would count each of several ties in full.
    """
    if values.ndim == 1:
        return values[pt.argmax(values)]
    return values[pt.arange(values.shape[0]), pt.argmax(values, axis=1)]


def xi_range(top: Tensor, bottom: Tensor) -> tuple[Tensor, Tensor]:
    """Return the xi for which z = `top` and z = `bottom` lie inside the support."""
    return -1 / pt.maximum(top, 1 / FAR), 1 / pt.maximum(-bottom, 1 / FAR)


def members(groups: Array, count: int) -> Array:
    """Return for each group a row of the positions in it, filled up with len(groups)."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups, minlength=count)
    table = np.full((count, sizes.max()), len(groups))
    table[np.arange(sizes.max()) < sizes[:, None]] = order
    return table


class Confining(Transform):
    """A transform that keeps the data inside the support."""

    name = "support"


class GumbelRange(Confining):
    """(mu, tau, xi) from the exact posterior's coordinates: xi, log d and log lambda.

    They are mixed so as to whiten a `pilot` posterior, which leaves NUTS little to adapt and
    changes no density. `lowest` must lie over a lower end point, and `highest` under an upper one.

    d is the data's range on the Gumbel scale, and lambda is -log F(lowest).
    """

    ndim_supp = 1

    def __init__(
        self,
        pilot: ExactPosterior,
        lowest: Any,
        highest: Any,
        lower: float,
        upper: float,
        direction: Direction = Direction.MAXIMA,
    ) -> None:
        self.lowest = lowest
        self.span = highest - lowest
        self.mirror = direction.mirror
        self.range = (np.float64(max(lower, -FAR)), np.float64(min(upper, FAR)), np.float64(0.3))
        draws = np.column_stack(pilot.draw(2000, np.random.default_rng(0))[:3])
        draws[:, 0] = self.mirror(draws[:, 0])
        (points,) = evaluate([self._coordinates(pt.as_tensor(draws))], {})
        points = points[np.isfinite(points).all(axis=1)]
        self.mean = points.mean(axis=0)
        self.root = np.linalg.cholesky(np.cov(points.T))

    def _coordinates(self, value: Tensor) -> Tensor:
        mu = self.mirror(value[..., 0])
        tau = value[..., 1]
        xi = value[..., 2]
        ends = [(y - mu) / tau for y in (self.lowest, self.lowest + self.span)]
        low, high = (z * formulas.log1p_ratio(xi * z) for z in ends)
        return pt.stack([unsqueeze(xi, *self.range), pt.log(high - low), -low], axis=-1)

    def parts(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """mu, tau, xi and the log Jacobian."""
        free, t, log_lambda = (
            self.mean[i] + sum(self.root[i, j] * value[..., j] for j in range(i + 1))
            for i in range(3)
        )
        xi, log_slope = squeeze(free, *self.range)
        s = xi * pt.exp(t)
        log_span = pt.log(self.span)
        log_sigma = log_span - t - pt.log(formulas.exprel(s))
        log_tau = log_sigma + xi * log_lambda
        log_jacobian = log_slope + log_tau + 2 * log_sigma + t + s - log_span
        mu = formulas.level(log_lambda, self.lowest, pt.exp(log_sigma), xi)
        return (
            self.mirror(mu),
            pt.exp(log_tau),
            xi,
            log_jacobian + np.log(self.root.diagonal()).sum(),
        )

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        return pt.stack(self.parts(value)[:3], axis=-1)

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        return self.parts(value)[3]

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        return (self._coordinates(value) - self.mean) @ np.linalg.inv(self.root).T


class SqueezedShape(Confining):
    """xi within `bounds` of its variable's parameters.

    The data reach `bounds` by closure: were they inputs of xi, new data would make PyMC redraw xi.
    """

    def __init__(
        self, bounds: Callable[..., tuple[Tensor, Tensor]], center: float, unit: float
    ) -> None:
        self.bounds = bounds
        self.center = center
        self.unit = unit

    def _range(self, inputs: Any) -> tuple[Any, Any, Any]:
        return *self.bounds(*inputs[2:]), SOFTNESS * self.unit

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        return squeeze(self.center + self.unit * value, *self._range(inputs))[0]

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        return squeeze(self.center + self.unit * value, *self._range(inputs))[1] + np.log(self.unit)

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        return (unsqueeze(value, *self._range(inputs)) - self.center) / self.unit


class Standardized(Transform):
    """value = center + matrix @ x, or its exponential. It spares NUTS the user's units."""

    name = "standard"

    def __init__(self, center: Any, matrix: Any, log: bool = False) -> None:
        self.center = center
        self.matrix = np.asarray(matrix)
        self.log = log
        self.ndim_supp = self.matrix.ndim // 2

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        shift = (
            (value[..., None, :] * self.matrix).sum(-1) if self.ndim_supp else value * self.matrix
        )
        return pt.exp(self.center + shift) if self.log else self.center + shift

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        shift = (pt.log(value) if self.log else value) - self.center
        return shift @ np.linalg.inv(self.matrix).T if self.ndim_supp else shift / self.matrix

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        constant = np.linalg.slogdet(np.atleast_2d(self.matrix))[1]
        if self.log:
            return constant + self.center + value * self.matrix
        return constant + pt.zeros_like(value[..., 0] if self.ndim_supp else value)
