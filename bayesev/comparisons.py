"""Read a tree as a posterior beside its approximation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.normality import changes, marginals, measure
from bayesev.normality.comparison import LAPLACE, Comparison, Estimate
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.marginals import Quantity
from bayesev.normality.names import variable_of
from bayesev.normality.result import NormalityCheck
from bayesev.results import tree as trees
from bayesev.results.storage import describe

PERIODS = (10, 100)
_PROPOSALS = 4000

type At = Mapping[str, Any] | None
type Target = tuple[Callable[[Array], Array], Callable[[Array], Array]]


def several(given: Any) -> dict[str, xr.DataTree]:
    """One tree or check, a list of them or a dict, under names that tell them apart."""
    listed = (
        given.values()
        if isinstance(given, dict)
        else given
        if isinstance(given, list | tuple)
        else [given]
    )
    found: list[Any] = [each.idata if isinstance(each, NormalityCheck) else each for each in listed]
    if not found:
        raise InputError("give at least one result")
    if isinstance(given, dict):
        return dict(zip(map(str, given), found))
    labels = [_label(tree) for tree in found]
    return {
        f"{label} ({i + 1})" if labels.count(label) > 1 else label: tree
        for i, (label, tree) in enumerate(zip(labels, found))
    }


def _label(tree: xr.DataTree) -> str:
    if outcome := describe(tree).outcome:
        return outcome.label
    return tree["laplace"].attrs.get("label", LAPLACE) if "laplace" in tree.children else LAPLACE


def comparison(tree: xr.DataTree, periods: Sequence[float] = PERIODS, at: At = None) -> Comparison:
    about = describe(tree)
    if about.outcome:
        raise InputError(f"this check has no draws of the posterior. {about.outcome.message}")
    posterior = trees.group(tree, "posterior")
    if about.no_laplace:
        raise InputError(f"there is no Laplace approximation, because {about.no_laplace}")
    if "laplace" not in tree.children:
        raise InputError("the tree holds no approximation: use check_normality(..., model=).idata")
    laplace = trees.group(tree, "laplace")
    names, attrs = [str(name) for name in laplace["parameter"].values], laplace.attrs
    q = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
    if "draws" in laplace:
        draws, heights = laplace["draws"].to_numpy(), laplace["log_density"].to_numpy()
    else:
        own, values = trees.columns(posterior[list(dict.fromkeys(map(variable_of, names)))])
        draws = values[..., [own.index(name) for name in names]]
        if about.peaks and about.exact and about.evidence is None:
            every = _gev_target(tree)[0](np.vstack([q.mean, draws.reshape(-1, 3)]))
            attrs, heights = attrs | {"log_peak": every[0]}, every[1:].reshape(draws.shape[:2])
        else:
            heights = trees.group(tree, "sample_stats")["lp"].to_numpy()
    named, derived = None, _linearised(posterior, laplace)
    if trees.PUSHED in tree.children:
        named, derived = _pushed(
            tree, dict(zip(names, zip(np.moveaxis(draws, -1, 0), q.mean, q.sd)))
        )
    if about.gevs:
        derived |= _levels(tree, periods, at)
    skew, told = attrs.get("skew_distance", np.nan), attrs.get("changes", "").splitlines()
    if "proposal_log_ratio" in laplace:
        ratios = laplace["proposal_log_ratio"].to_numpy()
        curvature = attrs["curvature_low"], attrs["curvature_high"]
    else:  # the exact GEV fit is kept quick by leaving these until they are needed
        log_density, information = _gev_target(tree)
        proposals = q.mirrored_draws(4 * _PROPOSALS, np.random.default_rng(0))
        ratios, curvature = (
            log_density(proposals) - q.logpdf(proposals),
            q.curvature_range(information),
        )
        skew = measure.skew_distance(ratios, about.evidence.log) if about.evidence else skew
    if about.evidence and "draws" not in laplace and skew == skew:
        overlap = np.exp(np.minimum(q.logpdf(draws) - heights + about.evidence.log, 0)).mean()
        told = list(changes.of_skew(1 - overlap, skew, True))
    error = about.evidence.error if about.evidence and not about.exact else 0.0
    return Comparison(
        names,
        draws,
        q,
        heights,
        attrs["log_peak"],
        ratios,
        curvature,
        about.evidence and Estimate(about.evidence.log, error),
        heights.size if about.exact else about.effective_draws,
        derived,
        int(attrs.get("modes", 1)),
        attrs.get("label", LAPLACE),
        named,
        Estimate(attrs["tv_distance"], attrs["tv_mcse"]) if "tv_distance" in attrs else None,
        skew,
        tuple(told),
    )


def _pushed(
    tree: xr.DataTree, normal: dict[str, tuple[Array, float, float]]
) -> tuple[dict[str, Quantity], dict[str, Quantity]]:
    """The model's variables and its derived ones, each with q's own draws of it."""
    posterior, own = trees.group(tree, "posterior"), trees.group(tree, trees.PUSHED)
    main = tree["laplace"].attrs["variables"].splitlines()
    # What only PyMC names, such as a packed Cholesky factor, has others to stand for it.
    hidden = set(map(variable_of, normal)) - set(main) | {"gev"}
    fitted = tree["laplace"].attrs["center"] == "draws"
    found = {}
    for variable in dict.fromkeys([*main, *map(str, own)]):
        if variable in hidden or variable not in posterior or variable not in own:
            continue
        array = posterior[variable].transpose(*trees.SAMPLE_DIMS, ...)
        draws = array.to_numpy().reshape(*array.shape[:2], -1)
        theirs = own[variable].to_numpy().reshape(own.sizes["own_draw"], -1)
        for i, name in enumerate(trees.labels(variable, array.shape[2:], array)):
            if (
                name in normal
                and not fitted
                and np.allclose(normal[name][0][0, :8], draws[0, :8, i], 1e-9, 0)
            ):
                found[name] = Quantity(*normal[name])
            elif quantity := marginals.pushed_through(draws[..., i], theirs[:, i]):
                found[name] = quantity
    found = marginals.folded(found)
    named = {name: each for name, each in found.items() if name.partition("[")[0] in main}
    return named, {name: each for name, each in found.items() if name not in named}


def _linearised(posterior: xr.Dataset, laplace: xr.Dataset) -> dict[str, Quantity]:
    """Trees of format 1 hold only the slopes of derived quantities at q's centre."""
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


def _levels(tree: xr.DataTree, periods: Sequence[float], at: At) -> dict[str, Quantity]:
    from bayesev.extremes.delta import laplace_levels  # these load numba
    from bayesev.lookup import find_gevs

    fits = find_gevs(tree)
    return {
        f"{fit.place.name}_{name}" if len(fits) > 1 else name: quantity
        for fit in fits
        for name, quantity in laplace_levels(fit, periods, at).items()
    }


def _gev_target(tree: xr.DataTree) -> Target:
    from bayesev.extremes.density import density_and_information
    from bayesev.lookup import find_gev

    return density_and_information(find_gev(tree))
