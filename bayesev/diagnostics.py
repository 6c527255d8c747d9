"""`check_normality`: hands the check what each family of fits knows about itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev.arrays import Array, require_probability
from bayesev.errors import InputError
from bayesev.normality import check as checks
from bayesev.normality.check import NormalityCheck
from bayesev.normality.comparison import Comparison, Quantity
from bayesev.normality.gaussian import Gaussian
from bayesev.results import tree as trees
from bayesev.results.description import Description
from bayesev.results.storage import describe

PERIODS = (10, 100)
_PROPOSALS = 4000

type At = Mapping[str, Any] | None
type Target = tuple[Callable[[Array], Array], Callable[[Array], Array]]


def check_normality(
    idata: xr.DataTree, periods: Sequence[float] = PERIODS, ci_prob: float = 0.95, at: At = None
) -> NormalityCheck:
    """Measure how far a posterior is from its Laplace approximation.

    Parameters
    ----------
    idata : xarray.DataTree
        An exact fit, or a PyMC result after `compute_laplace`.
    periods : list of float
        For a GEV, the return levels to compare. Laplace's come from the delta method.
    ci_prob : float
        The probability of the intervals in the tables.
    at : dict, optional
        For a GEV with covariates, their values for those levels. The default is the last block's.

    Returns
    -------
    NormalityCheck
        It prints as a short report.

    Examples
    --------
    >>> check = bev.check_normality(idata)
    >>> check.verdict, round(check.tv_distance, 1)
    ('far', 0.2)
    """
    require_probability(ci_prob, "ci_prob")
    if refusal := distrust(idata):
        return refusal
    if (about := describe(idata)).no_laplace:
        return checks.undefined(about.no_laplace)
    found = comparison(idata, periods, at)
    # Near a transition the truth lies at the posterior's edge, which equal tails would cut off.
    ci_kind = "hdi" if about.spin else "eti"
    result = checks.check(found, ci_prob, ci_kind, _advice(idata, about))
    total = found.log_density.size
    doubt = checks.diverged(trees.divergences(idata), total, checks.MAX_DIVERGENT_IF_CLOSE)
    return NormalityCheck("unreliable", doubt) if doubt and result.verdict == "close" else result


def _advice(tree: xr.DataTree, about: Description) -> str:
    if about.family:
        reason = about.spin.reason if about.spin else ""
        return f"{reason} Use the posterior's own intervals.".strip()
    natural = tree["laplace"].attrs["space"] == "natural"
    change = "space='unconstrained'" if natural else "another parametrisation"
    return f"Use the draws' own intervals, or try {change}."


def distrust(tree: xr.DataTree) -> NormalityCheck | None:
    """The verdict "unreliable", if the draws deserve it."""
    posterior, about = trees.group(tree, "posterior"), describe(tree)
    if "laplace" in tree.children and not about.exact:
        laplace = trees.group(tree, "laplace")
        names, draws = list(laplace["parameter"].values), laplace["draws"].to_numpy()
    else:
        names, draws = trees.columns(posterior)
    doubt = checks.doubts(names, draws, trees.divergences(tree), about.exact)
    if doubt and about.no_laplace:
        doubt += f" Nor is there a Laplace approximation, because {about.no_laplace}."
    return NormalityCheck("unreliable", doubt) if doubt else None


def comparison(tree: xr.DataTree, periods: Sequence[float] = PERIODS, at: At = None) -> Comparison:
    """The posterior of a tree beside its Laplace approximation."""
    posterior, about = trees.group(tree, "posterior"), describe(tree)
    if about.no_laplace:
        raise InputError(f"there is no Laplace approximation, because {about.no_laplace}")
    if "laplace" not in tree.children:
        raise InputError(
            "the tree has no Laplace approximation: call compute_laplace(idata, model)"
        )
    laplace = trees.group(tree, "laplace")
    names = [str(name) for name in laplace["parameter"].values]
    q, derived = (
        Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy()),
        _stored_derived(posterior, laplace),
    )
    if about.gevs:
        derived |= _levels(tree, periods, at)
    if "proposal_log_ratio" in laplace:
        ratios = laplace["proposal_log_ratio"].to_numpy()
        curvature = laplace.attrs["curvature_low"], laplace.attrs["curvature_high"]
    else:  # the exact GEV fit is kept quick by leaving these until they are needed
        log_density, information = _gev_target(tree)
        proposals = q.draw(_PROPOSALS, np.random.default_rng(0))
        ratios, curvature = (
            log_density(proposals) - q.logpdf(proposals),
            q.curvature_range(information),
        )
    if about.exact:
        draws = np.stack([posterior[name].to_numpy() for name in names], axis=-1)
        heights = trees.group(tree, "sample_stats")["lp"].to_numpy()
    else:
        draws, heights = laplace["draws"].to_numpy(), laplace["log_density"].to_numpy()
    return Comparison(
        names,
        draws,
        q,
        heights,
        laplace.attrs["log_peak"],
        ratios,
        curvature,
        about.evidence.log if about.evidence else None,
        derived,
        int(laplace.attrs.get("modes", 1)),
    )


def _stored_derived(posterior: xr.Dataset, laplace: xr.Dataset) -> dict[str, Quantity]:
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
    from bayesev.extremes.exact.nodes import make_nodes
    from bayesev.extremes.fit import stored_log_g
    from bayesev.extremes.mle import score_and_information
    from bayesev.lookup import find_gev

    fit = find_gev(tree)
    nodes = make_nodes(*fit.observations.weighted)
    flip = np.array([fit.about.direction.mirror(1), 1, 1])

    def log_density(parameters: Array) -> Array:
        mu, tau, xi = (flip * parameters).T
        return nodes.loglik(mu, tau, xi) + stored_log_g(fit, xi) - np.log(np.abs(tau))

    def information(parameters: Array) -> Array:
        return score_and_information(nodes, *(flip * parameters))[1] * np.outer(flip, flip)

    return log_density, information
