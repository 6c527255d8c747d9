"""Match one labelled input with another. pandas users expect labels, and not positions, to rule."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError


def labels_of(values: Any) -> pd.Index | None:
    """Return the labels along the first axis, even if they only count the rows."""
    if isinstance(values, xr.DataArray):
        return values.indexes.get(values.dims[0]) if values.ndim else None
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def aligned(values: Any, labels: pd.Index | None, name: str, of: str) -> Array:
    """`values` as floats, in the order of `labels`, which are those of the input called `of`.

    Values are matched by label if they have each of those labels. If one side's labels only count
    its rows, they are matched by position, unless the other side has plainly been sorted anew.
    """
    numbers = as_floats(values, name)
    theirs = labels_of(values)
    if labels is None or theirs is None or theirs.equals(labels):
        return numbers
    if theirs.is_unique and theirs.nlevels == labels.nlevels:
        rows = theirs.get_indexer(labels)
        if (rows >= 0).all():
            return numbers[rows]
    for plain, other in ((theirs, labels), (labels, theirs)):
        if _counts_rows(plain) and (len(plain) != len(other) or _is_in_order(other)):
            return numbers
    raise InputError(
        f"{name} has another index than {of}, so their rows cannot be matched: give both the same "
        "index or, if they are in the same order, give one as .to_numpy()"
    )


def _counts_rows(index: pd.Index) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _is_in_order(index: pd.Index) -> bool:
    """Text has no natural order, so it cannot show that it was sorted anew."""
    is_text = index.nlevels == 1 and index.inferred_type in ("string", "categorical")
    return is_text or index.is_monotonic_increasing or index.is_monotonic_decreasing
