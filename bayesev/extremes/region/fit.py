"""`fit_gev_region` and `site_likelihoods`: many sites that learn from each other."""

from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.covariates import terms_of
from bayesev.extremes.inputs import years_in
from bayesev.extremes.region import pooling, storms, writing
from bayesev.extremes.region.network import assemble
from bayesev.extremes.region.places import Places, notes_on, require_on_the_globe, rows_for
from bayesev.extremes.region.sites import (
    SiteOptions,
    Sites,
    annual_table,
    screen_sites,
    without_shared_years,
)
from bayesev.extremes.screening.suspects import Suspects
from bayesev.io.places import names_in, read_tables
from bayesev.io.stations import Stations, as_stations
from bayesev.numerics.threads import one_thread
from bayesev.results import tree as trees
from bayesev.results.notes import Note, gathered, warn
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted
from bayesev.utils.progress import progress

MAX_SITE_DRAWS = 200_000_000


def fit_gev_region(
    table: Any,
    coordinates: Any = None,
    descriptors: Any = None,
    *,
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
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
    leave_out: Any = None,
    suspects: Suspects = "refuse",
    dependence: float | None = None,
    skip_bad_sites: bool = False,
) -> xr.DataTree:
    """Fit many sites together, allowing for the storms that they share. No MCMC.

    With coordinates or descriptors, each of the GEV's parameters is a regression on the
    descriptors, plus a smooth surface, plus each site's own noise. With neither, each site has its
    own mu and tau, and only the shapes and the slopes are pooled.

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
        Numbers by site, such as elevation or the log of the area; or the names of such columns
        among the coordinates.
    location, scale, proportional
        Covariates, as in `fit_gev`. Each site has its own slopes, which are pooled.
    per_year, largest, window
        Where the sites are series, fit so many peaks a year as in `find_peaks`, or the r largest as
        in `block_maxima`.
    censor_below, censor_above
        As in `fit_gev`: one level, or a dict of them by site.
    draws, chains, random_seed, minima, floor, leave_out, suspects
        As in `fit_gev`.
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
    stations, shape = as_stations(table), trees.sample_shape(chains, draws)
    if dependence is not None and not 0 <= dependence <= storms.MOST:
        raise InputError(f"dependence is a correlation from 0 to {storms.MOST}, not {dependence}")
    options = SiteOptions(
        *(minima, censor_below, censor_above, floor, per_year, largest, window),
        parts={"location": location, "scale": scale, "proportional": proportional},
        leave_out=years_in(leave_out),
        suspects=suspects,
        skip=skip_bad_sites,
    )
    places = _places_of(stations, coordinates, descriptors)
    tree = fit_sites(stations, places, "site", shape, random_seed, options, dependence)
    if coordinates is not None and coordinates is not False:
        writing.add_names(tree, names_in(coordinates))
    return tree


def site_likelihoods(
    sites: Any,
    coordinates: Any = None,
    descriptors: Any = None,
    *,
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    random_seed: Any = None,
    skip_bad_sites: bool = False,
    **options: Any,
) -> xr.Dataset:
    """The normal stand-in for each site's likelihood, for a spatial model of your own.

    In such a model, observe `mean` as multivariate normal about the site's parameters, with the
    covariance `cov`. That takes the sites as independent, which `fit_gev_region` does not.

    Parameters
    ----------
    sites, coordinates, descriptors, location, scale, proportional, random_seed, skip_bad_sites
        As in `fit_gev_region`. Each stand-in is fitted where the other sites say that it matters.
    **options
        Its `per_year`, `largest`, `window`, `minima`, `censor_below`, `censor_above`, `floor` and
        `suspects`.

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
    parts = {"location": location, "scale": scale, "proportional": proportional}
    stations, chosen = as_stations(sites), SiteOptions(**options, parts=parts, skip=skip_bad_sites)
    places = _places_of(stations, coordinates, descriptors)
    screened = screen_sites(stations, chosen, lambda: None)
    network = assemble(screened, places, terms_of(parts), None, False)
    warn(gathered([*stations.metadata.notes, *_notes(screened, network)]))
    with one_thread():
        (mean, cov), _, distances = pooling.settle(network, np.random.default_rng(random_seed))[0]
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
    located, described = read_tables(None if coordinates is False else coordinates, descriptors)
    located = stations.coordinates if coordinates is None else located
    names = list(stations)
    places = Places(
        rows_for(located, names, "coordinates"), rows_for(described, names, "descriptors")
    )
    require_on_the_globe(places.coordinates)
    return places


def fit_sites(
    stations: Stations,
    places: Places,
    dim: str,
    shape: tuple[int, int],
    seed: Any,
    options: SiteOptions,
    dependence: float | None = None,
) -> xr.DataTree:
    """`dim` is "site", or "duration" for those of one gauge."""
    if (count := shape[0] * shape[1]) * len(stations) > MAX_SITE_DRAWS:
        raise InputError(f"sites times draws is limited to {MAX_SITE_DRAWS:,}: take fewer draws")
    rng, is_one_gauge = np.random.default_rng(seed), dim == "duration"
    with (
        progress(f"Fitting {counted(len(stations), dim)}", 2 * len(stations)) as advance,
        one_thread(),
    ):
        sites, pooled = screen_sites(stations, options, advance, is_one_gauge), None
        while pooled is None:
            network = assemble(sites, places, terms_of(options.parts), dependence, is_one_gauge)
            notes = _notes(sites, network)
            try:
                pooled = pooling.pool(network, count, rng, advance)
            except pooling.IrregularSitesError as error:
                for name in network.places.coordinates.index[error.args[0]]:
                    sites.leave_out(name, "its posterior is too irregular to be sampled")
    return writing.as_tree(network, pooled, dim, shape, stations.metadata.adding(notes))


def _notes(sites: Sites, network: pooling.Network) -> list[Note]:
    return [
        *sites.notes,
        *without_shared_years(annual_table(sites)),
        *writing.twin_notes(list(sites.observations), network.twins),
        *notes_on(network.places),
    ]
