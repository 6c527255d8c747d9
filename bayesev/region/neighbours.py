"""Normal distributions over many places, in time and memory that are linear in the places.

This is Vecchia's approximation, by blocks: each block of places depends on the earlier ones only
through its nearest neighbours and a few places that span the region. A small network is one block,
and so is exact.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist

from bayesev.core.arrays import Array
from bayesev.region.places import Places

# Places in the first block, which spans the region, and in any other.
_FIRST = 128
_BLOCK = 32
_SPANNING = 16  # of the first block, on which every other depends
# For each place: of the earlier ones, and of any with values.
_NEAREST = 10
_NEAREST_KNOWN = 24
_RECENT = 4096  # earlier places among which to look, as the order keeps neighbours together


class Block(NamedTuple):
    rows: Array  # of the places on which it depends, and then of its own
    given: int  # how many are not its own
    distances: Array  # between the rows

    @property
    def own(self) -> Array:
        return self.rows[self.given :]


def clumps(places: Places, rows: Array, size: int) -> list[Array]:
    """Halve the places along their longest side, until no part has more than `size`."""
    if len(rows) <= size:
        return [rows] if len(rows) else []
    points = np.nan_to_num(places.points[rows])
    ordered = rows[np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")]
    return [part for half in np.array_split(ordered, 2) for part in clumps(places, half, size)]


def _spread_out(points: Array, count: int) -> Array:
    """Choose points one by one, each as far as possible from those before."""
    chosen = []
    gaps = np.full(len(points), np.inf)
    for _ in range(min(count, len(points))):
        chosen.append(best := int(gaps.argmax()))
        gaps = np.minimum(gaps, cdist(points[[best]], points)[0])
        gaps[best] = -1
    return np.array(chosen, int)


def _nearest(points: Array, own: Array, among: Array, count: int) -> Array:
    if len(among) <= count:
        return among
    return among[np.argpartition(cdist(points[own], points[among]), count)[:, :count]].ravel()


def blocks(places: Places, known: int = 0) -> Iterator[Block]:
    """Cover the places, of which the first `known` have their values already."""

    def block(given: Array, own: Array) -> Block:
        rows = np.r_[given, own].astype(int)
        return Block(rows, len(given), places.distances(rows))

    points = places.points
    nothing = np.empty(0, int)
    placed = np.flatnonzero(places.is_placed)
    if known:
        base = placed[placed < known]
        nearest = _NEAREST_KNOWN
        spanning = base[_spread_out(points[base], _SPANNING)]
    else:
        base = placed[_spread_out(points[placed], _FIRST)]
        nearest = _NEAREST // 2
        spanning = base[:_SPANNING]
        if len(base):
            yield block(nothing, base)
    earlier = nothing
    for own in clumps(places, np.setdiff1d(placed, base), _BLOCK):
        near = _nearest(points, own, base, nearest), _nearest(points, own, earlier, _NEAREST)
        yield block(np.unique(np.r_[spanning, *near]), own)
        earlier = np.r_[earlier, own][-_RECENT:]
    for own in clumps(places, known + np.flatnonzero(~places.is_placed[known:]), _BLOCK):
        yield block(nothing, own)


def conditional(block: Block, covariance: Array) -> tuple[Array, Array]:
    """Return the weights of the given values in the block's mean, and its covariance's root."""
    root = cholesky(covariance, lower=True, check_finite=False)
    given = block.given
    weights = solve_triangular(
        root[:given, :given], root[given:, :given].T, lower=True, trans="T", check_finite=False
    )
    return weights.T, root[given:, given:]


def simulate(
    cover: list[Block], covariance: Callable[[Block], Array], draws: int, rng: np.random.Generator
) -> Array:
    """Draw from a normal distribution with a mean of 0, as (place, draw)."""
    values = rng.standard_normal((sum(len(block.own) for block in cover), draws))
    for block in cover:
        weights, root = conditional(block, covariance(block))
        values[block.own] = weights @ values[block.rows[: block.given]] + root @ values[block.own]
    return values


def whitener(covariance: Array, given: int) -> Array:
    """Return the matrix that makes the values after the `given` ones independent and standard."""
    root = cholesky(covariance, lower=True, check_finite=False)
    own = np.eye(len(root))[:, given:]
    return solve_triangular(root, own, lower=True, trans="T", check_finite=False).T
