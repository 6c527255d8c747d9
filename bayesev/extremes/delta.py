"""Return levels under the Laplace approximation, by the delta method."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from bayesev.extremes import covariates, risk
from bayesev.extremes.covariates import At
from bayesev.normality.comparison import Quantity
from bayesev.normality.gaussian import Gaussian
from bayesev.results import tree as trees

_STEP = 0.01  # of the differences, in standard deviations


def laplace_levels(
    tree: xr.DataTree, periods: Sequence[float], at: At = None
) -> dict[str, Quantity]:
    """Each return level's draws, with its delta-method law; none if there is no such law."""
    if "laplace" not in tree.children or (stencil := _stencil(tree)) is None:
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
    q = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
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
