"""`fit_gev`: from a user's values to a result tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesev.extremes.model import read_study
from bayesev.extremes.priors import Bounds, PriorLike, shape_prior
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.solution import solve
from bayesev.extremes.writing import as_tree
from bayesev.results import tree as trees
from bayesev.results.notes import warn


def fit_gev(
    y: Any,
    prior: PriorLike = "reference",
    xi_bounds: Bounds | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    minima: bool = False,
    censor_below: float | str | None = None,
    below: Mapping[float, Any] | None = None,
    *,
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    resolution: float | None = None,
    floor: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, Any] | None = None,
    suspects: Suspects = "refuse",
    log_likelihood: bool = False,
) -> xr.DataTree:
    """Draw from the GEV posterior under a prior g(xi) / tau, with no MCMC.

    mu is the location, tau the scale and xi the shape; xi > 0 is a heavy tail. A steady record is
    integrated exactly. Covariates, bounds and priors on levels take importance sampling.

    Parameters
    ----------
    y : one-dimensional array-like, Record or DataFrame
        One extreme for each block, usually a year. NaNs are missing blocks. A DataFrame gives
        each block's `lower` and `upper` bound, either of which may be infinite.
    prior, xi_bounds
        See `shape_prior`.
    draws, chains : int
        The draws are independent; chains only give them the shape that ArviZ expects.
    random_seed : int or numpy.random.Generator, optional
    minima : bool
        The values are block minima. Results stay in their units and direction, and xi > 0 is a
        heavy lower tail.
    censor_below : float or "auto", optional
        Values under this level count only as being under it. "auto" takes the level from the
        multiple Grubbs-Beck test, and is the default for USGS peak flows; -inf turns that off.
    below : dict, optional
        ``{level: blocks}``: further blocks, known only to have stayed under a level. The
        historical floods that passed it belong among the values. With covariates, list the years.
    location, scale, proportional : dict or DataFrame, optional
        Covariates that shift mu, change log tau, or multiply the whole value. Each has a row for
        each block, or is a Series that is joined to y by year. `mu` and `tau` hold at their means.
    resolution : float, optional
        Each value was rounded to this step.
    floor : float, optional
        The least possible value. It is 0 for flows and rain known by their units, and for minima
        that tie at 0; -inf turns that off.
    level_prior : dict, optional
        ``{period: law}``: a SciPy law for that return level, at any covariates' means.
    censor_above, above
        As `censor_below` and `below`, for minima.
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
    ImproperPosteriorError
        If the sampler cannot vouch for its draws.

    Warns
    -----
    BayesevWarning
        If the record trends, one value moves the answer far, tied lowest values had to be
        censored, or the GEV does not fit.

    See Also
    --------
    return_level, report, fit_peaks, fit_gev_region, gev_model

    Examples
    --------
    >>> idata = bev.fit_gev(port_pirie, random_seed=1)
    >>> round(float(bev.return_level(idata, 100).median()), 1)
    4.7
    """
    shape = trees.sample_shape(chains, draws)
    censoring = censor_below, below, censor_above, above
    frames = {"location": location, "scale": scale, "proportional": proportional}
    study = read_study(y, minima, censoring, frames, resolution, floor, level_prior)
    if log_likelihood:
        trees.require_pointwise_size(chains * draws * study.observations.blocks)
    chosen, rng = shape_prior(prior, xi_bounds), np.random.default_rng(random_seed)
    found = solve(study, chosen, suspects, chains * draws, rng)
    warn(found.notes)
    return as_tree(found, shape, log_likelihood)
