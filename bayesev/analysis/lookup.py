"""Find a result's GEVs, even in a tree of unknown origin, and keep the question asked of them."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, require_probability
from bayesev.core.description import Description, Direction, GEVPlace, Question
from bayesev.core.errors import InputError, either
from bayesev.core.formatting import listing
from bayesev.core.storage import describe
from bayesev.data.units import is_sum_of, renamed_units
from bayesev.gev.law import PARAMETERS, Law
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
    """Return a copy of a fit that remembers what was asked of it, so that `report` gives that
    answer.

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


# Whether a tree of unknown origin proves that its mu, tau and xi are the GEV of its data.
#
# Names prove nothing: `mu` may be an intercept, `tau` a precision or a spread between sites, and
# `xi` may have SciPy's sign.

_MOST_DRAWS = 2000
_MOST_TERMS = 4_000_000
_SPARE_DRAWS = 20  # beyond a regression's terms, so that a perfect fit means something
# What a plainly better GEV gains in log-likelihood: chi-square(3) / 2 passes it once in 1,000.
_BETTER = 8.0
_SHORTFALL = 1.8  # of the median draw from the best; chi-square(3) / 2 has its median at 1.2
_UNEXPLAINED = 1e-3  # of a variable's variance, if it is a function of the parameters
_NOT_PRIOR = 0.02  # of the stored log density's variance; halving xi leaves 0.05


def confirm(tree: xr.DataTree) -> Description | None:
    """Return a description with the GEV's place and direction, if the tree's data confirm them."""
    posterior = trees.group(tree, "posterior")
    observed = tree.children.get("observed_data", ())
    if len(observed) != 1 or not set(PARAMETERS) <= set(posterior):
        return None
    (name,) = map(str, observed)
    y = tree["observed_data"][name]
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    rows = np.unique(
        np.linspace(0, total - 1, min(_MOST_DRAWS, _MOST_TERMS // y.size + 2), dtype=int)
    )
    parameters = [trees.flat(posterior[key])[rows] for key in PARAMETERS]
    shapes = {array.shape[1:] for array in parameters} - {()}
    dims = {posterior[key].dims[2:] for key in PARAMETERS} - {()}
    if len(dims) > 1 or any(shape != y.shape[y.ndim - len(shape) :] for shape in shapes):
        return None  # nothing says which of their elements go together
    aligned = [
        draws.reshape(len(draws), *[1] * (y.ndim + 1 - draws.ndim), *draws.shape[1:])
        for draws in parameters
    ]
    directions = [
        direction
        for direction in Direction
        if _bears_out(tree, name, Law(aligned[0], aligned[1], aligned[2], direction), rows)
    ]
    if len(directions) != 1:
        return None
    return Description(direction=directions[0], gevs=(GEVPlace(name),))


def _bears_out(tree: xr.DataTree, name: str, law: Law, rows: Array) -> bool:
    """Say whether these draws of the tree are the posterior of `law` for the variable `name`."""
    y = tree["observed_data"][name].to_numpy()
    with np.errstate(all="ignore"):
        terms = law.logpdf(y)
    if not np.isfinite(terms).all():
        return False
    if name in tree.children.get("log_likelihood", ()):
        stored = trees.flat(trees.group(tree, "log_likelihood")[name])
        if len(stored) > rows[-1] and stored.shape[1:] == terms.shape[1:]:
            return bool(np.allclose(stored[rows], terms, 1e-4, 1e-4))
    parameters = np.column_stack(
        [draws.reshape(len(draws), -1) for draws in (law.mu, np.log(law.tau), law.xi)]
    )
    loglik = terms.reshape(len(terms), -1).sum(axis=1)
    if not _nothing_else_moves(tree, parameters, rows):
        return False
    typical, best = _typical_and_best(law, y, loglik)
    if (lp := _stored_density(tree, rows)) is not None:
        return (
            _matches_density(lp, parameters, loglik, _jacobian(law, y)) and best - typical < _BETTER
        )
    # With nothing stored to go by, the likelihood alone must account for the draws.
    with np.errstate(all="ignore"):
        flipped = law._replace(xi=-law.xi).logpdf(y).reshape(len(terms), -1).sum(axis=1)
    return bool(best - np.median(loglik) < _SHORTFALL and np.median(flipped) < np.median(loglik))


def _unexplained(values: Array, columns: Array) -> Array | float:
    """Return the variance that a regression leaves of each column of `values`."""
    basis = np.column_stack([np.ones(len(columns)), columns])
    fitted, _, rank, _ = np.linalg.lstsq(basis, values, rcond=1e-10)
    spare = len(basis) - rank
    return ((values - basis @ fitted) ** 2).sum(axis=0) / spare if spare >= _SPARE_DRAWS else np.inf


def _standard(columns: Array) -> Array:
    """Standardise the columns that vary, and drop the others."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0)


def _nothing_else_moves(tree: xr.DataTree, parameters: Array, rows: Array) -> bool:
    """Say whether every other variable, which could be a slope, is a function of the three."""
    posterior = trees.group(tree, "posterior").drop_vars(PARAMETERS)
    if not posterior:
        return True
    others = _standard(trees.columns(posterior)[1].reshape(rows[-1] + 1, -1)[rows].astype(float))
    x = _standard(parameters)
    if x.shape[1] <= len(PARAMETERS):
        powers = (
            each for degree in (1, 2, 3, 4) for each in combinations_with_replacement(x.T, degree)
        )
        x = np.column_stack([np.prod(each, axis=0) for each in powers])
    return bool(np.all(_unexplained(others, x) < _UNEXPLAINED))


def _jacobian(law: Law, y: Array) -> Array:
    """Return the log Jacobian of the exact posterior's coordinates, but for its term in tau."""
    u = law.variate(y).reshape(len(law.xi), -1)
    xi = law.xi.reshape(len(law.xi), -1)[:, 0]
    return 2 * xi * u.min(axis=1) + np.log(np.ptp(u, axis=1) + 1e-300) + xi * np.ptp(u, axis=1)


def _stored_density(tree: xr.DataTree, rows: Array) -> Array | None:
    """Return the sampler's log density at these draws, if the tree has it."""
    for key in ("lp", "logp"):
        if key in tree.children.get("sample_stats", ()):
            stored = trees.flat(trees.group(tree, "sample_stats")[key])
            if len(stored) != rows[-1] + 1:
                return None
            return stored[rows].reshape(len(rows), -1)[:, 0]
    return None


def _matches_density(lp: Array, parameters: Array, loglik: Array, jacobian: Array) -> bool:
    """Say whether the sampler's log density is this likelihood times separate priors."""
    x = _standard(parameters)
    # Some samplers store its negative, and ours add their Jacobian.
    rests = np.column_stack([lp - loglik, lp + loglik, lp - loglik - jacobian])
    unexplained = _unexplained(rests, np.column_stack([x, x**2, x**3]))
    return bool(np.min(unexplained) < _NOT_PRIOR * lp.var())


def _typical_and_best(law: Law, y: Array, loglik: Array) -> tuple[float, float]:
    """Return the log-likelihood of a typical draw, and that after optimising it.

    The draw may be shifted, stretched and reshaped.
    """
    from scipy.optimize import minimize  # slow to import

    typical = law.map(lambda array: np.median(array, axis=0))
    if not np.isfinite(typical.logpdf(y)).all():
        typical = law.map(lambda array: array[np.argmax(loglik)])

    def loss(change: Array) -> float:
        mu = typical.mu + change[0] * typical.tau
        tau = typical.tau * np.exp(change[1])
        xi = np.clip(typical.xi + change[2], -1, np.max(typical.xi) + 1)
        return min(-float(Law(mu, tau, xi, law.direction).logpdf(y).sum()), 1e300)

    simplex = np.vstack([np.zeros(3), 0.1 * np.eye(3)])
    options = {"initial_simplex": simplex, "fatol": 0.05, "xatol": np.inf}
    best = minimize(loss, simplex[0], method="Nelder-Mead", options=options).fun
    return -loss(simplex[0]), -best
