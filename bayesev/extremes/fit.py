"""`fit_gev`: from a user's values to a result tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesev.extremes.inputs import read_observations
from bayesev.extremes.model import specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.seasons import with_seasons_tested
from bayesev.extremes.solution import solve
from bayesev.extremes.trend_beside import told_with_trend
from bayesev.extremes.writing import as_tree, replicated
from bayesev.results import tree as trees
from bayesev.results.notes import warn
from bayesev.utils.errors import InputError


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
    offset: Any = None,
    resolution: float | None = None,
    floor: float | None = None,
    cap: float | None = None,
    block: str | None = None,
    level_prior: Mapping[float, Any] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, Any] | None = None,
    historical: Any = None,
    leave_out: Any = None,
    suspects: Suspects = "refuse",
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
) -> xr.DataTree:
    """Draw from the GEV posterior under a prior g(xi) / tau, with no MCMC.

    mu is the location, tau the scale and xi the shape; xi > 0 is a heavy tail. A stationary record
    is integrated exactly. Covariates, bounds and priors on levels take importance sampling.

    Parameters
    ----------
    y : one-dimensional array-like, Record, table or path
        One extreme for each block, usually a year. NaNs are missing blocks. A table or a file is
        read as by `read_record`, and may hold a dated series, or each block's `lower` and `upper`
        bound, either of which may be infinite.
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
        historical floods that passed it belong among the values, or in `historical`. With
        covariates, list the years.
    location, scale, proportional : str, list of str, dict or DataFrame, optional
        Covariates that shift mu, change log tau, or multiply the whole value. A name is "year" or a
        column of the record. Values have a row for each block, or are a Series that is joined to y
        by its labels or by year. `mu` and `tau` hold at the covariates' means.
    offset : optional
        Covariates, given in the same ways, that shift the values with a slope of 1, as mean sea
        level does. They must be in the units of y.
    resolution : float, optional
        Each value was rounded to this step.
    floor : float, optional
        The least possible value. It is 0 for flows and rain known by their units, and for minima
        that tie at 0; -inf turns that off.
    cap, block
        As in `read_record`: a value that the true ones may have passed; and what an undated value
        is the extreme of, or "month" for monthly extremes.
    level_prior : dict, optional
        ``{period: distribution}``: a SciPy, PreliZ or PyMC distribution for that return level, at
        any covariates' means.
    censor_above, above
        As `censor_below` and `below`, for minima.
    historical : Series, DataFrame or path, optional
        Floods from before the gauge, by year, exact or with `lower` and `upper`.
    leave_out : int or list of int, optional
        Years to leave out, such as that of an event to attribute.
    suspects : {"refuse", "keep", "drop"}
        What becomes of a few implausible values, such as 9999.
    log_likelihood : bool
        Add the pointwise log-likelihood and the log prior, for `arviz.loo` and `psense_summary`.
    posterior_predictive : bool
        Add those and a replica of the record for each draw, for `arviz.plot_ppc_dist` and
        `plot_loo_pit`. Replicas are neither censored nor rounded.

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
        For implausible values, or a top value that repeats, unless `suspects` says what to do.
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
    parts = {"location": location, "scale": scale, "proportional": proportional, "offset": offset}
    observations = read_observations(
        y,
        minima,
        parts=parts,
        censor_below=censor_below,
        censor_above=censor_above,
        below=below,
        above=above,
        historical=historical,
        floor=floor,
        cap=cap,
        block=block,
        resolution=resolution,
        leave_out=leave_out,
    )
    if log_likelihood or posterior_predictive:
        trees.require_pointwise_size(chains * draws * observations.blocks)
        if observations.kind != "blocks":
            raise InputError(
                "log_likelihood is for one extreme a block, whose terms are independent"
            )
    model = specify(prior, xi_bounds, parts, level_prior, minima)
    rng = np.random.default_rng(random_seed)
    solution = solve(observations, model, suspects, chains * draws, rng)
    solution = solution._replace(notes=told_with_trend(solution.notes, solution.data, model.prior))
    warn(solution.notes)
    replicas = (
        {"posterior_predictive": replicated(solution, shape, rng)} if posterior_predictive else {}
    )
    tree = as_tree(solution, shape, log_likelihood or posterior_predictive, others=replicas)
    return with_seasons_tested(tree)
