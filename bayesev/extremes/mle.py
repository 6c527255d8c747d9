"""The maximum-likelihood estimate, and the observed information."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesev.arrays import Array
from bayesev.errors import NoMLEError
from bayesev.extremes.exact import maximum
from bayesev.extremes.exact.nodes import POINT, Nodes, make_nodes
from bayesev.extremes.observations import make_record

_WHY_NONE = {
    maximum.RISES_TO_BOUND: "it rises all the way to xi = -1, below which it is unbounded",
    maximum.RISES_TO_SPIKE: "it rises with xi, into a spike on the mildest value",
    maximum.RISES_BOTH_WAYS: "it rises both towards xi = -1 and into a spike on the mildest value",
}


@dataclass(frozen=True)
class GEVEstimate:
    """A maximum-likelihood estimate; `cov` is the inverse observed information of (mu, tau, xi)."""

    mu: float
    tau: float
    xi: float
    loglik: float
    cov: Array

    @property
    def se(self) -> Array:
        """Standard errors of (mu, tau, xi). They have their usual meaning only for xi > -1/2."""
        return np.sqrt(self.cov.diagonal())


def gev_mle(
    y: Any,
    *,
    minima: bool = False,
    censor_below: float | None = None,
    below: Mapping[float, int] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, int] | None = None,
) -> GEVEstimate:
    """The highest interior local maximum of the GEV likelihood. xi > 0 is a heavy tail.

    The arguments are those of `fit_gev`. The search covers every xi > -1 and needs no start.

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
    record = make_record(y, minima, censor_below, below, censor_above, above)
    return estimate(make_nodes(*record.weighted), record.sign)


def estimate(nodes: Nodes, sign: int = 1) -> GEVEstimate:
    n, out = nodes.array[POINT].sum(), np.empty((8, 3))
    place = np.empty(nodes.array.shape[1])
    status, mu, tau, xi, loglik = maximum.maximize(nodes.array, n, place, out)
    if status != maximum.FOUND:
        raise NoMLEError(f"the likelihood has no interior maximum: {_WHY_NONE[status]}")
    tau *= nodes.span
    units = np.array([sign * tau, tau, 1.0])
    return GEVEstimate(
        sign * (nodes.origin + nodes.span * mu),
        tau,
        xi,
        float(loglik - n * np.log(nodes.span)),
        out[4:7] * units * units[:, None],
    )


def score_and_information(nodes: Nodes, mu: float, tau: float, xi: float) -> tuple[Array, Array]:
    """The log-likelihood's gradient and minus its Hessian; NaN where the data are impossible."""
    out, units = np.empty((8, 3)), np.array([tau, tau, 1.0])
    mu, scale = (mu - nodes.origin) / nodes.span, tau / nodes.span
    if tau <= 0 or maximum.derivatives(nodes.array, mu, scale, float(xi), out) == -np.inf:
        out[:] = np.nan
    return out[0] / units, out[1:4] / units / units[:, None]
