"""A pooled region as a result tree, and its sites' observations from that tree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Description, GEVPlace, Prior, Region, Variable
from bayesev.core.notes import Note, gathered, noted, warn
from bayesev.data.observations import Observations
from bayesev.data.record import Metadata
from bayesev.gev.law import PARAMETERS
from bayesev.gev.priors import shape_prior
from bayesev.gev.regression import with_slopes
from bayesev.gev.result import KINDS, GEVFit, site_description
from bayesev.gev.storage import (
    climates_group,
    observations_from,
    row_columns,
    stored_names,
    threshold_columns,
)
from bayesev.region import pooling
from bayesev.region.fields import Variation
from bayesev.region.parameters import XI, Parameters
from bayesev.region.pooling import Network, Pooled
from bayesev.region.sites import FLAT


def as_tree(
    network: Network, pooled: Pooled, dim: str, shape: tuple[int, int], metadata: Metadata
) -> xr.DataTree:
    """`metadata` is what holds for all the sites, with the notes so far. The draws are used up."""
    sites = [site.target.data for site in network.sites]
    places = network.places
    parameters = network.parameters
    index = places.coordinates.index
    names = {dim: index.to_numpy()}
    checks = pooling.validate(network, pooled, names)
    metadata = _shared_metadata(metadata, sites).adding(pooling.notes_from(checks, list(index)))
    floors = {d.floor for d in sites}
    seasons = {d.metadata.season for d in sites}
    about = Description(
        "gev",
        "exact",  # its draws are independent
        parameters.direction,
        Prior("regional", FLAT.lower, FLAT.upper),
        region=Region(
            dim,
            network.mean_dependence,
            network.independent_sites,
            parameters.is_ratio,
            shape_prior().name,
        ),
        allowances=sites[0].allowances._replace(power=1.0),
        quantity=metadata.quantity,
        units=metadata.units,
        station=metadata.station,
        season=seasons.pop() if len(seasons) == 1 else (),
        gevs=(GEVPlace("y", record=Variable("observed_data", "y")),),
        centres=parameters.centres,
        resolution=sites[0].resolution,
        floor=floors.pop() if len(floors) == 1 else None,
        no_laplace="a pooled posterior that allows for shared storms has no one likelihood",
        source=metadata.source,
        notes=metadata.notes,
        screened=True,
    )
    warn(gathered(about.notes))
    posterior = site_draws(pooled.fields, parameters, shape, dim).assign_coords(names)
    posterior = posterior.assign(_regional_draws(network, pooled, shape))
    posterior = posterior.assign_coords(
        {str(k): (dim, v.values) for k, v in places.coordinates.items()}
    )
    groups = {"posterior": posterior, **groups_by_site(sites, names, parameters.centres)}
    if places.descriptors.shape[1]:
        values = xr.DataArray(
            places.descriptors.values, names | {"descriptor": list(places.descriptors)}
        )
        groups["constant_data"]["descriptor_values"] = values
        groups["constant_data"]["descriptor_mean"] = values.mean(dim)
    groups |= climates_group(_shared_covariates(sites))
    return trees.set_places_apart(storage.build(groups | {pooling.VALIDATION: checks}, about))


def add_names(tree: xr.DataTree, names: pd.Series | None) -> None:
    """Give the posterior the coordinate `site_name`, from names by the sites' labels as text."""
    if names is not None:
        spoken = [
            names.get(str(site), str(site))
            for site in trees.group(tree, "posterior")["site"].values
        ]
        trees.set_places_apart(tree, site_name=("site", np.array(spoken, object)))


def site_draws(
    fields: Array, parameters: Parameters, shape: tuple[int, int], dim: str
) -> xr.Dataset:
    """Make a group of the GEV's parameters from (site, field, draw), which is overwritten."""
    for of_site in fields:
        of_site[:] = parameters.from_fields(of_site)
    draws = np.moveaxis(fields, 2, 0).reshape(*shape, *fields.shape[:2])
    dims = *trees.SAMPLE_DIMS, dim
    group = trees.draws_group({}, shape).assign(
        {name: (dims, draws[..., row]) for row, name in enumerate(PARAMETERS)}
    )
    return group.assign(_by_part(draws, parameters, dims, "slope"))


def _by_part(
    draws: Array, parameters: Parameters, dims: tuple[str, ...], suffix: str, first: int = 0
) -> dict[str, xr.DataArray]:
    """Split the slopes off the last axis, which starts at the field `first`."""
    arrays = {}
    for part, centres in with_slopes(parameters.centres).items():
        start = parameters.rows_of(part)[0] - first
        dim = f"{part}_covariate"
        slopes = draws[..., start : start + len(centres)]
        arrays[f"{part}_{suffix}"] = xr.DataArray(slopes, {dim: list(centres)}, (*dims, dim))
    return arrays


def _regional_draws(network: Network, pooled: Pooled, shape: tuple[int, int]) -> dict[str, Any]:
    """Return the draws of what the sites share, as variables of the posterior."""
    parameters = network.parameters
    first = network.pooled[0]
    sample = trees.SAMPLE_DIMS
    signs = parameters.signs[first:, None]

    def by_draw(values: Array) -> Array:
        return values.T.reshape(*shape, *values.T.shape[1:])

    means = by_draw(signs * pooled.means)
    variables: dict[str, Any] = {
        "xi_mean": (sample, means[..., XI - first]),
        "xi_spread": (sample, by_draw(pooled.variations[0, XI - first])),
        **_by_part(means, parameters, sample, "slope_mean", first),
    }
    by_field = {
        "intercept": signs * pooled.coefficients[0],
        **dict(zip(Variation._fields, pooled.variations)),
    }
    labels = {"field": parameters.names[first:]}
    for name, draws in by_field.items():
        if network.places.width or name in ("intercept", "spread"):
            variables[f"field_{name}"] = xr.DataArray(by_draw(draws), labels, (*sample, "field"))
    if descriptors := list(network.places.descriptors):
        variables["descriptor_effect"] = xr.DataArray(
            by_draw(signs * pooled.coefficients[1:]),
            labels | {"descriptor": descriptors},
            (*sample, "field", "descriptor"),
        )
    return variables


def _shared_covariates(sites: Sequence[Observations]) -> dict[str, pd.Series]:
    """Return the covariates that all the sites share, by year."""
    shared = {}
    for name in sites[0].covariates if sites[0].years is not None else ():
        given = sites[0].climates.get(name, pd.Series(dtype=float))
        years = np.concatenate([given.index, *(data.years for data in sites)]).astype(int)  # type: ignore[arg-type]
        values = pd.Series(
            np.concatenate([given, *(data.covariates[name] for data in sites)]), years
        )
        if (values.groupby(level=0).nunique() <= 1).all():
            shared[name] = values.groupby(level=0).first()
    return shared


def _shared_metadata(shared: Metadata, sites: Sequence[Observations]) -> Metadata:
    """Return it with the sites' units, and with their quantity unless one was given for all."""
    quantities = {data.metadata.quantity for data in sites}
    quantity = shared.quantity or (quantities.pop() if len(quantities) == 1 else None)
    return replace(shared, quantity=quantity, units=sites[0].metadata.units or shared.units)


def twin_notes(names: list[Any], twins: Mapping[int, int]) -> list[Note]:
    pairs = [f"{names[first]} and {names[copy]}" for copy, first in twins.items()]
    text = (
        "These sites rank their years all but alike, as one gauge that is listed twice would, so "
        f"each pair counts as one: {'; '.join(pairs[:30])}{' and more' if len(pairs) > 30 else ''}."
    )
    return [noted("twin_sites", text, pairs=pairs)] if pairs else []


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
        padded = pd.DataFrame([pd.Series(own.get(name, ()), dtype=float) for own in counted])
        width = range(max(len(data.thresholds.levels) for data in sites))
        constants[name] = (dim, "threshold"), padded.reindex(columns=width).to_numpy()
    constants["likelihood_power"] = (dim,), np.array([data.power for data in sites])
    if any(data.kind != "blocks" for data in sites):
        thresholds = [d.shown(d.threshold) if d.kind == "peaks" else np.nan for d in sites]
        constants["site_kind"] = (dim,), np.array([KINDS.index(data.kind) for data in sites])
        constants["peak_threshold"] = (dim,), np.array(thresholds)
    return {"observed_data": observed, "constant_data": xr.Dataset(constants, coords)}


def _row_keys(data: Observations) -> Array:
    """Return each row's year and its place within that year, as one number that sorts by both."""
    years = data.rows if data.years is None else data.years
    if (np.diff(years) > 0).all():
        return years + 0j
    return years + 1j * pd.Series(years).groupby(years).cumcount().to_numpy()


def each_site(fit: GEVFit, dim: str) -> Iterator[Observations]:
    """Return the observations of each site that the posterior still has."""
    names = {dim: fit.draws(fit.place.xi)[dim].values}
    y = trees.group(fit.tree, "observed_data")["y"].sel(names)
    years = y.indexes.get("block")
    stored = trees.group(fit.tree, "constant_data").sel(names)
    arrays = {str(name): array.values for name, array in stored.items() if dim in array.dims}
    for i, values in enumerate(y.values):
        constants = {name: array[i] for name, array in arrays.items()}
        yield observations_from(values, constants, site_description(fit.about, constants), years)
