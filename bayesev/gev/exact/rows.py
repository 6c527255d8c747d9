"""The GEV likelihood with the scale integrated out, one value of xi at a time.

The coordinates are xi; t = log d, where d is the data's range on the Gumbel scale; and
lambda = -log F(lowest level). All of their values keep the data inside the support. Given
(xi, d), lambda is Gamma(n, rate S). docs/methods.md has the derivation.
"""

import math

import numpy as np
from scipy.special import ndtr

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import inner
from bayesev.gev.exact.nodes import ANCHOR, COMPLEMENT, LEVEL, POINT, X

STENCIL = 6  # points of each interpolating polynomial
TOLERANCE = 2e-4  # of the mass: 100 million draws could not show an error so small
# A row keeps the quantiles of t at these normal scores. One draw in 2 million lies beyond them.
SCORE_LIMIT = 5.0
SCORE_STEP = 0.5
SCORES = 21
_PROBABILITIES = ndtr(np.linspace(-SCORE_LIMIT, SCORE_LIMIT, SCORES))

# The columns of a row.
ETA = 0  # log1p(xi / 2)
LOG_MASS = 1  # the log of the row's integral over t
ERROR = 2  # the relative error of that integral
# The grid in t that was used.
CENTER = 3
STEP = 4
QUANTILES = 5  # from here on, PER_SCORE columns for each normal score:
T, LOG_RATE, LOG_CONDITIONAL, PER_SCORE = range(4)  # t there, log S, and the log density of t
ROW = QUANTILES + PER_SCORE * SCORES

_DEPTH = 17.0  # a row ends this far below its mode, just past the outermost score
_MAX_STEPS = 1024  # on each side of the mode; an ordinary row takes ten
_HALVINGS = 7  # of the step, after which a row keeps the error that it has
_SPLIT = 4  # parts of a step, within which a line is near enough to the log density
_STEP_IN_SD = 0.7  # the trapezoid rule is then exact to rounding for a normal density

# The rows of the work space: two on the grid in t, and two on its parts.
_LOGS, _LOG_RATES, _FINE_LOGS, _FINE_MASSES = range(4)
WORK = (4, _SPLIT * 2 * _MAX_STEPS + 1)


@inner
def log_exprel(s: float) -> float:
    """Return log(expm1(s) / s), without overflow."""
    size = abs(s) + 1e-300
    ratio = -simd.expm1(-size) / size
    return (s if s > 0 else 0.0) + simd.log(ratio, ratio - 1)


@inner
def stretch(nodes: Array, s: float, out: Array) -> None:
    """Write each node's place on the Gumbel scale, log1p(x expm1(s)) / s, to `out`."""
    s = s if abs(s) > 1e-100 else 1e-100
    # Past 500 the logarithm moves one for one with s, or not at all.
    held = 500.0 if s > 500 else -500.0 if s < -500 else s
    grown = simd.exp(held)
    excess = simd.expm1(held)
    inverse = 1 / s
    up = s - held if s > 0 else 0.0
    down = s - held if s < 0 else 0.0
    for j in range(nodes.shape[1]):
        x = nodes[X, j]
        rest = nodes[COMPLEMENT, j]
        beyond = (up if x > 0 else 0.0) + (down if rest <= 0 else 0.0)
        out[j] = (simd.log(rest + x * grown, x * excess) + beyond) * inverse


@inner
def _log_density(nodes: Array, n: float, xi: float, t: float, place: Array) -> tuple[float, float]:
    """Return the log density of (xi, t), and log S.

    The density is for data of unit range, and without the factor g(xi) Gamma(n).
    """
    d = simd.exp(t)
    s = xi * d
    stretch(nodes, s, place)
    total = 0.0
    rate = 0.0
    for j in range(nodes.shape[1]):
        total += nodes[POINT, j] * place[j]
        rate += nodes[LEVEL, j] * simd.exp(-d * place[j])
    log_rate = simd.log(rate, rate - 1)
    power = n - 2 + nodes[ANCHOR, 0]  # of 1 / sigma
    return power * (t + log_exprel(s)) - n * log_rate - (d + s) * total + s + t, log_rate


@inner
def _even(values: Array, start: int, x: float) -> float:
    """Interpolate values[start:start + 6] at position x, by forward differences."""
    six = values[start:]
    a = six[0]
    b = six[1]
    c = six[2]
    d = six[3]
    e = six[4]
    f = six[5]
    x -= start
    total = (f - a + 5 * (b - e) + 10 * (d - c)) * (x - 4) * (1 / 5)
    total = (total + a + e - 4 * (b + d) + 6 * c) * (x - 3) * (1 / 4)
    total = (total + d - a + 3 * (b - c)) * (x - 2) * (1 / 3)
    total = (total + a - 2 * b + c) * (x - 1) * (1 / 2)
    return a + (total + b - a) * x


@inner
def stencil(cell: int, first: int, last: int) -> int:
    """Return the first of the six nodes around a cell, kept within `first` and `last`."""
    start = cell - 2 if cell + 3 <= last else last - 5
    return start if start > first else first


@inner
def cell_mass(left: float, right: float) -> float:
    """Return the mean density over a cell along which the log density is a line."""
    fall = abs(right - left) + 1e-300
    return simd.exp(left if left > right else right) * -simd.expm1(-fall) / fall


@inner
def cell_quantile(rise: float, share: float) -> float:
    """Return the position, from 0 to 1, that has `share` of such a cell's mass to its left."""
    fall = abs(rise) + 1e-300
    excess = (1 - share if rise > 0 else share) * simd.expm1(-fall)
    position = -simd.log(1 + excess, excess) / fall
    position = position if position < 1 else 1.0
    return 1 - position if rise > 0 else position


@inner
def _find_mode(nodes: Array, n: float, xi: float, row: Array, place: Array) -> None:
    """Move the row's grid to the mode in t, and scale its step to the width there.

    It takes Newton steps on parabolas through three points, safeguarded by bisection, and
    overwrites the row's CENTER and STEP. `place` is scratch space.
    """
    t = row[CENTER]
    step = row[STEP]
    low = -np.inf
    high = np.inf
    left = 0.0
    middle = 0.0
    right = 0.0
    for attempt in range(300):
        x = t + (attempt % 3 - 1) * step
        left = middle
        middle = right
        right = _log_density(nodes, n, xi, x, place)[0]
        if attempt % 3 < 2:
            continue
        bend = 2 * middle - left - right
        bend = bend if bend > 4 * step * step else 4 * step * step
        move = step * (right - left) / (2 * bend)
        low = t if right > middle else low if left > middle else t - step
        high = t if left > middle else high if right > middle else t + step
        t += 1.0 if move > 1 else -1.0 if move < -1 else move
        settled = abs(move) < 2 * step and 0.1 < bend < 2.5
        step *= _STEP_IN_SD / math.sqrt(bend) if bend < 50 else 0.1
        if settled:
            break
        # Beside a cliff, as an outlier makes, parabolas overshoot back and forth.
        if high - low < np.inf and not 0.1 < (t - low) / (high - low) < 0.9:
            t = (low + high) / 2
    row[CENTER] = t
    row[STEP] = step


@inner
def _fill_quantiles(
    row: Array, work: Array, first: int, last: int, step: float, log_max: float
) -> None:
    """Store the row's quantiles of t, from the grid between `first` and `last` in `work`."""
    logs = work[_LOGS]
    log_rates = work[_LOG_RATES]
    fine = work[_FINE_LOGS]
    masses = work[_FINE_MASSES]
    cells = _SPLIT * (last - first)
    for k in range(cells + 1):
        fine[k] = (
            _even(logs, stencil(first + k // _SPLIT, first, last), first + k / _SPLIT) - log_max
        )
    mass = 0.0
    for k in range(cells):
        masses[k] = cell_mass(fine[k], fine[k + 1])
        mass += masses[k]
    k = 0
    passed = 0.0
    for j in range(SCORES):
        target = _PROBABILITIES[j] * mass
        while passed + masses[k] < target and k < cells - 1:
            passed += masses[k]
            k += 1
        position = cell_quantile(fine[k + 1] - fine[k], (target - passed) / masses[k])
        x = first + (k + position) / _SPLIT
        start = stencil(first + k // _SPLIT, first, last)
        column = QUANTILES + PER_SCORE * j
        row[column + T] = row[CENTER] + (x - _MAX_STEPS) * step
        row[column + LOG_RATE] = _even(log_rates, start, x)
        row[column + LOG_CONDITIONAL] = _even(logs, start, x) - row[LOG_MASS]


@inner
def fill_row(nodes: Array, n: float, row: Array, work: Array, place: Array) -> None:
    """Integrate over t at the row's eta, starting from the guess in its CENTER and STEP.

    It uses the trapezoid rule, and halves the step until the error is within TOLERANCE. All of
    `row` but its ETA is overwritten. `work` and `place` are scratch space.
    """
    xi = 2 * math.expm1(row[ETA])
    _find_mode(nodes, n, xi, row, place)
    logs = work[_LOGS]
    log_rates = work[_LOG_RATES]
    step = 2 * row[STEP]
    first = 0
    last = 0
    log_max = 0.0
    mass = 0.0
    for _ in range(_HALVINGS):
        step /= 2
        log_max = -np.inf
        # Walk left and then right from the mode, at index _MAX_STEPS, until the density is
        # negligible. The left walk's end becomes `first`.
        for side in range(-1, 2, 2):
            first = last
            last = _MAX_STEPS - (side > 0)
            for count in range(_MAX_STEPS - 1):
                last += side
                t = row[CENTER] + (last - _MAX_STEPS) * step
                logs[last], log_rates[last] = _log_density(nodes, n, xi, t, place)
                log_max = logs[last] if logs[last] > log_max else log_max
                if count >= 2 and logs[last] < log_max - _DEPTH:
                    break
        # Two neighbouring stencils differ by about twice the error of the better one.
        mass = 0.0
        halfway = 0.0
        error = 0.0
        for i in range(first, last):
            start = stencil(i, first, last)
            one = _even(logs, start, i + 0.5) - log_max
            other = _even(logs, start - 1 if start > first else start + 1, i + 0.5) - log_max
            error += abs(simd.exp(one) - simd.exp(other)) / 2
            mass += simd.exp(logs[i] - log_max)
            halfway += simd.exp(one)
        error += abs(halfway - mass)
        row[ERROR] = error / mass + math.exp(logs[first] - log_max) + math.exp(logs[last] - log_max)
        if row[ERROR] < TOLERANCE:
            break
    row[LOG_MASS] = log_max + math.log(mass * step)
    _fill_quantiles(row, work, first, last, step, log_max)
