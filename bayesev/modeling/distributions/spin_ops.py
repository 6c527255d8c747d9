"""The spin models' kernels and draws as PyTensor Ops, which run natively under numba."""

import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.pytensorf import normalize_rng_param
from pytensor.compile import optdb
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayesev.core.compilation import source_version
from bayesev.modeling.graphs import as_float, filled
from bayesev.modeling.internals import RebuildingRV
from bayesev.spin import rows as batches
from bayesev.spin.counts import whole_numbers
from bayesev.spin.family import Family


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
        self.potts = potts
        self.p = p
        self.d = d
        self.order = order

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
        (rows,) = inputs
        used = [not isinstance(c.type, DisconnectedType) for c in cotangents]
        if used[2]:
            return [grad_not_implemented(self, 0, rows)]
        total = cotangents[0][:, None] * outputs[1] if used[0] else 0
        if used[1]:
            total += (self.with_hessians()(rows)[2] * cotangents[1][:, None, :]).sum(axis=-1)
        return [pt.zeros_like(rows)[:, 1 : 1 + self.d].set(total)]


class Counts(Op):
    """Counts for each row of parameters, from q - 1 uniforms."""

    __props__ = ("potts", "p", "q")
    gufunc_signature = "(m,k),(m,u)->(m,q)"

    def __init__(self, potts: bool, p: int, q: int) -> None:
        self.potts = potts
        self.p = p
        self.q = q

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
    kernel = batches.potts_counts if op.potts else batches.curie_weiss_counts
    p = np.int64(op.p)

    @numba_njit
    def counts(rows: Any, uniforms: Any) -> Any:
        return kernel(rows.copy(), uniforms.copy(), p)

    return counts, _kernel_version()


def _rows(columns: list[Any]) -> tuple[Tensor, Any]:
    """Broadcast the parameters into the kernels' rows, and return those and the common shape."""
    full = pt.broadcast_arrays(*map(as_float, columns))
    return pt.stack([column.ravel() for column in full], axis=1), full[0].shape


class SpinRV(RebuildingRV):
    """p and q belong to the Op, since the kernels need them as constants."""

    potts: bool

    def __init__(self, *args: Any, p: int, q: int, **kwargs: Any) -> None:
        self.p = p
        self.q = q
        super().__init__(*args, **kwargs)

    @classmethod
    def rv_op(
        cls, n: Any, beta: Any, h: Any, *, p: int, q: int, size: Any = None, rng: Any = None
    ) -> Tensor:
        parameters = [pt.as_tensor(n).astype("int64"), as_float(beta), as_float(h)]
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        inner = [parameter.type() for parameter in parameters]
        columns = cls.columns(q, *inner)
        rows, shape = _rows([filled(column, size) for column in columns])
        next_rng, uniforms = pt.random.uniform(
            size=(rows.shape[0], q - 1), rng=rng, return_next_rng=True
        )
        counts = Counts(cls.potts, p, q)(rows, uniforms)
        draws = counts.reshape((*shape, q)) if cls.potts else counts[:, 1].reshape(shape)
        # The same shape as a normal variable would get, so that PyTensor knows it in advance.
        like = pt.random.normal(
            sum(map(as_float, columns)), size=size, rng=rng, return_next_rng=True
        )[1]
        colours = [q] if cls.potts else []
        draws = pt.specify_shape(draws, (*like.type.shape, *colours)) if draws.ndim else draws
        op = cls(inputs=[rng, size, *inner], outputs=[next_rng, draws], p=p, q=q)
        return op(rng, size, *parameters)

    def rebuild_rv(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.rv_op(*args, p=self.p, q=self.q, **kwargs)

    @staticmethod
    def columns(q: int, n: Tensor, beta: Tensor, h: Tensor) -> list[Any]:
        """Return the entries of a kernel's row, which starts with n and beta."""
        raise NotImplementedError

    def log_partition(self, columns: list[Any], d: int) -> Tensor:
        rows, shape = _rows(columns)
        return LogPartition(self.potts, self.p, d)(rows)[0].reshape(shape)

    def mean(self, n: Tensor, beta: Tensor, h: Tensor, size: Any) -> Tensor:
        """Return the expected counts, which are log Z's slopes in the fields."""
        rows, shape = _rows([filled(column, size) for column in self.columns(self.q, n, beta, h)])
        slopes = LogPartition(self.potts, self.p, 1 + self.q if self.potts else 2)(rows)[1]
        if self.potts:
            return slopes[:, 1:].reshape((*shape, self.q))
        return ((rows[:, 0] + slopes[:, 1]) / 2).reshape(shape)


class CurieWeissRV(SpinRV):
    name = "curie_weiss"
    potts = False
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("CurieWeiss", "\\operatorname{CurieWeiss}")

    @staticmethod
    def columns(q: int, n: Tensor, beta: Tensor, h: Tensor) -> list[Any]:
        return [n, beta, h, 0, n]

    def log_share(self, low: Any, high: Any, n: Tensor, beta: Tensor, h: Tensor) -> Tensor:
        """log P(low <= k <= high), summed over that range so that far tails keep their digits."""
        part = self.log_partition([n, beta, h, pt.clip(low, 0, n), pt.clip(high, 0, n)], 2)
        share = part - self.log_partition(self.columns(2, n, beta, h), 2)
        return with_size_check(pt.switch((high < 0) | (low > n), -np.inf, pt.minimum(share, 0)), n)


class PottsRV(SpinRV):
    name = "curie_weiss_potts"
    potts = True
    extended_signature = "[rng],[size],(),(),(d)->[rng],(q)"
    _print_name = ("CurieWeissPotts", "\\operatorname{CurieWeissPotts}")

    @staticmethod
    def columns(q: int, n: Tensor, beta: Tensor, h: Tensor) -> list[Any]:
        return [n, beta, *(h[..., r] if r < h.type.shape[-1] else 0 for r in range(q))]


def with_size_check(value: Tensor, n: Tensor) -> Tensor:
    return check_parameters(value, n >= 0, msg="n >= 0")


def known_value(value: Any) -> Any:
    """Return the numbers, unless they will be known only when the model runs."""
    if isinstance(value, SharedVariable):
        return value.get_value()
    return getattr(value, "data", None) if isinstance(value, Variable) else value


def read_sizes(family: Family, n: Any) -> Any:
    if (known := known_value(n)) is not None:
        family.read_size(whole_numbers(known, "n").max(initial=1))
    return n
