"""The GEV and the GPD in PyTensor: their formulas, and the Ops that draw them.

A switch passes on the NaN gradient of the branch that it does not take, so each branch is given
an input on which it is harmless.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param
from scipy.special import zeta

from bayesev.core.errors import InputError
from bayesev.modeling.graphs import as_float, is_named
from bayesev.modeling.internals import RebuildingRV

# Here the closed forms lose four digits in their second derivatives, and the series fewer.
_SERIES = 0.02


def log1p_ratio(x: Tensor) -> Tensor:
    """log1p(x) / x, for x > -1."""
    near = pt.abs(x) < _SERIES
    far = pt.switch(near, 1.0, x)
    square = (x / (2 + x)) ** 2
    series = (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))) / (2 + x)
    return pt.switch(near, series, pt.log1p(far) / far)


def exprel(x: Tensor) -> Tensor:
    """expm1(x) / x."""
    near = pt.abs(x) < _SERIES
    far = pt.switch(near, 1.0, x)
    small = pt.switch(near, x, 0.0)
    series = pt.constant(np.float64(1))
    for k in range(8, 1, -1):
        series = 1 + small * series / k
    return pt.switch(near, series, pt.expm1(far) / far)


def level(u: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    """Return the value whose Gumbel variate is `u`."""
    return mu + tau * u * exprel(xi * u)


def gumbel_variate(y: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """u, which is 0 outside the support; and whether y lies below, or above, the support."""
    finite = pt.switch(pt.isinf(y), 0.0, y)
    z = (finite - mu) / tau
    beyond = (xi * z <= -1) & ~pt.isinf(y)
    below = (beyond & (xi > 0)) | pt.eq(y, -np.inf)
    above = (beyond & (xi < 0)) | pt.eq(y, np.inf)
    z = pt.switch(below | above, 0.0, z)
    return z * log1p_ratio(xi * z), below, above


def logp(y: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    u, below, above = gumbel_variate(y, mu, tau, xi)
    return pt.switch(below | above, -np.inf, -pt.log(tau) - xi * u - (u + pt.exp(-u)))


def log_intensity(y: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    """Return log(f / F), the log intensity of the point process whose maximum is this GEV."""
    u, below, above = gumbel_variate(y, mu, tau, xi)
    return pt.switch(below | above, -np.inf, -pt.log(tau) - (1 + xi) * u)


def logcdf(y: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    u, below, above = gumbel_variate(y, mu, tau, xi)
    inside = -pt.exp(-pt.maximum(u, -709))
    return pt.switch(below | (u < -709), -np.inf, pt.switch(above, 0.0, inside))


def _log_tail(u: Tensor) -> Tensor:
    """log(1 - exp(-exp(-u))). From u = 40 on, that is -u to the last digit."""
    return pt.switch(u > 40, -u, pt.log1mexp(-pt.exp(-pt.clip(u, -7, 40))))


def logccdf(y: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    u, below, above = gumbel_variate(y, mu, tau, xi)
    return pt.switch(below, 0.0, pt.switch(above, -np.inf, _log_tail(u)))


def log_between(lower: Tensor, upper: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    """log(F(upper) - F(lower)), without subtracting probabilities."""
    low, starts_below, starts_above = gumbel_variate(lower, mu, tau, xi)
    high, ends_below, ends_above = gumbel_variate(upper, mu, tau, xi)
    open_ended = starts_below | starts_above | ends_below | ends_above
    # F(upper) - F(lower) = F(upper) (1 - exp(-d)), with d = exp(-low) - exp(-high) = exp(gap -
    # low).
    gap = pt.switch(open_ended, 0.0, pt.log1mexp(pt.switch(open_ended, -1.0, low - high)))
    share = pt.switch(starts_below, 0.0, _log_tail(low - gap))
    return pt.switch(
        starts_above | ends_below, -np.inf, share - pt.switch(ends_above, 0.0, pt.exp(-high))
    )


def mean(mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    """mu + tau (Gamma(1 - xi) - 1) / xi, which is infinite from xi = 1."""
    near = pt.abs(xi) < 1e-3
    far = pt.switch(near | (xi >= 1), 0.5, xi)
    series = np.euler_gamma + xi * (zeta(2) / 2 + xi * (zeta(3) / 3 + xi * zeta(4) / 4))
    rate = pt.switch(near, series, pt.gammaln(1 - far) / far)  # log Gamma(1 - xi) over xi
    return pt.switch(xi < 1, level(rate, mu, tau, xi), np.inf)


def icdf(p: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
    edge = (p <= 0) | (p >= 1)
    inside = level(-pt.log(-pt.log(pt.switch(edge, 0.5, p))), mu, tau, xi)
    bounded = ((p <= 0) & (xi > 0)) | ((p >= 1) & (xi < 0))
    end = mu - tau / pt.switch(bounded, xi, 1.0)
    return pt.switch(bounded, end, pt.switch(p <= 0, -np.inf, pt.switch(p >= 1, np.inf, inside)))


class FromGumbel(RebuildingRV):
    """A draw that is a function, `from_gumbel`, of a standard Gumbel variable."""

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Tensor:
        parameters = tuple(map(as_float, parameters))
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        # An input that is used twice, or inside another, must be its own variable in here.
        inner = [parameter.type() for parameter in parameters]
        # A missing size stays missing, so that logp can broadcast a value against the parameters.
        shape = pt.broadcast_shape(*inner) if rv_size_is_none(size) else size
        next_rng, u = pt.random.gumbel(0.0, 1.0, size=shape, rng=rng, return_next_rng=True)
        op = cls(inputs=[rng, size, *inner], outputs=[next_rng, cls.from_gumbel(u, *inner)])
        return op(rng, size, *parameters)


class GEVRV(FromGumbel):
    name = "gev"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("GEV", "\\operatorname{GEV}")

    @staticmethod
    def from_gumbel(u: Tensor, *parameters: Tensor) -> Tensor:
        return level(u, *parameters)


class RoundedGEVRV(FromGumbel):
    name = "rounded_gev"
    extended_signature = "[rng],[size],(),(),(),()->[rng],()"
    _print_name = ("RoundedGEV", "\\operatorname{RoundedGEV}")

    @staticmethod
    def from_gumbel(u: Tensor, *parameters: Tensor) -> Tensor:
        step = parameters[3]
        return step * pt.round(level(u, *parameters[:3]) / step)


class GPDRV(FromGumbel):
    name = "gpd"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("GPD", "\\operatorname{GPD}")

    @staticmethod
    def from_gumbel(u: Tensor, *parameters: Tensor) -> Tensor:
        return level(pt.exp(-u), *parameters)  # of a standard exponential variable


def read_parameters(
    convert: Callable[[Any], Any], mu: Any, tau: Any, xi: Any, sigma: Any, beta: Any, step: Any
) -> list[Any]:
    """Return the inputs of a GEV's Op, from either of the forms in which a user may give them."""
    if xi is None or (tau is None) == (sigma is None) or (mu is None) == (beta is None):
        raise InputError(
            "GEV takes xi, a scale as either tau or sigma, and either the location mu or the end "
            "point beta"
        )
    tau = convert(sigma if tau is None else tau)
    xi = convert(xi)
    mu = convert(mu) if beta is None else convert(beta) + tau / xi
    return [mu, tau, xi] + ([] if step is None else [convert(step)])


def or_named(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `__new__` or `dist`, so that it hands such arguments over."""

    @wraps(method)
    def choose(cls: type, *args: Any, **kwargs: Any) -> Any:
        if "core_dims" not in kwargs and not any(map(is_named, (*args, *kwargs.values()))):
            return method(cls, *args, **kwargs)
        # Importing pymc.dims changes PyMC's rewrites, so only its own users may be given it.
        from bayesev.modeling.distributions import dims

        named = getattr(dims, cls.__name__)
        return (named.dist if method.__name__ == "dist" else named)(*args, **kwargs)

    return choose
