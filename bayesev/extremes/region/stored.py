"""The observations of a region's sites as two groups of its tree, and back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.observations import Observations
from bayesev.extremes.result import KINDS, GEVFit, site_description
from bayesev.extremes.stored import observations_from
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array


def data_groups(
    sites: Sequence[Observations],
    names: Mapping[str, Array],
    centres: Mapping[str, Mapping[str, float]],
) -> dict[str, xr.Dataset]:
    """Arrays over (site, block), with NaN where only other sites have a row.

    A year has as many blocks as any site has events in it.
    """
    (dim,), keys = names, [_row_keys(data) for data in sites]
    blocks = np.unique(np.concatenate(keys))
    columns = [np.searchsorted(blocks, own_keys) for own_keys in keys]

    def by_block(of: Callable[[Observations], Array]) -> tuple[tuple[str, ...], Array]:
        table = np.full((len(sites), len(blocks)), np.nan)
        for row, own, data in zip(table, columns, sites):
            row[own] = of(data)
        return (dim, "block"), table

    constants = {"censored_at": by_block(lambda d: d.shown(np.where(d.exact, -np.inf, d.upper)))}
    if not all((data.exact | data.under).all() for data in sites):
        constants["lower_bound"] = by_block(
            lambda d: np.minimum(d.shown(d.lower), d.shown(d.upper))
        )
        constants["upper_bound"] = by_block(
            lambda d: np.maximum(d.shown(d.lower), d.shown(d.upper))
        )
    if any(data.weights is not None for data in sites):
        constants["level_weight"] = by_block(lambda data: data.level_weights)
    if any(data.is_historic.any() for data in sites):
        constants["historic"] = by_block(lambda data: data.is_historic)
    coords: dict[str, Any] = dict(names)
    if sites[0].years is not None:
        coords["block"] = blocks.real.astype(int)
    observed = xr.Dataset({"y": by_block(lambda data: data.shown(data.values))}, coords)
    for part, covariates in centres.items():
        tables = [by_block(lambda d, name=name: d.covariates[name])[1] for name in covariates]  # type: ignore[misc]
        constants[f"{part}_values"] = (dim, "block", f"{part}_covariate"), np.stack(tables, axis=2)
        coords[f"{part}_covariate"] = list(covariates)
    known = xr.Dataset(constants | _thresholds(sites, dim), coords)
    return {"observed_data": observed, "constant_data": known}


def _thresholds(
    sites: Sequence[Observations], dim: str
) -> dict[str, tuple[tuple[str, ...], Array]]:
    """Of history and of peaks."""
    constants: dict[str, tuple[tuple[str, ...], Array]] = {}
    if most := max(len(data.thresholds.levels) for data in sites):
        levels, counts = np.full((2, len(sites), most), np.nan)
        for i, data in enumerate(sites):
            size = len(data.thresholds.levels)
            levels[i, :size] = data.shown(data.thresholds.levels)
            counts[i, :size] = data.thresholds.blocks
        constants["threshold_level"] = (dim, "threshold"), levels
        constants["threshold_blocks"] = (dim, "threshold"), counts
    if any(data.kind != "blocks" for data in sites):
        thresholds = [d.shown(d.threshold) if d.kind == "peaks" else np.nan for d in sites]
        constants["site_kind"] = (dim,), np.array([KINDS.index(data.kind) for data in sites])
        constants["peak_threshold"] = (dim,), np.array(thresholds)
    return constants


def _row_keys(data: Observations) -> Array:
    """Each row's year and its place within that year, as one number that sorts by both."""
    years = data.rows if data.years is None else data.years
    if (np.diff(years) > 0).all():
        return years + 0j
    return years + 1j * pd.Series(years).groupby(years).cumcount().to_numpy()


def each_site(fit: GEVFit, dim: str) -> Iterator[Observations]:
    """For the sites of the posterior, from which a user may have selected."""
    names = {dim: fit.draws(fit.place.xi)[dim].values}
    y = trees.group(fit.tree, "observed_data")["y"].sel(names)
    years = y.indexes.get("block")
    stored = trees.group(fit.tree, "constant_data").sel(names)
    arrays = {str(name): array.values for name, array in stored.items() if dim in array.dims}
    for i, values in enumerate(y.values):
        constants = {name: array[i] for name, array in arrays.items()}
        yield observations_from(values, constants, site_description(fit.about, constants), years)
