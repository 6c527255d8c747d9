"""What users ask of any GEV result: return levels, probabilities and their kin."""

from typing import Any

import numpy as np
import xarray as xr

from bayesev.analysis import attribution
from bayesev.analysis.lookup import find_gev, of_group
from bayesev.core.arrays import Array
from bayesev.core.notes import Note, noted, warn
from bayesev.gev import risk
from bayesev.gev.result import At, GEVFit
from bayesev.gev.risk import PredictiveMaximum


def return_level(
    idata: xr.DataTree,
    periods: Any,
    at: At = None,
    *,
    recurrence: bool = False,
    model: Any = None,
    var_name: str | None = None,
    group: str = "posterior",
) -> xr.DataArray:
    """Draws of the level that a block passes with probability 1 / period.

    For minima it is the low level that a block falls under. Summarise by medians and intervals:
    where xi is unbounded above, a return level has no posterior mean.

    Parameters
    ----------
    idata : xarray.DataTree
        A GEV fit. If its parameters vary, as by site, the levels have the same dimensions.
    periods : float or list of float
        In blocks, above 1. A list adds the dimension `period`.
    at : dict, optional
        The value of each covariate of the fit. Lists add one dimension. For your own model it names
        a row by its coordinates or its `pm.Data`; with `model`, those data may take new values.
    recurrence : bool
        Take the periods as mean recurrence intervals: the level is passed by one event in so many
        years, on average. That is a little more extreme, and matters under about ten years.
    model : pymc.Model or bambi.Model, optional
        Needed for draws of your own model that `bayesev.sample` did not make, unless you are inside
        its context. The GEV's parameters are worked out from it, for its present data. With
        Bambi's, `at` holds new rows.
    var_name : str, optional
        Picks one of a model's several GEVs.
    group : {"posterior", "prior", "predictions"}
        For your own model, the draws to use. Those of the prior show what it believes of a level.
        Variables that the predictions lack are taken from the posterior.

    See Also
    --------
    predictive_level, exceedance_probability, predictive_maximum

    Examples
    --------
    >>> bev.return_level(idata, [10, 100]).median(["chain", "draw"]).values.round(1)
    array([4.3, 4.7])
    """
    fit = find_gev(of_group(idata, group, model), model, var_name)
    levels = risk.checked_level(fit, periods, at, recurrence)
    warn(_cautions(fit, at, levels.values))
    return levels


def predictive_level(
    idata: xr.DataTree,
    periods: Any,
    at: At = None,
    *,
    model: Any = None,
    var_name: str | None = None,
    group: str = "posterior",
) -> xr.DataArray:
    """Return the level to design by: a block passes it with probability 1 / period, all doubt
    included.

    Hydrologists call it the expected-probability level. It averages the chance of exceedance over
    the posterior, and so has no chain or draw. The median of `return_level` is passed more often
    than its period says, since an error that is too low costs more than one too high saves. The
    arguments are those of `return_level`.

    See Also
    --------
    return_level, predictive_maximum

    Examples
    --------
    >>> bev.predictive_level(idata, [10, 100]).values.round(1)
    array([4.3, 4.8])
    """
    fit = find_gev(of_group(idata, group, model), model, var_name)
    levels = risk.predictive_level(fit, periods, at)
    fit.require_beyond_threshold(levels.values, f"the {np.min(periods):g}-year level", at)
    warn(_cautions(fit, at, levels.values[None, None]))
    return levels


def _cautions(fit: GEVFit, at: At, levels: Array) -> list[Note]:
    notes = [] if at is None else fit.far_from_record(at)
    if asked := fit.question_of_floor(levels, 0.025):
        notes.append(noted("under_zero", f"Here {asked}."))
    return notes


def exceedance_probability(
    idata: xr.DataTree,
    level: Any,
    at: At = None,
    *,
    model: Any = None,
    var_name: str | None = None,
    group: str = "posterior",
) -> xr.DataArray:
    """Draws of the probability that one block passes `level`: for minima, that it falls under it.

    Their mean is the posterior predictive probability. A list adds the dimension `level`; the other
    arguments are as in `return_level`.

    Examples
    --------
    >>> round(float(bev.exceedance_probability(idata, 4.5).mean()), 2)
    0.04
    """
    fit = find_gev(of_group(idata, group, model), model, var_name)
    chances = risk.exceedance_probability(fit, level, at)
    warn([] if at is None else fit.far_from_record(at))
    return chances


def end_point(
    idata: xr.DataTree, at: At = None, *, model: Any = None, var_name: str | None = None
) -> xr.DataArray:
    """Draws of the end point beta = mu - tau / xi; for minima, mu + tau / xi.

    It bounds the extremes where xi < 0, and the other end where xi > 0. It is infinite at xi = 0,
    so summarise each side apart, by quantiles; the coordinate `bounds_extremes` tells them apart.

    Examples
    --------
    >>> beta = bev.end_point(idata)
    >>> round(float(beta.bounds_extremes.mean()), 1)  # the probability of a highest sea level
    0.6
    >>> bool(beta.where(beta.bounds_extremes).min() > port_pirie.max())
    True
    """
    fit = find_gev(idata, model, var_name)
    return risk.end_point(fit, at)


def predictive_maximum(
    idata: xr.DataTree,
    blocks: float,
    at: At = None,
    *,
    model: Any = None,
    var_name: str | None = None,
) -> PredictiveMaximum:
    """Return the posterior predictive distribution of the largest value in a life of `blocks`
    blocks.

    For minima it is that of the smallest. Unlike a return level, it has the uncertainty of the
    parameters averaged in. `at` gives each covariate one value, or one for each block.

    Returns
    -------
    PredictiveMaximum
        With the methods `cdf`, `sf`, `ppf` and `rvs`.

    Examples
    --------
    >>> life = bev.predictive_maximum(idata, 50)
    >>> round(float(life.sf(5.0)), 1)  # the chance of passing 5 m within 50 years
    0.2
    """
    fit = find_gev(idata, model, var_name)
    return risk.predictive_maximum(fit, blocks, at)


def probability_ratio(
    idata: xr.DataTree,
    level: Any = None,
    at: At = None,
    versus: At = None,
    *,
    period: Any = None,
    model: Any = None,
) -> xr.DataArray:
    """Draws of the probability of passing `level` at one set of covariates, over that at another.

    A draw is infinite if the event is impossible only in the climate `versus`, 0 if only in the
    climate `at`, and NaN if in both. `attribution_summary` counts them. In place of `level`,
    `period` takes each draw's own level of that return period in the climate `at`. `model` is as in
    `return_level`. For a region, `level` may be a DataArray over its sites.
    ``versus={"change": -1.2}`` is the climate whose covariate is 1.2 under that of `at`.

    Returns
    -------
    xarray.DataArray
        Its coordinates `probability` and `probability_versus` hold the two probabilities, and
        `intensity_change` holds `level` minus the level that is as rare in the climate `versus`.
        `percent_change` is the same in per cent, where that level is positive.

    See Also
    --------
    attribution_summary

    Examples
    --------
    >>> ratio = bev.probability_ratio(trend, 4.4, at={"year": 1987}, versus={"year": 1923})
    >>> ratio.dims
    ('chain', 'draw')
    """
    at, versus = attribution.both_climates(fit := find_gev(idata, model), at, versus)
    ratio = attribution.probability_ratio(fit, level, at, versus, period)
    warn(fit.far_from_record(at, versus))
    return ratio
