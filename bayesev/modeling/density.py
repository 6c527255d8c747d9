"""A PyMC model as functions of one flat vector, in the sampler's space or the natural one."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable as Tensor

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.modeling.graphs import Draft, evaluate
from bayesev.modeling.internals import replace_rvs_by_values, rewrite_pregrad
from bayesev.results import tree as trees

MAX_DERIVED = 2000  # elements; larger Deterministics are fitted values, not quantities of interest


def _split(vector: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes)])
    return [
        vector[start:stop].reshape(shape) if shape else vector[start]
        for start, stop, shape in zip(ends, ends[1:], shapes)
    ]


def _join(parts: list[Tensor]) -> Tensor:
    return pt.concatenate([part.ravel() for part in parts]).astype("float64")


def _compiled(inputs: list[Tensor], outputs: Any) -> Callable[..., Any]:
    function = compile_function(inputs, outputs, on_unused_input="ignore")
    function.trust_input = True
    return function


def _rows(function: Callable[[Array], Any], points: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.array([function(point) for point in np.ascontiguousarray(points, float)])


class Density:
    """`points` are the posterior's draws in the chosen space, and `names` label their columns.

    Functions are compiled when first used. `likelihood_only` makes the objective the likelihood,
    with the Potentials, in place of the posterior density.
    """

    def __init__(
        self, model: pm.Model, posterior: xr.Dataset, space: str, likelihood_only: bool = False
    ) -> None:
        self.model, self.posterior, self.natural = model, posterior, space == "natural"
        self.likelihood_only, self.x = likelihood_only, pt.dvector("x")
        draws = {rv.name: trees.flat(posterior[rv.name]) for rv in model.free_RVs}
        first = {name: values[0] for name, values in draws.items()}
        values = np.column_stack([array.reshape(len(array), -1) for array in draws.values()])
        shapes = [value.shape for value in first.values()]

        flat = pt.dvector("flat")
        forwards = self._forward(_split(flat, shapes))
        self._to_unconstrained = _compiled([flat], _join(forwards))
        free_shapes = [value.shape for value in evaluate(forwards, {flat: values[0]})]
        self._offset = 0.0
        if not self.natural:
            self.points, self._inner = _rows(self._to_unconstrained, values), model
            parts = _split(self.x, free_shapes)
            self.names = []
            for value, shape, rv in zip(model.value_vars, free_shapes, model.free_RVs):
                like = posterior[rv.name]
                # Once a transform mixes the elements, their labels no longer apply.
                if getattr(model.rvs_to_transforms[rv], "ndim_supp", 0):
                    like = like.drop_vars(like.coords)
                self.names += trees.labels(value.name, shape, like)
        else:
            draft = Draft(model, first)
            draft.free = dict.fromkeys(draft.free)
            self._inner = draft.build()
            names = [
                n
                for name, shape in zip(draws, shapes)
                for n in trees.labels(name, shape, posterior[name])
            ]
            kept = self._drop_redundant(values, shapes, free_shapes, list(draws))
            self.points, self.names = values[:, kept], [names[i] for i in kept]
            parts = _split(self.x if len(kept) == len(names) else self._complete(self.x), shapes)
        self._values = {
            v: v.type.filter_variable(p.astype(v.dtype))
            for v, p in zip(self._inner.value_vars, parts)
        }

    def _forward(self, parts: list[Tensor]) -> list[Tensor]:
        rvs, transforms = self.model.free_RVs, self.model.rvs_to_transforms
        values = {
            rv: rv.type.filter_variable(part.astype(rv.dtype)) for rv, part in zip(rvs, parts)
        }
        graphs = [
            values[rv]
            if transforms[rv] is None
            else transforms[rv].forward(values[rv], *rv.owner.inputs)
            for rv in rvs
        ]
        return replace_rvs_by_values(graphs, rvs_to_values=values)

    def _drop_redundant(
        self, values: Array, shapes: list[Any], free_shapes: list[Any], names: list[str]
    ) -> Array:
        """Keep the first elements of a simplex, or the like, that determine the rest."""
        kept: list[int] = []
        mean, start = values.mean(axis=0), 0
        centered = values - mean
        for name, shape, free_shape in zip(names, shapes, free_shapes):
            size, freedom = int(np.prod(shape)), int(np.prod(free_shape))
            columns = np.arange(start, start + size)
            if size > freedom:
                block: Array = centered[:, columns]
                own: list[int] = []
                for i in range(size):
                    rest = (
                        block[:, i] - block[:, own] @ np.linalg.lstsq(block[:, own], block[:, i])[0]
                    )
                    if rest.std() > 1e-7 * block.std():
                        own.append(i)
                if len(own) != freedom:
                    raise InputError(f"{name} lies on a curved surface: use space='unconstrained'")
                columns = columns[own]
            kept, start = kept + list(columns), start + size
        self._basis, self._origin = np.eye(values.shape[1])[kept], np.zeros(values.shape[1])
        if len(kept) < values.shape[1]:
            scale = centered[:, kept].std(axis=0)
            fitted = np.linalg.lstsq(centered[:, kept] / scale, centered)[0] / scale[:, None]
            self._basis = np.round(fitted, 9)
            self._origin = np.round(mean - mean[kept] @ self._basis, 9)
            self._origin[kept] = 0
            self._offset = self._change_of_measure(values[0, kept], scale)
        return np.array(kept)

    def _complete(self, x: Any) -> Any:
        return self._origin + x @ self._basis

    def _change_of_measure(self, point: Array, scale: Array) -> float:
        """The constant between PyMC's density on such a set and one over the kept elements."""

        def forward(points: Array) -> Array:
            return _rows(self._to_unconstrained, self._complete(points))

        steps = np.diag(1e-6 * scale)
        jacobian = (forward(point + steps) - forward(point - steps)) / (2e-6 * scale[:, None])
        start, shapes = forward(point[None])[0], self.model.initial_point()
        parts = _split(pt.as_tensor(start), [shapes[v.name].shape for v in self.model.value_vars])
        difference = self.model.logp(jacobian=True) - self.model.logp(jacobian=False)
        (own,) = evaluate([difference], dict(zip(self.model.value_vars, evaluate(parts, {}))))
        return float(own + np.linalg.slogdet(jacobian)[1])

    def _of_x(self, graph: Tensor) -> Tensor:
        return graph_replace(graph, self._values, strict=False)

    @cached_property
    def _objective(self) -> Tensor:
        target = self._inner.datalogp if self.likelihood_only else self._inner.logp()
        return rewrite_pregrad(self._of_x(target))

    @cached_property
    def _gradient(self) -> Tensor:
        return pt.grad(self._objective, self.x, disconnected_inputs="ignore")

    @cached_property
    def _logp(self) -> Callable[[Array], Any]:
        return _compiled([self.x], self._of_x(self._inner.logp()))

    @cached_property
    def _derivatives(self) -> Callable[[Array, Array], Any]:
        # One Hessian-vector product compiles several times faster than a whole Hessian.
        direction = pt.dvector("direction")
        product = pt.grad((self._gradient * direction).sum(), self.x, disconnected_inputs="ignore")
        return _compiled([self.x, direction], [self._objective, self._gradient, product])

    @cached_property
    def derived_variables(self) -> list[Tensor]:
        """Those in the posterior that are functions of the point, and not the point itself."""
        model = self._inner
        transformed = [rv for rv in model.free_RVs if model.rvs_to_transforms[rv] is not None]
        found = [v for v in (*transformed, *model.deterministics) if v.name in self.posterior]
        found = [variable for variable in found if variable.dtype.startswith("float")]
        sizes = {variable: self.posterior[variable.name][0, 0].size for variable in found}
        smallest = sorted(found, key=sizes.__getitem__)
        room = np.cumsum([sizes[variable] for variable in smallest]) <= MAX_DERIVED
        return [variable for variable in found if room[smallest.index(variable)]]

    @cached_property
    def _derived(self) -> Callable[[Array], Any]:
        graphs = self._inner.replace_rvs_by_values(self.derived_variables)
        return _compiled([self.x], self._of_x(_join(graphs)))

    def allowed(self, points: Array) -> Array:
        """A transform can restrict a variable further than its density does, as ordering does."""
        if not self.natural:
            return np.ones(len(points), bool)
        return np.isfinite(_rows(self._to_unconstrained, self._complete(points))).all(axis=1)

    def log_posterior(self, points: Array) -> Array:
        """log(prior x likelihood) as a density in this space; -inf outside its support."""
        values = _rows(self._logp, points) + self._offset
        return np.where(self.allowed(points) & ~np.isnan(values), values, -np.inf)

    def objective(self, point: Array) -> tuple[float, Array]:
        """With its gradient."""
        with np.errstate(all="ignore"):
            value, gradient, _ = self._derivatives(np.array(point), np.zeros(len(point)))
        valid = np.isfinite(value) and np.isfinite(gradient).all() and self.allowed(point[None])[0]
        return (float(value), np.array(gradient)) if valid else (-np.inf, np.zeros(len(point)))

    def information_along(self, point: Array, direction: Array) -> Array:
        with np.errstate(all="ignore"):
            return -np.nan_to_num(self._derivatives(np.array(point), np.array(direction))[2])

    def information(self, point: Array) -> Array:
        """Minus the objective's Hessian."""
        point = np.array(point)
        if self.objective(point)[0] == -np.inf:
            return np.full((len(point), len(point)), np.nan)
        hessian = _rows(
            lambda direction: self._derivatives(point, direction)[2], np.eye(len(point))
        )
        return -(hessian + hessian.T) / 2

    def derived(self, points: Array) -> Array:
        return _rows(self._derived, points)
