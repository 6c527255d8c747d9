"""Which entries of a Hessian are not zero, and how to get all of them from a few gradients."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesev.core.arrays import Array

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
    """A boolean matrix that says which pairs of the parameters `inner` interact at `point`.

    Each round moves the parameters in about sqrt(n) random groups. Two parameters can interact
    only if each one's slope changed when the other's group moved. The rounds end once they rule
    out nothing more, so n parameters take a few times sqrt(n) gradients.
    """
    size = len(inner)
    group_count = size if size <= _PROBED_SINGLY else int(np.sqrt(size))
    slopes = gradients(point[None])[1][0, inner]

    def probe(groups: Array) -> Array:
        """For each parameter, the groups whose move changes its slope."""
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
    """A possible point nearby. At 0 a product hides what it depends on, and a saddle may lie."""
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
