"""The observations of a region's sites as two groups of its tree, and back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.observations import Observations
from bayesev.extremes.result import KINDS, GEVFit, site_description
from bayesev.extremes.stored import observations_from, row_columns, stored_names, threshold_columns
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array


def groups_by_site(
    sites: Sequence[Observations],
    names: Mapping[str, Array],
    centres: Mapping[str, Mapping[str, float]],
) -> dict[str, xr.Dataset]:
    """Return arrays over (site, block), with NaN where only other sites have a row.

    A year has as many blocks as any site has events in it. `y` is NaN too in a censored year.
    """
    (dim,) = names
    keys = [_row_keys(data) for data in sites]
    blocks = np.unique(np.concatenate(keys))
    places = [np.searchsorted(blocks, own_keys) for own_keys in keys]

    def by_block(columns: Iterable[Array]) -> tuple[tuple[str, ...], Array]:
        table = np.full((len(sites), len(blocks)), np.nan)
        for row, own, column in zip(table, places, columns):
            row[own] = column
        return (dim, "block"), table

    needed = dict.fromkeys(
        ["censored_at", *(name for data in sites for name in stored_names(data))]
    )
    rows = [row_columns(data, needed) for data in sites]
    constants = {name: by_block(own[name] for own in rows) for name in needed}
    coords: dict[str, Any] = dict(names)
    if sites[0].years is not None:
        coords["block"] = blocks.real.astype(int)
    recorded = (np.where(data.is_placeholder, np.nan, data.shown(data.values)) for data in sites)
    observed = xr.Dataset({"y": by_block(recorded)}, coords)
    for part, covariates in centres.items():
        tables = [by_block([data.covariates[name] for data in sites])[1] for name in covariates]
        constants[f"{part}_values"] = (dim, "block", f"{part}_covariate"), np.stack(tables, axis=2)
        coords[f"{part}_covariate"] = list(covariates)
    counted = [threshold_columns(data) for data in sites]
    for name in dict.fromkeys(name for own in counted for name in own):
        padded = pd.DataFrame([own.get(name, ()) for own in counted], dtype=float)
        width = range(max(len(data.thresholds.levels) for data in sites))
        constants[name] = (dim, "threshold"), padded.reindex(columns=width).to_numpy()
    if any(data.kind != "blocks" for data in sites):
        thresholds = [d.shown(d.threshold) if d.kind == "peaks" else np.nan for d in sites]
        constants["site_kind"] = (dim,), np.array([KINDS.index(data.kind) for data in sites])
        constants["peak_threshold"] = (dim,), np.array(thresholds)
    return {"observed_data": observed, "constant_data": xr.Dataset(constants, coords)}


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
