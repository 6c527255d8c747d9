"""The PyMC model behind what a user calls their model, and its variables as they see them."""

import gc
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayesev.errors import InputError
from bayesev.modeling.check.density import Density
from bayesev.modeling.graphs import is_random
from bayesev.modeling.internals import bambi_results, without_minibatches
from bayesev.modeling.parameters import draws_of
from bayesev.results import tree as trees
from bayesev.spelling import either

_KEPT = 2  # models whose compiled functions are kept
_DENSITIES: list[tuple[pm.Model, list[Any], Density]] = []


@dataclass(frozen=True)
class Frontend:
    model: pm.Model
    bambi: Any = None

    def density(self) -> Density:
        """Compiled once, for as long as the model is not added to or resized."""
        model = self.model
        state = [
            str(pytensor.config.mode),
            [id(v) for v in (*model.named_vars.values(), *model.rvs_to_initial_values.values())],
            [
                np.shape(data.get_value(borrow=True))
                for data in model.data_vars
                if hasattr(data, "get_value")
            ],
            dict(model.coords),
        ]
        for owner, known, density in _DENSITIES:
            if owner is model and known == state:
                return density
        whole = without_minibatches(model)
        if is_random(whole.logp()):
            raise InputError("the model's density is itself random, so it has no one posterior")
        _DENSITIES[:] = [(model, state, Density(whole)), *_DENSITIES[: _KEPT - 1]]
        return _DENSITIES[0][2]

    def kept(self, names: list[str]) -> list[str]:
        """Bambi leaves out its offsets and its fitted values."""
        if self.bambi is None:
            return names
        return [name for name in names if name not in self.fitted and not name.endswith("_offset")]

    @property
    def fitted(self) -> list[str]:
        return [name for name, dims in self.model.named_vars_to_dims.items() if "__obs__" in dims]

    def shown(self, draws: xr.Dataset) -> xr.Dataset:
        """Bambi samples the intercept at the predictors' means, and shows it at their zero."""
        return draws if self.bambi is None else bambi_results(self.bambi, draws)

    def sampled(self, posterior: xr.Dataset) -> xr.Dataset:
        """The inverse of `shown`."""
        if self.bambi is None:
            return posterior
        twice = self.shown(posterior)
        own = posterior.assign({name: 2 * posterior[name] - twice[name] for name in twice})
        example = self.density().variables.example
        own = own.assign({k: own[k].transpose(*v.dims) for k, v in example.items() if k in own})
        for rv in self.model.free_RVs:
            if rv.name not in own and (name := rv.name.removesuffix("_offset")) in own:
                own[rv.name] = own[name] / self._scale(
                    name, own.assign({rv.name: 1 + 0 * own[name]})
                )
        return own

    def _scale(self, name: str, with_unit_offset: xr.Dataset) -> Any:
        term = self.model[name]
        used = {each.name for each in ancestors([term], self.model.free_RVs)} - {name}
        (values,) = draws_of(
            self.model, [term], with_unit_offset[[k for k in with_unit_offset if k in used]]
        )
        return values.reshape(with_unit_offset[name].shape)


def frontend(model: Any, tree: xr.DataTree | None = None, needed_by: str = "this") -> Frontend:
    """`model` may be PyMC's or Bambi's, or None for the one in context."""
    bambi = sys.modules.get("bambi")
    if bambi is not None and isinstance(model, bambi.Model):
        if model.response_term.is_weighted and model.family.name in ("gev", "gpd"):
            raise InputError("the GEV and GPD families take no weighted() response")
        if not model.built:
            model.build()
        return Frontend(model.backend.model, model)
    if model is None and (model := pm.Model.get_context(error_if_none=False)) is None:
        raise InputError(
            f"{needed_by} needs the model: "
            + either("pass it as model=", "in Python, call compute_laplace before you save")
        )
    if not isinstance(model, pm.Model):
        raise InputError(f"expected a PyMC or Bambi model, not {type(model).__name__}")
    if tree is None or trees.group(tree, "posterior").attrs.get("modeling_interface") != "bambi":
        return Frontend(model)
    # Only Bambi's own object knows how it shifted these draws, and nothing links back to it.
    for each in gc.get_objects() if bambi else ():
        if bambi and type(each) is bambi.Model and getattr(each.backend, "model", None) is model:
            return Frontend(model, each)
    raise InputError("Bambi has shifted the intercept of these draws: pass its own model as model=")
