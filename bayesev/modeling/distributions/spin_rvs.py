"""The Ops that draw spin counts, shared by their plain forms and those for `pymc.dims`."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.pytensorf import normalize_rng_param
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayesev.modeling.distributions.spin_ops import Counts, LogPartition
from bayesev.modeling.internals import RebuildingRV
from bayesev.modeling.tensors import as_float, filled
from bayesev.spin.counts import whole_numbers
from bayesev.spin.family import Family


def _rows(columns: list[Any]) -> tuple[Tensor, Any]:
    """Broadcast the parameters into the kernels' rows, and return those and the common shape."""
    full = pt.broadcast_arrays(*map(as_float, columns))
    return pt.stack([column.ravel() for column in full], axis=1), full[0].shape


class SpinRV(RebuildingRV):
    """p and q belong to the Op, since the kernels need them as constants."""

    potts: bool

    def __init__(self, *args: Any, p: int, q: int, **kwargs: Any) -> None:
        self.p, self.q = p, q
        super().__init__(*args, **kwargs)

    @classmethod
    def rv_op(
        cls, n: Any, beta: Any, h: Any, *, p: int, q: int, size: Any = None, rng: Any = None
    ) -> Tensor:
        parameters = [pt.as_tensor(n).astype("int64"), as_float(beta), as_float(h)]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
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
    name, potts = "curie_weiss", False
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
    name, potts = "curie_weiss_potts", True
    extended_signature = "[rng],[size],(),(),(d)->[rng],(q)"
    _print_name = ("CurieWeissPotts", "\\operatorname{CurieWeissPotts}")

    @staticmethod
    def columns(q: int, n: Tensor, beta: Tensor, h: Tensor) -> list[Any]:
        return [n, beta, *(h[..., r] if r < h.type.shape[-1] else 0 for r in range(q))]


def with_size_check(value: Tensor, n: Tensor) -> Tensor:
    return check_parameters(value, n >= 0, msg="n >= 0")


def known_value(value: Any) -> Any:
    """The numbers, unless they will be known only when the model runs."""
    if isinstance(value, SharedVariable):
        return value.get_value()
    return getattr(value, "data", None) if isinstance(value, Variable) else value


def read_sizes(family: Family, n: Any) -> Any:
    if (known := known_value(n)) is not None:
        family.read_size(whole_numbers(known, "n").max(initial=1))
    return n
