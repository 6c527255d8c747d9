"""Write an approximation, and all that the check needs of it, into a tree."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesev.arrays import Array
from bayesev.modeling.check.approximations import Approximation
from bayesev.modeling.check.density import Density
from bayesev.modeling.check.funnels import find_funnel, find_reverse_funnel
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.parameters import GROUP, record_gevs
from bayesev.normality import changes, measure
from bayesev.normality.comparison import LAPLACE, Estimate
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.measure import Posterior
from bayesev.normality.result import CLOSE
from bayesev.results import storage
from bayesev.results import tree as trees


class Findings(NamedTuple):
    given: Approximation
    q: Gaussian
    peak: Gaussian | None  # the Laplace approximation
    modes: int
    points: Array  # (chain, draw, parameter), as the tree's posterior has them
    heights: Array
    log_ratio: Array  # at mirrored draws of q
    posterior: Posterior | None  # normalised, if the evidence is known
    log_evidence: float
    distance: Estimate
    beyond_draws: bool  # the distance is known better than the tree's draws could tell


def record(tree: xr.DataTree, front: Frontend, density: Density, found: Findings, rng: Any) -> None:
    q, own = found.q, found.given.label == LAPLACE
    # gev_prior's three parameters are one variable only because they are transformed together.
    joint = {f"gev[{name}]": name for name in ("mu", "tau", "xi")}
    center = "mle" if density.likelihood_only else "mode"
    group = trees.laplace_group(
        [joint.get(name, name) for name in density.names],
        q.mean,
        q.cov,
        center=center if own else "given" if found.given.draws is None else "draws",
        space="natural" if density.natural else "unconstrained",
        log_peak=float(density.log_posterior(q.mean[None])[0]) if own else np.nan,
    )
    low, high = q.curvature_range(density.information) if found.peak else (np.nan, np.nan)
    skew = np.nan
    if found.given.draws is None and found.posterior is not None:
        skew = measure.skew_distance(found.log_ratio, found.log_evidence)
    attrs: dict[str, Any] = {"curvature_low": low, "curvature_high": high, "modes": found.modes}
    attrs |= {"label": found.given.label, "skew_distance": skew}
    attrs |= {"changes": "\n".join(_changes(density, found, skew))}
    attrs |= {"variables": "\n".join(_main(front, density))}
    if found.beyond_draws:
        attrs |= {"tv_distance": found.distance.value, "tv_mcse": found.distance.error}
    arrays = {
        "draws": ((*trees.SAMPLE_DIMS, "parameter"), found.points),
        "log_density": (trees.SAMPLE_DIMS, found.heights),
        "proposal_log_ratio": ("proposal", found.log_ratio),
    }
    sample = tree["posterior"].to_dataset()[list(trees.SAMPLE_DIMS)].coords
    tree["laplace"] = xr.Dataset(arrays, sample).merge(group).assign_attrs(group.attrs | attrs)
    own_draws = q.even_draws(rng) if found.given.draws is None else found.given.draws
    tree[trees.PUSHED] = _pushed(tree, front, density, own_draws)


def _main(front: Frontend, density: Density) -> list[str]:
    names = density.variables.main
    return names if front.bambi is None else [name.removesuffix("_offset") for name in names]


def _pushed(tree: xr.DataTree, front: Frontend, density: Density, points: Array) -> xr.Dataset:
    """q's draws of the user's variables, which is what a user of q gets."""
    variables, about = density.variables, storage.describe(tree)
    draws = variables.at(points, (1, len(points)), variables.small)
    if about.gevs and not about.family:
        record_gevs(own := xr.DataTree(children={"posterior": xr.DataTree(draws)}), density.model)
        draws = draws.merge(trees.group(own, GROUP)) if GROUP in own.children else draws
    draws = front.shown(draws[front.kept(list(map(str, draws)))])
    return draws.isel(chain=0, drop=True).drop_vars("draw").rename_dims(draw="own_draw")


def _changes(density: Density, found: Findings, skew: float) -> list[str]:
    posterior, distance = found.posterior, found.distance.value
    if posterior is None or distance < CLOSE or found.modes > 1:
        return []
    is_laplace = found.given.label in (LAPLACE, "fit_laplace")
    funnel, best = (
        find_funnel(density) or find_reverse_funnel(density),
        posterior.fitted(found.peak),
    )
    sentences: list[str] = []
    for change in [funnel.coordinates] if funnel else changes.logarithms(posterior, density.names):
        # It must do better than any normal does as things are.
        sentences += changes.of_coordinates(
            posterior, change, min(distance, posterior.distance(best) / 0.9), is_laplace
        )
    peak = None if found.given.label == LAPLACE else found.peak
    sentences += changes.of_normals(posterior, distance, peak, best)
    if found.given.draws is None and is_laplace:
        sentences += changes.of_one_parameter(posterior, found.q, best, density.names, distance)
    return sentences + list(changes.of_skew(distance, skew, is_laplace and not funnel))
