"""A `pymc.dims` model as a plain one, with the same names, dims and density."""

from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import clone
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.scalar import Clip
from pytensor.tensor import TensorVariable as Tensor

from bayesev.modeling.graphs import evaluate, like, plain
from bayesev.modeling.internals import assemble, default_transform
from bayesev.modeling.tensors import bare, is_named


class _Named(Transform):
    """A transform over named dimensions, for a tensor."""

    def __init__(self, inner: Any, dims: tuple[str, ...]) -> None:
        self.inner, self.dims, self.name = inner, dims, inner.name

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
    names, observed = list(model.named_vars), [model.rvs_to_values[v] for v in model.observed_RVs]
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
