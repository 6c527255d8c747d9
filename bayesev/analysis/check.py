"""`check_normality`: finds out what it was given, and hands that to the one check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array, require_probability
from bayesev.core.description import Description
from bayesev.core.errors import InputError
from bayesev.core.progress import progress
from bayesev.core.storage import amend, describe
from bayesev.core.threads import one_thread
from bayesev.inference import convergence
from bayesev.inference.gaussian import Gaussian
from bayesev.normality import marginals, total_variation
from bayesev.normality import verdict as checks
from bayesev.normality.comparison import (
    LAPLACE,
    NESTED,
    Comparison,
    Estimate,
    NestedComparison,
    NormalComparison,
    variable_of,
)
from bayesev.normality.marginals import Quantity
from bayesev.normality.verdict import NormalityCheck

PERIODS: tuple[float, ...] = (10, 100)
_PROPOSALS = 4000
_DOUBT = 0.2  # of the posterior
_IRREGULAR = (
    "More data may not help: the posterior becomes normal only for xi over -1/2, where the Fisher "
    "information is finite, and it does so slowly near there."
)

type At = Mapping[str, Any] | None
type Target = tuple[Callable[[Array], Array], Callable[[Array], Array]]


def several(results: Any) -> dict[str, xr.DataTree]:
    """Return the trees of one or several results, under names that tell them apart."""
    if isinstance(results, dict):
        listed = list(results.values())
    else:
        listed = list(results) if isinstance(results, list | tuple) else [results]
    fits: list[Any] = [each.idata if isinstance(each, NormalityCheck) else each for each in listed]
    if not fits:
        raise InputError("give at least one result")
    if isinstance(results, dict):
        return dict(zip(map(str, results), fits))
    labels = [_label(tree) for tree in fits]
    return {
        f"{label} ({i + 1})" if labels.count(label) > 1 else label: tree
        for i, (label, tree) in enumerate(zip(labels, fits))
    }


def _label(tree: xr.DataTree) -> str:
    if outcome := describe(tree).outcome:
        return outcome.label
    if "laplace" in tree.children:
        return tree["laplace"].attrs.get("label", LAPLACE)
    return NESTED if trees.NESTED in tree.children else LAPLACE


def comparison(tree: xr.DataTree, periods: Sequence[float] = PERIODS, at: At = None) -> Comparison:
    """Compare the posterior with the tree's normal approximation, or else its nested one."""
    about = describe(tree)
    if about.outcome:
        raise InputError(f"this check has no draws of the posterior. {about.outcome.message}")
    trees.group(tree, "posterior")
    if "laplace" in tree.children and not about.no_laplace:
        return normal_comparison(tree, periods, at)
    if trees.NESTED in tree.children:
        return nested_comparison(tree, periods, at)
    if about.no_laplace:
        raise InputError(f"there is no Laplace approximation, because {about.no_laplace}")
    raise InputError("the tree holds no approximation: use check_normality(..., model=).idata")


def nested_comparison(
    tree: xr.DataTree, periods: Sequence[float] = PERIODS, at: At = None
) -> NestedComparison:
    """Load the tree's nested approximation, with its variables and return levels."""
    about = describe(tree)
    known = {"log_evidence": Estimate(*about.evidence)} if about.evidence else {}
    compared = NestedComparison.load(
        trees.group(tree, trees.NESTED),
        effective=about.effective_draws,
        variable_names=_variable_names(tree),
        **known,
    )
    named, derived = _pushed(tree, trees.NESTED_DRAWS, compared, {})
    if about.gevs:
        derived |= _levels(tree, periods, at, trees.NESTED_DRAWS)
    return replace(compared, named=named, derived=derived)


def normal_comparison(
    tree: xr.DataTree, periods: Sequence[float] = PERIODS, at: At = None
) -> NormalComparison:
    """Load the tree's normal approximation, with its variables and return levels."""
    about = describe(tree)
    laplace = trees.group(tree, "laplace")
    rest: dict[str, Any] = {
        "effective": about.effective_draws,
        "variable_names": _variable_names(tree),
    }
    if about.evidence:
        error = 0.0 if about.exact else about.evidence.error
        rest["log_evidence"] = Estimate(about.evidence.log, error)
    if "draws" not in laplace:
        rest |= _left_out_of_a_fit(tree, laplace)
    compared = NormalComparison.load(laplace, **rest)
    named = None
    derived = _linearised(trees.group(tree, "posterior"), laplace)
    if trees.PUSHED in tree.children:
        exact = {} if compared.center == "draws" else compared.parameters
        named, derived = _pushed(tree, trees.PUSHED, compared, exact)
    if about.gevs:
        derived |= _levels(tree, periods, at, trees.PUSHED)
    compared = replace(compared, named=named, derived=derived)
    if about.evidence and "draws" not in laplace and np.isfinite(compared.skew_distance):
        overlap = np.exp(np.minimum(about.evidence.log - compared.log_ratio, 0)).mean()
        return replace(
            compared,
            changes=tuple(total_variation.of_skew(1 - overlap, compared.skew_distance, True)),
        )
    return compared


def _variable_names(tree: xr.DataTree) -> frozenset[str]:
    return frozenset(map(str, tree["posterior"].data_vars))


def _left_out_of_a_fit(tree: xr.DataTree, laplace: xr.Dataset) -> dict[str, Any]:
    """Compute the parts of a comparison that a fit, to be quick, does not save."""
    about = describe(tree)
    posterior = trees.group(tree, "posterior")
    names = [str(name) for name in laplace["parameter"].values]
    q = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
    variables = dict.fromkeys(variable_of(name, posterior.data_vars) for name in names)
    labels, values = trees.columns(posterior[list(variables)])
    draws = values[..., [labels.index(name) for name in names]]
    rest: dict[str, Any] = {"draws": draws}
    if about.exact:
        rest["effective"] = draws.shape[0] * draws.shape[1]
    if about.peaks and about.exact and about.evidence is None:
        log_densities = _gev_target(tree)[0](np.vstack([q.mean, draws.reshape(-1, 3)]))
        rest |= {
            "log_peak": log_densities[0],
            "log_density": log_densities[1:].reshape(draws.shape[:2]),
        }
    else:
        rest["log_density"] = trees.group(tree, "sample_stats")["lp"].to_numpy()
    if "proposal_log_ratio" not in laplace:
        log_density, information = _gev_target(tree)
        proposals = q.mirrored_draws(4 * _PROPOSALS, np.random.default_rng(0))
        ratios = log_density(proposals) - q.logpdf(proposals)
        rest |= {"proposal_log_ratio": ratios, "curvature": q.curvature_range(information)}
        if about.evidence:
            rest["skew_distance"] = total_variation.skew_distance(ratios, about.evidence.log)
    return rest


def _pushed(
    tree: xr.DataTree, group: str, compared: Comparison, exact: dict[str, Quantity]
) -> tuple[dict[str, Quantity], dict[str, Quantity]]:
    """Return the model's variables and its derived ones, each with q's draws from `group`.

    `exact` has those that may be coordinates of a normal q, and then need no draws.
    """
    posterior = trees.group(tree, "posterior")
    approximate = trees.group(tree, group)
    main = compared.main
    # What only PyMC names, such as a packed Cholesky factor, has others to stand for it.
    hidden = set(compared.free) - set(main) | {"gev"}
    named = dict[str, Quantity]()
    derived = dict[str, Quantity]()
    for variable in dict.fromkeys([*main, *map(str, approximate)]):
        if variable in hidden or variable not in posterior or variable not in approximate:
            continue
        array = posterior[variable].transpose(*trees.SAMPLE_DIMS, ...)
        draws = array.to_numpy().reshape(*array.shape[:2], -1)
        approximate_draws = (
            approximate[variable].to_numpy().reshape(approximate.sizes["own_draw"], -1)
        )
        quantities = named if variable in main else derived
        for i, name in enumerate(trees.labels(variable, array.shape[2:], array)):
            if name in named or name in derived:
                raise InputError(f"{name} names both a variable and an element of one: rename it")
            if name in exact and np.allclose(exact[name].draws[0, :8], draws[0, :8, i], 1e-9, 0):
                quantities[name] = exact[name]
            elif quantity := marginals.pushed_through(draws[..., i], approximate_draws[:, i]):
                quantities[name] = quantity
    distinct = marginals.folded(named | derived)
    return (
        {name: each for name, each in named.items() if name in distinct},
        {name: each for name, each in derived.items() if name in distinct},
    )


def _linearised(posterior: xr.Dataset, laplace: xr.Dataset) -> dict[str, Quantity]:
    """Read the derived quantities of a tree of format 1, which holds only their slopes."""
    if "derived" not in laplace.dims:
        return {}
    names, draws = trees.columns(posterior)
    column = {name: i for i, name in enumerate(names)}
    sds = np.linalg.norm(laplace["derived_root"], axis=1)
    return {
        str(name): Quantity(draws[..., column[name]], mean, sd)
        for name, mean, sd in zip(laplace["derived"].values, laplace["derived_mean"].values, sds)
        if name in column and 0 < sd < np.inf
    }


def _levels(tree: xr.DataTree, periods: Sequence[float], at: At, group: str) -> dict[str, Quantity]:
    from bayesev.analysis.approximations import laplace_levels  # these load numba
    from bayesev.analysis.lookup import find_gevs

    fits = find_gevs(tree)
    return {
        f"{fit.place.name}_{name}" if len(fits) > 1 else name: quantity
        for fit in fits
        for name, quantity in laplace_levels(fit, periods, at, group).items()
    }


def _gev_target(tree: xr.DataTree) -> Target:
    from bayesev.analysis.approximations import density_and_information
    from bayesev.analysis.lookup import find_gev

    return density_and_information(find_gev(tree))


def check_normality(
    idata: Any = None,
    periods: Sequence[float] = PERIODS,
    ci_prob: float = 0.95,
    at: At = None,
    *,
    model: Any = None,
    approximation: Any = None,
    random_seed: Any = 0,
) -> NormalityCheck:
    """Measure how far an approximation is from the posterior, where, and what would correct it.

    Parameters
    ----------
    idata : model, approximation or xarray.DataTree
        A PyMC or Bambi model, to check its Laplace approximation; the result of
        `pm.fit`, `fit_laplace` or Pathfinder, to check that; or draws of the posterior.
    periods : list of float
        For a GEV, the return levels to compare.
    ci_prob : float
        The probability of the intervals in the tables.
    at : dict, optional
        For a GEV with covariates, their values for those levels. The default is the last block's.
    model : pymc.Model or bambi.Model, optional
        By default the one in context. An exact fit, or a tree after `compute_laplace`, needs none.
    approximation : optional
        One to check in place of Laplace's. "nested" is that of INLA, TMB and lme4, which takes the
        effects as normal given the group-level scales.

    Returns
    -------
    NormalityCheck
        It prints as a short report. For a hierarchy its `nested` is the nested approximation's.

    See Also
    --------
    refine, plot_qq, report

    Examples
    --------
    >>> check = bev.check_normality(idata)
    >>> check.verdict, round(check.tv_distance, 1)
    ('far', 0.2)
    """
    require_probability(ci_prob, "ci_prob")
    with one_thread(), progress("Checking the approximation"):
        if isinstance(approximation, str):
            tree = _nested_tree_for(idata, model, approximation, random_seed)
        else:
            tree = _tree_for(idata, model, approximation, random_seed)
        if at and not describe(tree).covariates:
            raise InputError("at= is for the covariates of fit_gev and its kin, or of gev_model")
        return replace(_check(tree, periods, ci_prob, at), idata=tree)


def _tree_for(subject: Any, model: Any, approximation: Any, random_seed: Any) -> xr.DataTree:
    """Return a tree that holds the posterior and the approximation, computing what it lacks."""
    if isinstance(subject, xr.DataTree) and not trees.approximation_in(subject):
        about = describe(subject)
        # A refined hierarchy holds its nested approximation alone, and a model asks for Laplace's.
        is_asked = model is not None and "laplace" not in subject.children and not about.no_laplace
        if approximation is None and (about.outcome or (has_comparison(subject) and not is_asked)):
            return subject
        from bayesev.modeling.check.laplace import compare_with_draws

        if model is None and approximation is None and distrust(subject):
            return subject
        model = getattr(approximation, "model", None) if model is None else model
        options = "mode", "unconstrained", random_seed
        return compare_with_draws(subject.copy(), model, approximation, *options)
    from bayesev.modeling.check.model_check import checked_tree

    if approximation is None:
        return checked_tree(subject, model, random_seed)
    if isinstance(subject, xr.DataTree):
        raise InputError("the first argument holds draws of an approximation, not of the posterior")
    return checked_tree(approximation, model if subject is None else subject, random_seed)


def has_comparison(tree: xr.DataTree) -> bool:
    """Return whether the tree holds an approximation, or the reason why there is none."""
    return bool({"laplace", trees.NESTED} & set(tree.children) or describe(tree).no_laplace)


def _nested_tree_for(subject: Any, model: Any, name: str, random_seed: Any) -> xr.DataTree:
    if name != "nested":
        raise InputError(f'the one approximation that goes by name is "nested", not {name!r}')
    if not isinstance(subject, xr.DataTree):
        from bayesev.modeling.check.model_check import nested_tree

        return nested_tree(model if subject is None else subject, random_seed)
    if trees.NESTED in subject.children:
        return _nested_alone(subject)
    if describe(subject).exact:
        raise InputError("the nested approximation is for PyMC models, and this is an exact fit")
    from bayesev.modeling.check.laplace import compare_nested_with_draws

    return compare_nested_with_draws(subject.copy(), model, random_seed)


def _nested_alone(tree: xr.DataTree) -> xr.DataTree:
    return amend(tree.drop_nodes(["laplace", trees.PUSHED], errors="ignore"), no_laplace=None)


def _check(tree: xr.DataTree, periods: Sequence[float], ci_prob: float, at: At) -> NormalityCheck:
    if outcome := (about := describe(tree)).outcome:
        label, verdict, message, least = outcome
        return NormalityCheck(verdict, message, tv_lower_bound=least, label=label)
    if about.method not in ("importance", "nuts") and (refusal := distrust(tree)):
        return refusal
    nested = None
    if trees.NESTED in tree.children:
        nested = _verdict(tree, nested_comparison(tree, periods, at), ci_prob, None)
        if "laplace" not in tree.children and not about.no_laplace:
            return nested
        nested = replace(nested, idata=_nested_alone(tree)) if nested.comparison else None
    if about.no_laplace:
        return checks.beside_nested(checks.undefined(about.no_laplace), nested)
    return _verdict(tree, normal_comparison(tree, periods, at), ci_prob, nested)


def _verdict(
    tree: xr.DataTree, comparison: Comparison, ci_prob: float, nested: NormalityCheck | None
) -> NormalityCheck:
    """Return the check of a tree that holds a comparison with its approximation."""
    about = describe(tree)
    sizes = tree["posterior"].sizes
    # Near a transition the truth lies at the posterior's edge, which equal tails would cut off.
    ci_kind = "hdi" if about.spin else "eti"
    if isinstance(comparison, NormalComparison) and _is_irregular(tree):
        kept = (each for each in comparison.changes if total_variation.MORE_DATA not in each)
        comparison = replace(comparison, changes=(*kept, _IRREGULAR))
    result = checks.check(comparison, ci_prob, ci_kind, _advice(about), nested)
    total = sizes.get("chain", 1) * sizes.get("draw", 1)
    doubt = convergence.diverged(trees.divergences(tree), total, convergence.MAX_DIVERGENT_IF_CLOSE)
    if doubt and result.verdict == "close":
        return NormalityCheck("unreliable", doubt, label=comparison.label)
    return result


def _is_irregular(tree: xr.DataTree) -> bool:
    """Return whether a GEV's shape may be under -1/3, from where the distance falls slowly or
    never.
    """
    if not describe(tree).gevs:
        return False
    from bayesev.analysis.lookup import find_gevs  # this loads numba

    return any((fit.draws(fit.place.xi) < -1 / 3).mean() > _DOUBT for fit in find_gevs(tree))


def _advice(about: Description) -> str:
    """Return the sentence that says what to use in place of a poor approximation."""
    if about.family:
        reason = about.spin.reason if about.spin else ""
        return f"{reason} Use the posterior's own intervals.".strip()
    if about.method in ("importance", "nuts"):
        return "Use draws of the posterior itself, such as those of bev.refine."
    return "Use the intervals of the sampler's draws."


def distrust(tree: xr.DataTree) -> NormalityCheck | None:
    """Return the verdict "unreliable" if the draws cannot be trusted, and otherwise None."""
    posterior = trees.group(tree, "posterior")
    about = describe(tree)
    if label := trees.approximation_in(tree):
        text = f"These are draws of the {label} approximation: check them with check_normality."
        return NormalityCheck("unreliable", text)
    if "laplace" in tree.children and "draws" in tree["laplace"]:
        laplace = trees.group(tree, "laplace")
        names = list(laplace["parameter"].values)
        draws = laplace["draws"].to_numpy()
    else:
        names, draws = trees.columns(posterior)
    doubt = convergence.doubts(
        names, draws, trees.divergences(tree), about.method in ("exact", "importance")
    )
    if doubt and about.no_laplace:
        doubt += f" Nor is there a Laplace approximation, because {about.no_laplace}."
    return NormalityCheck("unreliable", doubt) if doubt else None
