"""One record's posterior density, in standard units and in the direction of maxima."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.data.observations import Observations
from bayesev.gev.law import PARAMETERS
from bayesev.gev.priors import ShapePrior, tabled_log_g
from bayesev.gev.regression import PARTS, Design, middle, offsets, with_slopes
from bayesev.gev.sampled import kernel
from bayesev.gev.sampled.kernel import MU, SLOPES, TAU, XI

# The log of a further factor of the prior, at the user's mu, tau and xi.
type Knowledge = Callable[[Array, Array, Array], Array]

# Draws in a block; and draws times edges, which stay in the cache.
_BLOCK = 64
_WORK = 4096
_LARGEST_XI = 30.0  # beyond it the variates overflow, and no record that is fitted has mass there


@dataclass(frozen=True)
class Target:
    """A posterior density over rows of xi, mu, tau and the slopes, or their coordinates."""

    data: Observations
    designs: dict[str, Design]
    prior: ShapePrior
    xi_upper: float
    knowledge: Knowledge | None = None

    @cached_property
    def _units(self) -> tuple[float, float]:
        """Return the origin and the unit by which the values are standardised."""
        values = (self.data.stand_ins - offsets(self.data, self.designs))[self.data.informative]
        centre = middle(values)
        origin = 0.0 if "proportional" in self.designs else centre
        return origin, float(np.abs(values - centre).sum() / len(values))

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        """Return the data as the kernel's edges, and their layout."""
        data = self.data
        origin, unit = self._units
        lower, upper = (bound - offsets(self.data, self.designs) for bound in data.intervals())
        levels, blocks = data.thresholds
        covariates = [self.designs[p].standard(p) for p in PARTS if p in self.designs]
        point = lower == upper
        alone = (lower == upper) | (lower == -np.inf)
        rows = np.column_stack(
            [upper, point, data.level_weights, point, upper < np.inf, *covariates]
        )
        edges = rows
        intervals = int((~alone).sum())
        if intervals or len(levels):
            thresholds = np.zeros((len(levels), rows.shape[1]))
            lower_ends = rows[~alone].copy()
            thresholds[:, [kernel.VALUE, kernel.WEIGHT, kernel.BOTTOM]] = np.c_[
                levels, blocks, blocks
            ]
            lower_ends[:, kernel.VALUE] = lower[~alone]
            lower_ends[:, kernel.TOP] = 1
            lower_ends[:, kernel.BOTTOM] = 0
            edges = np.vstack([rows[alone], thresholds, rows[~alone], lower_ends])
        edges[:, kernel.VALUE] = np.minimum((edges[:, kernel.VALUE] - origin) / unit, kernel.FAR)
        counts = [len(self.designs[p].names) if p in self.designs else 0 for p in PARTS]
        return np.ascontiguousarray(edges), np.array(
            [len(edges) - 2 * intervals, intervals, *counts]
        )

    @cached_property
    def dimension(self) -> int:
        return SLOPES + sum(len(design.names) for design in with_slopes(self.designs).values())

    @property
    def names(self) -> list[str]:
        slopes = [
            f"{p}_slope[{n}]" for p in PARTS if p in self.designs for n in self.designs[p].names
        ]
        return [*PARAMETERS, *slopes]

    @cached_property
    def to_user(self) -> tuple[Array, Array]:
        """Return the matrix and offset that give mu, tau, xi and the slopes, in that order."""
        origin, unit = self._units
        mirror = self.data.direction.mirror
        matrix = np.zeros((self.dimension, self.dimension))
        offset = np.zeros(self.dimension)
        matrix[[0, 1, 2], [MU, TAU, XI]] = mirror(unit), unit, 1
        offset[0] = mirror(origin)
        first = SLOPES
        for part in (part for part in PARTS if part in self.designs):
            block = self.designs[part].to_slopes(part) * (mirror(unit) if part == "location" else 1)
            matrix[first : first + len(block), first : first + len(block)] = block
            first += len(block)
        return matrix, offset

    @cached_property
    def log_volume(self) -> float:
        """Return the log volume of a standard unit of the parameters, in the user's units."""
        return float(np.linalg.slogdet(self.to_user[0])[1]) - self._log_sliver

    @property
    def _log_sliver(self) -> float:
        """Return the log width of a fixed xi's range, which densities leave out."""
        return 0.0 if self.prior.fixed is None else float(np.log(self.xi_upper - self.prior.lower))

    @property
    def free(self) -> Array:
        """Return a mask of the rows of the parameters that are not fixed."""
        return (np.arange(self.dimension) != XI) | (self.prior.fixed is None)

    def completed(self, points: Array) -> Array:
        """Turn rows of the free parameters' values into columns of all the parameters."""
        fixed = self.prior.fixed
        return points.T if fixed is None else np.insert(points.T, XI, fixed, axis=0)

    @cached_property
    def _constant(self) -> float:
        """Return the log factor that makes the integral the evidence in the user's units."""
        edges, layout = self._edges
        log_unit = np.log(self._units[1])
        points = self.data.power * edges[:, kernel.POINT].sum()
        if self.prior.joint is not None:
            return float(self.log_volume - points * log_unit)
        flat = slice(SLOPES, SLOPES + layout[kernel.LOCATION])
        normal = (self.dimension - flat.stop) * np.log(2 * np.pi) / 2
        volume = np.log(np.abs(self.to_user[0].diagonal()[flat])).sum()  # of a triangle
        return float((1 - points) * log_unit + volume - normal - self._log_sliver)

    @cached_property
    def _joint_prior(self) -> Callable[[Array], Array] | None:
        joint = self.prior.joint
        return None if joint is None else joint.for_site(self.data, self.designs)

    @cached_property
    def _from_user(self) -> Array:
        return np.linalg.inv(self.to_user[0])

    def shown(self, theta: Array) -> Array:
        """Convert columns of parameters from standard units to the user's."""
        shown = self.to_user[0] @ theta + self.to_user[1][:, None]
        if self.prior.fixed is not None:
            shown[PARAMETERS.index("xi")] = self.prior.fixed
        return shown

    def standard(self, shown: Array) -> Array:
        """Convert columns of parameters from the user's units to standard ones."""
        return self._from_user @ (shown - self.to_user[1][:, None])

    @property
    def unit(self) -> float:
        return self._units[1]

    @cached_property
    def _range(self) -> tuple[float, float, float]:
        """Return xi's bounds, and how softly its coordinate meets them."""
        lower = self.prior.lower
        upper = min(self.xi_upper, _LARGEST_XI)
        return lower, upper, min(0.6 / self.data.informative.sum() ** 0.5, (upper - lower) / 5)

    @cached_property
    def _arguments(self) -> tuple[Array, ...]:
        """Return the kernel's fixed arguments and its scratch space."""
        edges, layout = self._edges
        width = max(min(_BLOCK, _WORK // len(edges) // 16 * 16), 16)
        room = (self.dimension,), (2, len(edges)), (kernel.SCRATCH,)
        prior = np.array(self._range), self.prior.table, self.prior.buckets
        return edges, layout, *prior, *(np.empty((*shape, width)) for shape in room)

    def _evaluate(self, rows: Array, coordinates: bool) -> tuple[Array, Array]:
        """Return the parameters, and rows of the log-likelihood, log Jacobian and log prior.

        A joint prior, or one on a level, is counted with the likelihood.
        """
        theta = np.array(rows, order="C")
        out = np.empty((3, rows.shape[1]))
        kernel.evaluate(*self._arguments, coordinates, theta, out)
        if (power := self.data.power) != 1:
            out[kernel.LOGLIK, out[kernel.LOGLIK] > kernel.IMPOSSIBLE / 2] *= power
        if self.knowledge is not None:
            with np.errstate(all="ignore"):
                out[kernel.LOGLIK] += self.knowledge(*self.shown(theta)[:3])
        if self._joint_prior is not None:
            log_prior = self._joint_prior(self.shown(theta))
            # It is +inf where tau has underflowed to 0, and such a point would take all the weight.
            log_prior = np.where(np.isfinite(log_prior), log_prior, -np.inf)
            if self.prior.joint and self.prior.joint.keeps_g:
                log_prior = log_prior + tabled_log_g(self.prior.table, theta[XI])
            out[kernel.LOGLIK] += log_prior
            out[kernel.PRIOR, out[kernel.PRIOR] > kernel.IMPOSSIBLE / 2] = 0.0  # but xi's bounds
        elif self.data.kind == "peaks":
            origin, unit = self._units
            sigma = theta[TAU] * unit + theta[XI] * (
                self.data.threshold - origin - theta[MU] * unit
            )
            with np.errstate(all="ignore"):
                out[kernel.PRIOR] -= np.log(sigma)
        return theta, out

    def coordinate(self, xi: Array) -> Array:
        """Return the unbounded coordinate of xi."""
        lower, upper, soft = self._range
        above, under = (np.maximum(gap / soft, 0.01) for gap in (xi - lower, upper - xi))
        return lower + soft * (above + np.log(np.expm1(-above) / np.expm1(-under)))

    def adapted(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Return a GEV's first guess at the coordinates, as it suits this distribution."""
        return mean, cov

    def weigh(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return the log density, the parameters and the log Jacobian at these coordinates."""
        theta, out = self._evaluate(rows, True)
        if (jacobian := out[kernel.JACOBIAN]).max() > kernel.UNBOUNDED / 2:
            raise InputError(
                "some slopes put every value within its bounds with no spread left, so the data "
                "cannot fix the scale: give narrower bounds, or fewer covariates"
            )
        return _possible(out, self._constant), theta, jacobian

    def log_density(self, points: Array) -> Array:
        return self.weigh(points.T)[0]

    def informed(self, theta: Array) -> Array:
        """Return the log-likelihood plus any joint prior or prior on a level, up to a constant."""
        values = _possible(self._evaluate(theta, False)[1][: kernel.JACOBIAN], 0.0)
        return np.where(theta[XI] > -1, values, -np.inf)

    def log_posterior(self, theta: Array) -> Array:
        """Return log(prior x likelihood), as a density in the user's units."""
        return _possible(self._evaluate(theta, False)[1], self._constant - self.log_volume)


@np.errstate(all="ignore")
def _possible(terms: Array, constant: float) -> Array:
    """Sum the kernel's terms, with -inf where it marks the data as impossible."""
    total = terms.sum(axis=0) + constant
    return np.where(total > kernel.IMPOSSIBLE / 2, total, -np.inf)
