"""A record of block extremes: the values, and what else is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.arrays import Array, as_floats
from bayesev.errors import InputError
from bayesev.extremes import law
from bayesev.results import tree as trees

MIN_DISTINCT = 4
MAX_VALUES = 50_000_000


@dataclass(frozen=True)
class Record:
    """Everything here is in the direction of maxima: the user's values times `sign`."""

    values: Array
    censored_at: Array  # for each value the level that it only counts as being under, or NaN
    levels: Array = field(default_factory=lambda: np.empty(0))
    blocks: Array = field(default_factory=lambda: np.empty(0))  # how many stayed under each level
    sign: int = 1
    labels: Array | None = None
    missing: int = 0

    @cached_property
    def exact(self) -> Array:
        return np.isnan(self.censored_at)

    @property
    def years(self) -> Array | None:
        """The labels, if they look like calendar years."""
        if self.labels is None or self.labels.dtype.kind not in "iuf":
            return None
        return self.labels if 500 < self.labels.min() < self.labels.max() < 3000 else None

    @cached_property
    def weighted(self) -> tuple[Array, Array, Array]:
        """Distinct values in order, with their weights as exact points and as levels.

        The likelihood is the product of f/F over the points and of F over the levels.
        """
        points, counts = np.unique(self.values[self.exact], return_counts=True)
        if self.exact.all() and not len(self.levels):
            return points, counts.astype(float), counts.astype(float)
        censored = self.censored_at[~self.exact]
        values, where = np.unique(np.r_[points, censored, self.levels], return_inverse=True)
        as_point = np.bincount(where[: len(points)], counts, len(values))
        return (
            values,
            as_point,
            np.bincount(where, np.r_[counts, np.ones(len(censored)), self.blocks]),
        )

    def with_ties_censored(self) -> Self:
        """Count the tied lowest values only as being under the midpoint to the next value."""
        values, as_point, _ = self.weighted
        lowest, following = values[as_point > 0][:2]
        tied = self.exact & (self.values == lowest)
        return replace(self, censored_at=np.where(tied, (lowest + following) / 2, self.censored_at))

    def pointwise_loglik(self, mu: Array, tau: Array, xi: Array) -> Array:
        """One term for each value, then for each block known only to be under a level."""
        parameters = mu[..., None], tau[..., None], xi[..., None]
        under = np.repeat(self.levels, self.blocks.astype(int))
        terms = law.logpdf(self.values, *parameters)
        terms[..., ~self.exact] = law.logcdf(self.censored_at[~self.exact], *parameters)
        return np.concatenate([terms, law.logcdf(under, *parameters)], axis=-1)

    def groups(self) -> dict[str, xr.Dataset]:
        """The record's part of a result tree, in the user's direction."""
        coords = None if self.labels is None else {"block": self.labels}
        groups = {"observed_data": xr.Dataset({"y": ("block", self.sign * self.values)}, coords)}
        if not self.exact.all() or len(self.levels):
            known = {
                "censored_at": ("block", self.sign * self.censored_at),
                "threshold_level": ("threshold", self.sign * self.levels),
                "threshold_blocks": ("threshold", self.blocks),
            }
            groups["constant_data"] = xr.Dataset(known, coords)
        return groups

    @classmethod
    def from_tree(cls, tree: xr.DataTree) -> Self:
        observed, sign = trees.group(tree, "observed_data"), direction(tree)
        y = observed["y"] if "y" in observed else next(iter(observed.values()))
        if y.ndim != 1 or ("y" not in observed and len(observed) > 1):
            raise InputError("this needs one observed record: select a site, with idata.sel")

        def known(name: str, default: Array) -> Array:
            stored = trees.constant(tree, name)
            return default if stored is None else stored.to_numpy()

        # pm.Data cannot hold NaN, so a PyMC model marks exact values by an infinite level.
        censored_at = sign * known("censored_at", np.full(y.size, np.nan))
        return cls(
            sign * y.to_numpy(),
            np.where(np.isinf(censored_at), np.nan, censored_at),
            sign * known("threshold_level", np.empty(0)),
            known("threshold_blocks", np.empty(0)),
            sign,
            y[y.dims[0]].to_numpy() if y.dims[0] in y.coords else None,
            int(trees.setting(tree, "n_missing", 0)),
        )


def direction(tree: xr.DataTree) -> int:
    """1 for a fit to maxima, -1 for a fit to minima."""
    return -1 if trees.setting(tree, "minima", 0) else 1


def make_record(
    y: Any,
    minima: bool = False,
    censor_below: float | None = None,
    below: Mapping[float, int] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, int] | None = None,
) -> Record:
    """Check a user's values and options, and bring them into one form."""
    values = as_floats(y, "y")
    if values.ndim != 1:
        raise InputError(
            f"y must be one-dimensional, a value a block, but has shape {values.shape}"
        )
    if len(values) > MAX_VALUES:
        raise InputError(f"y has {len(values):,} values, and the limit is {MAX_VALUES:,}")
    if np.isinf(values).any():
        raise InputError(f"y has an infinite value, at position {np.argmax(np.isinf(values))}")
    sign = -1 if minima else 1
    censor, thresholds = mild_side(minima, (censor_below, below), (censor_above, above))
    require_extremes(y, _index(y), minima)
    present = ~np.isnan(values)
    labels = _labels(y)
    values = _merge_lowest(sign * values[present])
    record = Record(
        values,
        np.where(values < censor, censor, np.nan),
        *_read_thresholds(thresholds, sign),
        sign,
        None if labels is None else labels[present],
        int((~present).sum()),
    )
    require_spread(record)
    return record


def require_extremes(y: Any, times: Any, minima: bool) -> None:
    """Refuse an input whose labels show it to be a raw series, or the other kind of extreme."""
    if hasattr(times, "year") and len(times) > 3 * len(set(times.year)):
        raise InputError(
            "there are many values a year: take block_maxima first "
            "or, if these are the extremes of "
            "shorter blocks, drop their dates"
        )
    if getattr(y, "attrs", {}).get("extremes") == "minima" and not minima:
        raise InputError("these are block minima: pass minima=True to the fit as well")


def mild_side(minima: bool, below: tuple[Any, Any], above: tuple[Any, Any]) -> tuple[float, Any]:
    """The censoring level, in the direction of maxima, and the thresholds that apply."""
    (censor, thresholds), unused = (above, below) if minima else (below, above)
    if any(option is not None for option in unused):
        kind, right = ("minima", "above") if minima else ("maxima", "below")
        raise InputError(
            f"only the mild side of a record can be censored: for {kind}, use censor_{right} "
            f"and {right}"
        )
    if censor is None:
        return -np.inf, thresholds
    level = as_floats(censor, "the censoring level")
    if level.ndim or not np.isfinite(level):
        raise InputError(f"the censoring level must be one finite number, not {censor!r}")
    return float(-level if minima else level), thresholds


def require_spread(record: Record) -> None:
    values, as_point, _ = record.weighted
    points = values[as_point > 0]
    # A level under all the points says as much about the spread as one more value.
    distinct = len(points) + (len(points) > 0 and values[0] < points[0])
    if distinct < MIN_DISTINCT:
        left = "y has" if record.exact.all() else "censoring leaves"
        constant = " (it is constant)" if distinct == 1 else ""
        raise InputError(
            f"a GEV fit needs at least {MIN_DISTINCT} distinct values, and {left} "
            f"{len(points)}{constant}"
        )
    if not 1e-140 < points[-1] / 2 - values[0] / 2 < 1e140:
        raise InputError("the range of y is beyond 1e-140 to 1e140: check it, or change its units")


def _merge_lowest(values: Array) -> Array:
    """Values that differ from the lowest by rounding error alone are ties, as they were meant."""
    lowest = values.min(initial=np.inf)
    with np.errstate(invalid="ignore"):
        return np.where(values - lowest <= 4 * np.spacing(abs(lowest)), lowest, values)


def _index(y: Any) -> Any:
    if isinstance(y, xr.DataArray):
        return y.indexes.get(y.dims[0])
    return y.index if isinstance(y, pd.Series) else None


def _labels(y: Any) -> Array | None:
    """The index of a pandas or xarray input, in a form that NetCDF holds."""
    index = _index(y)
    if index is None or (isinstance(index, pd.RangeIndex) and index.start == 0):
        return None
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    labels = np.asarray(index)
    return labels if labels.dtype.kind in "iuf" else np.array([str(label) for label in labels])


def _read_thresholds(thresholds: Any, sign: int) -> tuple[Array, Array]:
    if thresholds is None:
        return np.empty(0), np.empty(0)
    if not isinstance(thresholds, Mapping | pd.Series):
        raise InputError("thresholds are given as {level: number of blocks}, such as {7250: 127}")
    levels = as_floats(list(thresholds.keys()), "each threshold")
    blocks = as_floats([count for _, count in thresholds.items()], "each number of blocks")
    if not np.isfinite(levels).all():
        raise InputError("each threshold must be a finite level")
    if not np.all(np.isfinite(blocks) & (blocks >= 0) & (blocks == np.round(blocks))):
        raise InputError("the number of blocks at a threshold must be a whole number, 0 or more")
    # A level of weight 0 says nothing, but would keep the end point from passing it.
    return sign * levels[blocks > 0], blocks[blocks > 0]
