"""The kernels over many rows of parameters, computing each distinct row once."""

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.compilation import allocating_kernel
from bayesev.spin import curie_weiss_sum, potts_sum
from bayesev.spin.counts import MAX_POTTS_WORK, MAX_SPINS
from bayesev.spin.terms import LARGEST


@allocating_kernel
def group_rows(rows: Array, most: int) -> tuple[Array, Array]:
    """Group equal rows with a hash table, and return `order` and `starts`.

    Group g is the rows order[starts[g] : starts[g + 1]]. A row whose n exceeds `most` is an error.
    """
    count = len(rows)
    # `slots` holds the latest row of each group, by linear probing. `following` links a row to the
    # next of its group.
    bits = rows.view(np.int64)
    slots = np.full(2 * count + 1, -1)
    following = np.full(count, -1)
    firsts = np.empty(count, np.int64)
    groups = 0
    for i in range(count):
        if rows[i, 0] > most:
            raise ValueError("n is past bayesev's limit: 1e8 for Curie-Weiss, 2e7 / q for Potts")
        key = 0
        for j in range(rows.shape[1]):
            # The multiplier is the 64-bit prime of the FNV hash.
            key = (key ^ bits[i, j] ^ (bits[i, j] >> 32)) * 1099511628211
        slot = key % len(slots)
        while slots[slot] >= 0:
            same = True
            for j in range(rows.shape[1]):
                same = same and bits[i, j] == bits[slots[slot], j]
            if same:
                following[slots[slot]] = i
                break
            slot = (slot + 1) % len(slots)
        else:
            firsts[groups] = i
            groups += 1
        slots[slot] = i
    order = np.empty(count, np.int64)
    starts = np.zeros(groups + 1, np.int64)
    for group in range(groups):
        i = firsts[group]
        place = starts[group]
        while i >= 0:
            order[place] = i
            place = place + 1
            i = following[i]
        starts[group + 1] = place
    return order, starts


@allocating_kernel
def _share(places: Array, values: Array, gradients: Array, hessians: Array) -> None:
    """Copy the results at the first of `places` to the others, in place."""
    for i in places[1:]:
        values[i] = values[places[0]]
        for a in range(gradients.shape[1]):
            gradients[i, a] = gradients[places[0], a]
            for b in range(gradients.shape[1]):
                hessians[i, a, b] = hessians[places[0], a, b]


# numba cannot cache a kernel that takes another as its argument, so each model has its own pair.
@allocating_kernel
def curie_weiss_normalizers(rows: Array, p: int, d: int, order: int) -> tuple[Array, Array, Array]:
    """Return log Z of each row, with its gradient and Hessian in d parameters up to `order`."""
    out = np.zeros(len(rows)), np.zeros((len(rows), d)), np.zeros((len(rows), d, d))
    places, starts = group_rows(rows, MAX_SPINS)
    for group in range(len(starts) - 1):
        i = places[starts[group]]
        out[0][i] = curie_weiss_sum.normalizer(rows[i], p, order, out[1][i], out[2][i])
        _share(places[starts[group] : starts[group + 1]], *out)
    return out


@allocating_kernel
def potts_normalizers(rows: Array, p: int, d: int, order: int) -> tuple[Array, Array, Array]:
    """Return log Z of each row, with its gradient and Hessian in d parameters up to `order`."""
    out = np.zeros(len(rows)), np.zeros((len(rows), d)), np.zeros((len(rows), d, d))
    places, starts = group_rows(rows, MAX_POTTS_WORK // (rows.shape[1] - 2))
    for group in range(len(starts) - 1):
        i = places[starts[group]]
        out[0][i] = potts_sum.normalizer(rows[i], p, order, out[1][i], out[2][i])
        _share(places[starts[group] : starts[group + 1]], *out)
    return out


@allocating_kernel
def _require_drawable(row: Array) -> None:
    for value in row:
        if not (row[0] >= 0 and abs(value) < LARGEST):
            raise ValueError("a spin model needs n >= 0, and finite beta and h")


@allocating_kernel
def curie_weiss_counts(rows: Array, uniforms: Array, p: int) -> Array:
    out = np.zeros((len(rows), 2), np.int64)
    places, starts = group_rows(rows, MAX_SPINS)
    for group in range(len(starts) - 1):
        _require_drawable(rows[places[starts[group]]])
        chosen = places[starts[group] : starts[group + 1]]
        curie_weiss_sum.draw(rows[chosen[0]], p, uniforms, chosen, out)
    return out


@allocating_kernel
def potts_counts(rows: Array, uniforms: Array, p: int) -> Array:
    q = rows.shape[1] - 2
    out = np.zeros((len(rows), q), np.int64)
    places, starts = group_rows(rows, MAX_POTTS_WORK // q)
    for group in range(len(starts) - 1):
        _require_drawable(rows[places[starts[group]]])
        chosen = places[starts[group] : starts[group + 1]]
        potts_sum.draw(rows[chosen[0]], p, uniforms, chosen, out)
    return out
