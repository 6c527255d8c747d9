"""`gev_mle`: from a user's values to their maximum-likelihood estimate."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bayesev.data.observations import Observations
from bayesev.extremes.design import rough_fit
from bayesev.extremes.exact.nodes import make_nodes
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.law import Law, pointwise_loglik
from bayesev.extremes.mle import GEVEstimate, estimate
from bayesev.extremes.priors import shape_prior
from bayesev.extremes.sampled import posterior as sampling
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening.policy import screen_posterior, screen_record, screen_ties
from bayesev.extremes.screening.suspects import Suspects
from bayesev.results.notes import warn
from bayesev.utils.errors import NoMLEError


def gev_mle(
    y: Any,
    *,
    minima: bool = False,
    censor_below: float | str | None = None,
    below: Mapping[float, int] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, int] | None = None,
    floor: float | None = None,
    suspects: Suspects = "refuse",
) -> GEVEstimate:
    """The highest interior local maximum of the GEV likelihood. xi > 0 is a heavy tail.

    The arguments, and what becomes of suspects and ties, are as in `fit_gev`. The search covers
    every xi > -1 and needs no start.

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
    observations = read_observations(
        y,
        minima,
        censor_below=censor_below,
        censor_above=censor_above,
        below=below,
        above=above,
        floor=floor,
    )
    prior = shape_prior()
    data, notes = screen_record(observations, prior, suspects)
    if not data.fits_the_table:
        warn(notes)
        return _from_draws(*screen_ties(data, prior))
    # The posterior's table takes longer than the search, and has no say in most records.
    if data.weighted.as_point[0] < 2:
        with suppress(NoMLEError):
            if (best := estimate(make_nodes(*data.weighted), data.direction)).xi > -0.5:
                warn(notes)
                return best
    screened = screen_posterior(data, notes, prior)
    best = estimate(screened.posterior.nodes, data.direction)
    warn(screened.notes)
    return best


def _from_draws(data: Observations, xi_upper: float) -> GEVEstimate:
    """Find the MLE from posterior draws, for data that the exact table cannot take."""
    target = Target(data, {}, shape_prior(), xi_upper)
    draws = sampling.draw(target, rough_fit(data, {}), 500, np.random.default_rng(0))
    q = sampling.laplace(target, draws)
    best = target.shown(q.mean[:, None])
    matrix = target.to_user[0]
    loglik = pointwise_loglik(data, Law.of(best[:, None], data)).sum()
    return GEVEstimate(best[0, 0], best[1, 0], best[2, 0], float(loglik), matrix @ q.cov @ matrix.T)
