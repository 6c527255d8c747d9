"""What a fitted region says of its sites, and of other places."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.api.lookup import find_gev
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.region import prediction, summary
from bayesev.extremes.region.new_places import read_new_places
from bayesev.extremes.result import At
from bayesev.results.notes import warn


def region_summary(
    idata: xr.DataTree, periods: Any = (10, 100), ci_prob: float = 0.95, at: At = None
) -> pd.DataFrame:
    """A row for each site or duration: xi and the levels, pooled and alone, and its notes.

    Columns are named as ``level_100_pooled_upper``. Any slopes follow, and then the columns of the
    tree's group `validation`. Sites that were left out have only notes. With covariates, the levels
    hold at `at`, and by default in the last year. Durations also have intensities, per hour, as in
    ``intensity_100_pooled``. The result of `predict_sites` has only the pooled columns.

    See Also
    --------
    fit_gev_region, fit_durations

    Examples
    --------
    >>> table = bev.region_summary(bev.fit_gev_region(stations, random_seed=1), 100)
    >>> widths = table.filter(like="xi_").std()
    >>> bool(widths["xi_pooled"] < widths["xi_alone"])
    True
    """
    fit = find_gev(idata)
    warn(fit.far_from_record(at))
    return summary.table(fit, periods, ci_prob, at)


def predict_sites(
    idata: xr.DataTree,
    coordinates: Any = None,
    descriptors: Any = None,
    *,
    draws: int | None = None,
    random_seed: Any = None,
) -> xr.DataTree:
    """Draw the GEV at places with no gauge, or at other durations.

    Parameters
    ----------
    idata : xarray.DataTree
        From `fit_gev_region` with coordinates or descriptors, or from `fit_durations`.
    coordinates : DataFrame, dict, path, Dataset or list of str
        A row for each place, with the kind of coordinates that the region has; or a grid of them,
        as an xarray object or a NetCDF file. For durations, a list such as ``["45min", "8h"]``.
    descriptors : DataFrame, dict, path, Dataset or DataArray, optional
        The region's descriptors at those places, unless `coordinates` holds them too. A cell of a
        grid in which one is NaN gets NaN.
    draws : int, optional
        Use only the first so many of each chain. By default all are used for a few places, and
        for many at least 1,000 in all.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    xarray.DataTree
        For `return_level` and its kin, over `site`, `duration` or the grid's dimensions. Its draws
        are joint over the places, and with those of `idata`.

    Warns
    -----
    BayesevWarning
        If a place or a descriptor lies far outside the network.

    See Also
    --------
    regional_prior

    Examples
    --------
    >>> places = {"x": [0, 9, 4, 2, 7, 5], "y": [1, 3, 8, 5, 6, 0], "site": list(stations)}
    >>> region = bev.fit_gev_region(stations, places, random_seed=1)
    >>> ungauged = bev.predict_sites(region, {"x": [3, 6], "y": [3, 4]}, random_seed=1)
    >>> bev.return_level(ungauged, 100).sizes["site"]
    2
    """
    region = prediction.FittedRegion(find_gev(idata))
    places, layout = read_new_places(region, coordinates, descriptors)
    region = region.thinned(len(places), draws)
    return prediction.predict(region, places, layout, np.random.default_rng(random_seed))


def regional_prior(
    idata: xr.DataTree, coordinates: Any = None, descriptors: Any = None
) -> ShapePrior:
    """What the region says of one more site, as a `prior` for a fit of that site's own record.

    With the site's `coordinates` or `descriptors`, given as to `predict_sites`, it is a prior on
    all the parameters, for `fit_gev`, `fit_peaks` or `fit_largest` with the region's covariates.
    With neither, it is on the shape alone, and suits any fit. Use it only for a site that is not in
    the region, whose record would otherwise count twice.

    See Also
    --------
    fit_gev_region, predict_sites

    Examples
    --------
    >>> prior = bev.regional_prior(bev.fit_gev_region(stations.iloc[:, 1:], random_seed=1))
    >>> bev.fit_gev(stations.iloc[:, 0], prior=prior).attrs["prior"]
    'regional'
    """
    if coordinates is None and descriptors is None:
        return prediction.prior_of_shape(find_gev(idata))
    region = prediction.FittedRegion(find_gev(idata))
    return prediction.prior_at(region, read_new_places(region, coordinates, descriptors)[0])
