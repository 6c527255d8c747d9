"""The maximum-likelihood estimate, and the observed information."""

import math
from dataclasses import dataclass

import numpy as np

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import inner, kernel
from bayesev.core.description import Direction
from bayesev.core.errors import NoMLEError
from bayesev.gev.exact.nodes import COMPLEMENT, LEVEL, POINT, Nodes, X
from bayesev.gev.exact.rows import log_exprel, stretch

FOUND, RISES_TO_BOUND, RISES_TO_SPIKE, RISES_BOTH_WAYS = range(4)

# The rows of the `out` buffer: the gradient, two 3 x 3 matrices, and Newton's step.
GRADIENT = 0
INFORMATION = 1
COVARIANCE = 4
_NEWTON = 7
OUT = (8, 3)
# After mu.
_TAU = 1
_XI = 2
_SERIES = 0.05  # under this, 15 terms reach full precision, and the closed forms lose 3 digits


@kernel
def derivatives(nodes: Array, mu: float, tau: float, xi: float, out: Array) -> float:
    """Return the log-likelihood; its gradient and minus its Hessian go to `out`.

    mu and tau are differentiated in units of tau, so the results have no units.
    """
    value = 0.0
    for i in range(COVARIANCE):
        out[i, 0] = 0.0
        out[i, 1] = 0.0
        out[i, 2] = 0.0
    for j in range(nodes.shape[1]):
        point = nodes[POINT, j]
        z = (nodes[X, j] - mu) / tau
        y = xi * z
        if y <= -1:
            if point != 0 or xi > 0:
                return -np.inf
            continue
        # log1p(y) / y and its two derivatives, whose closed forms cancel near 0.
        r = 1 / (1 + y)
        ratio = 0.0
        ratio_slope = 0.0
        ratio_bend = 0.0
        if abs(y) < _SERIES:
            for k in range(15, 0, -1):
                ratio, ratio_slope, ratio_bend = (
                    1 / k - y * ratio,
                    -ratio - y * ratio_slope,
                    -2 * ratio_slope - y * ratio_bend,
                )
        else:
            ratio = math.log1p(y) / y
            ratio_slope = (r - ratio) / y
            ratio_bend = -(r * r + 2 * ratio_slope) / y
        u = z * ratio
        tail = nodes[LEVEL, j] * math.exp(-u)
        slope = tail - point - point * xi
        value -= point * (math.log(tau) + (1 + xi) * u) + tail
        first = (-r, -z * r, z * z * ratio_slope)
        second = (
            (-xi * r * r, r * r, z * r * r),
            (r * r, z * r * (1 + r), z * z * r * r),
            (z * r * r, z * z * r * r, z * z * z * ratio_bend),
        )
        for a in range(3):
            out[GRADIENT, a] += slope * first[a]
            out[INFORMATION + a, _XI] += point * first[a]
            out[INFORMATION + _XI, a] += point * first[a]
            for b in range(3):
                out[INFORMATION + a, b] += tail * first[a] * first[b] - slope * second[a][b]
        out[GRADIENT, _TAU] -= point
        out[GRADIENT, _XI] -= point * u
        out[INFORMATION + _TAU, _TAU] -= point
    return value


@inner
def _profile(
    nodes: Array, n: float, s: float, d: float, place: Array
) -> tuple[float, float, float]:
    """Return the profile log-likelihood at s = xi d, the d that attains it, and its S.

    Given s the model is Gumbel in the stretched data, and concave in d.

    So d is found by Newton's method from the given d, safeguarded by bisection. d is the data's
    range on the Gumbel scale and S the rate, as in `rows.py`. `place` is overwritten.
    """
    stretch(nodes, s, place)
    total = 0.0
    rate = 0.0
    for j in range(nodes.shape[1]):
        total += nodes[POINT, j] * place[j]
    low = 0.0
    high = np.inf
    gain = 0.0
    for _ in range(200):
        rate = 0.0
        mean = 0.0
        square = 0.0
        for j in range(nodes.shape[1]):
            term = nodes[LEVEL, j] * simd.exp(-d * place[j])
            rate += term
            mean += term * place[j]
            square += term * place[j] * place[j]
        mean /= rate
        slope = 1 / d + mean - total / n
        move = slope / (1 / (d * d) + square / rate - mean * mean)
        gain = slope * move / 2
        if abs(move) < 1e-5 * d:
            break
        low, high = (d, high) if slope > 0 else (low, d)
        d = d + move if low < d + move < high else (low + high) / 2
    return n * (math.log(d / rate) + log_exprel(s) + gain) - (d + s) * total, d, rate


@inner
def _invert(out: Array) -> bool:
    """Fill in the covariance from the information; say if that is positive definite."""
    matrix = out[INFORMATION:]
    inverse = out[COVARIANCE:]
    for a in range(3):
        for b in range(3):
            i = (a + 1) % 3
            j = (a + 2) % 3
            k = (b + 1) % 3
            m = (b + 2) % 3
            inverse[a, b] = matrix[i, k] * matrix[j, m] - matrix[i, m] * matrix[j, k]
    determinant = 0.0
    for b in range(3):
        determinant += matrix[0, b] * inverse[0, b]
    definite = matrix[0, 0] > 0 and inverse[2, 2] > 0 and determinant > 0
    for a in range(3):
        for b in range(3):
            inverse[a, b] /= determinant
    return definite


@kernel
def maximize(
    nodes: Array, n: float, place: Array, out: Array
) -> tuple[int, float, float, float, float]:
    """Return a status, and mu, tau, xi and the log-likelihood at the best local maximum.

    The data lie on the unit interval. It scans the profile likelihood in s = xi d, refines each
    local maximum with xi > -1 by golden section, and finishes the best by Newton's method.

    `out` receives the covariance, with mu and tau in units of tau.
    """
    # Once exp(s) has pulled the closest values far apart, the profile has no more turns.
    lowest = 1.0
    highest = 1.0
    for j in range(nodes.shape[1]):
        lowest = nodes[X, j] if 0 < nodes[X, j] < lowest else lowest
        highest = nodes[COMPLEMENT, j] if 0 < nodes[COMPLEMENT, j] < highest else highest
    s = math.log(highest / n) - 4
    end = 4 - math.log(lowest / n)

    best = -np.inf
    best_s = 0.0
    best_d = 0.0
    best_rate = 0.0
    last_s = s
    earlier_s = s
    last_value = np.inf
    earlier_value = np.inf
    d = 5.0
    last_d = 5.0
    falls = False
    rises = False
    while s < end:
        value, d, _ = _profile(nodes, n, s, d, place)
        if earlier_value < last_value >= value and last_s > -1.2 * last_d:
            low = earlier_s
            top = last_s
            high = s
            top_value = last_value
            rate = 0.0
            for _ in range(26):  # golden section
                trial = top + 0.382 * (high - top if high - top > top - low else low - top)
                trial_value, last_d, rate = _profile(nodes, n, trial, last_d, place)
                if trial_value > top_value:
                    low, high = (top, high) if trial > top else (low, top)
                    top = trial
                    top_value = trial_value
                else:
                    low, high = (low, trial) if trial > top else (trial, high)
            if top_value > best and top > -last_d:
                best = top_value
                best_s = top
                best_d = last_d
                best_rate = rate
        falls = falls or (value < last_value < np.inf and s > -d)
        rises = value > last_value
        earlier_s = last_s
        last_s = s
        earlier_value = last_value
        last_value = value
        last_d = d
        s += (0.1 if n < 30 else 0.3) * (1 + 0.15 * abs(s))
    status = RISES_TO_SPIKE if not falls else RISES_BOTH_WAYS if rises else RISES_TO_BOUND
    if best == -np.inf:
        return status, np.nan, np.nan, np.nan, np.nan

    xi = best_s / best_d
    log_lambda = math.log(n / best_rate)
    sigma = math.exp(-log_exprel(best_s)) / best_d
    tau = sigma * math.exp(xi * log_lambda)
    mu = sigma * log_lambda * math.exp(log_exprel(xi * log_lambda))
    decrement = np.inf
    step = out[_NEWTON]
    for _ in range(20):  # Newton's method gives the last digits, and proves the maximum
        value = derivatives(nodes, mu, tau, xi, out)
        if value == -np.inf or not _invert(out):
            break
        if decrement < 1e-12:
            return FOUND, mu, tau, xi, value
        decrement = 0.0
        for a in range(3):
            step[a] = 0.0
            for b in range(3):
                step[a] += out[COVARIANCE + a, b] * out[GRADIENT, b]
            decrement += step[a] * out[GRADIENT, a]
        mu = mu + tau * step[0]
        tau = tau * (1 + step[_TAU])
        xi = xi + step[_XI]
    return status, np.nan, np.nan, np.nan, np.nan


_WHY_NONE = {
    RISES_TO_BOUND: "it rises all the way to xi = -1, below which it is unbounded",
    RISES_TO_SPIKE: "it rises with xi, into a spike on the least extreme value",
    RISES_BOTH_WAYS: "it rises both towards xi = -1 and into a spike at large xi",
}


@dataclass(frozen=True)
class GEVEstimate:
    """A maximum-likelihood estimate; `cov` is the inverse observed information of (mu, tau, xi)."""

    mu: float
    tau: float
    xi: float
    loglik: float
    cov: Array

    @property
    def se(self) -> Array:
        """Standard errors of (mu, tau, xi). They have their usual meaning only for xi > -1/2."""
        return np.sqrt(self.cov.diagonal())


def estimate(nodes: Nodes, direction: Direction = Direction.MAXIMA) -> GEVEstimate:
    """Return the MLE in the user's units and direction, or raise NoMLEError."""
    n = nodes.array[POINT].sum()
    out = np.empty(OUT)
    place = np.empty(nodes.array.shape[1])
    status, mu, tau, xi, loglik = maximize(nodes.array, n, place, out)
    if status != FOUND:
        raise NoMLEError(f"the likelihood has no interior maximum: {_WHY_NONE[status]}")
    tau *= nodes.span
    units = np.array([direction.mirror(tau), tau, 1.0])
    return GEVEstimate(
        direction.mirror(nodes.origin + nodes.span * mu),
        tau,
        xi,
        float(loglik - n * np.log(nodes.span)),
        out[COVARIANCE:][:3] * units * units[:, None],
    )


def score_and_information(nodes: Nodes, mu: float, tau: float, xi: float) -> tuple[Array, Array]:
    """Return the log-likelihood's gradient and minus its Hessian; NaN outside the support."""
    out = np.empty(OUT)
    units = np.array([tau, tau, 1.0])
    mu = (mu - nodes.origin) / nodes.span
    scale = tau / nodes.span
    if tau <= 0 or derivatives(nodes.array, mu, scale, float(xi), out) == -np.inf:
        out[:] = np.nan
    return out[GRADIENT] / units, out[INFORMATION:][:3] / units / units[:, None]
