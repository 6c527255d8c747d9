"""A PyMC model as functions of one flat vector, in the sampler's space."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import compile as compile_function
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorConstant
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.inference.optimization import information_from_gradient, maximize
from bayesev.modeling.graphs import Batched, evaluate, is_random, like, plain, uncompiled
from bayesev.modeling.internals import bare_call

MAX_DERIVED = 2000  # elements; larger Deterministics are fitted values, not quantities of interest


class Variables:
    def __init__(
        self, model: pm.Model, x: Tensor, of_x: Callable[[Any], Any], start: Array
    ) -> None:
        self.model = model
        self._x = x
        self._start = start
        named = [*model.free_RVs, *model.deterministics]
        graphs = of_x([plain(each) for each in model.replace_rvs_by_values(named)])
        self._graphs = {v.name: g for v, g in zip(named, graphs) if not is_random(g)}
        self._functions: dict[tuple[str, ...], Batched] = {}
        self._coordinates: dict[Any, xr.Coordinates] = {}  # most of the cost of a small Dataset

    @cached_property
    def example(self) -> xr.Dataset:
        """Every variable, at one point."""
        values = evaluate(list(self._graphs.values()), {self._x: self._start})
        return self._labelled(dict(zip(self._graphs, (v[None] for v in values))), (1, 1))

    @cached_property
    def small(self) -> list[str]:
        """The free variables, and the Deterministics that are not too many."""
        free = [rv.name for rv in self.model.free_RVs]
        sizes = {str(k): v.size for k, v in self.example.items() if v.dtype.kind == "f"}
        others = sorted(set(sizes) - set(free), key=lambda name: (sizes[name], name))
        room = np.cumsum([sizes[name] for name in others]) <= MAX_DERIVED
        return [name for name in self._graphs if name in free or name in others[: room.sum()]]

    @cached_property
    def main(self) -> list[str]:
        """The free variables' names, with those that only PyMC uses replaced by the user's."""
        names = []
        for name in (rv.name for rv in self.model.free_RVs):
            choices = [[f"{name}_stds", f"{name}_corr"], [name.removesuffix("_unobserved")]]
            choices = [["mu", "tau", "xi"]] if name == "gev" else choices
            names += next((c for c in choices if set(c) <= set(self.small)), [name])
        return names

    def at(
        self, points: Array, shape: tuple[int, int], names: list[str] | None = None
    ) -> xr.Dataset:
        """Evaluate the named variables, by default all, at points arranged as (chain, draw)."""
        key = tuple(self._graphs if names is None else names)
        if key not in self._functions:
            self._functions[key] = Batched(self._x, [self._graphs[name] for name in key])
        return self._labelled(dict(zip(key, self._functions[key](points))), shape)

    def _labelled(self, values: dict[str, Array], shape: tuple[int, int]) -> xr.Dataset:
        arrays = {}
        coords = {}
        for name, array in values.items():
            declared = self.model.named_vars_to_dims.get(name) or [None] * (array.ndim - 1)
            # Bambi's ordinal families declare a dimension that is one too long for their p.
            dims = [
                dim
                if dim and len(self.model.coords.get(dim) or range(size)) == size
                else f"{name}_dim_{i}"
                for i, (dim, size) in enumerate(zip(declared, array.shape[1:]))
            ]
            arrays[name] = (*trees.SAMPLE_DIMS, *dims), array.reshape(*shape, *array.shape[1:])
            for dim, size in zip(dims, array.shape[1:]):
                labels = self.model.coords.get(dim)
                coords[dim] = np.arange(size) if labels is None else _flat(labels)
        if (key := (shape, *coords)) not in self._coordinates:
            sample = dict(zip(trees.SAMPLE_DIMS, map(np.arange, shape)))
            self._coordinates[key] = xr.Coordinates(sample | coords)
        return xr.Dataset(arrays, self._coordinates[key])


def _flat(labels: tuple[Any, ...]) -> list[Any]:
    return [str(label) if isinstance(label, tuple) else label for label in labels]


_SMALL = 10_000  # parameters and numbers of data
MAX_PARAMETERS = 50_000
MAX_DENSE = 3000  # parameters, for one normal distribution over all of them


def split(vector: Tensor, shapes: list[tuple[int, ...]], resizable: bool = False) -> list[Tensor]:
    """Split a flat vector into tensors of these shapes.

    `resizable` keeps the lengths of vectors out of the graph, so new ones compile nothing.
    """
    ends: Any = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes)])
    ends = pytensor.shared(ends) if resizable else ends
    parts = []
    for i, shape in enumerate(shapes):
        part = vector[ends[i] : ends[i + 1]] if shape else vector[ends[i]]
        parts.append(part if not shape or (resizable and len(shape) == 1) else part.reshape(shape))
    return parts


def join(parts: list[Tensor]) -> Tensor:
    return pt.concatenate([plain(part).ravel() for part in parts]).astype("float64")


def _compiled(inputs: list[Tensor], outputs: Any) -> Callable[..., Any]:
    return compile_function(inputs, outputs, on_unused_input="ignore")


class Density:
    """A model's log density and gradient over one flat vector.

    Functions are compiled when first used.

    `likelihood_only` makes the objective the likelihood, with the Potentials, in place of the
    posterior density.
    """

    natural = False

    def __init__(self, model: pm.Model, likelihood_only: bool = False) -> None:
        self.model = model
        self.likelihood_only = likelihood_only
        self.x = pt.dvector("x")
        with uncompiled():
            start = model.initial_point(0)
        self.shapes = [start[value.name].shape for value in model.value_vars]
        self.start = self.flatten(start)
        if not 0 < len(self.start) <= MAX_PARAMETERS:
            raise InputError(f"the model must have from 1 to {MAX_PARAMETERS:,} parameters")
        resizable = any(None in value.type.shape for value in model.value_vars)
        self.inner, self.parts = model, split(self.x, self.shapes, resizable)

    def flatten(self, point: dict[str, Array]) -> Array:
        return np.concatenate([np.ravel(point[v.name]) for v in self.model.value_vars], dtype=float)

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.inner, self.x, self.of_x, self.start)

    @cached_property
    def names(self) -> list[str]:
        names = []
        model = self.model
        for value, shape, rv in zip(model.value_vars, self.shapes, model.free_RVs):
            example = self.variables.example[rv.name]
            # Once a transform mixes the elements, their labels no longer apply.
            if getattr(model.rvs_to_transforms[rv], "ndim_supp", 0):
                example = example.drop_vars(example.coords)
            names += trees.labels(value.name, shape, example)
        return names

    def of_x(self, graphs: Any) -> Any:
        """Return the graphs with each value variable replaced by its part of the vector `x`."""
        values = {
            value: like(value, part) for value, part in zip(self.inner.value_vars, self.parts)
        }
        return graph_replace(graphs, values, strict=False)

    @cached_property
    def unconstrain(self) -> Callable[[Array], Array]:
        """A function from rows of the free variables to points in the sampler's space."""
        rvs = self.model.free_RVs
        flat = pt.dvector()
        shapes = [self.variables.example[rv.name].shape[2:] for rv in rvs]
        values = {rv: like(rv, part) for rv, part in zip(rvs, split(flat, shapes))}
        graphs = [
            values[rv]
            if self.model.rvs_to_transforms[rv] is None
            else self.model.rvs_to_transforms[rv].forward(values[rv], *rv.owner.inputs)
            for rv in rvs
        ]
        function = Batched(flat, [join(replace_rvs_by_values(graphs, rvs_to_values=values))])
        return lambda rows: function(rows)[0]

    def free_values(self, posterior: xr.Dataset) -> Array:
        """Return the untransformed free variables, flattened into a row for each draw."""
        arrays = [trees.flat(posterior[rv.name]) for rv in self.model.free_RVs]
        return np.column_stack([array.reshape(len(array), -1) for array in arrays]).astype(float)

    def points_of(self, posterior: xr.Dataset) -> Array:
        """Return the draws as points of this density, with a row for each."""
        return self.wrapped(self.unconstrain(self.free_values(posterior)))

    @cached_property
    def log_density(self) -> Tensor:
        """The posterior's, as a graph of `x`."""
        return self.of_x(self.inner.logp())

    def data(self) -> list[Array]:
        """Return the values of the log density's constants and shared variables."""
        return [
            np.asarray(
                each.get_value(borrow=True) if isinstance(each, SharedVariable) else each.data
            )
            for each in graph_inputs([self.log_density])
            if isinstance(each, SharedVariable | TensorConstant)
        ]

    @cached_property
    def is_small(self) -> bool:
        """Whether compiling the model again would cost more than reusing its compiled gradient."""
        return len(self.start) + sum(each.size for each in self.data()) <= _SMALL

    @cached_property
    def _logp(self) -> Callable[[Array], Any]:
        with suppress(NullTypeGradError, NotImplementedError):
            if self.is_small and not self.likelihood_only:
                return self._with_gradient
        return _compiled([self.x], self.log_density)

    @cached_property
    def _with_gradient(self) -> Callable[[Array], Any]:
        target = self.of_x(self.inner.datalogp) if self.likelihood_only else self.log_density
        objective = rewrite_pregrad(target)
        gradient = pt.grad(objective, self.x, disconnected_inputs="ignore")
        return _compiled([self.x], [objective, gradient])

    def log_posterior(self, points: Array) -> Array:
        """log(prior x likelihood) as a density in this space; -inf outside its support."""
        values = np.empty(len(points))
        function, data = bare_call(self._logp)
        with np.errstate(all="ignore"):
            for i, point in enumerate(np.ascontiguousarray(points, float)):
                try:
                    values[i] = function(point, *data)[0]
                except np.linalg.LinAlgError:  # as from a covariance far out in the tails
                    values[i] = -np.inf
        is_possible = np.isfinite(values)
        if len(self._angles):  # a density that repeats itself counts for one turn
            is_possible &= np.isclose(self.wrapped(points), points).all(axis=1)
        return np.where(is_possible, values, -np.inf)

    @cached_property
    def _angles(self) -> Array:
        """The columns of circular variables."""
        names = [
            getattr(self.model.rvs_to_transforms[rv], "name", "") for rv in self.model.free_RVs
        ]
        sizes = [np.prod(shape, dtype=int) for shape in self.shapes]
        return np.flatnonzero((np.repeat(names, sizes) == "circular") & (not self.natural))

    @cached_property
    def _facing(self) -> Array:
        """The angles at a mode, opposite which each circle is cut."""
        return maximize(self.objective, self.start + 0.1, np.eye(len(self.start)), True)[
            self._angles
        ]

    def wrapped(self, points: Array) -> Array:
        """Return the points with each angle within half a turn of a mode's."""
        if len(self._angles):
            points = points.copy()
            turns = np.round((points[..., self._angles] - self._facing) / (2 * np.pi))
            points[..., self._angles] -= 2 * np.pi * turns
        return points

    def bare_objective(self) -> Callable[[Array], Any]:
        """Return the quickest function for the objective and its gradient, which may be NaN."""
        function, data = bare_call(self._with_gradient)

        def objective(point: Array) -> Any:
            try:
                return function(point, *data)
            except np.linalg.LinAlgError:
                return -np.inf, 0 * point

        return objective

    def gradients(self, points: Array) -> tuple[Array, Array]:
        """Return the objective and its gradient at each row; -inf and 0 if either is not finite."""
        values = np.empty(len(points))
        slopes = np.empty(points.shape)
        objective = self.bare_objective()
        with np.errstate(all="ignore"):
            for i, point in enumerate(np.ascontiguousarray(points, float)):
                values[i], slopes[i] = objective(point)
            impossible = ~np.isfinite(values + slopes.sum(axis=1))
        values[impossible] = -np.inf
        slopes[impossible] = 0
        return values, slopes

    def objective(self, point: Array) -> tuple[float, Array]:
        """Return the objective and its gradient at one point."""
        values, slopes = self.gradients(point[None])
        return float(values[0]), slopes[0]

    def information(self, point: Array) -> Array:
        """Minus the Hessian, by differences: second derivatives can take a minute to compile."""
        return information_from_gradient(self.objective, point)
