"""Map the whole line onto the values of a parameter that keep the data inside the GEV's support."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.utils.arrays import Array

FAR = 1e8  # stands for no bound: infinities would turn gradients into NaN
XI_NOISE = 0.8  # the posterior deviation of xi is about this over sqrt(n)
SOFTNESS = 3.0  # in posterior deviations: at 1, NUTS diverged five times as often


def squeeze(x: Tensor, lower: Tensor, upper: Tensor, softness: Tensor) -> tuple[Tensor, Tensor]:
    """A smooth clip of x, and the log of its derivative.

    It is the identity away from the bounds. A logistic map would instead make the whole posterior
    move with them, and with their kinks.
    """
    past_lower, past_upper = (lower - x) / softness, (x - upper) / softness
    low, high = pt.softplus(past_lower), pt.softplus(past_upper)
    room = pt.log1mexp(-pt.maximum((upper - lower) / softness, 1e-300))
    return x + softness * (low - high), pt.switch(lower < upper, room - low - high, -np.inf)


def unsqueeze(value: Tensor, lower: Tensor, upper: Tensor, softness: Tensor) -> Tensor:
    to_lower, to_upper = (lower - value) / softness, (value - upper) / softness
    return value + softness * (pt.log1mexp(to_lower) - pt.log1mexp(to_upper))


def largest(values: Tensor) -> Tensor:
    """Along the last axis. The gradient of `max` would count each of several ties in full."""
    if values.ndim == 1:
        return values[pt.argmax(values)]
    return values[pt.arange(values.shape[0]), pt.argmax(values, axis=1)]


def xi_range(top: Tensor, bottom: Tensor) -> tuple[Tensor, Tensor]:
    """The xi for which z = `top` is under an upper end point, and `bottom` over a lower one."""
    return -1 / pt.maximum(top, 1 / FAR), 1 / pt.maximum(-bottom, 1 / FAR)


def members(groups: Array, count: int) -> Array:
    """For each group a row of the positions in it, filled up with len(groups)."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count)
    table = np.full((count, sizes.max()), len(groups))
    table[np.arange(sizes.max()) < sizes[:, None]] = order
    return table
