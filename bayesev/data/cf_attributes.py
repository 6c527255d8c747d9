"""What a variable's CF attributes say: how its values were made, and which others belong to it."""

import re
from typing import Any

import xarray as xr

from bayesev.results.direction import Direction

OF_CELLS = "grid_mapping", "cell_measures"  # these hold for any result over the same cells
_REFERENCES = (*OF_CELLS, "bounds", "climatology", "formula_terms")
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
