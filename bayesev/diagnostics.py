"""`check_normality`: hands the check what each family of fits knows about itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev import tree as trees
from bayesev.arrays import Array, require_probability
from bayesev.errors import InputError
from bayesev.normality import check as checks
from bayesev.normality.check import NormalityCheck
from bayesev.normality.comparison import Comparison, Quantity
from bayesev.normality.gaussian import Gaussian

PERIODS = (10, 100)
_PROPOSALS = 4000
_STEP = 0.01  # of the delta method's differences, in standard deviations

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
    if "no_laplace" in idata.attrs:
        return checks.undefined(idata.attrs["no_laplace"])
    found = comparison(idata, periods, at)
    # Near a transition the truth lies at the posterior's edge, which equal tails would cut off.
    ci_kind = "hdi" if trees.family(idata) in ("curie_weiss", "potts") else "eti"
    result = checks.check(found, ci_prob, ci_kind, _advice(idata))
    total = found.log_density.size
    doubt = checks.diverged(trees.divergences(idata), total, checks.MAX_DIVERGENT_IF_CLOSE)
    return NormalityCheck("unreliable", doubt) if doubt and result.verdict == "close" else result


def _advice(tree: xr.DataTree) -> str:
    natural = not trees.is_exact(tree) and tree["laplace"].attrs["space"] == "natural"
    if trees.family(tree):
        return f"{tree.attrs.get('reason', '')} Use the posterior's own intervals.".strip()
    change = "space='unconstrained'" if natural else "another parametrisation"
    return f"Use the draws' own intervals, or try {change}."


def distrust(tree: xr.DataTree) -> NormalityCheck | None:
    """The verdict "unreliable", if the draws deserve it."""
    posterior = trees.group(tree, "posterior")
    if "laplace" in tree.children and not trees.is_exact(tree):
        laplace = trees.group(tree, "laplace")
        names, draws = list(laplace["parameter"].values), laplace["draws"].to_numpy()
    else:
        names, draws = trees.columns(posterior)
    doubt = checks.doubts(names, draws, trees.divergences(tree), trees.is_exact(tree))
    if doubt and "no_laplace" in tree.attrs:
        doubt += f" Nor is there a Laplace approximation, because {tree.attrs['no_laplace']}."
    return NormalityCheck("unreliable", doubt) if doubt else None


def _gaussian(laplace: xr.Dataset) -> Gaussian:
    return Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())


def comparison(tree: xr.DataTree, periods: Sequence[float] = PERIODS, at: At = None) -> Comparison:
    """The posterior of a tree beside its Laplace approximation."""
    posterior = trees.group(tree, "posterior")
    if "no_laplace" in tree.attrs:
        raise InputError(f"there is no Laplace approximation, because {tree.attrs['no_laplace']}")
    if "laplace" not in tree.children:
        raise InputError(
            "the tree has no Laplace approximation: call compute_laplace(idata, model)"
        )
    laplace = trees.group(tree, "laplace")
    names, q = [str(name) for name in laplace["parameter"].values], _gaussian(laplace)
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
    if trees.is_exact(tree):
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
        tree.attrs.get("log_evidence"),
        _stored_derived(posterior, laplace) | laplace_levels(tree, periods, at),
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


def _gev_target(tree: xr.DataTree) -> Target:
    from bayesev.gev import fit, mle, nodes, record  # they load numba

    data = record.Record.from_tree(tree)
    points, flip = nodes.make_nodes(*data.weighted), np.array([data.sign, 1, 1])

    def log_density(parameters: Array) -> Array:
        mu, tau, xi = (flip * parameters).T
        return points.loglik(mu, tau, xi) + fit.stored_log_g(tree, xi) - np.log(np.abs(tau))

    def information(parameters: Array) -> Array:
        return mle.score_and_information(points, *(flip * parameters))[1] * np.outer(flip, flip)

    return log_density, information


def laplace_levels(
    tree: xr.DataTree, periods: Sequence[float], at: At = None
) -> dict[str, Quantity]:
    """Each return level's draws, with its delta-method law; none if there is no such law."""
    if "laplace" not in tree.children or not (
        trees.family(tree) == "gev" or tree["laplace"].attrs.get("gev")
    ):
        return {}
    from bayesev.gev import covariates, risk

    if (stencil := _stencil(tree)) is None:
        return {}
    at, found = covariates.latest(tree, at), {}
    draws, around = (risk.return_level(t, np.atleast_1d(periods), at) for t in (tree, stencil))
    draws["period"] = [f"{period:.10g}" for period in draws["period"].values]
    values = around.to_numpy().reshape(around.sizes["draw"], -1)
    ahead, behind = np.split(values[1:], 2)
    with np.errstate(all="ignore"):
        sds = np.linalg.norm(ahead - behind, axis=0) / (2 * _STEP)
    flat = draws.to_numpy().reshape(*draws.shape[:2], -1)
    for i, name in enumerate(trees.labels("return_level", draws.shape[2:], draws)):
        found[name] = Quantity(flat[..., i], values[0, i], sds[i])
    return found


def _stencil(tree: xr.DataTree) -> xr.DataTree | None:
    """A tree whose draws are q's centre and a small step each way along each of q's axes."""
    laplace, posterior = trees.group(tree, "laplace"), trees.group(tree, "posterior")
    q = _gaussian(laplace)
    laws = dict(zip(laplace["parameter"].values, zip(q.mean, q.root)))
    if "derived" in laplace.dims:
        laws |= zip(
            laplace["derived"].values,
            zip(laplace["derived_mean"].values, laplace["derived_root"].values),
        )
    variables = {}
    for name in {"mu", "tau", "xi", "location_slope", "scale_slope"} & set(map(str, posterior)):
        like = posterior[name]
        labels = trees.labels(name, like.shape[2:], like)
        if not set(labels) <= set(laws):
            return None
        rows = [
            mean + _STEP * np.r_[0, root, -root] for mean, root in map(laws.__getitem__, labels)
        ]
        variables[name] = like.dims, np.transpose(rows).reshape(1, -1, *like.shape[2:])
    groups = {"posterior": xr.Dataset(variables, posterior.drop_dims(trees.SAMPLE_DIMS).coords)}
    if "constant_data" in tree.children:
        groups["constant_data"] = trees.group(tree, "constant_data")
    return trees.build(groups, minima=trees.setting(tree, "minima", 0))


def level_name(period: float) -> str:
    return f"return_level[{period:.10g}]"
