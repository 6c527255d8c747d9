"""Find a result's GEVs, and keep the question that is asked of them."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import require_probability
from bayesev.core.description import Question
from bayesev.core.errors import InputError, either
from bayesev.core.formatting import listing
from bayesev.core.storage import describe
from bayesev.data.units import is_sum_of, renamed_units
from bayesev.gev.residuals import Rows
from bayesev.gev.result import GEVFit, site_description


def find_gevs(tree: Any, model: Any = None, var_name: str | None = None) -> list[GEVFit]:
    """Return the tree's GEVs, or just the named one, without changing the tree."""
    if isinstance(tree, GEVFit):  # a report has found it already
        return [tree]
    about = describe(tree)
    trees.group(tree, "posterior")
    if _is_bambi(model):
        from bayesev.modeling.bambi import bambi_fit

        return [bambi_fit(tree, model)] if model.family.name == "gev" else []
    if about.populations:
        from bayesev.analysis.populations import CombinedFit

        return [CombinedFit(tree, about, about.gevs[0])]
    places = [place for place in about.gevs if var_name in (None, place.name)]
    whole = all(variable.group in tree.children for place in places for variable in place[1:4])
    # A recorded GEV is surely the tree's own, which the model in context need not be.
    if places and whole and (model is None or about.family):
        if not about.family:
            _require_unchanged(tree)
        fits = [GEVFit(tree, about, place) for place in places]
        if about.region and not fits[0].varies_over:
            return [replace(fits[0], about=site_description(about, fits[0].constants))]
        return fits
    if about.family not in (None, "gev"):
        return []
    if (candidate := model_in_context() if model is None else model) is not None:
        from bayesev.modeling.gev_draws import with_gevs
        from bayesev.modeling.model_fit import ModelFit
        from bayesev.modeling.provenance import OtherModelError

        try:
            with_draws, model_places = with_gevs(
                tree, candidate, var_name, only_its_own=model is None
            )
        except OtherModelError:
            if model is not None:
                raise
        else:
            about = replace(about, gevs=model_places)
            return [ModelFit(with_draws, about, place, candidate) for place in model_places]
    from bayesev.analysis.identification import confirm

    if about.gevs or not (proved := confirm(tree)) or var_name not in (None, proved.gevs[0].name):
        return []
    about = replace(about, direction=proved.direction, gevs=proved.gevs)
    return [GEVFit(tree, about, about.gevs[0])]


def find_gev(tree: Any, model: Any = None, var_name: str | None = None) -> GEVFit:
    """Return the tree's one GEV, or raise an error that says why it cannot be identified."""
    fits = find_gevs(tree, model, var_name)
    if len(fits) > 1:
        names = listing(repr(fit.place.name) for fit in fits)
        raise InputError(f"the model has several GEVs, {names}: choose one with var_name=")
    if fits:
        return fits[0]
    about = describe(tree)
    if about.family not in (None, "gev"):
        raise InputError("this is the fit of a spin model, which has no GEV")
    if about.gevs and var_name not in (None, *(place.name for place in about.gevs)):
        names = listing(repr(place.name) for place in about.gevs)
        raise InputError(f"the tree has no GEV {var_name!r}: choose {names}, or pass model=")
    if _is_bambi(model):
        raise InputError(f"this Bambi model's family is {model.family.name}, and no GEV")
    if model is not None:
        raise InputError(
            "the model has no bev.GEV variable; if it is a gev_model, the tree has lost the group "
            "constant_data, which describes it"
        )
    if about.screened and not about.gevs:
        raise InputError(
            "bev.sample recorded no GEV here: if the model has one, pass it as model=. A GPD has "
            "no yearly rate, and so no return levels: fit_peaks gives them"
        )
    if about.gevs:
        raise InputError("the tree has lost the group that holds its GEV's parameters: pass model=")
    raise InputError(
        "the tree does not show which draws are its GEV's parameters (a variable called mu may be "
        "anything): "
        + either("pass the PyMC model as model=, or sample with bev.sample", "use bev.sample")
    )


def find_rows(tree: xr.DataTree, model: Any = None, var_name: str | None = None) -> Rows:
    """Return what the model says of each observed value: as recorded, or from the model itself."""
    if describe(tree).family:
        return Rows.of_fit(find_gev(tree))
    recorded = tree.children.get(trees.ROWS)
    # The residuals of adjusted draws are those from before, which only the tree has.
    is_wanted = model is None or describe(tree).adjusted
    if is_wanted and recorded is not None and var_name in (None, recorded.attrs["variable"]):
        return Rows(recorded.to_dataset())
    from bayesev.modeling.frontends import frontend
    from bayesev.modeling.provenance import changed_data, require_same_data
    from bayesev.modeling.rows import rows_of

    front = frontend(model, tree, "a tree that bev.sample did not make")
    require_same_data(tree, front.model)
    if changed := changed_data(tree, front.model):
        raise InputError(f"the model has other data for {listing(changed)} than these draws had")
    return rows_of(front, front.sampled(trees.group(tree, "posterior")), var_name)


def of_group(tree: xr.DataTree, group: str, model: Any) -> xr.DataTree:
    """Return a tree whose posterior holds the draws of the prior, or those of the predictions."""
    if group == "posterior":
        return tree
    if group not in ("prior", "predictions"):
        raise InputError(f'group is "posterior", "prior" or "predictions", not {group!r}')
    draws = trees.group(tree, group)
    if (model := model_in_context() if model is None else model) is None:
        raise InputError(f"levels from the group {group} need the model: pass it as model=")
    from bayesev.modeling.provenance import as_posterior

    return xr.DataTree(children={"posterior": xr.DataTree(as_posterior(tree, group, draws, model))})


def _is_bambi(model: Any) -> bool:
    return "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model)


def _require_unchanged(tree: xr.DataTree) -> None:
    """Refuse a call after `pm.set_data`, when the user may mean the old GEV or the new one."""
    if (model := model_in_context()) is None:
        return
    from bayesev.modeling.provenance import changed_data

    if changed := changed_data(tree, model):
        raise InputError(
            f"the model in context has other data for {listing(changed)} than these draws had: "
            "pass it as model= to use them, or call outside its context"
        )


def model_in_context() -> Any:
    pymc = sys.modules.get("pymc")
    return None if pymc is None else pymc.Model.get_context(error_if_none=False)


def find_each_gev(fits: Any, what: str) -> dict[str, GEVFit]:
    """Return the GEV of each of several results, which come as a dict by name."""
    if not isinstance(fits, Mapping) or not fits:
        raise InputError(f"give the {what} as a dict of their fits by name")
    return {str(name): find_gev(tree) for name, tree in fits.items()}


def with_question(
    idata: xr.DataTree,
    *,
    at: Mapping[str, Any] | float | None = None,
    versus: Mapping[str, Any] | float | None = None,
    event: float | None = None,
    event_period: float | None = None,
    event_year: int | None = None,
    periods: Sequence[float] | None = None,
    ci_prob: float | None = None,
    title: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    units: str | None = None,
) -> xr.DataTree:
    """A copy of a fit that remembers what was asked of it, so that `report` gives that answer.

    The arguments are those of `report`. Any that is None keeps what the fit remembered before.

    Examples
    --------
    >>> path = bev.save(bev.with_question(trend, at={"year": 1950}), tmp_path / "fit.nc")
    >>> bev.build_report(bev.load(path)).figures["at"]
    {'year': 1950}
    """
    asked = Question(at, versus, event, event_period, event_year, periods, ci_prob, title)
    about = storage.describe(idata)
    question = asked.over(about.question)
    if ci_prob is not None:
        require_probability(ci_prob, "ci_prob")
    if about.family == "gev":
        fit = find_gev(idata)
        for climate in (at, versus):
            if climate is not None:
                fit.law(
                    fit.scenario.latest(climate)
                )  # so that no question is kept that has no answer
        if versus is not None:
            fit.scenario.versus(versus, fit.scenario.latest())
    if is_sum_of(about.units, units) and any(note.code == "converted" for note in about.notes):
        units = None  # they are those of the series, whose rates were summed
    names = {"station": station, "quantity": quantity, "units": units}
    names = {key: name for key, name in names.items() if name}
    notes = (*about.notes, *renamed_units(about.units, units))
    kept = None if question.is_empty else question
    return storage.stamp(idata.copy(), replace(about, question=kept, notes=notes, **names))  # type: ignore[arg-type]
