"""Numbers that files commonly use to stand for missing data."""

import numpy as np

from bayesev.core.arrays import Array

_NEGATIVE = [-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -9999999]
_POSITIVE = [99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999, 99999999]
_CODES = np.sort([*_NEGATIVE, *_POSITIVE, -888, -8888, -7777, -32768, -32767, 32767])
_PRECISION = 1e-7  # of float32, in which 999.9 is 999.90002
_EDGES = np.sort(np.r_[_CODES * (1 - _PRECISION), _CODES * (1 + _PRECISION)])
_FILLS = np.array([1e20, 1e30, 1e35, 1e36, 9.969209968386869e36, 1e37, 1e38, 3.4028234663852886e38])
_FILL_EDGES = np.sort(np.outer([*_FILLS, *-_FILLS], [1 - 1e-3, 1 + 1e-3]), axis=None)
_ALL_EDGES = np.sort(np.r_[_EDGES, _FILL_EDGES])
FILL = 1e19  # no gridded quantity is this large, and every fill value is
# The second in times as often as the nearest other value.
_LONG = 99_999
_OFTEN = 5
FAR = 2.0  # times the range of all the other values


def is_code(values: Array | float) -> Array:
    """Mask the values that match a well-known code, to single precision."""
    return np.searchsorted(_ALL_EDGES, values) % 2 == 1


def stands_apart(value: float, lowest: float, highest: float) -> bool:
    """Say whether a code is plainly one, beside values from `lowest` to `highest`."""
    gap = max(lowest - value, value - highest)
    unlikely = gap > 0 and abs(value) >= _LONG  # to be met exactly, and as the very extreme
    return bool(gap > FAR * (highest - lowest) or value < 0 <= lowest or unlikely)


def find_code(values: Array) -> float | None:
    """Return a value that is plainly a code, in a series to which the GEV does not apply."""
    ends = [pick.reduce(values, axis=None, initial=np.nan) for pick in (np.fmin, np.fmax)]
    if not is_code(np.array(ends)).any():
        return None
    present = values[np.isfinite(values)]
    listed = is_code(present)
    rest = present[~listed]
    for value in np.unique(present[listed]):
        if not len(rest) or stands_apart(value, rest.min(), rest.max()):
            return float(value)
        edge = np.clip(value, rest.min(), rest.max())
        if (present == value).sum() > _OFTEN * (present == edge).sum():
            return float(value)
    return None
