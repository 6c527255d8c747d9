"""The pieces that both partition functions are summed from."""

import math

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import inner

NOTHING = -1e300  # the logarithm of an empty sum; finite, so that differences are never NaN
LARGEST = 1e100  # parameter
STIRLING_FROM = 30
_LOG_2PI = math.log(2 * math.pi)


@inner
def power(x: float, p: int) -> float:
    """x^p for p under 64, without the loop that would keep callers from vectorising."""
    x2 = x * x
    x4 = x2 * x2
    x8 = x4 * x4
    x16 = x8 * x8
    low = (x if p & 1 else 1.0) * (x2 if p & 2 else 1.0) * (x4 if p & 4 else 1.0)
    return low * (x8 if p & 8 else 1.0) * (x16 if p & 16 else 1.0) * (x16 * x16 if p & 32 else 1.0)


@inner
def stirling(count: float, n: float, log_n: float) -> float:
    """`entropy`, for counts from STIRLING_FROM on."""
    inverse = 1 / count
    square = inverse * inverse
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680)))) * inverse
    return -(count + 0.5) * simd.log(count / n, (count - n) / n) - (log_n + _LOG_2PI) / 2 - series


@inner
def entropy(count: float, n: float) -> float:
    """count log(n) - log(count!) - count, without the cancellation of its large terms."""
    if count < STIRLING_FROM:
        return count * (math.log(n) - 1) - math.lgamma(count + 1)
    return stirling(count, n, math.log(n))


@inner
def bulge(count: float, step: float) -> float:
    """Return how far the entropy can rise over its chord, in a cell that starts at `count`."""
    return step / math.e if count < step else step * step / (8 * count)


@inner
def pick(weights: Array, size: int, share: float) -> int:
    """Return the index at which the running sum of the weights passes `share` of their total."""
    total = 0.0
    for i in range(size):
        total += weights[i]
    total *= share
    for i in range(size):
        total -= weights[i]
        if total < 0:
            return i
    while weights[size - 1] == 0:
        size -= 1
    return size - 1
