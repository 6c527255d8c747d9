"""Set an approximation beside draws of the posterior, and write the comparison into their tree."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayesev.modeling.check.approximations import Approximation
from bayesev.modeling.check.density import Density
from bayesev.modeling.check.outer_variables import find_split
from bayesev.modeling.check.posterior_draws import PosteriorDraws, Survey
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.gev_draws import GROUP, record_gevs
from bayesev.normality import bridge, remedies, total_variation
from bayesev.normality.comparison import LAPLACE, Estimate, NestedComparison, NormalComparison
from bayesev.normality.convergence import convergence
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.mode import frame_of
from bayesev.normality.nested.approximation import NestedSample
from bayesev.normality.nested.distance import approximate_draws, compare_nested
from bayesev.normality.nested.fit import NoNestedApproximation
from bayesev.normality.result import CLOSE
from bayesev.normality.total_variation import Posterior
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array

_OWN = 600  # draws of q, where importance sampling has given the distance
# gev_prior's three parameters are one variable only because they are transformed together.
_JOINT_NAMES = {f"gev[{name}]": name for name in ("mu", "tau", "xi")}


def record_normal(
    tree: xr.DataTree,
    front: Frontend,
    density: Density,
    drawn: PosteriorDraws,
    given: Approximation,
    peak: Gaussian | None,
    modes: int,
    rng: np.random.Generator,
) -> Estimate:
    """Compare the given approximation, or else Laplace's at `peak`. Returns the log evidence."""
    target, q = density.log_posterior, given.q or peak
    if drawn.weighted is not None:
        weighted, size = drawn.weighted, _OWN
        log_evidence = Estimate(*weighted.log_evidence)
        parts = weighted.points, weighted.heights, weighted.weights
    else:
        size = int(np.clip(drawn.heights.size, 4000, 40_000))
        log_evidence = _bridged_evidence(density, drawn, q, rng)
        parts = drawn.points, drawn.heights, np.ones(drawn.heights.size)
    posterior = Posterior.of(*parts, log_evidence.value, target)
    distance = None
    if given.draws is not None:
        q, distance = total_variation.law_of_draws(
            given.draws, posterior, posterior.fitted(peak), rng
        )
    assert q is not None
    if given.draws is None and drawn.weighted is not None:
        distance = total_variation.distance(drawn.weighted, q)
    own = q.mirrored_draws(size, rng)
    is_laplace, is_normalised = given.label == LAPLACE, np.isfinite(log_evidence.error)
    center = "mle" if density.likelihood_only else "mode"
    found = NormalComparison(
        label=given.label,
        proposal_log_ratio=target(own) - q.logpdf(own),
        distance=distance,
        main=_main_variables(front),
        names=[_JOINT_NAMES.get(name, name) for name in density.names],
        draws=drawn.points,
        q=q,
        log_density=drawn.heights,
        log_peak=float(target(q.mean[None])[0]) if is_laplace else np.nan,
        center=center if is_laplace else "given" if given.draws is None else "draws",
        space="natural" if density.natural else "unconstrained",
        curvature=q.curvature_range(density.information) if peak else (np.nan, np.nan),
        modes=modes,
    )
    if is_normalised and given.draws is None:
        skew = total_variation.skew_distance(found.proposal_log_ratio, log_evidence.value)
        found = replace(found, skew_distance=skew)
    if is_normalised:
        found = replace(found, changes=tuple(_changes(density, found, posterior, peak)))
    sample_coords = tree["posterior"].to_dataset()[list(trees.SAMPLE_DIMS)].coords
    tree["laplace"] = found.save().assign_coords(sample_coords)
    own = q.even_draws(rng) if given.draws is None else given.draws
    tree[trees.PUSHED] = _as_variables(tree, front, density, own)
    return log_evidence


def _bridged_evidence(
    density: Density, drawn: PosteriorDraws, q: Gaussian | None, rng: np.random.Generator
) -> Estimate:
    """Its error is infinite if no normal distribution overlaps the draws enough to tell."""
    points = drawn.points.reshape(drawn.heights.size, -1)
    # A normal distribution like the draws is the better bridge if q is far from them.
    for normal in filter(None, [q, frame_of(points)]):
        own = normal.mirrored_draws(int(np.clip(len(points), 4000, 40_000)), rng)
        ratios = drawn.heights.ravel() - normal.logpdf(points)
        found = bridge.between(ratios, density.log_posterior(own) - normal.logpdf(own), True)
        if found.overlap >= len(points) / 10:
            break
    error = bridge.log_evidence(found, lambda values: drawn.effective or len(points)).error
    return Estimate(found.value, np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def record_nested(
    tree: xr.DataTree,
    front: Frontend,
    survey: Survey,
    drawn: PosteriorDraws,
    aim: float,
    own_draws: int,
) -> NestedComparison | None:
    """Compare the nested approximation, if there is one, to a standard error of `aim`."""
    if isinstance(survey.nested, NoNestedApproximation):
        return None
    (nested, pilot), rng = survey.nested, survey.rng
    points = drawn.points.reshape(drawn.heights.size, -1)
    effective = drawn.effective or convergence(drawn.points).effective
    found = compare_nested(nested, pilot, points, drawn.heights.ravel(), effective, aim, rng)
    outer, inner = tuple(survey.split.outer_names), tuple(survey.split.inner_names)
    found = replace(found, outer=outer, inner=inner, main=_main_variables(front))
    if isinstance(drawn.weighted, NestedSample):
        count = min(own_draws, len(drawn.weighted))
        own = drawn.weighted.of_approximation.resample(count, rng, both=True)[0]
    else:
        own = approximate_draws(nested, own_draws, rng)
    tree[trees.NESTED] = found.save()
    tree[trees.NESTED_DRAWS] = _as_variables(tree, front, survey.density, own)
    return found


def _main_variables(front: Frontend) -> tuple[str, ...]:
    names = front.density().variables.main
    return tuple(names if front.bambi is None else (name.removesuffix("_offset") for name in names))


def _as_variables(
    tree: xr.DataTree, front: Frontend, density: Density, points: Array
) -> xr.Dataset:
    """An approximation's draws of the user's variables, which is what a user of it gets."""
    variables, about = density.variables, storage.describe(tree)
    draws = variables.at(points, (1, len(points)), variables.small)
    if about.gevs and not about.family:
        record_gevs(own := xr.DataTree(children={"posterior": xr.DataTree(draws)}), density.model)
        draws = draws.merge(trees.group(own, GROUP)) if GROUP in own.children else draws
    draws = front.shown(draws[front.kept(list(map(str, draws)))])
    return draws.isel(chain=0, drop=True).drop_vars("draw").rename_dims(draw="own_draw")


def _changes(
    density: Density, found: NormalComparison, posterior: Posterior, peak: Gaussian | None
) -> list[str]:
    """Sentences on the changes that were measured to bring the approximation closer."""
    distance = found.distance.value if found.distance else posterior.distance(found.q)
    if distance < CLOSE or found.modes > 1:
        return []
    is_laplace, best = found.label in (LAPLACE, "fit_laplace"), posterior.fitted(peak)
    # In a hierarchy the nested approximation is the remedy, and more data bring more parameters.
    is_simple = density.natural or not find_split(density).is_hierarchy
    sentences: list[str] = []
    if is_simple:
        # A change of variables must do better than any normal distribution does as things are.
        to_beat = min(distance, posterior.distance(best) / 0.9)
        sentences += remedies.of_logarithms(posterior, density.names, to_beat, is_laplace)
    sentences += remedies.of_normals(
        posterior, distance, None if found.label == LAPLACE else peak, best
    )
    if is_simple and is_laplace and found.center != "draws":
        sentences += remedies.of_one_parameter(posterior, found.q, best, density.names, distance)
    return [*sentences, *remedies.of_skew(distance, found.skew_distance, is_laplace and is_simple)]
