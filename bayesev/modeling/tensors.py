"""Small conversions and tests of PyTensor variables."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import DimShuffle


def as_float(value: Any) -> Tensor:
    """Convert to a float64 tensor. PyTensor would keep small numbers in types that lose digits."""
    return pt.as_tensor_variable(value).astype("float64")


def filled(value: Tensor, size: Tensor) -> Tensor:
    """Broadcast a value to a random variable's size, if it has one."""
    return value if rv_size_is_none(size) else pt.full(size, value)


def bare(variable: Tensor) -> Tensor:
    """Return the variable without the axes that broadcasting added."""
    while variable.owner and isinstance(variable.owner.op, DimShuffle):
        variable = variable.owner.inputs[0]
    return variable


def is_named(value: Any) -> bool:
    """Return whether the value has named dimensions, as the variables of `pymc.dims` do."""
    return hasattr(getattr(value, "type", None), "dims")
