"""Every use of a part of PyMC or Bambi that is private, or that its documented API leaves out."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations
from pymc.data import MinibatchOp
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV, SymbolicRandomVariable
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.moments.means import _mean
from pymc.distributions.transforms import _default_transform
from pymc.distributions.truncated import TruncatedRV, _truncated
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.abstract import _logccdf, _logcdf, _logprob
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import normalize_rng_param, rewrite_pregrad
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor import as_tensor_variable

__all__ = [
    "CensoredRV",
    "PartialObservedRV",
    "TruncatedRV",
    "assemble",
    "make_initial_point_fn",
    "normalize_rng_param",
    "register_logccdf",
    "register_logcdf",
    "register_logp",
    "register_mean",
    "replace_rvs_by_values",
    "rewrite_pregrad",
]

register_logp = _logprob.register
register_logcdf = _logcdf.register
register_logccdf = _logccdf.register
register_truncated = _truncated.register
default_transform = _default_transform
register_mean = _mean.register


class RebuildingRV(SymbolicRandomVariable):
    """An Op that takes parameters of any shape, as `pymc.dims` needs and PyMC 6.3's do not."""

    def make_node(self, rng: Any, size: Any, *parameters: Any) -> Any:
        tensors = list(map(as_tensor_variable, parameters))
        if all(kind.is_super(each.type) for kind, each in zip(self.input_types[2:], tensors)):
            return super().make_node(rng, size, *tensors)
        return self.rebuild_rv(*tensors, size=size, rng=rng).owner


class ModelWithJointPrior(pm.Model):
    """A model whose mu, tau and xi are the parts of one free variable, called gev.

    Forward sampling draws anew every basic variable that a tree lacks, and all that follows from
    it. An exact fit has mu, tau and xi but no gev, so that is not listed among the basic ones. It
    is still a free variable, and part of the density.
    """

    @property
    def basic_RVs(self) -> list[Tensor]:
        return [rv for rv in super().basic_RVs if rv.name != "gev"]

    def _plain(self) -> pm.Model:
        twin = object.__new__(pm.Model)
        twin.__dict__ = vars(self)
        return twin

    def logp(self, *args: Any, **kwargs: Any) -> Any:
        return self._plain().logp(*args, **kwargs)

    def point_logps(self, *args: Any, **kwargs: Any) -> Any:
        return self._plain().point_logps(*args, **kwargs)


def with_dims_renamed(model: pm.Model, names: Mapping[str, str]) -> pm.Model:
    """Return a model that shares this one's variables, with other names for some dimensions."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model))
    twin._coords, twin._dim_lengths = (
        {names.get(dim, dim): value for dim, value in by_dim.items()}
        for by_dim in (model.coords, model.dim_lengths)
    )
    twin.named_vars_to_dims = {
        name: tuple(names.get(dim, dim) for dim in dims)
        for name, dims in model.named_vars_to_dims.items()
    }
    return twin


def assemble(
    like: pm.Model,
    variables: Mapping[str, Tensor],
    transforms: Mapping[str, Any],
    start: Mapping[str, Any],
    potentials: list[str],
    deterministics: list[str],
    values: Mapping[str, Tensor] = {},
) -> pm.Model:
    """Return a model of ready variables, with the data and coordinates of `like`.

    `transforms` names the free ones, and `values` replace observed data. PyMC's own ways to copy a
    model refuse one with `initval`s.
    """
    model = pm.Model(model=None, check_bounds=like.check_bounds)
    model._coords = dict(like.coords)
    model._dim_lengths = dict(like.dim_lengths)
    for name, transform in transforms.items():
        model.free_RVs.append(rv := variables[name])
        model.create_value_var(rv, default_transform=None, transform=transform)
        model.set_initval(rv, start[name])
    for observed in like.observed_RVs:
        model.observed_RVs.append(rv := variables[observed.name])
        value = values.get(observed.name, like.rvs_to_values[observed])
        model.create_value_var(rv, default_transform=None, transform=None, value_var=value)
    model.potentials.extend(variables[name] for name in potentials)
    model.deterministics.extend(variables[name] for name in deterministics)
    model.data_vars.extend(variables[data.name] for data in like.data_vars)
    for name, variable in variables.items():
        model.add_named_variable(variable, like.named_vars_to_dims.get(name))
    return model


def bare_call(function: Any) -> tuple[Callable[..., Any], list[Any]]:
    """Return a compiled function without PyTensor's microseconds around it, and its data as they
    are now.

    Call it with its inputs and then those data. It gives a sequence.
    """
    function.trust_input = True
    if (kernel := getattr(function.vm, "jit_fn", None)) is not None:
        return kernel, [each.data for each in function.input_storage if each.implicit]
    return (lambda *inputs: [function(*inputs)]) if function.unpack_single else function, []


def has_minibatch(graphs: list[Tensor]) -> bool:
    return any(each.owner and isinstance(each.owner.op, MinibatchOp) for each in ancestors(graphs))


def total_sizes(rv: Tensor) -> dict[int, Tensor]:
    """Return the `total_size` that a variable was given, by axis."""
    sizes = rv.owner.inputs[1:] if isinstance(rv.owner.op, MinibatchRandomVariable) else []
    return {axis: size for axis, size in enumerate(sizes) if isinstance(size, Tensor)}


def _resized(node: Any, inputs: list[Any]) -> Any:
    """Return a copy of a node for inputs of another length than its types hold."""
    if isinstance(
        node.op, CensoredRV | _BaseMixtureRV
    ):  # PyMC rebuilds only those that have a size
        parameters = [each for each in inputs if isinstance(each, Tensor)]
        return node.op.rebuild_rv(*parameters).owner
    return node.clone_with_new_inputs(inputs, strict=False)


def without_minibatches(model: pm.Model) -> pm.Model:
    """Return the model with all of its data in place of each `pm.Minibatch`.

    It shares the original's data, and so follows `pm.set_data`. PyMC's `remove_minibatched_nodes`
    copies them, and refuses a model with `initval`s.
    """
    observed = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    graphs = [*model.named_vars.values(), *observed.values()]
    if not has_minibatch(graphs):
        return model
    copies: dict[Any, Any] = {}
    for node in toposort(graphs):
        inputs = [copies.get(each, each) for each in node.inputs]
        if isinstance(node.op, MinibatchOp):
            copies.update(zip(node.outputs, inputs))
        elif any(each in copies for each in node.inputs):
            for old, new in zip(node.outputs, _resized(node, inputs).outputs):
                new.name, copies[old] = old.name, new
    return assemble(
        model,
        {name: copies.get(each, each) for name, each in model.named_vars.items()},
        {rv.name: model.rvs_to_transforms[rv] for rv in model.free_RVs},
        {rv.name: model.rvs_to_initial_values[rv] for rv in model.free_RVs},
        [each.name for each in model.potentials],
        [each.name for each in model.deterministics],
        {name: copies.get(value, value) for name, value in observed.items()},
    )


def data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    """Return the model's observed and constant data, as `pm.sample` stores them."""
    groups = {}
    for group, find in (("observed_data", find_observations), ("constant_data", find_constants)):
        arrays = {}
        coords = dict[str, Any]()
        for name, values in find(model).items():
            declared = model.named_vars_to_dims.get(name) or [None] * np.ndim(values)
            dims = [dim or f"{name}_dim_{i}" for i, dim in enumerate(declared)]
            arrays[name] = dims, np.array(values)
            coords |= {dim: list(model.coords[dim]) for dim in dims if model.coords.get(dim)}
        if arrays:
            groups[group] = xr.Dataset(arrays, coords)
    return groups


def bambi_results(model: Any, draws: xr.Dataset) -> xr.Dataset:
    """Convert draws of a Bambi model's PyMC model to the form in which Bambi returns them."""
    tree = xr.DataTree(children={"posterior": xr.DataTree(draws)})
    return model.backend._clean_results(tree, False, False)["posterior"].to_dataset()
