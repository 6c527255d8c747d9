"""`fit_gev_region`: many sites with a pooled shape."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.observations import Observations
from bayesev.data.record import Metadata
from bayesev.data.units import same_units
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.region import dependence as dependences
from bayesev.extremes.region.hierarchy import HIGHEST, LOWEST
from bayesev.extremes.region.pooling import Pooled, pool
from bayesev.extremes.region.sites import (
    SiteOptions,
    annual_table,
    screen_sites,
    without_shared_years,
)
from bayesev.extremes.region.stored import data_groups
from bayesev.extremes.screening.suspects import Suspects, require_policy
from bayesev.io.stations import Stations, as_stations, read_coordinates
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.results.description import Description, GEVPlace, Prior, Region, Variable
from bayesev.results.notes import Note, about_site, gathered, warn, warning
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing, odds
from bayesev.utils.progress import progress

MAX_SITE_DRAWS = 200_000_000
_APART = 0.05  # the chance that any site of a sound region is named as not belonging


def fit_gev_region(
    table: Any,
    *,
    coordinates: Any = None,
    per_year: float | None = None,
    largest: int | None = None,
    window: Any = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    minima: bool = False,
    censor_below: Any = None,
    censor_above: Any = None,
    floor: float | None = None,
    suspects: Suspects = "refuse",
    dependence: float | None = None,
    skip_bad_sites: bool = False,
) -> xr.DataTree:
    """Fit many sites whose shapes are alike, allowing for the storms that they share. No MCMC.

    Each site has its own mu and tau, under the prior 1 / tau. Their xi are normal about `xi_mean`,
    which has a flat prior, with a standard deviation `xi_spread`, which is half-normal(0.1).

    Parameters
    ----------
    table : DataFrame, DataArray, two-dimensional array, dict or path
        Annual extremes, with a row for each year and a column for each site. NaNs are gaps. Or a
        dict, as from `read_stations`, in which each site is anything that a single fit takes:
        annual extremes, a Record with its history, the result of `find_peaks`, or the r largest.
    coordinates : DataFrame or path, optional
        Each site's `lon` and `lat`, for the page's map.
    per_year, largest, window
        Where the sites are series, fit so many peaks a year as in `find_peaks`, or the r largest as
        in `block_maxima`.
    censor_below, censor_above
        As in `fit_gev`: one level, or a dict of them by site.
    draws, chains, random_seed, minima, floor, suspects
        As in `fit_gev`.
    dependence : float, optional
        The correlation of two sites' errors in xi; 0 takes them as independent. By default it is
        estimated from the years that they share.
    skip_bad_sites : bool
        Leave out a site that would stop the fit. One with too little data always is.

    Returns
    -------
    xarray.DataTree
        `mu`, `tau` and `xi` over `site`, `xi_mean` and `xi_spread`; and the attributes `dependence`
        and `independent_sites`. Each site's draws hold for that site. They do not carry how the
        errors of mu and tau go together between sites.

    Warns
    -----
    BayesevWarning
        Of sites that were left out, whose shape does not belong, or of which `fit_gev` would warn.

    See Also
    --------
    region_summary, regional_prior, fit_durations

    Examples
    --------
    >>> idata = bev.fit_gev_region(stations, random_seed=1)
    >>> bev.return_level(idata, 100).dims
    ('chain', 'draw', 'site')
    """
    stations, shape = as_stations(table), trees.sample_shape(chains, draws)
    options = SiteOptions(minima, censor_below, censor_above, floor, per_year, largest, window)
    places = stations.coordinates if coordinates is None else read_coordinates(coordinates)
    tree = fit_sites(
        stations, "site", shape, random_seed, options, suspects, dependence, skip_bad_sites
    )
    if places is not None:
        places = places.reindex(tree["posterior"]["site"].values)
        if places.isna().all(axis=None):
            raise InputError("the coordinates name none of the stations: spell them alike")
        coords = {key: ("site", places[key].to_numpy()) for key in places}
        tree["posterior"] = tree["posterior"].to_dataset().assign_coords(coords)
    return tree


def fit_sites(
    stations: Stations,
    dim: str,
    shape: tuple[int, int],
    seed: Any,
    options: SiteOptions,
    suspects: Suspects,
    rho: float | None = None,
    skip: bool = False,
) -> xr.DataTree:
    """`dim` is "site", or "duration" for those of one gauge. `rho` is the user's `dependence`."""
    require_policy(suspects)
    if rho is not None and not 0 <= rho <= dependences.MOST:
        raise InputError(f"dependence is a correlation from 0 to {dependences.MOST}, not {rho}")
    if (count := shape[0] * shape[1]) * len(stations) > MAX_SITE_DRAWS:
        raise InputError(f"sites times draws is limited to {MAX_SITE_DRAWS:,}: take fewer draws")
    rng, is_one_gauge = np.random.default_rng(seed), dim == "duration"
    with progress(f"Fitting {counted(len(stations), dim)}", 2 * len(stations)) as advance:
        sites = screen_sites(stations, options, suspects, skip, advance, is_one_gauge)
        annual, observations = annual_table(sites), list(sites.observations.values())
        notes = [*stations.metadata.notes, *sites.notes, *without_shared_years(annual)]
        logs = np.array([sites.logs[name] for name in sites.observations])
        twins = {} if is_one_gauge else dependences.twins(annual.to_numpy())
        notes += _twin_notes(list(annual), twins)
        pooled = pool(
            observations,
            logs,
            annual.to_numpy(),
            rho,
            count,
            rng,
            advance,
            is_one_gauge,
            list(twins),
        )
    metadata = _shared_metadata(stations.metadata, observations)
    notes += [*metadata.notes, *_apart(list(sites.observations), pooled)]
    direction, floors = observations[0].direction, {data.floor for data in observations}
    seasons = {data.metadata.season for data in observations}
    pooled.parameters[0] = direction.mirror(pooled.parameters[0])
    names = {dim: annual.columns.to_numpy()}
    posterior = trees.draws_group({"xi_mean": pooled.mean, "xi_spread": pooled.spread}, shape)
    for name, draws in zip(PARAMETERS, pooled.parameters):
        posterior[name] = (*trees.SAMPLE_DIMS, dim), draws.reshape(*shape, -1)
    worth = dependences.independent_sites(len(observations), pooled.dependence)
    about = Description(
        "gev",
        "exact",
        direction,
        Prior("regional", LOWEST, HIGHEST),
        region=Region(dim, pooled.dependence, worth),
        quantity=metadata.quantity,
        units=metadata.units,
        station=metadata.station,
        season=seasons.pop() if len(seasons) == 1 else (),
        gevs=(GEVPlace("y", record=Variable("observed_data", "y")),),
        floor=floors.pop() if len(floors) == 1 else None,
        no_laplace="a pooled posterior that allows for shared storms has no one likelihood",
        source=metadata.source,
        notes=tuple(notes),
        screened=True,
    )
    warn(gathered(notes))
    groups = {"posterior": posterior.assign_coords(names), **data_groups(observations, names)}
    return storage.build(groups, about)


def _shared_metadata(shared: Metadata, sites: Sequence[Observations]) -> Metadata:
    """The quantity and the units that all the sites have, unless they were given for all."""
    quantities, units = {d.metadata.quantity for d in sites}, [d.metadata.units for d in sites]
    known = sorted({each for each in units if each})
    is_alike = all(same_units(known[0], each) for each in known)
    mixed = (
        () if is_alike else (warning("mixed_units", f"The sites' units differ: {listing(known)}."),)
    )
    return replace(
        shared,
        quantity=shared.quantity or (quantities.pop() if len(quantities) == 1 else None),
        units=shared.units or (units[0] if is_alike and all(units) else None),
        notes=mixed,
    )


def _twin_notes(names: list[Any], twins: Mapping[int, int]) -> list[Note]:
    pairs = [f"{names[first]} and {names[copy]}" for copy, first in twins.items()]
    text = (
        "These sites rank their years all but alike, as one gauge that is listed twice would, so "
        f"each pair counts as one: {'; '.join(pairs[:30])}{' and more' if len(pairs) > 30 else ''}."
    )
    return [warning("twin_sites", text, pairs=pairs)] if pairs else []


def _apart(names: list[Any], pooled: Pooled) -> list[Note]:
    return [
        about_site(
            name,
            warning(
                "does_not_belong",
                f"Its shape does not belong with the rest (the chance is {odds(chance)}), "
                "so pooling may mislead for it: check its record, or fit it alone.",
                chance=chance,
            ),
        )
        for name, chance in zip(names, pooled.chances)
        if chance < _APART / len(names)
    ]
