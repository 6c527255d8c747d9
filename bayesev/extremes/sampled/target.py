"""One record's posterior density, in standard units and in the direction of maxima."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.extremes.design import PARTS, Design
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.observations import Observations
from bayesev.extremes.priors import ShapePrior, tabled_log_g
from bayesev.extremes.robust import middle
from bayesev.extremes.sampled import kernel
from bayesev.extremes.sampled.kernel import MU, SLOPES, TAU, XI

# The log of a further factor of the prior, at the user's mu, tau and xi.
type Knowledge = Callable[[Array, Array, Array], Array]

_BLOCK, _WORK = 64, 4096  # draws in a block; and draws times edges, which stay in the cache
_LARGEST_XI = 30.0  # beyond it the variates overflow, and no record that is fitted has mass there


@dataclass(frozen=True)
class Target:
    """Parameters are rows: xi, mu, tau and the slopes. Coordinates have the same order."""

    data: Observations
    designs: dict[str, Design]
    prior: ShapePrior
    xi_upper: float
    knowledge: Knowledge | None = None

    @cached_property
    def _units(self) -> tuple[float, float]:
        values = self.data.stand_ins[self.data.informative]
        centre = middle(values)
        return centre * ("proportional" not in self.designs), float(np.abs(values - centre).mean())

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        data, (origin, unit) = self.data, self._units
        (lower, upper), (levels, blocks) = data.intervals(), data.watched
        covariates = [self.designs[p].standard(p) for p in PARTS if p in self.designs]
        point, alone = lower == upper, (lower == upper) | (lower == -np.inf)
        rows = np.column_stack(
            [upper, point, data.level_weights, point, upper < np.inf, *covariates]
        )
        edges, intervals = rows, int((~alone).sum())
        if intervals or len(levels):
            watched, ends = np.zeros((len(levels), rows.shape[1])), rows[~alone].copy()
            watched[:, [kernel.VALUE, kernel.WEIGHT, kernel.BOTTOM]] = np.c_[levels, blocks, blocks]
            ends[:, kernel.VALUE], ends[:, kernel.TOP], ends[:, kernel.BOTTOM] = lower[~alone], 1, 0
            edges = np.vstack([rows[alone], watched, rows[~alone], ends])
        edges[:, kernel.VALUE] = np.minimum((edges[:, kernel.VALUE] - origin) / unit, kernel.FAR)
        counts = [len(self.designs[p].names) if p in self.designs else 0 for p in PARTS]
        return np.ascontiguousarray(edges), np.array(
            [len(edges) - 2 * intervals, intervals, *counts]
        )

    @cached_property
    def _log_scales(self) -> Array:
        """The points' summed log scales, for each unit of each slope."""
        edges, layout = self._edges
        sums = edges[:, kernel.POINT] @ edges[:, kernel.COVARIATES :]
        sums[: layout[kernel.LOCATION]] = 0
        return sums

    @property
    def dimension(self) -> int:
        return SLOPES + len(self._log_scales)

    @property
    def names(self) -> list[str]:
        slopes = [
            f"{p}_slope[{n}]" for p in PARTS if p in self.designs for n in self.designs[p].names
        ]
        return [*PARAMETERS, *slopes]

    @cached_property
    def to_user(self) -> tuple[Array, Array]:
        """The matrix and the offset that give mu, tau, xi and the slopes, as `names` has them."""
        (origin, unit), mirror = self._units, self.data.direction.mirror
        matrix, offset = np.zeros((self.dimension, self.dimension)), np.zeros(self.dimension)
        matrix[[0, 1, 2], [MU, TAU, XI]], offset[0], first = (
            (mirror(unit), unit, 1),
            mirror(origin),
            SLOPES,
        )
        for part in (part for part in PARTS if part in self.designs):
            block = self.designs[part].to_slopes(part) * (mirror(unit) if part == "location" else 1)
            matrix[first : first + len(block), first : first + len(block)] = block
            first += len(block)
        return matrix, offset

    @cached_property
    def log_volume(self) -> float:
        """Of a standard unit of the parameters, in the user's."""
        return float(np.linalg.slogdet(self.to_user[0])[1])

    @cached_property
    def _constant(self) -> float:
        """So that the density's integral is the evidence in the user's units."""
        (edges, layout), unit = self._edges, np.log(self._units[1])
        flat = slice(SLOPES, SLOPES + layout[kernel.LOCATION])
        normal = (self.dimension - flat.stop) * np.log(2 * np.pi) / 2
        volume = np.linalg.slogdet(self.to_user[0][flat, flat])[1]
        return float((1 - edges[:, kernel.POINT].sum()) * unit + volume - normal)

    def shown(self, theta: Array) -> Array:
        return self.to_user[0] @ theta + self.to_user[1][:, None]

    def standard(self, values: Array) -> Array:
        return (values - self._units[0]) / self._units[1]

    def _evaluate(self, theta: Array, coordinates: bool, likelihood: bool) -> tuple[Array, Array]:
        (edges, layout), count = self._edges, theta.shape[1]
        width = max(min(_BLOCK, _WORK // len(edges) // 16 * 16, -(-count // 16) * 16), 16)
        padded = np.ones((len(theta), -(-count // width) * width))
        padded[:, :count] = theta
        blocks = padded.reshape(len(theta), -1, width).transpose(1, 0, 2).copy()
        out, work = np.zeros((2, len(blocks), width)), np.empty((2, len(edges), width))
        scratch = np.empty((kernel.SCRATCH, width))
        kernel.evaluate(edges, layout, blocks, coordinates, likelihood, work, scratch, out)
        theta = blocks.transpose(1, 0, 2).reshape(len(theta), -1)[:, :count]
        return theta, out.reshape(2, -1)[:, :count]

    @cached_property
    def _range(self) -> tuple[float, float, float]:
        """The bounds on xi, and how softly its coordinate meets them."""
        lower, upper = self.prior.lower, min(self.xi_upper, _LARGEST_XI)
        return lower, upper, min(0.6 / np.sqrt(self.data.informative.sum()), (upper - lower) / 5)

    def _bounded(self, points: Array) -> tuple[Array, Array]:
        """The coordinates as rows, with xi itself first; and the log slope of xi."""
        (lower, upper, soft), rows = self._range, points.T.copy()
        v = np.clip((rows[XI] - lower) / soft, -600, 600)
        above, over = np.exp(v), np.exp(v - min((upper - lower) / soft, 600))
        rows[XI] = lower + soft * (np.log(1 + above) - np.log(1 + over))
        return rows, np.log((above - over) / (1 + above) / (1 + over) + 1e-300)

    def coordinate(self, xi: Array) -> Array:
        lower, upper, soft = self._range
        above, under = (np.maximum(gap / soft, 0.01) for gap in (xi - lower, upper - xi))
        return lower + soft * (above + np.log(np.expm1(-above) / np.expm1(-under)))

    def parameters(self, points: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        rows, slope = self._bounded(points)
        theta, out = self._evaluate(rows, True, False)
        return theta, out[kernel.JACOBIAN] + slope

    def weigh(self, points: Array) -> tuple[Array, Array]:
        """The log density of the coordinates, and the parameters."""
        rows, slope = self._bounded(points)
        theta, (loglik, jacobian) = self._evaluate(rows, True, True)
        if jacobian.max() > kernel.UNBOUNDED / 2:
            raise InputError(
                "some slopes put every value within its bounds with no spread left, so the data "
                "cannot fix the scale: give narrower bounds, or fewer covariates"
            )
        with np.errstate(all="ignore"):
            heights = self._completed(theta, loglik) + self._log_prior(theta) + jacobian + slope
            return np.where(heights > kernel.IMPOSSIBLE / 2, heights, -np.inf), theta

    def log_density(self, points: Array) -> Array:
        return self.weigh(points)[0]

    def _completed(self, theta: Array, loglik: Array) -> Array:
        total = loglik - self._log_scales @ theta[SLOPES:] + self._constant
        return total if self.knowledge is None else total + self.knowledge(*self.shown(theta)[:3])

    def _log_prior(self, theta: Array) -> Array:
        normal = theta[SLOPES + self._edges[1][kernel.LOCATION] :]
        log_g = np.where(
            theta[XI] < self.xi_upper, tabled_log_g(self.prior.table, theta[XI]), -np.inf
        )
        return log_g - np.log(theta[TAU]) - np.einsum("ij,ij->j", normal, normal) / 2

    def informed(self, theta: Array) -> Array:
        """The log-likelihood and any further knowledge, up to a constant."""
        with np.errstate(all="ignore"):
            values = self._completed(theta, self._evaluate(theta, False, True)[1][kernel.LOGLIK])
            return np.where((values > kernel.IMPOSSIBLE / 2) & (theta[XI] > -1), values, -np.inf)

    def log_posterior(self, theta: Array) -> Array:
        """log(prior x likelihood), as a density in the user's units."""
        with np.errstate(all="ignore"):
            values = self.informed(theta) + self._log_prior(theta) - self.log_volume
        return np.where(np.isfinite(values), values, -np.inf)
