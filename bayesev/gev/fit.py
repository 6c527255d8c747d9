"""The fits of one record: `fit_gev`, `fit_peaks`, `fit_largest` and `gev_mle`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Unpack

import numpy as np
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Kind, Peaks
from bayesev.core.errors import NoMLEError
from bayesev.core.notes import warn
from bayesev.core.threads import one_thread
from bayesev.data.observations import Observations
from bayesev.gev.cautions import told_with_trend, two_populations
from bayesev.gev.events import Candidates
from bayesev.gev.exact.maximum import GEVEstimate, estimate
from bayesev.gev.exact.nodes import make_nodes
from bayesev.gev.law import Law, pointwise_loglik
from bayesev.gev.options import BLOCKS, LARGEST, MLE, PEAKS, FitOptions, RecordLike, takes_options
from bayesev.gev.posterior import OWN_DRAWS, Model, Posterior, Sample, posterior, specify
from bayesev.gev.prepare import Prepared, prepare
from bayesev.gev.priors import shape_prior
from bayesev.gev.writing import Solution, as_tree, replicated
from bayesev.inference.gaussian import Gaussian


@takes_options(
    BLOCKS, by_position="prior xi_bounds draws chains random_seed minima censor_below below"
)
def fit_gev(y: RecordLike, *by_position: object, **options: Unpack[FitOptions]) -> xr.DataTree:
    """Draw from the GEV posterior under a prior g(xi) / tau, with no MCMC.

    mu is the location, tau the scale and xi the shape; xi > 0 is a heavy tail. A stationary record
    is integrated exactly. Covariates, bounds and priors on levels take importance sampling.

    Parameters
    ----------
    y : one-dimensional array-like, Record, table or path
        One extreme for each block, usually a year. NaNs are missing blocks. A table or a file is
        read as by `read_record`, and may hold a dated series, or each block's `lower` and `upper`
        bound, either of which may be infinite.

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
    return _fit(y, options, "blocks")


@takes_options(PEAKS, by_position="threshold window")
def fit_peaks(
    series: RecordLike, *by_position: object, **options: Unpack[FitOptions]
) -> xr.DataTree:
    """Draw the annual maximum's mu, tau and xi, from the peaks over a threshold.

    This is the point process model. The prior is g(xi) / (tau sigma), where sigma is the Pareto
    scale at the threshold. Return levels keep their meaning, a chance of 1 / period in a year; none
    exists under the threshold.

    Without `threshold` or `per_year`, seven candidates are averaged by how well each fits and
    predicts, so the intervals include the doubt about the threshold. The fit is tested against the
    record's annual extremes. It uses no more peaks than they support, down to the annual extremes
    alone, and its notes say what it used.

    Parameters
    ----------
    series : Series, DataArray, Record, table, path or array-like
        A dated series, the result of `find_peaks`, or a list of events with `years`. Covariates are
        by year: each is a Series by year, or a column of the record, whose yearly means are taken.

    Returns
    -------
    xarray.DataTree
        As from `fit_gev`. The group `thresholds` has each candidate's `weight` and number of
        `peaks`, and `sample_stats` has each draw's `threshold`. If the annual extremes alone were
        used, every weight is 0 and every threshold NaN.

    Raises
    ------
    InputError
        If the annual extremes clearly contradict a given threshold or run length.

    See Also
    --------
    find_peaks, return_level, fit_largest

    References
    ----------
    Northrop, Attalides and Jonathan (2017), Cross-validatory extreme value threshold selection
    and uncertainty with application to ocean storm severity, Applied Statistics 66.

    Examples
    --------
    >>> idata = bev.fit_peaks(daily, random_seed=1)
    >>> round(float(bev.return_level(idata, 10).median()))
    8
    """
    return _fit(series, options, "peaks")


@takes_options(LARGEST, by_position="largest")
def fit_largest(
    table: RecordLike, *by_position: object, **options: Unpack[FitOptions]
) -> xr.DataTree:
    """Draw the block maximum's mu, tau and xi, from several of each block's largest events.

    The fit is tested against the record's annual extremes. It uses no more events of each block
    than they support, down to those extremes alone, and its notes say what it used. Dropping a
    suspect value drops its block.

    Parameters
    ----------
    table : DataFrame, two-dimensional array, Series, Record or path
        A row for each block, from its largest value down, as from ``block_maxima(largest=r)``.
        A row may end in NaNs. Columns of dates are checked for storms that come twice. A Series
        lists the events by date or by year, or is a whole series from which to take them.

    See Also
    --------
    block_maxima, fit_peaks

    References
    ----------
    Smith (1986), Extreme value theory based on the r largest annual events, J. Hydrology 86.

    Examples
    --------
    >>> idata = bev.fit_largest(bev.block_maxima(daily[:"2009"], largest=5), random_seed=1)
    >>> round(float(bev.return_level(idata, 10).median()))
    8
    """
    return _fit(table, options, "largest")


def _fit(source: RecordLike, options: FitOptions, kind: Kind) -> xr.DataTree:
    """Prepare a record, draw from its posterior, and return the result."""
    shape = trees.sample_shape(options["chains"], options["draws"])
    count = shape[0] * shape[1]
    rng = np.random.default_rng(options["random_seed"])
    model = specify(options)
    prepared = prepare(source, options, model, kind)
    is_pointwise = options["log_likelihood"] or options["posterior_predictive"]
    if is_pointwise:
        trees.require_pointwise_size(count * prepared.observations.blocks)
    with one_thread():
        if prepared.candidates is None:
            solution = _solved(posterior(prepared.observations, model), count, rng)
        else:
            solution = _averaged(prepared.candidates, count, rng)
    notes = [
        *told_with_trend(prepared.notes, prepared.annual, model.prior),
        *solution.notes,
        *two_populations(prepared.observations, model.terms),
    ]
    warn(notes)
    replicas = replicated(solution, rng) if options["posterior_predictive"] else None
    return as_tree(prepared, solution._replace(notes=notes), shape, is_pointwise, replicas)


def _solved(fitted: Posterior, count: int, rng: np.random.Generator) -> Solution:
    sample = fitted.sample(count, rng)
    laplace = fitted.laplace(sample, rng)
    return Solution(fitted.observations, fitted, sample, laplace, fitted.notes(sample.draws))


def _averaged(candidates: Candidates, count: int, rng: np.random.Generator) -> Solution:
    """Draw from the posteriors at the thresholds, in proportion to their weights."""
    main = candidates.main
    chosen, samples = candidates.samples(count, rng)
    of_main = samples[int(candidates.weights.argmax())]
    log_evidence = np.full(len(candidates.weights), np.nan)
    draws = np.empty((len(of_main.draws), count))
    for k, sample in samples.items():
        assert sample.evidence is not None
        draws[:, chosen == k] = sample.draws[:, : np.sum(chosen == k)]
        log_evidence[k] = sample.evidence.log
    laplace = main.laplace(of_main, rng)
    mixed = of_main
    if len(candidates.weights) > 1 and main.is_exact:
        # The density would take as long as all the rest, so the check works it out.
        mixed = Sample(draws, None, None)
    elif len(candidates.weights) > 1:
        effective = min(sum(sample.effective or 0 for sample in samples.values()), count)
        log_density = partial(candidates.log_density, log_evidence=log_evidence)
        mixed = Sample(draws, log_density(draws), None, effective)
        laplace = _against_mixture(laplace, log_density, main.model.prior.fixed, rng)
    lowest = candidates.posteriors[0].observations
    return Solution(lowest, main, mixed, laplace, main.notes(of_main.draws), log_evidence, chosen)


def _against_mixture(
    laplace: xr.Dataset | str,
    log_density: Callable[[Array], Array],
    fixed_xi: float | None,
    rng: np.random.Generator,
) -> xr.Dataset | str:
    """Attach the mixture's density, against which one threshold's approximation is checked."""
    if isinstance(laplace, str):
        return laplace
    normal = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
    proposals = normal.mirrored_draws(OWN_DRAWS, rng)
    points = np.vstack([normal.mean, proposals]).T
    heights = log_density(points if fixed_xi is None else np.insert(points, 2, fixed_xi, axis=0))
    ratios = heights[1:] - normal.logpdf(proposals)
    laplace = laplace.assign(proposal_log_ratio=("proposal", ratios))
    return laplace.assign_attrs(log_peak=heights[0], skew_distance=np.nan)


@takes_options(BLOCKS, MLE)
def gev_mle(y: RecordLike, **options: Unpack[FitOptions]) -> GEVEstimate:
    """Find the highest interior local maximum of the GEV likelihood. xi > 0 is a heavy tail.

    `y`, and what becomes of suspects and ties, are as in `fit_gev`. The search covers every xi > -1
    and needs no start.

    Raises
    ------
    NoMLEError
        If there is no such maximum, as is common under 12 values. `fit_gev` still works then.

    Examples
    --------
    >>> estimate = bev.gev_mle(port_pirie)
    >>> round(estimate.mu, 3), round(estimate.tau, 3), round(estimate.xi, 3)
    (3.875, 0.198, -0.05)
    """
    model = Model(shape_prior("reference"))
    data, notes = prepare(y, options | {"persistence": False}, model, "blocks", censors=False)[:2]
    fitted = posterior(data, model)
    if not fitted.is_exact:
        rng = np.random.default_rng(0)
        if isinstance(laplace := fitted.laplace(fitted.sample(500, rng), rng), str):
            raise NoMLEError(laplace)
        best = laplace["mean"].to_numpy()
        loglik = pointwise_loglik(fitted.observations, Law.of(best[:, None, None], data)).sum()
        warn(notes)
        return GEVEstimate(best[0], best[1], best[2], float(loglik), laplace["cov"].to_numpy())
    # The posterior's table takes longer than the search, and has no say in most records.
    if data.weighted.as_point[0] < 2:
        with suppress(NoMLEError):
            if (found := estimate(make_nodes(*data.weighted), data.direction)).xi > -0.5:
                warn(notes)
                return found
    found = estimate(fitted.table.nodes, data.direction)
    warn([*notes, *fitted.notes()])
    return found


def refit(data: Observations, model: Model, shape: tuple[int, int]) -> xr.DataTree:
    """Fit screened observations, for an answer that stands beside another. It gives no warnings."""
    solution = _solved(posterior(data, model), shape[0] * shape[1], np.random.default_rng(0))
    tree = as_tree(
        Prepared(data, [], None),
        solution._replace(notes=list(data.metadata.notes)),
        shape,
        False,
        None,
    )
    if data.kind != "peaks":
        return tree
    threshold = data.shown(data.threshold)
    return storage.amend(tree, peaks=Peaks(threshold, threshold, data.years_observed, 0.0))
