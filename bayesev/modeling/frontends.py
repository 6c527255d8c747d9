"""The PyMC model behind what a user calls their model, and its variables as they see them."""

import hashlib
import pickle
import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayesev.core import tree as trees
from bayesev.core.errors import InputError, either
from bayesev.modeling.check.density import Density
from bayesev.modeling.gev_draws import draws_of
from bayesev.modeling.graphs import evaluate, is_random
from bayesev.modeling.internals import (
    bambi_results,
    has_minibatch,
    total_sizes,
    without_minibatches,
)
from bayesev.modeling.provenance import require_unshifted, shifted_by_bambi

_KEPT = 2  # models whose compiled functions are kept
_COMPARED = 1000  # draws that decide whether an intercept was shifted


class _Compiled(NamedTuple):
    model: pm.Model
    structure: list[Any]
    values: bytes
    layout: list[Any]
    density: Density


_DENSITIES: list[_Compiled] = []


def _structure_of(model: pm.Model) -> list[Any]:
    """Return the identities of the variables and labels that a density was built from."""
    variables = [id(variable) for variable in model.named_vars.values()]
    return [str(pytensor.config.mode), variables, dict(model.coords)]


def _values_of(model: pm.Model) -> bytes:
    """Return a digest of all that can be set: data, dimensions' lengths and initial values."""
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
    """Return the start and the shapes, which a density fixes when it is made."""
    return [density.start.tolist(), [array.shape for array in density.variables.example.values()]]


def _on_all_data(model: pm.Model) -> pm.Model:
    """Return the model without minibatches, or raise an error if it has no single posterior."""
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
    """A user's model, PyMC's or Bambi's, and the conversions between its draws and PyMC's."""

    model: pm.Model
    bambi: Any = None
    shifts: bool = True  # False for a tree of MCMC draws that Bambi has not shifted

    def density(self) -> Density:
        """Return the model's density as it is now, compiled again only if that is needed."""
        model = self.model
        structure = _structure_of(model)
        values = _values_of(model)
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
        """Return the names that a result keeps. Bambi drops its offsets and fitted values."""
        if self.bambi is None:
            return names
        return [name for name in names if name not in self.fitted and not name.endswith("_offset")]

    @property
    def predictors(self) -> list[str]:
        """The columns of a Bambi model's data on which its parameters depend."""
        designs = [part.design.model for part in self.bambi.conditional_parameters.values()]
        terms = [term for design in designs for term in design.common_terms + design.group_terms]
        return sorted({name for term in terms for name in term.var_names} & set(self.bambi.data))

    @property
    def fitted(self) -> list[str]:
        return [name for name, dims in self.model.named_vars_to_dims.items() if "__obs__" in dims]

    def shown(self, draws: xr.Dataset) -> xr.Dataset:
        """Convert draws of the PyMC model to the form that the user expects.

        Bambi samples the intercept at the predictors' means, and shows it at their zero.
        """
        if self.bambi is None or not self.shifts:
            return draws
        return bambi_results(self.bambi, draws)

    def sampled(self, posterior: xr.Dataset, from_pymc: bool = False) -> xr.Dataset:
        """Return draws of the PyMC model's variables, whether or not Bambi has shifted these.

        `from_pymc` says that a tool other than Bambi is known to have made them.
        """
        if self.bambi is None:
            require_unshifted(posterior)
            return posterior
        if (draws := self._labelled(posterior)) is None:
            return posterior
        if self._is_shifted(draws, from_pymc):
            draws = self._shifted_back(draws)
        return self._with_offsets(draws)

    def in_form_of(self, posterior: xr.Dataset) -> "Frontend":
        """Return a frontend that shows other draws in the same form as these."""
        draws = self._labelled(posterior)
        return replace(self, shifts=draws is None or self._is_shifted(draws))

    def _labelled(self, posterior: xr.Dataset) -> xr.Dataset | None:
        """Return the draws over the model's dimensions, or None if they cannot be its draws."""
        example = self.density().variables.example
        arrays = {}
        for name in (rv.name for rv in self.model.free_RVs):
            if name not in posterior and (name := name.removesuffix("_offset")) not in posterior:
                return None
            array = posterior[name]
            dims = example[name].dims
            order = dims if set(array.dims) == set(dims) else (*trees.SAMPLE_DIMS, ...)
            if (array := array.transpose(*order)).shape[2:] != example[name].shape[2:]:
                return None
            arrays[name] = array if array.dims == dims else (dims, array.to_numpy())
        return xr.Dataset(arrays, attrs=posterior.attrs)

    def _is_shifted(self, posterior: xr.Dataset, from_pymc: bool = False) -> bool:
        if shifted_by_bambi(posterior):
            return True
        if from_pymc or "inference_library" in posterior.attrs:
            return False
        # Draws without their attributes could be either, so take the more probable reading.
        stride = max(posterior.sizes["chain"] * posterior.sizes["draw"] // _COMPARED, 1)
        some = posterior.isel(draw=slice(None, None, stride))
        density = self.density()
        as_given, shifted_back = (
            density.log_posterior(density.points_of(self._with_offsets(each)))
            for each in (some, self._shifted_back(some))
        )
        return bool(np.sum(shifted_back > as_given) > np.sum(as_given > shifted_back))

    def _shifted_back(self, posterior: xr.Dataset) -> xr.Dataset:
        """Undo Bambi's shift of the intercept: shift once more, and reverse that change."""
        twice = bambi_results(self.bambi, posterior)
        original = posterior.assign({name: 2 * posterior[name] - twice[name] for name in twice})
        return original.drop_attrs(deep=False)

    def _with_offsets(self, posterior: xr.Dataset) -> xr.Dataset:
        """Restore the offsets, of which Bambi keeps only the product with a scale."""
        draws = posterior.copy()
        for rv in self.model.free_RVs:
            if rv.name not in draws:
                term = draws[name := rv.name.removesuffix("_offset")]
                draws[rv.name] = term / self._scale(name, draws.assign({rv.name: 1 + 0 * term}))
        return draws

    def _scale(self, name: str, with_unit_offset: xr.Dataset) -> Any:
        """Return the draws of a group-specific term's scale: its value where the offset is 1."""
        term = self.model[name]
        used = {each.name for each in ancestors([term], self.model.free_RVs)} - {name}
        (values,) = draws_of(
            self.model, [term], with_unit_offset[[k for k in with_unit_offset if k in used]]
        )
        return values.reshape(with_unit_offset[name].shape)


def frontend(model: Any, tree: xr.DataTree | None = None, needed_by: str = "this") -> Frontend:
    """Wrap a PyMC or Bambi model, or the model in context if `model` is None."""
    bambi = sys.modules.get("bambi")
    if bambi is not None and isinstance(model, bambi.Model):
        if model.response_term.is_weighted and model.family.name in ("gev", "gpd"):
            raise InputError("the GEV and GPD families take no weighted() response")
        if not model.built:
            model.build()
        front = Frontend(model.backend.model, model)
        if tree is None or trees.approximation_in(tree):
            return front
        return front.in_form_of(trees.group(tree, "posterior"))
    if tree is not None and "posterior" in tree.children:
        require_unshifted(trees.group(tree, "posterior"))
    if model is None and (model := pm.Model.get_context(error_if_none=False)) is None:
        raise InputError(
            f"{needed_by} needs the model: "
            + either("pass it as model=", "in Python, call compute_laplace before you save")
        )
    if not isinstance(model, pm.Model):
        raise InputError(f"expected a PyMC or Bambi model, not {type(model).__name__}")
    return Frontend(model)
