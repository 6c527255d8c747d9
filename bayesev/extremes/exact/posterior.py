"""The exact posterior of one record, on arrays."""

from dataclasses import dataclass

import numpy as np

from bayesev.arrays import Array
from bayesev.errors import ImproperPosteriorError, InputError
from bayesev.extremes.exact import table
from bayesev.extremes.exact.nodes import Nodes, make_nodes
from bayesev.extremes.observations import Record
from bayesev.extremes.priors import ShapePrior, to_eta, to_xi

MAX_ERROR = 5e-3


@dataclass(frozen=True)
class Posterior:
    record: Record  # as fitted: with its ties censored, if they had to be
    prior: ShapePrior
    nodes: Nodes
    n: float
    buffers: table.Buffers
    rows: int
    cells: int
    log_evidence: float
    error: float
    xi_cut: float  # where the table stops short of the spike that ties cause, or infinity
    edge: float  # the density at the table's upper end, as a share of the peak's

    def xi_cdf(self, xi: float) -> float:
        return float(table.cdf(self.buffers.cells, self.cells, to_eta(xi)))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
        """Independent mu, tau and xi in the user's direction, and log(prior x likelihood)."""
        draws = np.empty((5, size))
        rng.random(out=draws[0])
        rng.standard_normal(out=draws[1])
        rng.standard_gamma(self.n, out=draws[2])
        table.transport(self.buffers, self.rows, self.cells, self.n, draws)
        mu, tau = in_units(draws[2], draws[1], self.nodes.origin, self.nodes.span)
        log_density = draws[3] + (self.log_evidence - 2 * np.log(self.nodes.span))
        return self.record.sign * mu, tau, draws[0], log_density


def in_units(
    mu: Array, log_tau: Array, origin: Array | float, span: Array | float
) -> tuple[Array, Array]:
    """Both stay finite and tau positive, so that levels can overflow but not become NaN."""
    with np.errstate(over="ignore"):
        mu = np.clip(origin + span * mu, -1e300, 1e300)
    return mu, np.exp(np.clip(log_tau + np.log(span), -700, 690))


def exact_posterior(record: Record, prior: ShapePrior) -> Posterior:
    """Tabulate the posterior, censoring tied lowest values if they leave it improper."""
    values, as_point, as_level = record.weighted
    n, nodes = float(as_point.sum()), make_nodes(values, as_point, as_level)
    # The likelihood's own tail in xi falls as a power, by one more without a point at the origin.
    if prior.tail_index > n - 3.01 + (as_point[0] == 0):
        raise ImproperPosteriorError(
            f"g grows like xi^{prior.tail_index:.2g}, too fast for {n:g} values to give a proper "
            "posterior: bound xi above with xi_bounds"
        )
    spike = table.spike(n, as_point[0])
    buffers = table.make_buffers(nodes.array.shape[1], prior.table)
    rows, cells, log_evidence, error, edge = table.tabulate(
        nodes.array, n, spike, prior.table, buffers
    )
    tied = spike <= prior.table[0, -1] + 1e-9
    if tied and edge >= table.VALLEY:
        return exact_posterior(record.with_ties_censored(), prior)
    if not error < MAX_ERROR or (prior.upper == np.inf and edge >= table.VALLEY):
        raise InputError(
            "the posterior is too irregular to tabulate: look for codes or outliers among the "
            "values, or bound xi with xi_bounds"
        )
    log_evidence -= (n - 1) * np.log(nodes.span)
    cut = float(to_xi(buffers.rows[rows - 1, 0])) if tied else np.inf
    return Posterior(
        record, prior, nodes, n, buffers, rows, cells, float(log_evidence), error, cut, edge
    )
