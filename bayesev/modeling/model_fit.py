"""The GEV of a user's own PyMC model, at values of its data or of its coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.gev.law import Law
from bayesev.gev.result import At, GEVFit, selected
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.gev_draws import draws_of
from bayesev.modeling.gev_variables import model_gevs, written_parameters
from bayesev.modeling.graphs import depends, evaluate, is_random, like, lowered, swapped
from bayesev.modeling.rows import columns_of, whole_name


@dataclass(frozen=True)
class ModelFit(GEVFit):
    model: pm.Model

    @cached_property
    def _plain(self) -> pm.Model:
        return lowered(self.model)

    @cached_property
    def _rv(self) -> Any:
        gev = model_gevs(self._plain, self.place.name)[0]
        return self._plain[gev.name] if gev.observed is None else gev.observed

    @cached_property
    def by_row(self) -> dict[str, Array]:
        is_observed = self._rv in self._plain.observed_RVs
        return columns_of(Frontend(self.model), self._plain, self._rv) if is_observed else {}

    def law(self, at: At = None) -> Law:
        """Values that name no one row are given to the `pm.Data` of those names."""
        try:
            return super().law(at)
        except InputError as error:
            if not hasattr(at, "items"):
                raise
            given = {name: np.asarray(value) for name, value in at.items()}  # type: ignore[union-attr]
            data = {name: value for name, value in given.items() if name in self._inputs}
            labels = {name: value for name, value in given.items() if name not in data}
            if data and set(labels) <= set(self.varies_over) and self._have_own_dims(data):
                return self._along_other_dims(data, labels)
            if labels:
                raise InputError(
                    f"at= names no one row by {listing(map(repr, given))}. Give labels that the "
                    f"model has, or new values of its data: {listing(map(repr, self._inputs))}"
                ) from error
        return self._with_data(data)

    def _have_own_dims(self, data: dict[str, Array]) -> bool:
        """Return whether each is one value for a whole dimension, along which no other data lie."""
        dims = {name: set(self._plain.named_vars_to_dims.get(name, ())) for name in self._inputs}
        own = set().union(*(dims[name] for name in data))
        others = [
            dims[name] for name, each in self._inputs.items() if each.ndim and name not in data
        ]
        is_whole = all(dims[name] and not value.ndim for name, value in data.items())
        return is_whole and own < set(self.varies_over) and all(e and not e & own for e in others)

    def _along_other_dims(self, data: dict[str, Array], labels: dict[str, Array]) -> Law:
        """Return the GEV of each site, say, in a climate that all years are given."""
        swaps = {
            (old := self._inputs[name]): old.type.filter_variable(
                pt.full_like(old, _as_type(value, old.dtype, name))
            )
            for name, value in data.items()
        }
        graphs = self._parameters_with(swaps)
        graphs = [pt.broadcast_to(each, pt.broadcast_shape(*graphs)) for each in graphs]
        like = xr.broadcast(*super().law()[:3])[0]
        dims = self._plain.named_vars_to_dims[whole_name(self._plain, self._rv)]
        like = like.transpose(*trees.SAMPLE_DIMS, *dims, missing_dims="ignore")
        values = draws_of(self._plain, graphs, trees.group(self.tree, "posterior"))
        law = Law(*(like.copy(data=each.reshape(like.shape)) for each in values))  # type: ignore[arg-type]
        law = selected(law, labels, self.by_row) if labels else law
        own = {dim for name in data for dim in self._plain.named_vars_to_dims[name]}
        same = [d for d in own & set(law.dims) if not any(each.diff(d).any() for each in law[:3])]
        return law.map(lambda each: each.isel(dict.fromkeys(same, 0), drop=True))

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        parameters = written_parameters(self._rv)
        return {each.name: each for each in self._plain.data_vars if depends(parameters, each)}

    def _parameters_with(self, swaps: dict[Any, Any]) -> Any:
        """Return the GEV's parameters at other data. Their mean, or the like, stays as fitted."""
        parameters = written_parameters(self._rv)
        summaries = [
            each
            for each in ancestors(parameters)
            if getattr(each, "dtype", "").startswith("float")
            and any(
                depends([each], old)
                and (not each.ndim or (each.ndim == old.ndim and each.broadcastable[0]))
                for old in swaps
                if old.ndim
            )
            and not is_random(each)
        ]
        fitted = {
            each: like(each, pt.as_tensor(value))
            for each, value in zip(summaries, evaluate(summaries, {}))
            if each not in swaps
        }
        return swapped(parameters, swaps | fitted)

    def _with_data(self, at: dict[str, Array]) -> Law:
        current = dict(zip(self._inputs, evaluate(list(self._inputs.values()), {})))
        if omitted := [name for name, old in current.items() if old.size > 1 and name not in at]:
            raise InputError(
                f"the GEV depends on {listing(map(repr, omitted))} too: give it in at="
            )
        new = {
            name: values.reshape(-1, *current[name].shape[1:]) if current[name].ndim else values
            for name, values in at.items()
        }
        swaps = {
            self._inputs[name]: self._inputs[name].type.filter_variable(
                pt.as_tensor(_as_type(values, current[name].dtype, name))
            )
            for name, values in new.items()
        }
        posterior = trees.group(self.tree, "posterior")
        count = max(map(np.size, at.values()))
        graphs = self._parameters_with(swaps)
        arrays = []
        for draws in draws_of(self._plain, graphs, posterior):
            values = draws.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)
            if values.shape[2] > count:
                raise InputError(
                    "the GEV has variables of its own for each row or site, which new data cannot "
                    'reach: predict those, and give group="predictions"'
                )
            array = xr.DataArray(
                values, posterior[list(trees.SAMPLE_DIMS)].coords, (*trees.SAMPLE_DIMS, "row")
            )
            arrays.append(array.squeeze("row") if values.shape[2] == 1 else array)
        return Law(*arrays)  # type: ignore[arg-type]


def _as_type(values: Array, dtype: Any, name: str) -> Array:
    """Return new values in the type of the model's data, unless that would round them."""
    if np.dtype(dtype).kind != "f" and (values.astype(dtype) != values).any():
        raise InputError(f"the model's data {name!r} are integers: give them to pm.Data as floats")
    return values.astype(dtype)
