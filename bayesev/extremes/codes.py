"""Values that stand for missing data."""

import numpy as np

from bayesev.arrays import Array

_NEGATIVE = [-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999]
_POSITIVE = [99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999]
_CODES = np.array([*_NEGATIVE, *_POSITIVE, -8888, -7777, -32768, -32767, 32767])
FILL = 1e19  # from here on lie 1e20 and NetCDF's 9.97e36


def may_hold_code(lowest: Array, highest: Array) -> Array:
    """A quick look at the two ends of each record, where any code would be."""
    ends = np.stack([lowest, highest], axis=-1)[..., None]
    return (np.isclose(ends, _CODES, 1e-6, 0) | (np.abs(ends) >= FILL)).any(axis=(-2, -1))


def find_code(values: Array) -> float | None:
    """A value that stands for missing data, such as -999 or 1e20, if there seems to be one."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if (
        (vast := np.abs(distinct) >= FILL).any()
        and (vast.sum() <= 2 or not vast.all())
        and np.abs(distinct[~vast]).max(initial=0) < 1e17
    ):
        return float(distinct[vast][0])
    listed = np.isclose(distinct[:, None], _CODES, 1e-6, 0).any(axis=1)
    rest = distinct[~listed]
    for value, count in zip(distinct[listed], counts[listed]):
        if not len(rest):
            return float(value)
        gap = max(rest[0] - value, value - rest[-1])
        repeated = count > 1 and gap > 0 and abs(value) > 900
        if repeated or gap > 2 * np.ptp(rest) or value < 0 <= rest[0]:
            return float(value)
    return None
