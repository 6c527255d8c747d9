"""A spin model at many values of its parameters at once."""

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.compilation import allocating_kernel
from bayesev.spin import curie_weiss_sum, potts_lattice, potts_sum
from bayesev.spin.counts import MAX_POTTS_WORK, MAX_SPINS, log_multiplicity
from bayesev.spin.family import Family
from bayesev.spin.terms import LARGEST


def rows_of(model: Family, n: Array, beta: Array, h: Array) -> Array:
    """Return the kernels' rows, along the last axis. For Potts, h ends in the colours."""
    columns = [n, beta, h, 0, n] if model.field_colour else [n, beta, *np.moveaxis(h, -1, 0)]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float)


def each_field(model: Family, h: Array) -> Array:
    """Return a fit's draws of h as `rows_of` takes them."""
    return h if model.field_colour or h.ndim > 1 else np.outer(h, np.eye(model.q)[0])


def normalizers(model: Family, rows: Array, order: int) -> tuple[Array, Array, Array]:
    """Return log Z, and its derivatives up to `order` in beta and in each field."""
    batch = curie_weiss_normalizers if model.field_colour else potts_normalizers
    size = 2 if model.field_colour else 1 + model.q
    found = batch(rows.reshape(-1, rows.shape[-1]), model.p, size if order else 1, order)
    return tuple(each.reshape(rows.shape[:-1] + each.shape[1:]) for each in found)


def log_normalizers(model: Family, rows: Array) -> Array:
    """Return log Z alone."""
    values = np.full(rows.shape[:-1], np.nan)
    if not model.field_colour:
        flat = rows.reshape(-1, rows.shape[-1])
        potts_lattice.sums(flat, model.p, values.reshape(-1), np.empty((0, 2, model.q)))
    if (left := np.isnan(values)).any():
        values[left] = normalizers(model, rows[left], 0)[0]
    return values


def log_weights(model: Family, rows: Array, counts: Array) -> Array:
    """Return the log probability of each group's counts, but for log Z, at that group's row."""
    if model.field_colour:
        fields = rows[..., 2] * (counts @ [-1, 1])
    else:
        fields = (rows[..., 2:] * counts).sum(axis=-1)
    interaction = rows[..., 1] * rows[..., 0] * model.statistics(counts)[:, 0]
    return log_multiplicity(counts) + interaction + fields


def moments(model: Family, rows: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of each colour's count, along the last axis."""
    flat = rows.reshape(-1, rows.shape[-1])
    values = np.full(len(flat), np.nan)
    found = np.empty((len(flat), 2, model.q))
    if not model.field_colour:
        potts_lattice.sums(flat, model.p, values, found)
    if (left := np.isnan(values)).any():
        _, slopes, curvatures = normalizers(model, flat[left], 2)
        means = slopes[:, 1:]
        variances = np.einsum("...ii->...i", curvatures)[:, 1:]
        if model.field_colour:  # its statistic is the plus spins less the minus ones
            means = (flat[left, :1] + means * [-1, 1]) / 2
            variances = variances / 4
        found[left, 0] = means
        found[left, 1] = variances
    shape = *rows.shape[:-1], model.q
    return found[:, 0].reshape(shape), found[:, 1].reshape(shape)


def counts_from(model: Family, rows: Array, rng: np.random.Generator) -> Array:
    """Draw counts for each row, with the colours along the last axis."""
    batch = curie_weiss_counts if model.field_colour else potts_counts
    flat = rows.reshape(-1, rows.shape[-1])
    return batch(flat, rng.random((len(flat), model.q - 1)), model.p).reshape(*rows.shape[:-1], -1)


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
