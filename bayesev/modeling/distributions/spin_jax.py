"""The spin models' kernels under JAX. They run on the host, so every size can be served."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from pytensor.link.jax.dispatch import jax_funcify


def register(log_partition: type, counts: type) -> None:
    """Tell PyTensor how to run these two classes of Op under JAX."""
    jax_funcify.register(log_partition, _log_partition_for_jax)
    jax_funcify.register(counts, _counts_for_jax)


def _on_host(op: Any, shapes: Any, *arrays: Any) -> Any:
    return jax.pure_callback(op.compute, shapes, *arrays, vmap_method="sequential")


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_partition(op: Any, rows: Any) -> Any:
    shapes = [(len(rows), *[op.d] * extra) for extra in range(3)]
    return _on_host(op, tuple(jax.ShapeDtypeStruct(shape, rows.dtype) for shape in shapes), rows)


@_log_partition.defjvp
def _derivative(op: Any, primals: Any, tangents: Any) -> Any:
    # The Hessians of order 1 are 0, which would make second derivatives wrong in silence.
    outputs = _log_partition(op.with_hessians(), *primals)
    steps = tangents[0][:, 1 : 1 + op.d]
    slopes = (outputs[1] * steps).sum(axis=-1), (outputs[2] * steps[:, None]).sum(axis=-1)
    return outputs, (*slopes, jnp.zeros_like(outputs[2]))


def _log_partition_for_jax(op: Any, **_: Any) -> Any:
    return partial(_log_partition, op)


def _counts_for_jax(op: Any, **_: Any) -> Any:
    def counts(rows: Any, uniforms: Any) -> Any:
        return _on_host(op, jax.ShapeDtypeStruct((len(rows), op.q), jnp.int64), rows, uniforms)

    return counts
