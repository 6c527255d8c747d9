"""`compare_fits`: which of several fits predicts best the observations that are left out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis.alternatives import MAX_VALUES, fit_family, ranked
from bayesev.analysis.lookup import find_gev
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.progress import progress
from bayesev.core.storage import describe
from bayesev.gev.sampled.alternatives import FAMILIES


@progress("Leaving out each observation")
def compare_fits(fits: Mapping[str, Any], cluster: Any = None) -> pd.DataFrame:
    """Compare fits to the same observations, by the density of each one given all the others.

    Use it in place of `arviz.loo` and `arviz.compare`. They cannot see that an end point moves when
    the most extreme value is left out. Here any observation for which reweighting may fail is
    refitted.

    Parameters
    ----------
    fits : dict
        By name, results of `fit_gev`; or PyMC or Bambi models, each alone or as a pair
        ``(idata, model)`` with its draws.
    cluster : optional
        For models, leave out whole clusters, which are given as to `adjust_for_dependence`.

    Returns
    -------
    pandas.DataFrame
        The best fit comes first. `elpd` is the sum of the log densities, `elpd_diff` its difference
        from the best, and `elpd_diff_se` that difference's standard error. ``attrs["pointwise"]``
        has each fit's terms.

    Raises
    ------
    InputError
        If the fits have other values, or censor or round them differently.

    See Also
    --------
    compare_distributions

    Examples
    --------
    >>> list(bev.compare_fits({"stationary": idata, "trend": trend}).index)
    ['stationary', 'trend']
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("give the fits as a dict by name")
    scores = {}
    seen: dict[str, Array] = {}
    for name, fit in fits.items():
        try:
            scores[name], seen[name] = _scores_of(fit, cluster)
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
        first = next(iter(seen))
        if seen[name].shape != seen[first].shape or not np.allclose(
            seen[name], seen[first], 1e-6, 0
        ):
            raise InputError(
                f"{first} and {name} are fits to different observations, so their densities cannot "
                "be compared. Give both the same values, censoring and resolution; "
                "censor_below=-np.inf keeps low values from being censored by default"
            )
    if len(set(map(len, scores.values()))) > 1:
        raise InputError("the fits group their values into different terms: give cluster=")
    table = ranked(scores)
    table.attrs["pointwise"] = {name: each.tolist() for name, each in scores.items()}
    return table


def _scores_of(fit: Any, cluster: Any) -> tuple[Array, Array]:
    """Return the terms, and rows of each observation's bounds, in which two fits must agree."""
    tree, model = (
        fit
        if isinstance(fit, tuple)
        else (fit, None)
        if isinstance(fit, xr.DataTree)
        else (None, fit)
    )
    if model is None:
        return _of_own_fit(tree, cluster)
    from bayesev.modeling.check.left_out import scores_of

    scores, (values, widths) = scores_of(tree, model, cluster)
    return scores, np.array([values, values + widths])


def _of_own_fit(tree: Any, cluster: Any) -> tuple[Array, Array]:
    about = describe(tree)
    if about.family != "gev" or about.kind != "blocks" or about.region or about.populations:
        raise InputError("give a result of fit_gev, or a pair of draws and their model")
    if cluster is not None:
        raise InputError("fit_gev has one value for each block, and so takes no cluster")
    if any(note.code in ("level_prior", "parameter_prior") for note in about.notes):
        raise InputError("the tree does not hold its further priors, so it cannot be refitted")
    fit = find_gev(tree)
    data = fit.observations
    data = data if data.years is None else data.take(np.argsort(data.years, kind="stable"))
    if len(data) > MAX_VALUES:
        raise InputError(f"fits can be compared for up to {MAX_VALUES:,} values")
    if (fitted := fit_family(FAMILIES["gev"]._replace(prior=fit.prior), data, about.terms)) is None:
        raise InputError("its posterior is too irregular to be refitted")
    levels = data.thresholds.one_by_one().levels
    lower, upper = data.intervals()
    bounds = data.shown(np.array([np.r_[lower, levels - np.inf], np.r_[upper, levels]]))
    return fitted.left_out(), np.sort(bounds, axis=0)
