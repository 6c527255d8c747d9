"""The maximum-likelihood estimate, and the observed information."""

from dataclasses import dataclass

import numpy as np

from bayesev.extremes.exact import maximum
from bayesev.extremes.exact.nodes import POINT, Nodes
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array
from bayesev.utils.errors import NoMLEError

_WHY_NONE = {
    maximum.RISES_TO_BOUND: "it rises all the way to xi = -1, below which it is unbounded",
    maximum.RISES_TO_SPIKE: "it rises with xi, into a spike on the least extreme value",
    maximum.RISES_BOTH_WAYS: "it rises both towards xi = -1 and into a spike at large xi",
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


def estimate(nodes: Nodes, direction: Direction = Direction.MAXIMA) -> GEVEstimate:
    """Return the MLE in the user's units and direction, or raise NoMLEError."""
    n = nodes.array[POINT].sum()
    out = np.empty(maximum.OUT)
    place = np.empty(nodes.array.shape[1])
    status, mu, tau, xi, loglik = maximum.maximize(nodes.array, n, place, out)
    if status != maximum.FOUND:
        raise NoMLEError(f"the likelihood has no interior maximum: {_WHY_NONE[status]}")
    tau *= nodes.span
    units = np.array([direction.mirror(tau), tau, 1.0])
    return GEVEstimate(
        direction.mirror(nodes.origin + nodes.span * mu),
        tau,
        xi,
        float(loglik - n * np.log(nodes.span)),
        out[maximum.COVARIANCE :][:3] * units * units[:, None],
    )


def score_and_information(nodes: Nodes, mu: float, tau: float, xi: float) -> tuple[Array, Array]:
    """Return the log-likelihood's gradient and minus its Hessian; NaN outside the support."""
    out = np.empty(maximum.OUT)
    units = np.array([tau, tau, 1.0])
    mu = (mu - nodes.origin) / nodes.span
    scale = tau / nodes.span
    if tau <= 0 or maximum.derivatives(nodes.array, mu, scale, float(xi), out) == -np.inf:
        out[:] = np.nan
    return out[maximum.GRADIENT] / units, out[maximum.INFORMATION :][:3] / units / units[:, None]
