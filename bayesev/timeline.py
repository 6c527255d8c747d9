"""The times that label a user's values."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.arrays import Array


def index_of(values: Any, dim: str | None = None) -> pd.Index | None:
    """The labels of a pandas or xarray input, unless they only count its rows."""
    if isinstance(values, xr.DataArray):
        index = values.indexes.get(dim or values.dims[0])
    else:
        index = values.index if isinstance(values, pd.Series) else None
    counts_rows = isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None
    return None if counts_rows else index


def years_of(index: pd.Index | None) -> Array | None:
    """The calendar year of each label, if the labels are times."""
    if index is None or not len(index):
        return None
    if isinstance(index, pd.MultiIndex):
        levels = (years_of(index.get_level_values(i)) for i in range(index.nlevels))
        return next((years for years in levels if years is not None), None)
    if hasattr(index, "year"):
        return np.asarray(index.year)
    if index.dtype.kind in "iuf":
        numbers = index.to_numpy(float)
        if 1e7 < numbers.min() <= numbers.max() < 3e7:  # as in 19510101
            return years_of(index.astype(int).astype(str))
        named = str(index.name).lower() in ("year", "years")
        return np.floor(numbers) if named or 500 < numbers.min() <= numbers.max() < 3000 else None
    if all(isinstance(label, datetime.date) for label in index):
        return np.array([label.year for label in index])
    years = index.astype(str).str.extract(r"(?:^|[-/. ])([12]\d{3})(?:$|[-/. T]|\d{4}$)")[0]
    return None if years.isna().any() else years.to_numpy(float)
