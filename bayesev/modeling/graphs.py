"""Copy a PyMC model with changes, and ask how its variables depend on each other."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayesev.modeling.internals import assemble
from bayesev.modeling.tensors import is_named
from bayesev.utils.arrays import Array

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
                copied.name, copied.tag = old.name, copy(old.tag)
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
    op, inputs = expression.owner.op, expression.owner.inputs
    if isinstance(op, Shape):
        return True
    moving = [depends([item], variable) for item in inputs]
    scalar = op.scalar_op if isinstance(op, Elemwise) else None
    allowed = (
        isinstance(scalar, _LINEAR)
        or (isinstance(scalar, ps.Cast) and expression.dtype == "float64")
        or (isinstance(scalar, ps.Mul) and sum(moving) == 1)
        or (isinstance(scalar, ps.TrueDiv) and not moving[1])
        or isinstance(op, _REARRANGING)
    )
    return allowed and all(is_affine(item, variable) for item in inputs)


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
