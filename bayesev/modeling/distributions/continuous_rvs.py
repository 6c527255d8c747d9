"""The Ops that draw a GEV or a GPD, shared by their plain forms and those for `pymc.dims`."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayesev.modeling.distributions import formulas
from bayesev.modeling.internals import RebuildingRV
from bayesev.modeling.tensors import as_float
from bayesev.utils.errors import InputError


class FromGumbel(RebuildingRV):
    """A draw that is a function, `from_gumbel`, of a standard Gumbel variable."""

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Tensor:
        parameters = tuple(map(as_float, parameters))
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        # An input that is used twice, or inside another, must be its own variable in here.
        inner = [parameter.type() for parameter in parameters]
        # A missing size stays missing, so that logp can broadcast a value against the parameters.
        shape = pt.broadcast_shape(*inner) if rv_size_is_none(size) else size
        next_rng, u = pt.random.gumbel(0.0, 1.0, size=shape, rng=rng, return_next_rng=True)
        op = cls(inputs=[rng, size, *inner], outputs=[next_rng, cls.from_gumbel(u, *inner)])
        return op(rng, size, *parameters)


class GEVRV(FromGumbel):
    name = "gev"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("GEV", "\\operatorname{GEV}")

    @staticmethod
    def from_gumbel(u: Tensor, *parameters: Tensor) -> Tensor:
        return formulas.level(u, *parameters)


class RoundedGEVRV(FromGumbel):
    name = "rounded_gev"
    extended_signature = "[rng],[size],(),(),(),()->[rng],()"
    _print_name = ("RoundedGEV", "\\operatorname{RoundedGEV}")

    @staticmethod
    def from_gumbel(u: Tensor, *parameters: Tensor) -> Tensor:
        step = parameters[3]
        return step * pt.round(formulas.level(u, *parameters[:3]) / step)


class GPDRV(FromGumbel):
    name = "gpd"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("GPD", "\\operatorname{GPD}")

    @staticmethod
    def from_gumbel(u: Tensor, *parameters: Tensor) -> Tensor:
        return formulas.level(pt.exp(-u), *parameters)  # of a standard exponential variable


def read_parameters(
    convert: Callable[[Any], Any], mu: Any, tau: Any, xi: Any, sigma: Any, beta: Any, step: Any
) -> list[Any]:
    """Return the inputs of a GEV's Op, from either of the forms in which a user may give them."""
    if xi is None or (tau is None) == (sigma is None) or (mu is None) == (beta is None):
        raise InputError(
            "GEV takes xi, a scale as either tau or sigma, and either the location mu or the end "
            "point beta"
        )
    tau, xi = convert(sigma if tau is None else tau), convert(xi)
    mu = convert(mu) if beta is None else convert(beta) + tau / xi
    return [mu, tau, xi] + ([] if step is None else [convert(step)])
