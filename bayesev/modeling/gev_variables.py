"""The GEVs of a model as graphs: their real parameters, and the names of their axes."""

from typing import Any, NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesev.modeling.distributions.formulas import GEVRV, RoundedGEVRV


class ModelGEV(NamedTuple):
    name: str
    parameters: list[Tensor]  # mu, tau and xi, which broadcast against each other
    dims: list[list[str]]  # for each of their axes, the names that it could take, the best first
    plain: bool
    observed: Tensor | None
    groups: Tensor | None  # if the parameters have a row a group, each value's group


def model_gevs(model: pm.Model, var_name: str | None = None) -> list[ModelGEV]:
    """Return the named GEV, or the observed ones, or failing those the unobserved ones."""
    observed, others = (
        [gev for rv in rvs if (gev := _gev_of(model, rv))]
        for rvs in (model.observed_RVs, model.free_RVs)
    )
    if var_name is None:
        return observed or others
    return [each for each in observed + others if each.name == var_name][:1]


def unwrap(rv: Tensor) -> tuple[Any, list[Tensor]]:
    """Return the Op and inputs of the distribution inside censoring, truncation or imputation."""
    op = rv.owner.op
    if isinstance(op, CensoredRV | PartialObservedRV):
        return unwrap(rv.owner.inputs[0])
    return (op.base_rv_op if isinstance(op, TruncatedRV) else op), rv.owner.inputs


def written_parameters(rv: Tensor) -> list[Tensor]:
    """Return mu, tau and xi as the user gave them."""
    return [_unbroadcast(parameter) for parameter in unwrap(rv)[1][2:5]]


def _gev_of(model: pm.Model, rv: Tensor) -> ModelGEV | None:
    """Return a variable's GEV, or None if it has another distribution.

    Parameters that are all indexed alike, as in mu[site], are *lifted*: given by group and not by
    value.
    """
    op = unwrap(rv)[0]
    name = rv.name
    # pymc-extras' GEV has the same inputs, with xi already in our sign.
    if not isinstance(op, GEVRV | RoundedGEVRV) and type(op).__name__ != "GenExtremeRV":
        return None
    if isinstance(rv.owner.op, PartialObservedRV):
        name = name.rpartition("_")[0]
    written = written_parameters(rv)
    lifted, index = _before_indexing(model, written) or (None, None)
    parameters = lifted or written
    ndim = max(parameter.ndim for parameter in parameters)
    declared = () if lifted else model.named_vars_to_dims.get(name, ())
    # Names for each axis, the best first: the variable's own dims, those declared for its
    # parameters, PyMC's automatic ones, and then a default.
    sources = [_aligned([[dim] if dim else [] for dim in declared], ndim)]
    for explicit in (True, False):
        sources += [_aligned(_axis_names(model, each, explicit), ndim) for each in parameters]
    first = 0 if lifted else model[name].ndim - ndim
    defaults = [[f"{name}_{'group' if lifted else 'dim'}_{first + i}"] for i in range(ndim)]
    dims = [[dim for source in (*sources, defaults) for dim in source[i]] for i in range(ndim)]
    observed = rv if rv in model.observed_RVs else None
    plain = op is rv.owner.op or isinstance(rv.owner.op, PartialObservedRV)
    return ModelGEV(name, parameters, dims, plain, observed, index)


def for_each_value(model: pm.Model, rv: Tensor, part: Tensor) -> Tensor:
    """Broadcast `part` against an observed variable, and flatten it like the observed values."""
    if isinstance(rv.owner.op, PartialObservedRV):
        missing = rv.owner.inputs[1]
        return pt.broadcast_to(part, missing.shape)[~missing]
    return pt.broadcast_arrays(part, model.rvs_to_values[rv])[0].ravel()


def _unbroadcast(variable: Tensor) -> Tensor:
    """Remove the broadcasting that wrappers such as `pm.Censored` add to a parameter."""
    while (
        variable.name is None and variable.owner and isinstance(variable.owner.op, Alloc | ViewOp)
    ):
        variable = variable.owner.inputs[0]
    return variable


def _aligned(names: list[list[str]], ndim: int) -> list[list[str]]:
    """Pad or cut the axes' names on the left to `ndim`, as broadcasting aligns axes."""
    return ([[] for _ in range(ndim)] + names)[len(names) :]


def _axis_names(model: pm.Model, variable: Tensor, explicit: bool) -> list[list[str]]:
    """Return possible names for each axis, from the named variables that feed it elementwise."""
    op = variable.owner.op if variable.owner else None
    if model.named_vars.get(variable.name) is variable:
        dims = model.named_vars_to_dims.get(variable.name, [None] * variable.ndim)
        return [
            [dim or f"{variable.name}_dim_{i}"] if bool(dim) == explicit else []
            for i, dim in enumerate(dims)
        ]
    if isinstance(op, DimShuffle):
        inner = _axis_names(model, variable.owner.inputs[0], explicit)
        return [[] if axis == "x" else inner[axis] for axis in op.new_order]
    parts = variable.owner.inputs if isinstance(op, Elemwise) else []
    named = [_axis_names(model, part, explicit) for part in parts]
    return [[dim for each in named for dim in each[i]] for i in range(variable.ndim)]


def _before_indexing(
    model: pm.Model, parameters: list[Tensor]
) -> tuple[list[Tensor], Tensor] | None:
    """Return the parameters by group and the index, if all are indexed alike, as in mu[site]."""
    indexes: list[Tensor] = []

    def lift(variable: Tensor) -> Tensor | None:
        if all(variable.broadcastable):
            return variable.squeeze() if variable.ndim else variable
        op, inputs = (variable.owner.op, variable.owner.inputs) if variable.owner else (None, [])
        if model.named_vars.get(variable.name) is variable:
            return None
        if isinstance(op, AdvancedSubtensor) and [each.ndim for each in inputs] == [1, 1]:
            indexes.append(inputs[1])
            return inputs[0]
        if not isinstance(op, Elemwise):
            return None
        parts = [lift(each) for each in inputs]
        return None if any(part is None for part in parts) else op(*parts)

    lifted = [lift(parameter) for parameter in parameters]
    if not indexes or any(each is None for each in lifted):
        return None
    fixed = not set(ancestors(indexes)) & set(model.basic_RVs)
    alike = all(equal_computations([index], indexes[:1]) for index in indexes)
    return (lifted, indexes[0]) if fixed and alike else None
