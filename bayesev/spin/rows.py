"""A spin model at many values of its parameters at once."""

import numpy as np

from bayesev.core.arrays import Array
from bayesev.spin import batches, potts_lattice
from bayesev.spin.counts import log_multiplicity
from bayesev.spin.family import Family


def rows_of(model: Family, n: Array, beta: Array, h: Array) -> Array:
    """Return the kernels' rows, along the last axis. For Potts, h ends in the colours."""
    columns = [n, beta, h, 0, n] if model.field_colour else [n, beta, *np.moveaxis(h, -1, 0)]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float)


def each_field(model: Family, h: Array) -> Array:
    """Return a fit's draws of h as `rows_of` takes them."""
    return h if model.field_colour or h.ndim > 1 else np.outer(h, np.eye(model.q)[0])


def normalizers(model: Family, rows: Array, order: int) -> tuple[Array, Array, Array]:
    """Return log Z, and its derivatives up to `order` in beta and in each field."""
    batch = batches.curie_weiss_normalizers if model.field_colour else batches.potts_normalizers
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
    batch = batches.curie_weiss_counts if model.field_colour else batches.potts_counts
    flat = rows.reshape(-1, rows.shape[-1])
    return batch(flat, rng.random((len(flat), model.q - 1)), model.p).reshape(*rows.shape[:-1], -1)
