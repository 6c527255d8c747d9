"""The observations of a region's sites as two groups of its tree, and back."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.observations import Observations
from bayesev.extremes.result import KINDS, GEVFit, site_description
from bayesev.extremes.stored import observations_from
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array


def data_groups(sites: Sequence[Observations], names: Mapping[str, Array]) -> dict[str, xr.Dataset]:
    """Arrays over (site, block), with NaN where only other sites have a row.

    A year has as many blocks as any site has events in it.
    """
    (dim,), is_dated = names, sites[0].years is not None
    keys = [_row_keys(data) for data in sites]
    blocks = np.unique(np.concatenate(keys))
    y, censored_at, weights = np.full((3, len(sites), len(blocks)), np.nan)
    most_thresholds = max(len(data.thresholds.levels) for data in sites)
    levels, counts = np.full((2, len(sites), most_thresholds), np.nan)
    for i, (data, own_keys) in enumerate(zip(sites, keys)):
        columns, size = np.searchsorted(blocks, own_keys), len(data.thresholds.levels)
        y[i, columns], weights[i, columns] = data.shown(data.values), data.level_weights
        censored_at[i, columns] = data.shown(np.where(data.exact, -np.inf, data.upper))
        levels[i, :size], counts[i, :size] = (
            data.shown(data.thresholds.levels),
            data.thresholds.blocks,
        )
    constants = {"censored_at": ((dim, "block"), censored_at)}
    if most_thresholds:
        constants["threshold_level"] = (dim, "threshold"), levels
        constants["threshold_blocks"] = (dim, "threshold"), counts
    if any(data.weights is not None for data in sites):
        constants["level_weight"] = (dim, "block"), weights
    if any(data.kind != "blocks" for data in sites):
        thresholds = [d.shown(d.threshold) if d.kind == "peaks" else np.nan for d in sites]
        constants["site_kind"] = (dim,), np.array([KINDS.index(data.kind) for data in sites])  # type: ignore[assignment]
        constants["peak_threshold"] = (dim,), np.array(thresholds)  # type: ignore[assignment]
    coords = dict(names) | ({"block": blocks.real.astype(int)} if is_dated else {})
    return {
        "observed_data": xr.Dataset({"y": ((dim, "block"), y)}, coords),
        "constant_data": xr.Dataset(constants, coords),
    }


def _row_keys(data: Observations) -> Array:
    """Each row's year and its place within that year, as one number that sorts by both."""
    years = data.rows if data.years is None else data.years
    if (np.diff(years) > 0).all():
        return years + 0j
    return years + 1j * pd.Series(years).groupby(years).cumcount().to_numpy()


def each_site(fit: GEVFit, dim: str) -> Iterator[Observations]:
    """For the sites of the posterior, from which a user may have selected."""
    names = {dim: fit.draws(fit.place.xi)[dim].values}
    y = trees.group(fit.tree, "observed_data")["y"].sel(names).values
    stored = trees.group(fit.tree, "constant_data").sel(names)
    arrays = {str(name): array.values for name, array in stored.items()}
    for i, values in enumerate(y):
        constants = {name: array[i] for name, array in arrays.items()}
        yield observations_from(values, constants, site_description(fit.about, constants))
