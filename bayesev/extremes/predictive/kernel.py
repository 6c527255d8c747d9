"""Solve for the level that a mixture of GEVs passes with a given chance, by Newton's method.

The unknown is x in level = centre + scale sinh(x), and the equation is on the log-odds of the
chance. That is close to a straight line for light and heavy tails alike.
"""

import math

from bayesev.numerics import simd
from bayesev.numerics.compilation import inner, kernel
from bayesev.utils.arrays import Array

_WIDEST = 400.0  # of x; a level beyond is infinite
_CERTAIN = 1e30  # a rate of exceedances that makes one certain
_CLOSE = 1e-6  # a Newton step this small leaves an error of about its square


@inner
def _odds(gevs: Array, weights: Array, level: float, work: Array) -> tuple[float, float]:
    """Return the log-odds of passing the level, and minus their derivative."""
    rate, slope = work[0], work[1]
    for m in range(len(weights)):
        rate[m], slope[m] = 0.0, 0.0
    for part in range(gevs.shape[1]):
        mu, tau, shapes = gevs[0, part], gevs[1, part], gevs[2, part]
        for m in range(len(weights)):
            xi = shapes[m] if abs(shapes[m]) > 1e-14 else 1e-14
            x = xi * (level - mu[m]) / tau[m]
            own = simd.exp(-simd.log(1 + x, x) / xi)
            is_inside = x > -1 and own < _CERTAIN
            rate[m] += own if is_inside else _CERTAIN if x > -1 or xi > 0 else 0.0
            slope[m] += own / (tau[m] * (1 + x)) if is_inside else 0.0
    passed, within, density = 1e-300, 1e-300, 0.0
    for m in range(len(weights)):
        stays = weights[m] * simd.exp(-rate[m])
        passed -= weights[m] * simd.expm1(-rate[m])
        within += stays
        density += stays * slope[m]
    return math.log(passed / within), density / passed + density / within


@kernel
def solve(
    gevs: Array, weights: Array, targets: Array, centre: float, scale: float, work: Array, x: Array
) -> None:
    """Turn each first guess in `x` into the root for the log-odds in `targets`.

    `gevs` holds mu, tau and xi over (part, draw). The largest of a draw's parts counts.
    """
    for k in range(len(targets)):
        low, high = -_WIDEST, _WIDEST
        for _ in range(200):
            odds, fall = _odds(gevs, weights, centre + scale * math.sinh(x[k]), work)
            if odds > targets[k]:
                low = x[k]
            else:
                high = x[k]
            step = (odds - targets[k]) / (fall * scale * math.cosh(x[k]))
            if abs(step) < _CLOSE * min(1.0, 1 / (fall * scale * math.cosh(x[k]))):
                x[k] += step
                break
            reach = 1 + abs(x[k])
            if not (low < x[k] + step < high and abs(step) < reach):
                step = max(min((low + high) / 2 - x[k], reach), -reach)
            x[k] += step
            if high - low < 1e-13 * reach:
                break
        if abs(x[k]) > _WIDEST - 1:
            x[k] *= math.inf
