"""`gev_mle`: from a user's values to their maximum-likelihood estimate."""

from contextlib import suppress
from typing import Unpack

import numpy as np

from bayesev.extremes.exact.nodes import make_nodes
from bayesev.extremes.law import Law, pointwise_loglik
from bayesev.extremes.mle import GEVEstimate, estimate
from bayesev.extremes.model import Model
from bayesev.extremes.options import BLOCKS, MLE, FitOptions, RecordLike, takes_options
from bayesev.extremes.posterior import posterior
from bayesev.extremes.prepare import prepare
from bayesev.extremes.priors import shape_prior
from bayesev.results.notes import warn
from bayesev.utils.errors import NoMLEError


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
    data, notes = prepare(y, options, model, "blocks")[:2]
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
