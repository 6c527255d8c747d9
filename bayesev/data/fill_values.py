"""The gaps that a NetCDF variable declares, beyond those that xarray applies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.cf_attributes import OF_CELLS
from bayesev.data.missing_codes import FILL

# What NetCDF writes where nothing was written, unless the variable names another value.
_DEFAULT_FILLS = {"int16": -32767, "uint16": 65535, "int32": -2147483647}


def masked(array: xr.DataArray, missing: Sequence[float] = ()) -> xr.DataArray:
    """Return the array with NaN outside its valid range, and for `missing`, packed or not.

    Arithmetic keeps an array's attributes but drops its encoding, so only an array that still has
    its file's encoding is taken to have that file's units.
    """
    if (stored := array.encoding.get("dtype")) is None or "source" not in array.encoding:
        return array
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    whole = np.dtype(stored).kind in "iu"
    slack = abs(scale) / 2 if whole else 0.0

    def unpacked(limit: Any) -> float:
        # CF gives limits in packed units, but some files give them as floats, unpacked.
        if whole and np.asarray(limit).dtype.kind == "f":
            return float(limit)
        if whole and str(array.encoding.get("_Unsigned")).lower() == "true":
            limit = int(limit) % 256 ** np.dtype(stored).itemsize
        return float(limit) * scale + offset

    limits = np.ravel(array.attrs.get("valid_range", ()))
    low, high = (
        limits if len(limits) == 2 else (array.attrs.get(f"valid_{e}") for e in ("min", "max"))
    )
    absent = (abs(array) >= FILL) & (abs(array) < np.inf)
    for limit, outward in ((low, -np.sign(scale)), (high, np.sign(scale))):
        if limit is not None and not isinstance(limit, str):
            absent |= outward * (array - unpacked(limit)) > slack
    if "_FillValue" not in array.encoding and np.dtype(stored).name in _DEFAULT_FILLS:
        missing = [*missing, _DEFAULT_FILLS[np.dtype(stored).name]]
    for code in missing:
        for value in {float(code), float(code) * scale + offset}:
            absent |= abs(array - value) <= max(0.9 * slack, 1e-6 * abs(value))
    result = array.where(~absent)
    result.attrs = array.attrs
    result.encoding = {key: value for key, value in array.encoding.items() if key in OF_CELLS}
    return result
