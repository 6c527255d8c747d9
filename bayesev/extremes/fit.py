"""`fit_gev`: from a user's values to a result tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesev.arrays import Array
from bayesev.errors import InputError, NoMLEError
from bayesev.extremes import mle
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.observations import Observations
from bayesev.extremes.priors import NAMED, Bounds, PriorLike, is_named, shape_prior, tabled_log_g
from bayesev.extremes.result import GEVFit, constants_of, description_of
from bayesev.extremes.screening.policy import Screened, screen
from bayesev.extremes.screening.suspects import Suspects
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.results.description import Evidence
from bayesev.results.notes import warn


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
    suspects: Suspects = "refuse",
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
    suspects : {"refuse", "keep", "drop"}
        What becomes of a few values that cannot belong with the rest, such as 9999.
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
    SuspectValuesError
        For values that cannot belong, unless `suspects` says what to do.

    Warns
    -----
    BayesevWarning
        If the record trends, one value moves the answer far, tied lowest values had to be
        censored, or the GEV does not fit.

    Examples
    --------
    >>> idata = bev.fit_gev(port_pirie, random_seed=1)
    >>> round(float(bev.return_level(idata, 100).median()), 1)
    4.7
    """
    shape = trees.sample_shape(chains, draws)
    given = read_observations(y, minima, censor_below, below, censor_above, above)
    if log_likelihood:
        trees.require_pointwise_size(chains * draws * given.blocks)
    screened = screen(given, shape_prior(prior, xi_bounds), suspects)
    warn(screened.notes)
    data, posterior = screened.observations, screened.posterior
    mu, tau, xi, lp = posterior.draw(chains * draws, np.random.default_rng(random_seed))
    groups = {
        "posterior": trees.draws_group(dict(zip(PARAMETERS, (data.shown(mu), tau, xi))), shape),
        "sample_stats": trees.draws_group({"lp": lp}, shape),
        **_data_groups(screened),
    }
    if log_likelihood:
        groups["log_likelihood"] = _pointwise(data, [mu, tau, xi], shape)
    no_laplace = None
    try:
        groups["laplace"] = _laplace(screened)
    except NoMLEError as error:
        no_laplace = str(error)
    description = description_of(
        screened,
        posterior.xi_upper,
        method="exact",
        evidence=Evidence(posterior.log_evidence, posterior.summary.error),
        irregular_mass=posterior.xi_cdf(-0.5),
        no_laplace=no_laplace,
    )
    return storage.build(groups, description)


def _data_groups(screened: Screened) -> dict[str, xr.Dataset]:
    data, prior = screened.observations, screened.posterior.prior
    coords = None if data.labels is None else {"block": data.labels}
    groups = {"observed_data": xr.Dataset({"y": ("block", data.shown(data.values))}, coords)}
    constants = constants_of(data)
    if not is_named(prior):
        eta, log_density = prior.table
        constants |= {"prior_eta": ("knot", eta), "prior_log_density": ("knot", log_density)}
    if constants:
        groups["constant_data"] = xr.Dataset(constants, None if data.exact.all() else coords)
    return groups


def _pointwise(data: Observations, draws: list[Array], shape: tuple[int, int]) -> xr.Dataset:
    terms = data.pointwise_loglik(*(values.reshape(shape) for values in draws))
    dim = "any_block" if len(data.watched.levels) else "block"
    group = trees.draws_group({}, shape).assign(y=((*trees.SAMPLE_DIMS, dim), terms))
    labelled = dim == "block" and data.labels is not None
    return group.assign_coords(block=data.labels) if labelled else group


def _laplace(screened: Screened) -> xr.Dataset:
    posterior = screened.posterior
    best = mle.estimate(posterior.nodes, screened.observations.direction)
    log_peak = best.loglik + tabled_log_g(posterior.prior.table, best.xi) - np.log(best.tau)
    mean = np.array([best.mu, best.tau, best.xi])
    return trees.laplace_group(
        PARAMETERS, mean, best.cov, center="mle", space="natural", log_peak=float(log_peak)
    )


def stored_log_g(fit: GEVFit, xi: Any) -> Any:
    """log g of an exact fit's prior, from its tree alone."""
    assert fit.about.prior is not None
    name, lower, upper = fit.about.prior
    table: Any = [trees.constant(fit.tree, key) for key in ("prior_eta", "prior_log_density")]
    if table[0] is None:
        if name not in NAMED:
            raise InputError("this needs the tree's constant_data, which holds its prior")
        table = NAMED[name].table
    return np.where((xi > lower) & (xi < upper), tabled_log_g(table, xi), -np.inf)
