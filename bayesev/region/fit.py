"""`fit_gev_region` and `site_likelihoods`: many sites that learn from each other."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, listing
from bayesev.core.notes import Note, gathered, warn
from bayesev.core.progress import progress
from bayesev.core.threads import one_thread
from bayesev.data.observations import Observations
from bayesev.gev.options import LIKELIHOODS, REGION, FitOptions, RecordLike, takes_options
from bayesev.gev.posterior import posterior
from bayesev.gev.regression import OFFSET
from bayesev.io.places import names_in, read_tables, rows_for
from bayesev.io.stations import Stations, as_stations
from bayesev.region import likelihoods, pooling, storage, storms
from bayesev.region.parameters import MU, Parameters
from bayesev.region.places import (
    Places,
    notes_on,
    require_informative,
    require_no_codes,
    require_on_the_globe,
    with_logarithms,
)
from bayesev.region.pooling import Network
from bayesev.region.sites import Sites, annual_table, screen_sites, without_shared_years
from bayesev.region.storms import find_twins

type PlacesLike = pd.DataFrame | xr.Dataset | str | Path

MAX_SITE_DRAWS = 200_000_000


@takes_options(REGION)
def fit_gev_region(
    table: RecordLike | Mapping[Hashable, RecordLike],
    coordinates: PlacesLike | Literal[False] | None = None,
    descriptors: PlacesLike | Sequence[str] | None = None,
    *,
    dependence: float | None = None,
    skip_bad_sites: bool = False,
    **options: Unpack[FitOptions],
) -> xr.DataTree:
    """Fit many sites together, allowing for the storms that they share. No MCMC.

    With coordinates or descriptors, each of the GEV's parameters is a regression on the
    descriptors, plus a smooth surface, plus each site's own noise. With neither, each site has its
    own mu, and the other parameters are pooled.

    Each site has its own slopes on any covariates. The options that choose events, and the
    censoring levels, the cap and the floor, may each be a dict by site.

    Parameters
    ----------
    table : DataFrame, DataArray, two-dimensional array, dict or path
        Annual extremes, with a row for each year and a column for each site. NaNs are gaps. Or a
        dict, as from `read_stations`, in which each site is anything that a single fit takes:
        annual extremes, a Record with its history, the result of `find_peaks`, or the r largest.
    coordinates : DataFrame or path, optional
        Each site's `lon` and `lat`, or `x` and `y`. By default those in `table`, if it has any;
        False ignores them.
    descriptors : DataFrame, path or list of str, optional
        Numbers by site, such as elevation or the area; or the names of such columns among the
        coordinates, as in "elevation" or "log(area)". Where sites differ by ratios, one that spans
        orders of magnitude is taken by its logarithm if that explains their sizes better.
    dependence : float, optional
        The correlation of any two sites' errors; 0 takes them as independent. By default it is
        estimated from the years that they share, and falls with distance.
    skip_bad_sites : bool
        Leave out a site that would stop the fit. One with too little data always is.

    Returns
    -------
    xarray.DataTree
        `mu`, `tau`, `xi` and slopes such as `location_slope` over `site`, in draws that are joint
        over the sites; regional means such as `xi_mean` and `location_slope_mean`; `xi_spread`
        and any `descriptor_effect`. The group `validation` has each site's prediction from the
        others. The attributes include `dependence` and `independent_sites`.

    Warns
    -----
    BayesevWarning
        Of sites that were left out, that do not belong, or of which `fit_gev` would warn.

    See Also
    --------
    region_summary, predict_sites, regional_prior, fit_durations

    Examples
    --------
    >>> idata = bev.fit_gev_region(stations, random_seed=1)
    >>> bev.return_level(idata, 100).dims
    ('chain', 'draw', 'site')
    """
    if dependence is not None and not 0 <= dependence <= storms.MOST:
        raise InputError(f"dependence is a correlation from 0 to {storms.MOST}, not {dependence}")
    stations = as_stations(table)
    places = _places_of(stations, coordinates, descriptors)
    tree = fit_sites(stations, places, "site", options, skip_bad_sites, dependence)
    if coordinates is not None and coordinates is not False:
        storage.add_names(tree, names_in(coordinates, list(stations)))
    return tree


@takes_options(LIKELIHOODS)
def site_likelihoods(
    sites: RecordLike | Mapping[Hashable, RecordLike],
    coordinates: PlacesLike | Literal[False] | None = None,
    descriptors: PlacesLike | Sequence[str] | None = None,
    *,
    skip_bad_sites: bool = False,
    **options: Unpack[FitOptions],
) -> xr.Dataset:
    """Return a normal approximation of each site's likelihood, for a spatial model of your own.

    In such a model, observe `mean` as multivariate normal about the site's parameters, with the
    covariance `cov`. That takes the sites as independent, which `fit_gev_region` does not.

    Parameters
    ----------
    sites, coordinates, descriptors, skip_bad_sites
        As in `fit_gev_region`. Each stand-in is fitted where the other sites say that it matters.

    Returns
    -------
    xarray.Dataset
        `mean` over (site, parameter), `cov`, and each stand-in's total variation `distance` from
        the exact likelihood. The parameters are `mu`, `log_tau`, `xi` and the slopes or, for floods
        and the like, `log_mu` and `log_tau_over_mu`. They hold at each covariate's `centre`.

    Examples
    --------
    >>> bev.site_likelihoods(stations)["mean"].parameter.values.tolist()
    ['mu', 'log_tau', 'xi']
    """
    stations = as_stations(sites)
    places = _places_of(stations, coordinates, descriptors)
    screened = screen_sites(stations, options, skip_bad_sites, lambda: None)
    network = assemble(screened, places, None, False)
    warn(gathered([*stations.metadata.notes, *_notes(screened, network)]))
    with one_thread():
        (mean, cov), _, distances = pooling.settle(
            network, np.random.default_rng(options["random_seed"])
        )[0]
    parameters = network.parameters
    centres = {name: parameters.centres[part][name] for part, name in parameters.slopes}
    variables: dict[str, Any] = {
        "mean": (("site", "parameter"), mean * parameters.signs),
        "cov": (("site", "parameter", "parameter_bis"), cov * np.outer(*[parameters.signs] * 2)),
        "distance": ("site", distances),
    }
    coords = dict.fromkeys(["parameter", "parameter_bis"], parameters.names)
    result = xr.Dataset(variables, {"site": network.places.coordinates.index.to_numpy(), **coords})
    if centres:
        result["centre"] = xr.DataArray(list(centres.values()), {"covariate": list(centres)})
    return result


def _places_of(stations: Stations, coordinates: Any, descriptors: Any) -> Places:
    names = list(stations)
    located, described = read_tables(
        None if coordinates is False else coordinates, descriptors, names
    )
    if coordinates is None:
        located = rows_for(stations.coordinates, names, "coordinates")
    places = Places(located, described)
    require_on_the_globe(places.coordinates)
    require_no_codes(places)
    return places


def fit_sites(
    stations: Stations,
    places: Places,
    dim: str,
    options: FitOptions,
    skip: bool = False,
    dependence: float | None = None,
) -> xr.DataTree:
    """`dim` is "site", or "duration" for those of one gauge."""
    shape = trees.sample_shape(options["chains"], options["draws"])
    if (count := shape[0] * shape[1]) * len(stations) > MAX_SITE_DRAWS:
        raise InputError(f"sites times draws is limited to {MAX_SITE_DRAWS:,}: take fewer draws")
    rng = np.random.default_rng(options["random_seed"])
    is_one_gauge = dim == "duration"
    with (
        progress(f"Fitting {counted(len(stations), dim)}", 2 * len(stations)) as advance,
        one_thread(),
    ):
        sites = screen_sites(stations, options, skip, advance, is_one_gauge)
        pooled = None
        while pooled is None:
            network = assemble(sites, places, dependence, is_one_gauge)
            notes = _notes(sites, network)
            try:
                pooled = pooling.pool(network, count, rng, advance)
            except pooling.IrregularSitesError as error:
                for name in network.places.coordinates.index[error.args[0]]:
                    sites.leave_out(name, "its posterior is too irregular to be sampled")
    return storage.as_tree(network, pooled, dim, shape, stations.metadata.adding(notes))


def _notes(sites: Sites, network: pooling.Network) -> list[Note]:
    return [
        *sites.notes,
        *without_shared_years(annual_table(sites)),
        *storage.twin_notes(list(sites.observations), network.twins),
        *notes_on(network.places),
    ]


_UNLIKE = 3.0  # the largest site over the smallest, from which positive values take ratios
_NOT_POSITIVE = 0.05  # of a site's posterior at mu <= 0, beyond which it has no log mu
_FEW = 0.2  # of the sites, which are left out for that before the region gives up ratios


def assemble(sites: Sites, places: Places, dependence: float | None, is_one_gauge: bool) -> Network:
    """`places` has a row for every site that was given. Some sites may be left out here."""
    for name in list(sites.observations):
        if (is_missing := places.descriptors.loc[name].isna()).any():
            lacking = listing(places.descriptors.columns[is_missing])
            sites.refuse(name, InputError(f"it has no value of the descriptor {lacking}"))
    terms = sites.model.terms
    if OFFSET in terms:  # every site's mu must hold at the same offsets
        offsets = [each.rough.designs[OFFSET].mean for each in sites.posteriors.values()]
        for name, data in sites.observations.items():
            centred = replace(data, offset_centres=np.mean(offsets, axis=0))
            sites.posteriors[name] = posterior(centred, sites.model)
    roughs = {name: each.rough for name, each in sites.posteriors.items()}
    targets = {name: each.target for name, each in sites.posteriors.items()}
    alone = {name: likelihoods.own_posterior(targets[name], roughs[name]) for name in roughs}
    for name in (name for name, (rows, weights) in alone.items() if len(weights) <= 2 * len(rows)):
        sites.leave_out(name, "its likelihood is too irregular to be pooled")
    sites.require_enough()
    is_ratio = _settle_form(sites, alone, places.is_spatial)
    sites.require_enough()

    names = list(sites.observations)
    places = places.take(places.coordinates.index.get_indexer(names))
    if not is_one_gauge:
        require_informative(places.descriptors)
    if is_ratio and not is_one_gauge:
        sizes = np.log([alone[name][1] @ np.abs(alone[name][0][MU]) for name in names])
        places = with_logarithms(places, sizes)
    centres = {
        part: dict(zip(each, np.mean([roughs[name].designs[part].mean for name in names], axis=0)))
        for part, each in terms.items()
    }
    parameters = Parameters(is_ratio, sites.observations[names[0]].direction, centres)
    members = [likelihoods.Site(targets[name], roughs[name], parameters) for name in names]
    values = annual_table(sites).to_numpy()
    return Network(
        members,
        likelihoods.first_stand_ins(members, [alone[name] for name in names]),
        places,
        values,
        {name: annual_table(sites, name).to_numpy() for _, name in parameters.slopes},
        {} if is_one_gauge else find_twins(values),
        dependence,
    )


def _settle_form(sites: Sites, alone: Mapping[Any, tuple[Array, Array]], is_spatial: bool) -> bool:
    """Return whether the fields take the ratio form, and leave out the few sites that cannot."""
    if not _differ_by_ratios(list(sites.observations.values())):
        return False
    near_zero = [
        name
        for name in sites.observations
        if alone[name][1] @ (alone[name][0][MU] <= 0) > _NOT_POSITIVE
    ]
    if len(near_zero) > is_spatial * _FEW * len(sites.observations):
        return False
    for name in near_zero:
        sites.leave_out(name, "its usual extreme is too near 0 to be compared by ratios")
    return True


def _differ_by_ratios(sites: list[Observations]) -> bool:
    """Say whether most sites have a floor of 0, or all are positive and of different sizes."""
    if np.mean([data.floor == 0 for data in sites]) > 0.5:
        return True
    values = [data.shown(data.stand_ins[data.informative]) for data in sites]
    sizes = [np.median(each) for each in values]
    is_unlike = min(each.min() for each in values) >= 0 and max(sizes) > _UNLIKE * min(sizes)
    return is_unlike and not sites[0].metadata.measure.has_arbitrary_zero
