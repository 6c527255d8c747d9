"""What a variable's CF attributes say: how its values were made, and which are gaps."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.core.notes import noted, warn
from bayesev.data.missing_codes import FILL
from bayesev.data.units import Conversion, conversion, is_difference, require_units

OF_CELLS = "grid_mapping", "cell_measures"  # these hold for any result over the same cells
_REFERENCES = (*OF_CELLS, "bounds", "climatology", "formula_terms")
_MOST_CODES = 3
_CONVERSION = "bayesev_conversion"
_EXTREMES = {"minimum": Direction.MINIMA, "maximum": Direction.MAXIMA}


def attribute(variable: Any, key: str) -> str:
    """Return an attribute, wherever xarray has put it, or an empty text."""
    return str(variable.attrs.get(key) or variable.encoding.get(key) or "")


def named_by(key: str, text: str) -> list[str]:
    """Return the variables that an attribute refers to.

    >>> named_by("grid_mapping", "crs: x y"), named_by("cell_measures", "area: cell_area")
    (['crs'], ['cell_area'])
    """
    labels = re.findall(r"(\S+?) *:", text)
    return labels if labels and key == "grid_mapping" else re.sub(r"\S+? *:", " ", text).split()


def with_references_as_coordinates(data: xr.Dataset) -> xr.Dataset:
    """Return the dataset with its bounds, mappings and measures as coordinates, not as data."""
    names = {
        name
        for variable in data.variables.values()
        for key in _REFERENCES
        for name in named_by(key, attribute(variable, key))
    }
    return data.set_coords([name for name in data.data_vars if name in names])


def bounds_name(coordinate: Any) -> str:
    """Return the name of a coordinate's bounds, which a climatological time has another way."""
    return attribute(coordinate, "bounds") or attribute(coordinate, "climatology")


def time_bounds(data: xr.Dataset, dim: Any) -> xr.DataArray | None:
    """Return the start and the end of each time, if the dataset has them."""
    names = [bounds_name(data[dim]), f"{dim}_bnds", f"{dim}_bounds"]
    return next((data[name].transpose(dim, ...) for name in names if name in data.variables), None)


def stated_extremes(array: xr.DataArray, *time_names: str) -> Direction | None:
    """Return the extremes that `cell_methods` says each value is of its time, if any.

    The methods are listed as they were applied, so the last one over time decides.
    """
    text = re.sub(r"\(.*?\)", " ", attribute(array, "cell_methods"))
    methods = [
        method.lower()
        for names, method in re.findall(r"((?:\w+ *: *)+)(\w+)", text)
        if set(re.findall(r"\w+", names)) & set(time_names)
    ]
    return _EXTREMES.get(methods[-1]) if methods else None


# What NetCDF writes where nothing was written, unless the variable names another value.
_DEFAULT_FILLS = {"int16": -32767, "uint16": 65535, "int32": -2147483647}


def read_in_units(array: xr.DataArray, units: str | None) -> xr.DataArray:
    """Return the array marked so that `masked` converts it, which leaves its values on disk."""
    if units is None:
        return array
    name = Path(array.encoding.get("source", "the array")).name
    marked = array.assign_attrs(units=units, first_units=array.attrs.get("units"))
    marked.encoding[_CONVERSION] = conversion(
        require_units(array.attrs.get("units")), units, name, is_difference(array.attrs)
    )
    return marked


def masked(array: xr.DataArray, missing: Sequence[float] = ()) -> xr.DataArray:
    """Return the array with NaN outside its valid range, and for `missing`, packed or not.

    Arithmetic keeps an array's attributes but drops its encoding, so the valid range holds only for
    an array that still has the encoding of its storage.
    """
    if {"scale_factor", "add_offset"} & set(array.attrs):  # it was opened without decoding
        array = xr.decode_cf(array.to_dataset(name="packed"), decode_times=False)["packed"].rename(
            array.name
        )
    is_stored = "dtype" in array.encoding
    if array.dtype.kind not in "fiu" or not (
        is_stored or len(missing) or _CONVERSION in array.encoding
    ):
        return array
    stored = array.encoding.get("dtype", float)
    scale = array.encoding.get("scale_factor", 1)
    offset = array.encoding.get("add_offset", 0)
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
    # Joined files keep only the first one's packing, which cannot have held the others' values.
    steps = (array - offset) / scale
    is_as_packed = not whole or (abs(steps - steps.round()) < 0.05) & (
        abs(steps) <= np.iinfo(stored).max * (1 + ("_Unsigned" in array.encoding)) + 1
    )
    absent = (abs(array) >= FILL) & (abs(array) < np.inf)
    for limit, outward in ((low, -np.sign(scale)), (high, np.sign(scale))):
        if is_stored and limit is not None and not isinstance(limit, str):
            is_beyond = is_as_packed & (outward * (array - unpacked(limit)) > slack)
            # A file has few codes. Many values beyond show a range that is left from other data.
            if not array.chunks and len(np.unique(array.values[is_beyond & ~absent])) > _MOST_CODES:
                text = f"Many values of {array.name} lie outside its valid range, and are gaps."
                warn([noted("outside_valid_range", text, "If they are true, remove that range.")])
            absent |= is_beyond
    if "_FillValue" not in array.encoding and np.dtype(stored).name in _DEFAULT_FILLS:
        missing = [*missing, _DEFAULT_FILLS[np.dtype(stored).name]]
    for code in missing:
        for value in {float(code), float(code) * scale + offset}:
            absent |= abs(array - value) <= max(0.9 * slack, 1e-6 * abs(value))
    result = array.encoding.get(_CONVERSION, Conversion())(array.where(~absent))
    result.attrs = array.attrs
    result.encoding = {key: value for key, value in array.encoding.items() if key in OF_CELLS}
    return result


def require_one_version(array: xr.DataArray) -> None:
    """Refuse ERA5's final and preliminary values as two grids, each of which lacks some times."""
    if array.sizes.get("expver", 1) > 1:
        raise InputError(
            "the dimension expver cuts each record in two. Join them first, as by xarray's "
            "data.sel(expver=1).combine_first(data.sel(expver=5))"
        )
