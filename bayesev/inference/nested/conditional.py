"""The normal approximation of the inner parameters, for many values of the outer ones.

Every array has a row for each matrix, and is changed in place. L has a unit diagonal, and `lower`
holds its other entries. SciPy's sparse LU takes longer to set up for one matrix than these kernels
take for the whole of a small hierarchy's solve.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bayesev.core.arrays import Array
from bayesev.core.compilation import kernel

# From rows of parameters to the log density and its gradient at each.
type Gradients = Callable[[Array], tuple[Array, Array]]

_PROBED_SINGLY = 64  # up to this many columns, each gets a gradient of its own
_MOST_ROUNDS = 12


class Structure(NamedTuple):
    """A Hessian's Cholesky factor under its diagonal, column by column, as in SciPy's CSC format.

    Rows and columns are numbered in the order of elimination.
    """

    order: Array  # the place of each column among all the parameters
    starts: Array  # where each column's entries begin
    rows: Array  # the row of each entry
    in_hessian: Array  # false for an entry that only the factorisation fills in
    colours: Array  # columns of one colour can be measured together, by one gradient

    @property
    def columns(self) -> Array:
        """The column of each entry."""
        return np.repeat(np.arange(len(self.order)), np.diff(self.starts))


def find_pattern(
    gradients: Gradients, point: Array, inner: Array, rng: np.random.Generator
) -> sparse.csr_array:
    """Return a boolean matrix that says which pairs of the parameters `inner` interact at `point`.

    Each round moves the parameters in about sqrt(n) random groups. Two parameters can interact
    only if each one's slope changed when the other's group moved. The rounds end once they rule
    out nothing more, so n parameters take a few times sqrt(n) gradients.
    """
    size = len(inner)
    group_count = size if size <= _PROBED_SINGLY else int(np.sqrt(size))
    slopes = gradients(point[None])[1][0, inner]

    def probe(groups: Array) -> Array:
        """Return, for each parameter, the groups whose move changes its slope."""
        moved = np.tile(point, (groups.max() + 1, 1))
        moved[groups, inner] += 1e-3 * rng.uniform(0.5, 1, size) * (1 + np.abs(point[inner]))
        return (gradients(moved)[1][:, inner] != slopes).T

    def still_possible(pairs: Array, groups: Array) -> Array:
        changed = probe(groups)
        rows, columns = pairs
        return pairs[:, changed[rows, groups[columns]] & changed[columns, groups[rows]]]

    groups = rng.permutation(size) % group_count
    members = sparse.csr_array((np.ones(size, bool), (groups, np.arange(size))))
    pairs = np.array(sparse.triu(sparse.csr_array(probe(groups)) @ members, 1).nonzero())
    if group_count < size:
        for _ in range(_MOST_ROUNDS):
            before = pairs.size
            pairs = still_possible(pairs, rng.permutation(size) % group_count)
            if pairs.size == before:
                break
        # A slope that nearly every group changes rules nothing out, so its parameter moves alone.
        is_busy = np.bincount(pairs.ravel(), minlength=size) > group_count / 2
        pairs = still_possible(pairs, np.cumsum(is_busy) * is_busy)
    upper = sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(size, size))
    return upper + upper.T


def generic_point(gradients: Gradients, point: Array, rng: np.random.Generator) -> Array:
    """Return a possible point nearby.

    At 0 a product hides what it depends on, and a saddle may lie.
    """
    trials = point + 0.3 * 0.1 ** np.arange(6)[:, None] * rng.uniform(-1, 1, len(point))
    return next((trial for trial in trials if np.isfinite(gradients(trial[None])[0][0])), point)


def structure_of(pattern: sparse.csr_array, inner: Array) -> Structure:
    """Order the columns, find the factor's entries, and colour the columns."""
    # Effects come before the intercepts that they share, so that little is filled in.
    order = np.argsort(np.diff(pattern.indptr), kind="stable")
    ordered = pattern[order][:, order]
    indices = ordered.indices.tolist()
    starts = ordered.indptr.tolist()
    neighbours = [indices[start:stop] for start, stop in pairwise(starts)]
    in_hessian = [{row for row in rows if row > column} for column, rows in enumerate(neighbours)]
    in_factor = _filled_in(in_hessian)
    return Structure(
        inner[order],
        np.cumsum([0, *map(len, in_factor)]),
        np.array([row for rows in in_factor for row in rows], int),
        np.array(
            [row in nonzero for rows, nonzero in zip(in_factor, in_hessian) for row in rows], bool
        ),
        _colours(neighbours),
    )


def _filled_in(columns: list[set[int]]) -> list[list[int]]:
    """Return the rows of each column of the Cholesky factor, by symbolic factorisation.

    Eliminating a column passes its other rows on to the column of its first row.
    """
    passed_on: list[set[int]] = [set() for _ in columns]
    filled = []
    for nonzero, inherited in zip(columns, passed_on):
        rows = sorted(nonzero | inherited)
        if len(rows) > 1:
            passed_on[rows[0]].update(rows[1:])
        filled.append(rows)
    return filled


def _colours(neighbours: list[list[int]]) -> Array:
    """Return a greedy colouring of the columns, so that one gradient measures a whole colour.

    Each entry (i, j) with i >= j then shows alone in the slope of parameter j.

    Reading an entry from the earlier of its two rows lets all the effects share a colour, although
    they all meet in the intercept's row.
    """
    colours = [0] * len(neighbours)
    read_in_row = [0] * len(neighbours)  # a bit for each colour
    for column in reversed(range(len(neighbours))):
        taken = read_in_row[column]
        for row in neighbours[column]:
            taken |= read_in_row[row]
        lowest_free = ~taken & (taken + 1)
        colours[column] = lowest_free.bit_length() - 1
        read_in_row[column] |= lowest_free
        for row in neighbours[column]:
            if row < column:
                read_in_row[row] |= lowest_free
    return np.array(colours)


@kernel
def factorize(starts: Array, rows: Array, diagonal: Array, lower: Array, definite: Array) -> None:
    """Overwrite `diagonal` with D and `lower` with L, by right-looking sparse elimination.

    `definite` receives whether each matrix was positive definite. A pivot that is not positive is
    made so, which keeps a Newton step pointing uphill.
    """
    for matrix in range(len(diagonal)):
        pivots = diagonal[matrix]
        entries = lower[matrix]
        definite[matrix] = True
        for column in range(len(pivots)):
            if not pivots[column] > 0:
                definite[matrix] = False
                pivots[column] = -pivots[column] if pivots[column] < 0 else 1.0
            stop = starts[column + 1]
            for entry in range(starts[column], stop):
                row = rows[entry]
                multiple = entries[entry] / pivots[column]
                pivots[row] -= multiple * entries[entry]
                target = starts[row]
                for later in range(entry + 1, stop):
                    while rows[target] != rows[later]:
                        target += 1
                    entries[target] -= multiple * entries[later]
                entries[entry] = multiple


@kernel
def solve_lower(starts: Array, rows: Array, lower: Array, vectors: Array) -> None:
    """Multiply by the inverse of L."""
    for matrix in range(len(vectors)):
        vector = vectors[matrix]
        entries = lower[matrix]
        for column in range(len(vector)):
            for entry in range(starts[column], starts[column + 1]):
                vector[rows[entry]] -= entries[entry] * vector[column]


@kernel
def solve_upper(starts: Array, rows: Array, lower: Array, vectors: Array) -> None:
    """Multiply by the inverse of L'."""
    for matrix in range(len(vectors)):
        vector = vectors[matrix]
        entries = lower[matrix]
        for column in range(len(vector) - 1, -1, -1):
            for entry in range(starts[column], starts[column + 1]):
                vector[column] -= entries[entry] * vector[rows[entry]]


@kernel
def multiply_upper(starts: Array, rows: Array, lower: Array, vectors: Array) -> None:
    """Multiply by L'."""
    for matrix in range(len(vectors)):
        vector = vectors[matrix]
        entries = lower[matrix]
        for column in range(len(vector)):
            for entry in range(starts[column], starts[column + 1]):
                vector[column] += entries[entry] * vector[rows[entry]]


LOG_SQRT_TWO_PI = np.log(2 * np.pi) / 2
_CHUNK = 2**17  # numbers that are worked on at a time, which then stay in the processor's cache
USUAL_NEWTON_STEPS = 4
_NEWTON_STEPS = 50
_HALVINGS = 25
# Newton's method ends at this squared distance from the mode, in standard deviations. A parabola's
# mode is one step from anywhere, and only rounding limits the length of that step.
_CONVERGED = 1e-7
_CONVERGED_IF_QUADRATIC = 1e6
_DIFFERENCE = 1e-6  # the step of the Hessian's differences, in standard deviations


class Normals(NamedTuple):
    """A normal distribution in each row. Its precision is L D L', in the order of elimination."""

    mode: Array
    log_root: Array  # half the logarithm of D
    lower: Array  # the entries of L
    log_marginal: Array  # of the outer parameters, by Laplace's method; -inf without a mode

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*(part[rows] for part in self))

    def put(self, rows: Array | slice, other: Self) -> None:
        for part, values in zip(self, other):
            part[rows] = values

    def logpdf(self, noise: Array) -> Array:
        """Return the log density at the points whose standardised values are `noise`."""
        squares = np.einsum("...i,...i->...", noise, noise)
        return self.log_root.sum(axis=1) - squares / 2 - noise.shape[-1] * LOG_SQRT_TWO_PI


def chunks(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` rows of `width` numbers each."""
    size = max(_CHUNK // width, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def is_quadratic(
    gradients: Gradients, point: Array, inner: Array, rng: np.random.Generator
) -> bool:
    """Return whether the inner gradient is linear along a random line, as with a Gaussian
    likelihood.
    """
    direction = np.zeros(len(point))
    direction[inner] = rng.standard_normal(len(inner)) * (1 + np.abs(point[inner]))
    values, slopes = gradients(point + np.array([[-1.0], [0.5], [2.0]]) * direction)
    first, middle, last = slopes[:, inner]
    bend = np.abs(first - 2 * middle + last).max()
    rise = np.abs(last - first).max()
    return bool(np.isfinite(values).all() and bend <= 1e-11 * rise)


class Conditional:
    """Finds the inner parameters' mode and curvature by Newton's method."""

    def __init__(
        self,
        gradients: Gradients,
        start: Array,
        outer: Array,
        structure: Structure,
        quadratic: bool,
    ) -> None:
        self._gradients = gradients
        self.evaluations = 0
        self.outer = outer
        self.structure = structure
        self.quadratic = quadratic
        self.size = len(structure.order)
        self.colour_count = int(structure.colours.max()) + 1
        self.gradients_per_solve = (self.colour_count + 1) * (
            1 if quadratic else USUAL_NEWTON_STEPS
        )
        self.width = 2 * self.size + len(structure.rows)  # the numbers in one normal
        self._places = np.argsort(np.r_[outer, structure.order])
        self._first_start = start[structure.order]
        self._start_from(self._first_start, 1 + np.abs(self._first_start))

    def gradients(self, points: Array) -> tuple[Array, Array]:
        self.evaluations += len(points)
        return self._gradients(points)

    def _start_from(self, start: Array, deviations: Array) -> None:
        """Set where Newton's method starts, and the steps of the Hessian's differences."""
        structure = self.structure
        dimension = len(self._places)
        self.start = start
        steps = np.maximum(deviations * (1 if self.quadratic else _DIFFERENCE), 1e-9 * abs(start))
        steps = 2.0 ** np.round(np.log2(steps))  # so that adding one makes no rounding error
        self._offsets = np.zeros((self.colour_count, dimension))
        self._offsets[structure.colours, structure.order] = steps
        # Each entry is the change in one slope when one colour moves, over the length of the step.
        moved = np.r_[np.arange(self.size), structure.rows]
        read = np.r_[np.arange(self.size), structure.columns]
        self._sources = structure.colours[moved] * dimension + structure.order[read]
        self._divisors = np.r_[steps, np.where(structure.in_hessian, steps[structure.rows], np.inf)]

    def centre_on(self, normals: Normals) -> None:
        """Let later solves start from the best of these normals."""
        best = np.argmax(normals.log_marginal)
        self._start_from(normals.mode[best], np.exp(-normals.log_root[best]))

    def points(self, outer: Array, inner: Array) -> Array:
        """Rows of all the parameters, in the density's own order."""
        return np.concatenate([outer, inner], axis=1).take(self._places, axis=1)

    def inner_at(self, normals: Normals, noise: Array) -> Array:
        """Return the inner parameters whose standardised values are `noise`."""
        steps = noise * np.exp(-normals.log_root)
        solve_upper(self.structure.starts, self.structure.rows, normals.lower, steps)
        return steps + normals.mode

    def noise_at(self, normals: Normals, points: Array) -> Array:
        """Return the standardised values of the points' inner parameters."""
        steps = points.take(self.structure.order, axis=1) - normals.mode
        multiply_upper(self.structure.starts, self.structure.rows, normals.lower, steps)
        return steps * np.exp(normals.log_root)

    def unsolved(self, count: int) -> Normals:
        return Normals(
            np.tile(self.start, (count, 1)),
            np.zeros((count, self.size)),
            np.zeros((count, len(self.structure.rows))),
            np.full(count, -np.inf),
        )

    @np.errstate(all="ignore")
    def solve(self, outer: Array, starts: Array | None = None) -> Normals:
        """Find the inner normal for each row of `outer`, from `starts` or the usual start."""
        normals = self.unsolved(len(outer))
        if starts is not None:
            normals.mode[:] = starts
        for rows in chunks(len(outer), self._offsets.size):
            self._newton(outer[rows], normals.take(rows))
        return normals

    def _newton(self, outer: Array, normals: Normals) -> None:
        """Run a damped Newton's method from the modes in `normals`, which it overwrites.

        A row that does not converge is left as it was.
        """
        active = np.arange(len(outer))
        points = self.points(outer, normals.mode)
        values, slopes = self.gradients(points)
        if (impossible := values == -np.inf).any():  # the support may move with the outer values
            points[np.ix_(impossible, self.structure.order)] = self._first_start
            values[impossible], slopes[impossible] = self.gradients(points[impossible])
        going = values > -np.inf
        tolerance = _CONVERGED_IF_QUADRATIC if self.quadratic else _CONVERGED
        for _ in range(_NEWTON_STEPS):
            if not going.all():
                active, points, values, slopes = (
                    each[going] for each in (active, points, values, slopes)
                )
            if not len(active):
                return
            pivots, lower, definite = self._factors(points, slopes)
            steps, distances = self._newton_steps(pivots, lower, slopes)
            log_root = np.log(pivots) / 2
            volume = self.size * LOG_SQRT_TWO_PI - log_root.sum(axis=1)
            modes = points.take(self.structure.order, axis=1) + steps
            current = Normals(modes, log_root, lower, values + distances / 2 + volume)
            solved = (distances < tolerance) & definite & np.isfinite(current.log_marginal)
            if solved.all():
                return normals.put(active, current)
            normals.put(active[solved], current.take(solved))
            going = self._ascend(points, values, slopes, steps, distances >= tolerance)

    def _factors(self, points: Array, slopes: Array) -> tuple[Array, Array, Array]:
        """D and L of minus the Hessian at each point, and whether that is positive definite."""
        count, dimension = points.shape
        moved = self.gradients((points[:, None] + self._offsets).reshape(-1, dimension))[1]
        changes = slopes[:, None] - moved.reshape(count, -1, dimension)
        entries = changes.reshape(count, -1).take(self._sources, axis=1) / self._divisors
        pivots = entries[:, : self.size].copy()
        lower = entries[:, self.size :].copy()
        definite = np.empty(count, bool)
        factorize(self.structure.starts, self.structure.rows, pivots, lower, definite)
        return pivots, lower, definite

    def _newton_steps(self, pivots: Array, lower: Array, slopes: Array) -> tuple[Array, Array]:
        """Return the steps, and their squared lengths in standard deviations."""
        rows = self.structure.rows
        half_solved = slopes.take(self.structure.order, axis=1)
        solve_lower(self.structure.starts, rows, lower, half_solved)
        steps = half_solved / pivots
        distances = np.einsum("ij,ij->i", half_solved, steps)
        solve_upper(self.structure.starts, rows, lower, steps)
        return steps, distances

    def _ascend(
        self, points: Array, values: Array, slopes: Array, steps: Array, wanted: Array
    ) -> Array:
        """Take a backtracking line search along `steps`, and return which rows gained.

        It overwrites the `wanted` rows of `points`, `values` and `slopes`.
        """
        gained = np.zeros(len(points), bool)
        trying = np.flatnonzero(wanted)
        for halvings in range(_HALVINGS):
            if not len(trying):
                break
            trials = points[trying]
            trials[:, self.structure.order] += steps[trying] / 2**halvings
            new_values, new_slopes = self.gradients(trials)
            better = new_values > values[trying]
            rows = trying[better]
            points[rows] = trials[better]
            values[rows] = new_values[better]
            slopes[rows] = new_slopes[better]
            gained[rows] = True
            trying = trying[~better]
        return gained
