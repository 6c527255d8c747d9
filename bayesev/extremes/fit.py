"""`fit_gev`: from a user's values to a result tree."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesev.errors import BayesevWarning, NoMLEError
from bayesev.extremes import mle, notes
from bayesev.extremes.exact.posterior import Posterior, exact_posterior
from bayesev.extremes.observations import make_record
from bayesev.extremes.priors import (
    LOG_ZERO,
    NAMED,
    Bounds,
    PriorLike,
    ShapePrior,
    shape_prior,
    to_eta,
)
from bayesev.results import tree as trees

PARAMETERS = ("mu", "tau", "xi")


def fit_gev(
    y: Any,
    prior: PriorLike = "reference",
    xi_bounds: Bounds | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    minima: bool = False,
    censor_below: float | None = None,
    below: Mapping[float, int] | None = None,
    *,
    censor_above: float | None = None,
    above: Mapping[float, int] | None = None,
    log_likelihood: bool = False,
) -> xr.DataTree:
    """Draw independently from the exact GEV posterior under a prior g(xi) / tau.

    mu is the location, tau the scale and xi the shape; xi > 0 is a heavy tail.

    Parameters
    ----------
    y : one-dimensional array-like
        One extreme for each block, usually a year. NaNs are missing blocks.
    prior, xi_bounds
        See `shape_prior`.
    draws, chains : int
        The draws are independent; chains only give them the shape that ArviZ expects.
    random_seed : int or numpy.random.Generator, optional
    minima : bool
        The values are block minima. Results stay in their units and direction, and xi > 0 is a
        heavy lower tail.
    censor_below : float, optional
        Values under this level count only as being under it.
    below : dict, optional
        ``{level: blocks}``: further blocks, known only to have stayed under a level. The
        historical floods that passed it belong among the values.
    censor_above, above
        The same two for minima.
    log_likelihood : bool
        Add the pointwise log-likelihood, for `arviz.loo`.

    Returns
    -------
    xarray.DataTree
        With the groups `posterior`, `sample_stats`, `observed_data` and, if the MLE exists,
        `laplace`; and the attributes `log_evidence` and `notes`.

    Raises
    ------
    InputError
        For text, infinities, more than one dimension, or fewer than four distinct values.

    Warns
    -----
    BayesevWarning
        If tied lowest values had to be censored, or the GEV does not fit.

    Examples
    --------
    >>> idata = bev.fit_gev(port_pirie, random_seed=1)
    >>> round(float(bev.return_level(idata, 100).median()), 1)
    4.7
    """
    shape = trees.sample_shape(chains, draws)
    record = make_record(y, minima, censor_below, below, censor_above, above)
    if log_likelihood:
        trees.require_pointwise_size(chains * draws * (len(record.values) + record.blocks.sum()))
    posterior = exact_posterior(record, shape_prior(prior, xi_bounds))
    *parameters, lp = posterior.draw(chains * draws, np.random.default_rng(random_seed))
    groups = {
        "posterior": trees.draws_group(dict(zip(PARAMETERS, parameters)), shape),
        "sample_stats": trees.draws_group({"lp": lp}, shape),
        **posterior.record.groups(),
    }
    alarms = notes.alarms(record, posterior)
    for alarm in alarms:
        warnings.warn(alarm, BayesevWarning, stacklevel=2)
    attrs = _attributes(posterior) | {"notes": "\n".join(alarms + notes.remarks(record))}
    if getattr(y, "name", None) is not None:
        attrs["variable"] = str(y.name)
    try:
        groups["laplace"] = _laplace(posterior)
    except NoMLEError as error:
        attrs["no_laplace"] = str(error)
    if not _is_named(posterior.prior):
        eta, log_density = posterior.prior.table
        table = {"prior_eta": ("knot", eta), "prior_log_density": ("knot", log_density)}
        groups["constant_data"] = groups.get("constant_data", xr.Dataset()).assign(table)
    if log_likelihood:
        terms = posterior.record.pointwise_loglik(*(p.reshape(shape) for p in parameters))
        dims = (*trees.SAMPLE_DIMS, "any_block" if len(record.levels) else "block")
        coords = {**groups["posterior"].coords, **groups["observed_data"].coords}
        pointwise = xr.Dataset({"y": (dims, terms)}, {d: coords[d] for d in dims if d in coords})
        groups["log_likelihood"] = pointwise
    return trees.build(groups, **attrs)


def _attributes(posterior: Posterior) -> dict[str, Any]:
    return {
        "family": "gev",
        "minima": int(posterior.record.sign < 0),
        "n_missing": posterior.record.missing,
        "prior": posterior.prior.name,
        "xi_lower": posterior.prior.lower,
        "xi_upper": min(posterior.prior.upper, posterior.xi_cut),
        "log_evidence": posterior.log_evidence,
        "log_evidence_error": posterior.error,
        "irregular_mass": posterior.xi_cdf(-0.5),
    }


def _laplace(posterior: Posterior) -> xr.Dataset:
    best = mle.estimate(posterior.nodes, posterior.record.sign)
    log_peak = best.loglik + _log_g(posterior.prior.table, best.xi) - np.log(best.tau)
    mean = np.array([best.mu, best.tau, best.xi])
    return trees.laplace_group(
        PARAMETERS, mean, best.cov, center="mle", space="natural", log_peak=float(log_peak)
    )


def _is_named(prior: ShapePrior) -> bool:
    return prior.name in NAMED and NAMED[prior.name].formula is prior.formula


def _log_g(table: Any, xi: Any) -> Any:
    eta = to_eta(np.maximum(xi, -1.5))
    values = np.interp(eta, table[0], table[1], LOG_ZERO, LOG_ZERO)
    return np.where(values > LOG_ZERO / 2, values - eta - np.log(2), -np.inf)


def stored_log_g(tree: xr.DataTree, xi: Any) -> Any:
    """log g of an exact fit's prior, from its tree alone."""
    bounds = tree.attrs["xi_lower"], tree.attrs["xi_upper"]
    if trees.constant(tree, "prior_eta") is None:
        table: Any = NAMED[tree.attrs["prior"]].table
    else:
        table = [
            tree["constant_data"][name].to_numpy() for name in ("prior_eta", "prior_log_density")
        ]
    return np.where((xi > bounds[0]) & (xi < bounds[1]), _log_g(table, xi), -np.inf)
