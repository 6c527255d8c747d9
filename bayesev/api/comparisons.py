"""Read a tree as a posterior beside its approximation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.normality import marginals, remedies, total_variation
from bayesev.normality.comparison import (
    LAPLACE,
    NESTED,
    Comparison,
    Estimate,
    NestedComparison,
    NormalComparison,
)
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.labels import variable_of
from bayesev.normality.marginals import Quantity
from bayesev.normality.result import NormalityCheck
from bayesev.results import tree as trees
from bayesev.results.storage import describe
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

PERIODS: tuple[float, ...] = (10, 100)
_PROPOSALS = 4000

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
    about, laplace = describe(tree), trees.group(tree, "laplace")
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
    named, derived = None, _linearised(trees.group(tree, "posterior"), laplace)
    if trees.PUSHED in tree.children:
        exact = {} if compared.center == "draws" else compared.parameters
        named, derived = _pushed(tree, trees.PUSHED, compared, exact)
    if about.gevs:
        derived |= _levels(tree, periods, at, trees.PUSHED)
    compared = replace(compared, named=named, derived=derived)
    if about.evidence and "draws" not in laplace and np.isfinite(compared.skew_distance):
        overlap = np.exp(np.minimum(about.evidence.log - compared.log_ratio, 0)).mean()
        return replace(
            compared, changes=tuple(remedies.of_skew(1 - overlap, compared.skew_distance, True))
        )
    return compared


def _variable_names(tree: xr.DataTree) -> frozenset[str]:
    return frozenset(map(str, tree["posterior"].data_vars))


def _left_out_of_a_fit(tree: xr.DataTree, laplace: xr.Dataset) -> dict[str, Any]:
    """Compute the parts of a comparison that a fit, to be quick, does not save."""
    about, posterior = describe(tree), trees.group(tree, "posterior")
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
    posterior, approximate, main = (
        trees.group(tree, "posterior"),
        trees.group(tree, group),
        compared.main,
    )
    # What only PyMC names, such as a packed Cholesky factor, has others to stand for it.
    hidden = set(compared.free) - set(main) | {"gev"}
    named, derived = dict[str, Quantity](), dict[str, Quantity]()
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
    from bayesev.api.lookup import find_gevs
    from bayesev.extremes.delta_method import laplace_levels  # these load numba

    fits = find_gevs(tree)
    return {
        f"{fit.place.name}_{name}" if len(fits) > 1 else name: quantity
        for fit in fits
        for name, quantity in laplace_levels(fit, periods, at, group).items()
    }


def _gev_target(tree: xr.DataTree) -> Target:
    from bayesev.api.lookup import find_gev
    from bayesev.extremes.density import density_and_information

    return density_and_information(find_gev(tree))
