"""The fields at places with no gauge, drawn given each of a region's draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import GEVPlace
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, gathered, warn
from bayesev.core.threads import one_thread
from bayesev.gev.law import PARAMETERS
from bayesev.gev.priors import ShapePrior
from bayesev.gev.regression import OFFSET
from bayesev.gev.result import NETWORK, GEVFit
from bayesev.gev.storage import CLIMATES
from bayesev.inference.gaussian import Gaussian
from bayesev.io import netcdf
from bayesev.io.places import (
    axes_among,
    coordinates_in,
    numbers_in,
    read_places,
    rows_for,
    source_of,
)
from bayesev.region import neighbours
from bayesev.region.durations import duration_places, seconds_of
from bayesev.region.fields import Variation
from bayesev.region.fit import MAX_SITE_DRAWS
from bayesev.region.parameters import Parameters, SitePrior
from bayesev.region.places import Places, far_from, require_no_codes, require_on_the_globe
from bayesev.region.pooling import VALIDATION
from bayesev.region.storage import site_draws

# Places times draws, past which fewer draws are taken.
_ROOMY = 10_000_000
_FEWEST_DRAWS = 500
_PRIOR_DRAWS = 4000  # at least, from which the moments of a prior are taken


def can_predict(fit: GEVFit) -> bool:
    """Return whether the region pooled all of the GEV's parameters."""
    fields = trees.group(fit.tree, "posterior").sizes.get("field")
    return fields == len(Parameters(False, fit.about.direction, fit.about.centres))


@dataclass(frozen=True)
class FittedRegion:
    """What a region's tree holds of its fields."""

    fit: GEVFit

    def __post_init__(self) -> None:
        if self.fit.about.region is None or self.fit.varies_over != [self.fit.about.region.dim]:
            raise InputError("this needs the result of fit_gev_region or fit_durations")
        if not can_predict(self.fit):
            raise InputError(
                "this region did not pool mu, so it says nothing of mu at another "
                "place: fit it with coordinates or descriptors"
            )

    @cached_property
    def posterior(self) -> xr.Dataset:
        return trees.group(self.fit.tree, "posterior")

    @property
    def dim(self) -> str:
        return self.fit.varies_over[0]

    @cached_property
    def parameters(self) -> Parameters:
        about = self.fit.about
        return Parameters(
            bool(about.region and about.region.is_ratio), about.direction, about.centres
        )

    @cached_property
    def places(self) -> Places:
        names = self.posterior[self.dim].to_index()
        axes = ["log_hours"] if self.dim == "duration" else list(axes_among(self.posterior.coords))
        coordinates = pd.DataFrame({axis: self.posterior[axis].values for axis in axes}, names)
        values = trees.constant(self.fit.tree, "descriptor_values")
        descriptors = (
            coordinates[[]] if values is None else values.sel({self.dim: names}).to_pandas()
        )
        return Places(coordinates, descriptors)  # type: ignore[arg-type]

    def thinned(self, places: int, draws: int | None) -> "FittedRegion":
        """Keep so many draws in each chain or, by default, as many as suit so many places."""
        chains = self.posterior.sizes["chain"]
        if draws is None:
            draws = -(-max(_ROOMY // places, _FEWEST_DRAWS) // chains)
        trees.sample_shape(chains, draws)
        tree = self.fit.tree.copy()
        tree["posterior"] = self.posterior.isel(draw=slice(draws))
        return FittedRegion(replace(self.fit, tree=tree))

    @cached_property
    def _coefficients(self) -> tuple[Array, Array, Array]:
        """The intercepts over (field, draw), each descriptor's effects, and its mean."""
        intercepts = trees.flat(self.posterior["field_intercept"]).T
        if (means := trees.constant(self.fit.tree, "descriptor_mean")) is None:
            return intercepts, np.empty((0, *intercepts.shape)), np.empty(0)
        return intercepts, trees.flat(self.posterior["descriptor_effect"]).T, means.values

    def _regression(self, descriptors: Array) -> Array:
        """Return the fields that the descriptors alone predict, over (place, field, draw)."""
        intercepts, effects, means = self._coefficients
        fitted = intercepts + np.tensordot(descriptors - means, effects, 1)
        return fitted * self.parameters.signs[:, None]

    def _site_fields(self) -> Array:
        rows = [trees.flat(self.posterior[name]).T for name in PARAMETERS]
        for part, name in self.parameters.slopes:
            slopes = self.posterior[f"{part}_slope"].sel({f"{part}_covariate": name})
            rows.append(trees.flat(slopes).T)
        return self.parameters.to_fields(np.array(rows)).swapaxes(0, 1)

    def draw(self, places: Places, is_known: Array, rng: np.random.Generator) -> Array:
        """Draw the fields at these places, jointly, as (place, field, draw).

        The result has a row for each element of the mask `is_known`, with NaN where it is false.
        It can be large, so it is filled in place.
        """
        spreads = trees.flat(self.posterior["field_spread"]).T
        if len(places) * spreads.shape[1] > MAX_SITE_DRAWS:
            raise InputError(
                f"places times draws is limited to {MAX_SITE_DRAWS:,}: predict at fewer places"
            )
        known = len(self.places)
        rows = np.r_[:known, known + np.flatnonzero(is_known)]
        fields = np.full((known + len(is_known), *spreads.shape), np.nan)
        for row in rows[known:]:
            fields[row] = spreads * rng.standard_normal(spreads.shape)
        if "field_range" in self.posterior:
            # What the regression leaves of each field is known at the sites, and is kriged.
            fields[:known] = self._site_fields() - self._regression(self.places.descriptors.values)
            self._krige(fields, rows, self.places.joined(places))
        for row, descriptors in zip(rows[known:], places.descriptors.to_numpy(float)):
            fields[row] += self._regression(descriptors)
        return fields[known:]

    def _krige(self, fields: Array, rows: Array, places: Places) -> None:
        """Turn the independent noise after the sites' rows into draws given the sites' values."""
        ranges, nuggets = (trees.flat(self.posterior[f"field_{k}"]).T for k in ("range", "nugget"))
        alike = [
            (field, Variation(1.0, *shape), draws)  # type: ignore[misc]
            for field, pair in enumerate(zip(ranges, nuggets))
            for shape, draws in pd.DataFrame(np.transpose(pair)).groupby([0, 1]).indices.items()
        ]
        for block in neighbours.blocks(places, len(self.places)):
            values = fields[rows[block.rows]]
            for field, variation, draws in alike:
                mixing = np.hstack(neighbours.conditional(block, variation.covariance(block)))
                fields[rows[block.own, None], field, draws] = mixing @ values[:, field, draws]

    def warnings_for(self, places: Places) -> list[Note]:
        # A duration is its own descriptor, and one warning will do.
        network = self.places
        if self.dim == "duration":
            network = replace(network, descriptors=network.descriptors[[]])
        warn(notes := far_from(network, places))
        return notes


def predict(
    region: FittedRegion, places: Places, layout: xr.DataArray, rng: np.random.Generator
) -> xr.DataTree:
    """`layout` has the result's dims and coordinates, and is true where there is a place."""
    fit = region.fit
    notes = region.warnings_for(places)
    with one_thread():
        fields = region.draw(places, layout.values.ravel(), rng)
    shape = region.posterior.sizes["chain"], region.posterior.sizes["draw"]
    flat = site_draws(fields, region.parameters, shape, "place")
    posterior = flat.assign(
        {name: _laid_out(draws.variable, layout) for name, draws in flat.items()}
    ).assign_coords({**layout.coords, **{dim: region.posterior[dim] for dim in trees.SAMPLE_DIMS}})
    trends = region.posterior[[f"{part}_slope_mean" for part in fit.about.sloped]]
    groups = {
        "posterior": posterior.assign(trends),
        NETWORK: _network_of(region, places, layout.ndim == 1),
    }
    if by_block := [f"{part}_values" for part in fit.about.centres]:
        values = trees.group(fit.tree, "constant_data")[by_block]
        # A covariate that each gauge has for itself says nothing of another place.
        differs = (values.max(region.dim) > values.min(region.dim)).any("block")
        groups["constant_data"] = values.mean(region.dim).where(~differs)
    if CLIMATES in fit.tree.children:
        groups[CLIMATES] = trees.group(fit.tree, CLIMATES)
    notes = [*notes, *gathered(fit.about.notes)]
    about = replace(fit.about, region=None, gevs=(GEVPlace("y"),), notes=tuple(notes))
    return trees.set_places_apart(storage.build(groups, about))


def _network_of(region: FittedRegion, places: Places, is_list: bool) -> xr.Dataset:
    """Return what the page shows of the gauges, with the region's check as attributes."""
    located = region.places.coordinates
    positions = xr.DataArray(located.to_numpy(float), {"axis": list(located)}, ["gauge", "axis"])
    network = xr.Dataset({"position": positions, "is_ratio": int(region.parameters.is_ratio)})
    if (checks := region.fit.tree.children.get(VALIDATION)) is not None:
        kept = checks.to_dataset().sel({region.dim: located.index}).rename({region.dim: "gauge"})
        network = kept.assign(network)
    if is_list and places.descriptors.shape[1] and region.dim == "site":
        for dim, each in (("place", places), ("gauge", region.places)):
            table = each.descriptors.rename_axis(index=dim, columns="descriptor")
            network[f"{dim}_descriptors"] = xr.DataArray(table)
    return network


def _laid_out(draws: xr.Variable, layout: xr.DataArray) -> tuple[Sequence[Any], Array]:
    shape = *draws.shape[:2], *layout.shape, *draws.shape[3:]
    return (*draws.dims[:2], *layout.dims, *draws.dims[3:]), draws.values.reshape(shape)


def prior_at(region: FittedRegion, place: Places) -> ShapePrior:
    """Return a normal prior with the moments of the fields at one place."""
    if len(place) != 1:
        raise InputError(f"a prior is for one place, and {len(place)} are given")
    if OFFSET in region.parameters.centres:
        raise InputError(
            "a region with an offset gives no prior for a place, whose own mean offset is unknown: "
            "add that site to the region"
        )
    region.warnings_for(place)
    rng = np.random.default_rng(0)
    count = region.posterior["xi_mean"].size
    draws = np.hstack(
        [region.draw(place, np.array([True]), rng)[0] for _ in range(-(-_PRIOR_DRAWS // count))]
    )
    normal = Gaussian(draws.mean(axis=1), np.cov(draws))
    return SitePrior(
        region.parameters, np.arange(len(draws)), normal, region.fit.about.units
    ).as_prior()


def prior_of_shape(fit: GEVFit) -> ShapePrior:
    """Return the predictive distribution of xi at a further site, of which nothing is known."""
    posterior = trees.group(fit.tree, "posterior")
    if not fit.about.region or not {"xi_mean", "xi_spread"} <= set(posterior):
        raise InputError("this needs the result of fit_gev_region")
    mean = posterior["xi_mean"].values
    spread = posterior["xi_spread"]
    if "descriptor_effect" in posterior:  # the site could be like any of the network's
        values = trees.group(fit.tree, "constant_data")["descriptor_values"]
        effects = xr.dot(posterior["descriptor_effect"].sel(field="xi"), values, dim="descriptor")
        spread = np.hypot(spread, effects.std(fit.about.region.dim))  # type: ignore[assignment]
    sds = np.hypot(mean.std(), np.quantile(spread, (np.arange(40) + 0.5) / 40))

    def formula(xi: Array) -> Array:
        terms = -(((xi[..., None] - mean.mean()) / sds) ** 2) / 2 - np.log(sds * np.sqrt(2 * np.pi))
        return np.logaddexp.reduce(terms, axis=-1) - np.log(len(sds))

    reach = 12 * sds.max()
    return ShapePrior("regional", formula, max(mean.mean() - reach, -1.0), mean.mean() + reach)


def read_new_places(
    region: FittedRegion, coordinates: Any, descriptors: Any
) -> tuple[Places, xr.DataArray]:
    """Return the places, and an array in the result's layout that is true at each of them."""
    if region.dim == "duration":
        places = duration_places(seconds_of(coordinates))
        layout = _along("duration", places.coordinates)
        return places, layout.assign_coords(hours=("duration", seconds_of(coordinates) / 3600))
    sources = [_opened(each) for each in (coordinates, descriptors) if each is not None]
    if any(isinstance(each, xr.Dataset | xr.DataArray) for each in sources):
        return _of_grid(region.places, sources)
    tables = [read_places(each) for each in sources if not isinstance(each, list | tuple)]
    if not tables:
        raise InputError("give the places in a table, with their coordinates and descriptors")
    table = tables[0]
    if len(tables) > 1:
        # One place needs no name by which to be matched.
        extra = tables[1].set_axis(table.index) if len(table) == len(tables[1]) == 1 else tables[1]
        table = table.assign(
            **rows_for(extra.rename(columns=str), list(table.index), "descriptors")
        )
    places = _of_table(region.places, table)
    if (is_lacking := _lacks_values(places)).any():
        raise InputError(f"{listing(table.index[is_lacking])} lacks a coordinate or a descriptor")
    return places, _along("site", places.coordinates)


def _opened(source: Any) -> Any:
    if isinstance(source, str | Path) and netcdf.is_netcdf(Path(source)):
        return xr.load_dataset(source, decode_times=False)
    return source


def _along(dim: str, coordinates: pd.DataFrame) -> xr.DataArray:
    coords = {str(name): (dim, column.to_numpy()) for name, column in coordinates.items()}
    labels = coordinates.index.to_numpy()
    return xr.DataArray(np.ones(len(labels), bool), {dim: labels, **coords}, [dim])  # type: ignore[dict-item]


def _lacks_values(places: Places) -> np.ndarray:
    return ~np.isfinite(np.hstack([places.coordinates, places.descriptors]).astype(float)).all(
        axis=1
    )


def _of_table(network: Places, table: pd.DataFrame) -> Places:
    table = table.rename(columns=str)
    axes = list(network.coordinates)
    located = coordinates_in(table) if axes else table[[]]
    if located is None or list(located) != axes:
        raise InputError(f"the region was fitted with {listing(axes)}: give each place those too")
    require_on_the_globe(located)
    if absent := [name for name in network.descriptors if not {name, source_of(name)} & set(table)]:
        raise InputError(
            f"the region was fitted with the descriptor {listing(absent)}: give it too"
        )
    places = Places(located, numbers_in(table, network.descriptors.columns))
    require_no_codes(network.joined(places))
    return places


def _of_grid(network: Places, sources: list[Any]) -> tuple[Places, xr.DataArray]:
    """Return a grid's places and layout. A cell with a missing descriptor has no prediction."""
    names = list(map(source_of, network.descriptors))
    parts = [
        each.to_dataset(name=names[0] if len(names) == 1 else each.name or "")
        if isinstance(each, xr.DataArray)
        else xr.Dataset(each)
        if isinstance(each, dict)
        else each
        for each in sources
        if not isinstance(each, list | tuple)
    ]
    try:
        grid = xr.merge(
            parts, join="exact", compat="override" if len(parts) < 2 else "no_conflicts"
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"the coordinates and descriptors must be on one grid: {error}") from error
    used = [
        *reversed(axes_among(grid.variables).values()),
        *(n for n in dict.fromkeys([*names, *network.descriptors]) if n in grid.variables),
    ]
    arrays = xr.broadcast(*(grid[name] for name in used))
    table = pd.DataFrame({name: array.values.ravel() for name, array in zip(used, arrays)})
    places = _of_table(network, table)
    is_known = ~_lacks_values(places)
    if not is_known.any():
        raise InputError("no cell of the grid has all its coordinates and descriptors")
    layout = xr.DataArray(is_known.reshape(arrays[0].shape), arrays[0].coords, arrays[0].dims)
    return places.take(np.flatnonzero(is_known)), layout.assign_coords(
        {name: grid[name] for name in axes_among(grid.variables).values()}
    )
