"""A PyMC model's density over its variables as they were written."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayesev.modeling.check.density import Density, split
from bayesev.modeling.graphs import Draft, evaluate
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


class NaturalDensity(Density):
    """A model's density over its untransformed variables.

    The draws show which elements, as of a simplex, follow from the others.
    """

    natural = True

    def __init__(self, model: pm.Model, posterior: xr.Dataset, likelihood_only: bool) -> None:
        super().__init__(model, likelihood_only)
        first = {rv.name: trees.flat(posterior[rv.name])[0] for rv in model.free_RVs}
        values, shapes = self.free_values(posterior), [value.shape for value in first.values()]
        self.unconstrain, self._offset = Density(model).unconstrain, 0.0
        self._kept = self._drop_redundant(values, shapes, self.shapes, list(first))
        draft = Draft(model, first)
        draft.free = dict.fromkeys(draft.free)
        self.inner, self.start = draft.build(), values[0, self._kept]
        whole = len(self._kept) == values.shape[1]
        self.parts = split(self.x if whole else self._complete(self.x), shapes)
        names = [
            n for name, s in zip(first, shapes) for n in trees.labels(name, s, posterior[name])
        ]
        self.names = [names[i] for i in self._kept]

    def _drop_redundant(
        self, values: Array, shapes: list[Any], free_shapes: list[Any], names: list[str]
    ) -> Array:
        """Return the columns to keep: the first elements of a simplex, or the like, that fix the
        rest.

        Least squares on the draws finds them. It also sets `_basis` and `_origin`, the affine map
        back to all the elements, and `_offset`, the change in log density.
        """
        kept: list[int] = []
        mean, start = values.mean(axis=0), 0
        centered = values - mean
        for name, shape, free_shape in zip(names, shapes, free_shapes):
            size, freedom = int(np.prod(shape)), int(np.prod(free_shape))
            columns = np.arange(start, start + size)
            if size > freedom:
                block: Array = centered[:, columns]
                independent: list[int] = []
                for i in range(size):
                    rest = (
                        block[:, i]
                        - block[:, independent]
                        @ np.linalg.lstsq(block[:, independent], block[:, i])[0]
                    )
                    if rest.std() > 1e-7 * block.std():
                        independent.append(i)
                if len(independent) != freedom:
                    raise InputError(f"{name} lies on a curved surface: use space='unconstrained'")
                columns = columns[independent]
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
            return self.unconstrain(self._complete(points))

        steps = np.diag(1e-6 * scale)
        jacobian = (forward(point + steps) - forward(point - steps)) / (2e-6 * scale[:, None])
        parts = split(pt.as_tensor(forward(point[None])[0]), self.shapes)
        difference = self.model.logp(jacobian=True) - self.model.logp(jacobian=False)
        (log_jacobian,) = evaluate(
            [difference], dict(zip(self.model.value_vars, evaluate(parts, {})))
        )
        return float(log_jacobian + np.linalg.slogdet(jacobian)[1])

    def points_of(self, posterior: xr.Dataset) -> Array:
        return self.free_values(posterior)[:, self._kept]

    def _allowed(self, points: Array) -> Array:
        """Return which points the transforms allow. An ordering, for one, rules some out."""
        return np.isfinite(self.unconstrain(self._complete(points))).all(axis=1)

    def log_posterior(self, points: Array) -> Array:
        return np.where(
            self._allowed(points), super().log_posterior(points) + self._offset, -np.inf
        )

    def gradients(self, points: Array) -> tuple[Array, Array]:
        (values, slopes), allowed = super().gradients(points), self._allowed(points)
        return np.where(allowed, values, -np.inf), slopes * allowed[:, None]
