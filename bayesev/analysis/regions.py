"""What a fitted region says of its sites, and of other places."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis.lookup import find_gev
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.description import Region, Variable
from bayesev.core.errors import InputError
from bayesev.core.notes import warn
from bayesev.data.observations import Observations
from bayesev.data.scenario import Climate
from bayesev.gev import risk
from bayesev.gev.allowances import allowed_for
from bayesev.gev.law import PARAMETERS, Law, period_variate
from bayesev.gev.posterior import Model, posterior
from bayesev.gev.priors import ShapePrior, shape_prior
from bayesev.gev.regression import OFFSET
from bayesev.gev.residuals import moved_between, plotting_positions
from bayesev.gev.result import At, GEVFit
from bayesev.gev.risk import predictive_level
from bayesev.region import prediction
from bayesev.region.pooling import VALIDATION
from bayesev.region.prediction import read_new_places
from bayesev.region.storage import each_site


def region_summary(
    idata: xr.DataTree, periods: Any = (10, 100), ci_prob: float = 0.95, at: At = None
) -> pd.DataFrame:
    """Return a row for each site or duration: xi and the levels, pooled and alone, and its notes.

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
    return table(fit, periods, ci_prob, at)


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
        for many at least 500 in all.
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
    """Return what the region says of one more site, as a `prior` for a fit of that site's own
    record.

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


ENDS = ("_lower", "", "_upper")


def require_region(fit: GEVFit) -> Region:
    """Return the description of the fit's region, or refuse a fit that has none."""
    if fit.about.region is None or fit.varies_over != [fit.about.region.dim]:
        raise InputError("this needs the result of fit_gev_region or fit_durations, with its sites")
    return fit.about.region


def _alone(data: Observations, fit: GEVFit, periods: Array, climate: Mapping[str, Any]) -> Array:
    """Return rows of xi and the return levels for one site alone, under the default prior."""
    try:
        model = Model(shape_prior(require_region(fit).prior_alone), fit.about.terms)
        law = posterior(allowed_for(data, model)[0], model).fixed_law(at=model.terms and climate)
        law = law.shifted(fit.known_shifts(climate))
    except InputError:  # a record may be too short to stand alone
        return np.full((1 + len(periods), 1), np.nan)
    return np.vstack([law.xi, law.return_level(periods[:, None])])


def _each_climate(fit: GEVFit, climate: Climate) -> Iterator[dict[str, float]]:
    """Yield each site's own values of the covariates."""
    (dim,) = fit.varies_over
    for site in fit.draws(fit.place.xi)[dim].values:
        yield {name: float(value) for name, value in climate.of_place(dim, site).items()}


def columns_of(
    name: str, draws: xr.DataArray, ci_prob: float, summary: Any = quantiles
) -> dict[str, xr.DataArray]:
    """Return the median and the ends of the interval at each place, named as `name_lower`."""
    ends = summary(trees.flat(draws), tails(ci_prob), 0)
    like = draws.isel(dict.fromkeys(trees.SAMPLE_DIMS, 0), drop=True)
    return {name + ENDS[j]: like.copy(data=ends[j]) for j in (1, 0, 2)}


def level_key(period: float) -> str:
    return f"level_{period:.10g}"


def pooled_figures(fit: GEVFit, periods: Any, ci_prob: float, at: At = None) -> xr.Dataset:
    """Return the levels, xi and the slopes over the places, which may be a grid.

    Levels hold at the covariates `at`, or else at those of the last year.
    """
    if not fit.is_of_places:
        require_region(fit)
    climate = fit.scenario.latest(at)
    columns = dict[str, xr.DataArray]()
    if any(np.size(value) > 1 and not hasattr(value, "dims") for value in climate.values()):
        raise InputError("a region's table is for one value of each covariate")
    periods = np.unique(risk.checked_periods(periods))
    for period, to_design_by in zip(periods, predictive_level(fit, periods, climate)):
        draws = risk.return_level(fit, period, climate).drop_vars("period")
        levels = columns_of(f"{level_key(period)}_pooled", draws, ci_prob)
        levels[f"{level_key(period)}_predictive"] = to_design_by.drop_vars("period")
        # Peaks say nothing of a level under their threshold.
        is_short = fit.short_of_threshold(next(iter(levels.values())), climate)
        columns |= {name: column.where(~is_short) for name, column in levels.items()}
    columns |= columns_of("xi_pooled", fit.draws(fit.place.xi), ci_prob)
    for part, names in fit.about.sloped.items():
        slopes = fit.draws(Variable("posterior", f"{part}_slope"))
        for name in names:
            draws = slopes.sel({f"{part}_covariate": name}, drop=True)
            columns |= columns_of(f"{part}_slope_{name}", draws, ci_prob)
    figures = xr.Dataset(columns)
    return figures if figures.dims else figures.expand_dims("site")


def as_rows(figures: xr.Dataset) -> pd.DataFrame:
    """Return a row for each place, with any coordinates last."""
    frame = figures.to_dataframe()
    return frame[[*figures.data_vars, *(name for name in frame if name in figures.coords)]]


def table(fit: GEVFit, periods: Any, ci_prob: float, at: At = None) -> pd.DataFrame:
    """Return a row for each place. A site with a record has its figures alone too, and notes."""
    frame = as_rows(pooled_figures(fit, periods, ci_prob, at))
    if "hours" in frame:
        depths = frame.filter(regex="^level_")
        intensities = depths.div(frame["hours"], axis=0)
        frame = frame.join(intensities.rename(columns=lambda c: c.replace("level", "intensity")))
    if fit.about.region is None:
        return frame.dropna(subset="xi_pooled")
    dim = fit.about.region.dim
    records = list(each_site(fit, fit.about.region.dim))
    frame = frame.assign(**_each_alone(records, fit, periods, ci_prob, at), **_validation(fit, dim))
    levels, shapes = (list(frame.filter(regex=start)) for start in ("^level_", "^xi_"))
    frame = frame[[*levels, *shapes, *frame.columns.difference([*levels, *shapes], sort=False)]]
    frame.insert(0, "years", pd.array([round(data.blocks) for data in records], "Int64"))
    notes = _notes_by_site(fit, frame.index)
    return frame.reindex(notes.index.rename(dim)).assign(notes=notes)


def _each_alone(
    records: list[Observations], fit: GEVFit, periods: Any, ci_prob: float, at: At
) -> dict[str, Array]:
    periods = np.unique(risk.checked_periods(periods))
    climate = fit.scenario.latest(at)
    ends = np.transpose(
        [
            quantiles(_alone(data, fit, periods, own), tails(ci_prob), 1)
            for data, own in zip(records, _each_climate(fit, climate))
        ]
    )
    ends[1:] = np.where(fit.short_of_threshold(ends[1:, 1:2], climate), np.nan, ends[1:])
    names = ["xi", *map(level_key, periods)]
    return {f"{name}_alone{ENDS[j]}": each[j] for name, each in zip(names, ends) for j in (1, 0, 2)}


def _notes_by_site(fit: GEVFit, sites: pd.Index) -> pd.Series:
    """Return the text for each of these sites, and then for those that were left out."""
    texts: dict[Any, list[str]] = {name: [] for name in sites}
    for note in fit.about.notes:
        if "site" in note.fields and (note.fields["site"] in texts or note.code == "site_left_out"):
            texts.setdefault(note.fields["site"], []).append(note.text)
    return pd.Series({name: " ".join(each) for name, each in texts.items()})


def _validation(fit: GEVFit, dim: str) -> dict[str, Array]:
    """Trees of format 2 have none."""
    if VALIDATION not in fit.tree.children:
        return {}
    checks = trees.group(fit.tree, VALIDATION).sel({dim: fit.draws(fit.place.xi)[dim].values})
    return {str(name): column.values for name, column in checks.items()}


PERIODS = 1 + np.geomspace(0.1, 499, 12)
_DRAWS = 2000


class Curve(NamedTuple):
    """Rarity is measured by the Gumbel variate."""

    variates: Array
    band: Array  # the lower end, the median and the upper end of the level at each variate
    record_variates: Array
    record: Array


def frequency_curves(fit: GEVFit, climate: Climate, ci_prob: float) -> Iterator[Curve]:
    """Yield each site's frequency curve, with its values moved to this scenario."""
    (dim,) = fit.varies_over
    law = fit.law(climate).map(lambda draws: trees.flat(draws)[:_DRAWS])
    variates = period_variate(PERIODS)
    bands = np.array([quantiles(law.level(u), tails(ci_prob), 0) for u in variates])
    is_short = fit.short_of_threshold(bands[:, 1], climate)
    medians = _at_the_medians(fit)
    for i, (data, own) in enumerate(zip(each_site(fit, dim), _each_climate(fit, climate))):
        if fit.about.centres:
            data = moved_between(data, medians(i, data.covariates), medians(i, own))
        rows, positions, is_drawn = plotting_positions(data)
        is_shown = is_drawn & (positions > 1 - 1 / PERIODS[0])
        yield Curve(
            variates[~is_short[:, i]],
            bands[~is_short[:, i], :, i].T,
            -np.log(-np.log(positions[is_shown])),
            data.shown(data.stand_ins[rows[is_shown]]),
        )


def _at_the_medians(fit: GEVFit) -> Callable[[int, Mapping[str, Any]], Law]:
    """Return a function of a site's number and of covariates, which gives its typical GEV."""
    about = fit.about
    posterior = trees.group(fit.tree, "posterior")
    medians = {
        name: np.median(trees.flat(posterior[name])[:_DRAWS], axis=0)
        for name in (*PARAMETERS, *(f"{part}_slope" for part in about.sloped))
    }

    medians[f"{OFFSET}_slope"] = np.ones((len(medians["xi"]), len(about.centres.get(OFFSET, ()))))

    def law_at(site: int, covariates: Mapping[str, Any]) -> Law:
        shifts = {
            part: medians[f"{part}_slope"][site] @ [covariates[k] - c for k, c in centres.items()]
            for part, centres in about.centres.items()
        }
        mu, tau, xi = (medians[name][site] for name in PARAMETERS)
        return Law(mu, tau, xi, about.direction).shifted(shifts)

    return law_at
