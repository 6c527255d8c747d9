"""Questions that go beyond one GEV: several populations, distributions or sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.api.lookup import find_gev
from bayesev.extremes.populations.fit import combine
from bayesev.extremes.result import At, GEVFit
from bayesev.extremes.rivals.comparison import compare
from bayesev.extremes.synthesis import study
from bayesev.results.notes import warn
from bayesev.utils.errors import InputError


def _by_name(fits: Any, what: str) -> dict[str, GEVFit]:
    if not isinstance(fits, Mapping) or not fits:
        raise InputError(f"give the {what} as a dict of their fits by name")
    return {str(name): find_gev(tree) for name, tree in fits.items()}


def combine_populations(fits: Mapping[str, xr.DataTree], random_seed: Any = 0) -> xr.DataTree:
    """The annual extreme of several independent kinds of event, each with its own fit.

    A year stays under a level only if every population does, so their distribution functions
    multiply, draw by draw. Each event must belong to one population, and each fit needs every year.

    Parameters
    ----------
    fits : dict
        By name, results of `fit_gev`, `fit_peaks` or `fit_largest`. Their covariates may differ.
    random_seed : int or numpy.random.Generator
        Of the pairing of their draws.

    Returns
    -------
    xarray.DataTree
        For `return_level`, `predictive_level`, `probability_ratio`, `report` and their kin. Its
        posterior has each population's mu, tau and xi along the dimension `population`.

    Warns
    -----
    BayesevWarning
        If the seasons overlap, or the populations' annual extremes are dependent.

    Examples
    --------
    >>> halves = {"early": range(1, 7), "late": range(7, 13)}
    >>> fits = {k: bev.fit_peaks(daily, 3.5, months=m, random_seed=1) for k, m in halves.items()}
    >>> round(float(bev.return_level(bev.combine_populations(fits), 10).median()))
    8
    """
    tree, notes = combine(_by_name(fits, "populations"), np.random.default_rng(random_seed))
    warn(notes)
    return tree


def compare_distributions(
    idata: xr.DataTree, period: float = 100, at: At = None, *, ci_prob: float = 0.95
) -> pd.DataFrame:
    """A return level under the GEV, and under four other distributions of the same observations.

    They keep the fit's history, censoring and covariates. A fit to peaks or to the r largest is
    compared on its annual extremes. Leave-one-out rarely tells them apart, so it is the spread of
    their levels that shows whether the choice matters.

    Parameters
    ----------
    at : dict, optional
        The covariates, by default the last year's.

    Returns
    -------
    pandas.DataFrame
        The rows are gev, gumbel, generalized_logistic, lognormal (with three parameters) and
        log_pearson3. `level`, `lower` and `upper` are the median and the interval. `elpd` is the
        leave-one-out log predictive density, and `elpd_diff_se` the standard error of its
        difference from the best. A row is NaN if its distribution cannot hold the values, as
        log-Pearson III cannot hold a zero.

    Examples
    --------
    >>> bev.compare_distributions(idata, 100)["level"].round(1).to_list()
    [4.7, 4.8, 4.9, 4.7, 4.7]
    """
    fit = find_gev(idata)
    table = compare(fit, period, at, ci_prob)
    warn([] if at is None else fit.far_from_record(at))
    return table


def synthesize(
    observations: Mapping[str, xr.DataTree],
    models: Mapping[str, xr.DataTree],
    year: int | None = None,
    change: float = -1.2,
    period: float = 100,
    *,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Attribute an event from several observed series and climate models together.

    Parameters
    ----------
    observations, models : dict
        By name, fits with one covariate each, such as that source's own global temperature.
    year : int, optional
        The present, by default the last year that the observations share.
    change : float
        The other climate's covariate, less the present one's. The results are the present against
        a cooler past or, if this is positive, a warmer future against the present.
    period : float
        In each source, the event is the one with this return period in the present.

    Returns
    -------
    pandas.DataFrame
        `intensity_change` and `probability_ratio`, each also with `_lower` and `_upper`; and
        `percent_change` if the fits are proportional. Each source has a row. The rows
        "observations", "models" and "synthesis" follow World Weather Attribution's recipe, which
        has no answer (NaN) if a ratio is unbounded. "posterior" is the Bayesian synthesis. `report`
        and `plot_synthesis` take the table, and ``attrs["checks"]`` says whether each model's scale
        and shape agree with the observations.

    Warns
    -----
    BayesevWarning
        If a model's scale or shape, or the models' change, disagrees with the observations.

    References
    ----------
    Otto and others (2024), Formally combining different lines of evidence in extreme-event
    attribution, Advances in Statistical Climatology, Meteorology and Oceanography 10.

    Examples
    --------
    >>> table = bev.synthesize({"gauge": trend}, {"model": trend}, year=1987, change=-50)
    >>> list(table.index)
    ['gauge', 'model', 'observations', 'models', 'synthesis', 'posterior']
    """
    sources = _by_name(observations, "observations"), _by_name(models, "models")
    table, notes = study.synthesize(*sources, year, change, period, ci_prob)
    warn(notes)
    return table
