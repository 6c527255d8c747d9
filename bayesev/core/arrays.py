"""The array type of the package, and the one way from a user's numbers to it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesev.core.errors import InputError

type Array = NDArray[Any]


def as_floats(values: Any, name: str) -> Array:
    """Return `values` as float64, with None, pandas' NA and masked entries as NaN."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values.astype(float)
    try:
        array = np.ma.asarray(list(values) if isinstance(values, range | map) else values)
    except ValueError as error:
        raise InputError(f"{name} has rows of unequal length") from error
    data = array.data
    missing = np.ma.getmaskarray(array)
    if data.dtype.kind in "OUS":
        data = np.asarray(values, dtype=object)
        missing = missing | pd.isna(data)
        for item in data[~missing].flat:
            if isinstance(item, str | bytes):
                raise InputError(f"{name} must be numbers, but holds the text {item!r}")
    elif data.dtype.kind not in "fiub":
        raise InputError(f"{name} must be real numbers, not {data.dtype}")
    try:
        return np.where(missing, np.nan, data).astype(float)
    except TypeError as error:
        raise InputError(f"{name} must be numbers, not {type(values).__name__}") from error


def require_probability(value: float, name: str) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95, not {value}")


def tails(probability: float) -> Array:
    """Return the lower, median and upper probabilities of an equal-tailed interval."""
    require_probability(probability, "the interval's probability")
    return np.array([(1 - probability) / 2, 0.5, (1 + probability) / 2])


def quantiles(draws: Array, probabilities: Any, axis: Any = None) -> Array:
    """Return quantiles that are draws themselves.

    Interpolating next to an infinite draw would give NaN.
    """
    draws = np.asarray(draws)
    axes = np.atleast_1d(range(draws.ndim) if axis is None else axis)
    rows = np.moveaxis(draws, axes, range(-len(axes), 0))
    # Sorting rows is vectorised, and several times as quick as np.quantile.
    ordered = np.array(rows, order="C").reshape(*rows.shape[: -len(axes)], -1)
    ordered.sort()
    ordered = np.moveaxis(ordered, -1, 0)
    return np.where(np.isnan(ordered[-1]), np.nan, of_sorted(ordered, probabilities))[()]


def of_sorted(ordered: Array, probabilities: Any) -> Array:
    """Return the quantiles, without interpolation, of draws that rise along the first axis."""
    places = np.ceil(np.multiply(probabilities, len(ordered))).astype(int) - 1
    return ordered[np.maximum(places, 0)]


def defined_quantiles(
    draws: Array, probabilities: Any, axis: int = 0, weights: Any = None
) -> Array:
    """Return quantiles of the draws that are not NaN. Some may be infinite."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanquantile(
            draws, probabilities, axis=axis, method="inverted_cdf", weights=weights
        )
