"""Read counts, sizes and weights: check them, and match their labels."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import gammaln

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError
from bayesev.core.formatting import plain
from bayesev.data.alignment import aligned, labels_of
from bayesev.io.frames import as_pandas

MAX_P = 50
MAX_Q = 50
MAX_SPINS = 100_000_000
MAX_POTTS_WORK = 20_000_000  # n times q
MAX_UNITS = 1e12  # in all groups: beyond it, rounding blurs the likelihood's maximum

# The counts of the field's colour that could be seen. A negative end counts back from the size.
type Window = tuple[int, int]


def whole_number(value: Any, name: str, most: int) -> int:
    if not isinstance(value, Real) or not 2 <= float(value) <= most or float(value) % 1:
        raise InputError(f"{name} must be a whole number from 2 to {most}, not {value!r}")
    return int(float(value))


def whole_numbers(values: Any, name: str) -> Array:
    array = as_floats(as_pandas(values), name)
    for bad, cause in (
        (~np.isfinite(array), "missing or infinite"),
        (array < 0, "negative"),
        (array != np.round(array), "fractional"),
        (array > 2**53, "too large"),
    ):
        if bad.any():
            raise InputError(f"{name} must be whole numbers, but {plain(array[bad][0])} is {cause}")
    return array.astype(np.int64)


def in_order_of(reference: Any, values: Any, name: str, of: str) -> Any:
    """Return `values` in the order of the rows of `reference`, if both have labels.

    `name` and `of` are what the user calls the two. Lists, arrays and polars objects have no
    labels, and so are matched by position.
    """
    labels = labels_of(reference)
    if labels is None or labels_of(values) is None:
        return values
    return aligned(values, labels, name, of)


def weights_by_row(counts: Any, weights: Any) -> Any:
    """Return the weights in the order of a table's rows. A Series of counts is one group."""
    is_table = getattr(counts, "ndim", 0) == 2
    return in_order_of(counts, weights, "weights", "counts") if is_table else weights


def fields_by_colour(counts: Any, h: Any) -> Any:
    """Return a Series of fields in the order of the colours, if the counts name those."""
    colours = counts.T if isinstance(counts, pd.DataFrame | xr.DataArray) else counts
    return in_order_of(colours, h, "h", "the colours of counts")


def from_successes(k: Any, n: Any) -> Array:
    """Convert k successes among n to counts of (minus, plus) along the last axis."""
    k = whole_numbers(k, "k")
    n = whole_numbers(n, "n")
    if n.ndim and k.ndim and n.shape != k.shape:
        raise InputError(f"k has {k.size} values but n has {n.size}")
    k, n = np.broadcast_arrays(k, n)
    if (over := k > n).any():
        raise InputError(f"k = {k[over][0]} is above n = {n[over][0]}")
    return np.stack([n - k, k], axis=-1)


def log_multiplicity(counts: Array) -> Array:
    """Return the log of the multinomial coefficient of the counts along the last axis."""
    return gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 1).sum(axis=-1)


@dataclass(frozen=True)
class Groups:
    """Independent realisations, each seen `weights` times."""

    counts: Array
    weights: Array
    window: Window | None = None

    def ends(self, n: Any) -> tuple[int, Any]:
        """Return the lowest and the highest count that could be seen in groups of n."""
        low, high = self.window or (0, MAX_SPINS)
        return low, n + high if high < 0 else np.minimum(n, high)

    @cached_property
    def sizes(self) -> Array:
        return self.counts.sum(axis=1)

    @cached_property
    def by_size(self) -> tuple[Array, Array]:
        """The distinct sizes, and the total weight of each."""
        sizes, where = np.unique(self.sizes, return_inverse=True)
        return sizes, np.bincount(where, self.weights)


def make_groups(counts: Array, weights: Any) -> Groups:
    """Check the weights, and pair them with the counts. Empty or weightless groups are dropped."""
    if counts.ndim > 2:
        raise InputError(
            f"give one group or a list of groups, not an array of shape {counts.shape[:-1]}"
        )
    counts = np.atleast_2d(counts)
    repeats = (
        np.ones(len(counts), int)
        if weights is None
        else np.atleast_1d(whole_numbers(weights, "weights"))
    )
    if repeats.shape != counts.shape[:1]:
        raise InputError(f"there are {len(counts)} groups but {repeats.size} weights")
    kept = (repeats > 0) & counts.any(axis=1)
    if not kept.any():
        raise InputError("there are no data: every group is empty or has weight 0")
    if (units := repeats.astype(float) @ counts.sum(axis=1)) > MAX_UNITS:
        raise InputError(
            f"the groups times their weights hold {units:.2g} units, and the limit is "
            f"{MAX_UNITS:.0e}"
        )
    return Groups(counts[kept], repeats[kept])
