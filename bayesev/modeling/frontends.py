"""The PyMC model behind what a user calls their model, and its variables as they see them."""

import gc
import hashlib
import pickle
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayesev.errors import InputError
from bayesev.modeling.check.density import Density
from bayesev.modeling.graphs import evaluate, is_random
from bayesev.modeling.internals import (
    bambi_results,
    has_minibatch,
    total_sizes,
    without_minibatches,
)
from bayesev.modeling.parameters import draws_of
from bayesev.results import tree as trees
from bayesev.spelling import either

_KEPT = 2  # models whose compiled functions are kept


class _Compiled(NamedTuple):
    model: pm.Model
    structure: list[Any]
    values: bytes
    layout: list[Any]
    density: Density


_DENSITIES: list[_Compiled] = []


def _structure_of(model: pm.Model) -> list[Any]:
    """What a density's graphs and labels were built from."""
    variables = [id(variable) for variable in model.named_vars.values()]
    return [str(pytensor.config.mode), variables, dict(model.coords)]


def _values_of(model: pm.Model) -> bytes:
    """A digest of all that can be set: data, the lengths of dimensions, and initial values."""
    initial = list(model.rvs_to_initial_values.values())
    roots = [*model.named_vars.values(), *model.rvs_to_values.values(), *model.dim_lengths.values()]
    roots += [each for each in initial if isinstance(each, Variable)]
    data = [
        each.get_value(borrow=True)
        for each in ancestors(roots)
        if isinstance(each, SharedVariable) and not isinstance(each.type, RandomType)
    ]
    starts = [each.auto_name if isinstance(each, Variable) else each for each in initial]
    return hashlib.sha256(pickle.dumps([data, starts])).digest()


def _layout_of(density: Density) -> list[Any]:
    """What a density fixes when it is made. Its compiled functions read the present data."""
    return [density.start.tolist(), [array.shape for array in density.variables.example.values()]]


def _on_all_data(model: pm.Model) -> pm.Model:
    """The model without minibatches, if it has one posterior."""
    # A Potential of a batch has been scaled up by hand, by a factor that cannot be known here.
    whole = model if has_minibatch(model.potentials) else without_minibatches(model)
    if is_random(whole.logp()):
        raise InputError("the model's density is itself random, so it has no one posterior")
    for rv in model.observed_RVs:
        if (sizes := total_sizes(rv)) and has_minibatch([model.rvs_to_values[rv]]):
            data, *totals = evaluate([whole.rvs_to_values[whole[rv.name]], *sizes.values()], {})
            for axis, total in zip(sizes, totals):
                if total != data.shape[axis]:
                    raise InputError(
                        f"{rv.name} has total_size={total}, but its data have length "
                        f"{data.shape[axis]}, so each value would count wrongly: write "
                        f"total_size=[data.shape[{axis}]], which follows pm.set_data"
                    )
    return whole


@dataclass(frozen=True)
class Frontend:
    model: pm.Model
    bambi: Any = None

    def density(self) -> Density:
        """The model's density as it is now, compiled again only if that is needed."""
        model = self.model
        structure, values = _structure_of(model), _values_of(model)
        known = next((c for c in _DENSITIES if c.model is model and c.structure == structure), None)
        if known is not None and known.values == values:
            return known.density
        density = Density(_on_all_data(model))
        layout = _layout_of(density)
        if known is not None and known.layout == layout:
            density = known.density
        others = [each for each in _DENSITIES if each.model is not model]
        _DENSITIES[:] = [_Compiled(model, structure, values, layout, density), *others[: _KEPT - 1]]
        return density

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
