"""The exact posterior of one record, on arrays and in the direction of maxima.

t is the log of the data's range on the Gumbel scale, lambda is -log F at the lowest level, and eta
= log1p(xi / 2). `rows.py` explains these coordinates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayesev.core.arrays import Array
from bayesev.core.errors import ImproperPosteriorError, InputError, option
from bayesev.data.observations import Weighted
from bayesev.gev import law
from bayesev.gev.exact import draws as drawing
from bayesev.gev.exact import table
from bayesev.gev.exact.cells import SMALL, noise
from bayesev.gev.exact.nodes import ANCHOR, Nodes, make_nodes
from bayesev.gev.exact.rows import ETA
from bayesev.gev.priors import ShapePrior, to_eta, to_xi

# Normal scores of xi and of t given xi, out to where the table ends. A sum over them reaches
# chances far below those that draws can resolve.
_SCORES = np.reshape(np.meshgrid(np.linspace(-6.25, 6.25, 36), np.linspace(-5, 5, 15)), (2, -1))
_WEIGHTS = np.exp(-(_SCORES**2).sum(axis=0) / 2) / np.exp(-(_SCORES**2).sum(axis=0) / 2).sum()
_UNIFORMS = ndtr(_SCORES[0])


@dataclass(frozen=True)
class ExactPosterior:
    """A tabulated posterior, which gives draws, marginals and the evidence."""

    prior: ShapePrior
    nodes: Nodes
    n: float  # points
    buffers: table.Buffers
    summary: table.Summary

    @property
    def log_evidence(self) -> float:
        power = self.n - 1 + self.nodes.array[ANCHOR, 0]
        return float(self.summary.log_evidence - power * np.log(self.nodes.span))

    @property
    def xi_upper(self) -> float:
        """Return the prior's bound, or where the table stops short of the spike that ties cause."""
        last = self.buffers.rows[self.summary.rows - 1, ETA]
        return float(to_xi(last)) if self.summary.cut else self.prior.upper

    def xi_cdf(self, xi: float) -> float:
        return float(table.cdf(self.buffers.cells, self.summary.cells, to_eta(xi)))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
        """Return independent draws of mu, tau and xi, and log(prior x likelihood) at each."""
        draws = np.empty((drawing.DRAW_ROWS, size))
        rng.random(out=draws[drawing.UNIFORM])
        rng.standard_normal(out=draws[drawing.NORMAL])
        rng.standard_gamma(self.n, out=draws[drawing.GAMMA])
        mu, tau, xi = self.transport(draws)
        scale = self.log_evidence - 2 * np.log(self.nodes.span)
        return mu, tau, xi, draws[drawing.LOG_DENSITY] + scale

    @cached_property
    def even_draws(self) -> tuple[Array, Array, Array]:
        """Return mu, tau and xi at some 500 fixed, evenly spread points."""
        return self.transport(noise(SMALL, self.n)[:, 2::4].copy())

    def predictive_tail(self, value: float, upper: bool) -> float:
        """Return the chance that one more block lies over the value (`upper`), or under it."""
        # lambda is Gamma(n), so F averages to (1 + exp(-u) / n)^-n with u at lambda's mean.
        with np.errstate(over="ignore"):
            log_f = -self.n * np.log1p(np.exp(-law.gumbel_variate(value, *self._grid)) / self.n)
        return float(_WEIGHTS @ (-np.expm1(log_f) if upper else np.exp(log_f)))

    @cached_property
    def _grid(self) -> tuple[Array, Array, Array]:
        """Return mu, tau and xi at the quadrature's scores, with lambda at its mean."""
        draws = np.empty((drawing.DRAW_ROWS, len(_WEIGHTS)))
        draws[drawing.UNIFORM] = _UNIFORMS
        draws[drawing.NORMAL] = _SCORES[1]
        draws[drawing.GAMMA] = self.n
        return self.transport(draws)

    def transport(self, draws: Array) -> tuple[Array, Array, Array]:
        """Turn rows of noise into mu, tau and xi in the data's units. `draws` is overwritten."""
        drawing.transport(self.buffers, self.summary.rows, self.summary.cells, self.n, draws)
        mu, tau = drawing.in_units(
            draws[drawing.MU], draws[drawing.LOG_TAU], self.nodes.origin, self.nodes.span
        )
        return mu, tau, draws[drawing.XI]


def tabulate(data: Weighted, prior: ShapePrior) -> ExactPosterior | None:
    """Return the posterior, or None if ties at the lowest value leave it improper."""
    n = float(data.as_point.sum())
    nodes = make_nodes(*data)
    # The likelihood's own tail in xi falls as a power, by one more without a point at the origin.
    if prior.tail_index > n - 3.01 + (data.as_point[0] == 0):
        raise ImproperPosteriorError(
            f"g grows like xi^{prior.tail_index:.2g}, too fast for {n:g} values to give a proper "
            f"posterior: bound xi above with {option('xi_bounds')}"
        )
    buffers = table.make_buffers(nodes.array.shape[1], prior.table)
    summary = table.tabulate(nodes.array, n, prior.table, bool(prior.upper < np.inf), buffers)
    if summary.outcome == table.IRREGULAR:
        raise InputError(
            "the posterior is too irregular to tabulate: look for codes or outliers among the "
            f"values, or bound xi with {option('xi_bounds')}"
        )
    return (
        None if summary.outcome == table.TIED else ExactPosterior(prior, nodes, n, buffers, summary)
    )
