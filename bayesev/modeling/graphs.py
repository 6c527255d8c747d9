"""Copy a PyMC model with changes, and ask how its variables depend on each other."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.transforms import Transform
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import clone
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.scalar import Clip
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayesev.core.arrays import Array
from bayesev.modeling.internals import assemble, default_transform

_REARRANGING = (DimShuffle, Subtensor, AdvancedSubtensor, Alloc, Reshape, SpecifyShape, ViewOp)
_LINEAR = (ps.Add, ps.Sub, ps.Neg, ps.Identity, ps.Second)


class Draft:
    """A model being rewritten. The original is only read, and may have `initval`s."""

    def __init__(self, model: pm.Model, start: Mapping[str, Array]) -> None:
        self.original = model
        self.variables: dict[str, Tensor] = dict(model.named_vars)
        self.free = {rv.name: model.rvs_to_transforms[rv] for rv in model.free_RVs}
        self.start = dict(start)  # a value for each free variable
        self.potentials = [potential.name for potential in model.potentials]
        self.deterministics = [variable.name for variable in model.deterministics]

    def at_start(self, expressions: list[Tensor]) -> list[Array]:
        return evaluate(expressions, {self.variables[name]: self.start[name] for name in self.free})

    def replace(self, new: Mapping[str, Tensor]) -> None:
        """Replace the named variables, in place, and rebuild all that depends on them."""
        for name, variable in new.items():
            variable.name = name
        swaps = {self.variables.pop(name): variable for name, variable in new.items()}
        replaced = swapped(list(self.variables.values()), swaps)
        self.variables = dict(zip(self.variables, replaced)) | dict(new)

    def substitute(self, name: str, raw: Tensor, value: Tensor, log_density: Tensor | None) -> None:
        """Make the free variable `name` a function, `value`, of a new one, `raw`."""
        self.replace({name: self.variables[name].type.filter_variable(value).copy()})
        self.variables[raw.name] = raw
        del self.free[name]
        self.free[raw.name] = None
        del self.start[name]
        self.start[raw.name] = np.zeros(raw.type.shape)
        self.deterministics.insert(0, name)
        if log_density is not None:
            self.variables[f"{name}_density_"] = log_density.copy(name=f"{name}_density_")
            self.potentials.append(f"{name}_density_")

    def build(self) -> pm.Model:
        return assemble(
            self.original,
            self.variables,
            self.free,
            self.start,
            self.potentials,
            self.deterministics,
        )


def swapped(outputs: list[Tensor], swaps: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Return the outputs with some variables replaced.

    Copy only what depends on a swap: `graph_replace` may copy other random variables too.
    """
    memo = {old: old.type.filter_variable(new) for old, new in swaps.items()}
    for node in toposort(outputs, blockers=swaps):
        if any(each in memo for each in node.inputs):
            new = node.clone_with_new_inputs([memo.get(each, each) for each in node.inputs])
            for old, copied in zip(node.outputs, new.outputs):
                copied.name = old.name
                copied.tag = copy(old.tag)
                memo.setdefault(old, copied)
    return [memo.get(each, each) for each in outputs]


def untransformed(model: pm.Model, point: Mapping[str, Array]) -> dict[str, Array]:
    """Return the values of the free variables at a point of the sampler's space."""
    outputs = model.replace_rvs_by_values(model.free_RVs)
    values = evaluate(outputs, {value: point[value.name] for value in model.value_vars})
    return {rv.name: value for rv, value in zip(model.free_RVs, values)}


def depends(expressions: Iterable[Tensor], variable: Tensor) -> bool:
    return variable in ancestors(list(expressions))


def is_affine(expression: Tensor, variable: Tensor) -> bool:
    """Return whether only sums, scalings and indexing lead from `variable` to `expression`."""
    if expression is variable or not depends([expression], variable):
        return True
    op = expression.owner.op
    if isinstance(op, Shape):
        return True
    moving = [depends([item], variable) for item in expression.owner.inputs]
    scalar = op.scalar_op if isinstance(op, Elemwise) else None
    allowed = (
        isinstance(scalar, _LINEAR)
        or (isinstance(scalar, ps.Cast) and expression.dtype == "float64")
        or (isinstance(scalar, ps.Mul) and sum(moving) == 1)
        or (isinstance(scalar, ps.TrueDiv) and not moving[1])
        or isinstance(op, _REARRANGING)
    )
    return allowed and all(is_affine(item, variable) for item in expression.owner.inputs)


def evaluate(expressions: list[Tensor], values: Mapping[Tensor, Any]) -> list[Array]:
    """Evaluate expressions once, at the given values of their variables, without compiling."""
    constants = {rv: like(rv, pt.as_tensor(np.asarray(v, rv.dtype))) for rv, v in values.items()}
    with np.errstate(all="ignore"):
        return pytensor.function(
            [],
            graph_replace(list(map(plain, expressions)), constants, strict=False),
            mode="FAST_COMPILE",
        )()


def uncompiled() -> Any:
    """Return a context in which PyTensor skips compiling, for graphs that are seldom run."""
    return pytensor.config.change_flags(mode="FAST_COMPILE")


def plain(variable: Any) -> Tensor:
    """Return a variable as an ordinary tensor, even if it has named dimensions."""
    return variable.values if is_named(variable) else variable


def like(variable: Any, value: Tensor) -> Any:
    """Convert `value` to the type and dimensions of `variable`, so that it can replace it."""
    value = value.astype(variable.dtype)
    if is_named(variable):
        from pytensor.xtensor import as_xtensor

        value = as_xtensor(
            pt.specify_shape(value, variable.type.shape) if value.ndim else value,
            variable.type.dims,
        )
    return variable.type.filter_variable(value)


def is_random(graph: Tensor) -> bool:
    return any(
        isinstance(each.type, RandomType) and each.owner is None for each in ancestors([graph])
    )


class Batched:
    """Functions of a vector, for many rows at once. NumPy does it, so nothing is compiled."""

    def __init__(self, x: Tensor, outputs: list[Tensor]) -> None:
        rows = pt.dmatrix("rows")
        outputs = (
            rewrite_graph(outputs, include=("lower_xtensor",), clone=False)
            if _has_dims(outputs)
            else outputs
        )
        batched = vectorize_graph(outputs, {x: rows})
        self._ranks = [output.ndim for output in outputs]
        self._function = pytensor.function(
            [rows], batched, mode="FAST_COMPILE", on_unused_input="ignore"
        )

    def __call__(self, rows: Array) -> list[Array]:
        """Return each output with a first axis over `rows`, even if it does not vary by row."""
        with np.errstate(all="ignore"):
            results = self._function(rows)
        return [
            each
            if each.shape[: -rank or None] == (len(rows),)
            else np.broadcast_to(each, (len(rows), *each.shape[each.ndim - rank :]))
            for each, rank in zip(results, self._ranks)
        ]


def _has_dims(graphs: list[Tensor]) -> bool:
    return any(is_named(each) for each in ancestors(graphs))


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


class _Named(Transform):
    """A transform over named dimensions, for a tensor."""

    def __init__(self, inner: Any, dims: tuple[str, ...]) -> None:
        self.inner = inner
        self.dims = dims
        self.name = inner.name

    def _apply(self, method: str, value: Tensor) -> Tensor:
        from pytensor.xtensor import as_xtensor

        transformed = getattr(self.inner, method)(as_xtensor(value, dims=self.dims))
        return transformed.transpose(*self.dims, missing_dims="ignore").values

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        return self._apply("forward", value)

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        return self._apply("backward", value)

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        return self._apply("log_jac_det", value)


def _transform(transform: Any, rv: Any, tensor: Tensor) -> Any:
    """Return the transform for `tensor`, the plain form of `rv`. PyMC's default is preferred."""
    if transform is None or not is_named(rv):
        return transform
    usual = default_transform(bare(tensor).owner.op, bare(tensor))
    if (
        usual is not None
        and usual.name == transform.name
        and (tensor is bare(tensor) or transform.name == "log")
    ):
        return usual
    return _Named(transform, rv.dims)


def _censored(tensor: Tensor) -> Tensor:
    """Rewrite a censored variable of `pymc.dims` as `pm.Censored`, which `sample` can confine."""
    if not (node := bare(tensor).owner):
        return tensor
    if isinstance(getattr(node.op, "scalar_op", None), Clip):  # as it is up to PyMC 6.4
        base, *bounds = node.inputs
        lower, upper = (None if bound is base else bound for bound in bounds)
        is_plain = base is bare(base) and tensor is bare(tensor)
        return pm.Censored.dist(base, lower, upper) if is_plain else tensor
    named = node.inputs[0]
    if not (named.owner and type(named.owner.op).__name__ == "DimCensoredRV"):
        return tensor
    dims = tuple(named.dims[i] for i in getattr(tensor.owner.op, "new_order", range(tensor.ndim)))
    parts = [
        each.expand_dims([d for d in dims if d not in each.dims]).transpose(*dims).values
        for each in named.owner.inputs[:3]
    ]
    base, *bounds = rewrite_graph(parts, include=("lower_xtensor",), clone=False)
    return pm.Censored.dist(base, *bounds) if base is bare(base) else tensor


def lowered(model: pm.Model) -> pm.Model:
    """Return a plain copy of a `pymc.dims` model, and any other model unchanged."""
    if not any(map(is_named, model.named_vars.values())):
        return model
    data = {each: pytensor.shared(evaluate([each], {})[0], each.name) for each in model.data_vars}
    names = list(model.named_vars)
    observed = [model.rvs_to_values[v] for v in model.observed_RVs]
    graphs = [*map(plain, model.named_vars.values()), *map(plain, observed)]
    graphs = graph_replace(graphs, {old: like(old, new) for old, new in data.items()}, strict=False)
    graphs = clone(list(graph_inputs(graphs)), graphs, False, False)[1]  # rewriting is in place
    graphs = rewrite_graph(graphs, include=("lower_xtensor",), clone=False)
    variables = dict(zip(names, graphs)) | {old.name: new for old, new in data.items()}
    for each in (*model.deterministics, *model.potentials):
        variables[each.name] = variables[each.name].copy()
    variables |= {rv.name: _censored(variables[rv.name]) for rv in model.observed_RVs}
    for name, variable in variables.items():
        variable.name = name
    values = {
        rv.name: data[value] if value in data else pt.as_tensor(evaluate([value], {})[0])
        for rv, value in zip(model.observed_RVs, observed)
    }
    transforms = {
        rv.name: _transform(model.rvs_to_transforms[rv], rv, variables[rv.name])
        for rv in model.free_RVs
    }
    starts = {rv.name: model.rvs_to_initial_values[rv] for rv in model.free_RVs}
    potentials, deterministics = (
        [each.name for each in kind] for kind in (model.potentials, model.deterministics)
    )
    return assemble(model, variables, transforms, starts, potentials, deterministics, values)
