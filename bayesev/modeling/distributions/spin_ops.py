"""The spin models' kernels as PyTensor Ops that run natively under numba."""

import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable as Tensor

from bayesev.numerics.compilation import source_version
from bayesev.spin import batches


@cache
def _kernel_version() -> int:
    """PyTensor's disk cache does not see the kernels' source, so it goes into the key."""
    return zlib.crc32(Path(__file__).read_bytes(), source_version(Path(batches.__file__).parent))


class LogPartition(Op):
    """log Z of each row (n, beta, ...), with its derivatives in the d columns after n.

    Order 1 leaves the Hessians at 0, since NUTS does not need them.
    """

    __props__ = ("potts", "p", "d", "order")
    gufunc_signature = "(m,k)->(m),(m,d),(m,d,d)"

    def __init__(self, potts: bool, p: int, d: int, order: int = 1) -> None:
        self.potts, self.p, self.d, self.order = potts, p, d, order

    def with_hessians(self) -> "LogPartition":
        return LogPartition(self.potts, self.p, self.d, 2)

    def make_node(self, rows: Tensor) -> Apply:
        shapes = [(rows.type.shape[0], *[self.d] * extra) for extra in range(3)]
        return Apply(self, [rows], [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, *arguments: Any) -> list[tuple[Any, ...]]:
        return [(arguments[-1][0][0], *[self.d] * extra) for extra in range(3)]

    def compute(self, rows: Any) -> Any:
        kernel = batches.potts_normalizers if self.potts else batches.curie_weiss_normalizers
        return kernel(np.array(rows, order="C"), self.p, self.d, self.order)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[Any]) -> None:
        for output, value in zip(outputs, self.compute(*inputs)):
            output[0] = value

    def pullback(
        self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Any]
    ) -> list[Any]:
        """Return the vector-Jacobian product, from the Op's own gradients and Hessians."""
        (rows,), used = inputs, [not isinstance(c.type, DisconnectedType) for c in cotangents]
        if used[2]:
            return [grad_not_implemented(self, 0, rows)]
        total = cotangents[0][:, None] * outputs[1] if used[0] else 0
        if used[1]:
            hessians = self.with_hessians()(rows)[2]
            total += (hessians * cotangents[1][:, None, :]).sum(axis=-1)
        return [pt.zeros_like(rows)[:, 1 : 1 + self.d].set(total)]


class Counts(Op):
    """Counts for each row of parameters, from q - 1 uniforms."""

    __props__ = ("potts", "p", "q")
    gufunc_signature = "(m,k),(m,u)->(m,q)"

    def __init__(self, potts: bool, p: int, q: int) -> None:
        self.potts, self.p, self.q = potts, p, q

    def make_node(self, rows: Tensor, uniforms: Tensor) -> Apply:
        return Apply(self, [rows, uniforms], [pt.tensor(dtype="int64", shape=(None, self.q))])

    def infer_shape(self, *arguments: Any) -> list[tuple[Any, ...]]:
        return [(arguments[-1][0][0], self.q)]

    def compute(self, *inputs: Any) -> Any:
        kernel = batches.potts_counts if self.potts else batches.curie_weiss_counts
        return kernel(*(np.array(value, order="C") for value in inputs), self.p)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[Any]) -> None:
        outputs[0][0] = self.compute(*inputs)


@graph_rewriter
def _load_for_jax(_: Any) -> None:
    """JAX is slow to import and may be absent, so this waits until a graph is compiled for it."""
    from bayesev.modeling.distributions import spin_jax

    spin_jax.register(LogPartition, Counts)


optdb.register("bayesev_for_jax", _load_for_jax, "jax")


@register_funcify_default_op_cache_key(LogPartition)
def _log_partition(op: LogPartition, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    kernel = batches.potts_normalizers if op.potts else batches.curie_weiss_normalizers
    # Not Python integers, which numba would compile the kernel anew for.
    p, d, order = (np.int64(value) for value in (op.p, op.d, op.order))

    @numba_njit
    def log_partition(rows: Any) -> Any:
        return kernel(rows.copy(), p, d, order)

    return log_partition, _kernel_version()


@register_funcify_default_op_cache_key(Counts)
def _counts(op: Counts, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    kernel, p = batches.potts_counts if op.potts else batches.curie_weiss_counts, np.int64(op.p)

    @numba_njit
    def counts(rows: Any, uniforms: Any) -> Any:
        return kernel(rows.copy(), uniforms.copy(), p)

    return counts, _kernel_version()
