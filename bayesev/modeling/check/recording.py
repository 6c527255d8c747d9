"""Read a user's approximation, set it beside the posterior, and write that into the tree."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.inference.convergence import convergence
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance.weighted import Joint
from bayesev.inference.nested.approximation import NestedSample
from bayesev.inference.nested.fit import NoNestedApproximation
from bayesev.modeling.check.density import Density
from bayesev.modeling.check.outer_variables import find_split
from bayesev.modeling.check.posterior_draws import Explorer, PosteriorDraws
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.gev_draws import GROUP, record_gevs
from bayesev.modeling.graphs import evaluate
from bayesev.modeling.provenance import require_same_model
from bayesev.normality import bridge, total_variation
from bayesev.normality.bridge import approximate_draws, compare_nested
from bayesev.normality.comparison import (
    LAPLACE,
    Estimate,
    NestedComparison,
    NormalComparison,
    split_label,
)
from bayesev.normality.total_variation import (
    Posterior,
    of_logarithms,
    of_normals,
    of_one_parameter,
    of_skew,
)
from bayesev.normality.verdict import CLOSE

_FEWEST_DRAWS = 50
_FAMILIES = {"MeanFieldGroup": "mean-field ADVI", "FullRankGroup": "full-rank ADVI"}


class Approximation(NamedTuple):
    """A normal distribution, or only draws. With neither, Laplace's is still to be found."""

    label: str = LAPLACE
    q: Gaussian | None = None
    draws: Array | None = None
    remarks: tuple[str, ...] = ()  # sentences on why it is the one that is checked


def is_variational(thing: Any) -> bool:
    return isinstance(thing, pm.variational.opvi.Approximation)


def read_approximation(approximation: Any, front: Frontend) -> Approximation:
    """Convert the result of `pm.fit`, `fit_laplace` or Pathfinder to the sampler's space."""
    if approximation is None:
        return Approximation()
    density = front.density()
    if is_variational(approximation):
        return _variational(approximation, density)
    if not isinstance(approximation, xr.DataTree):
        raise InputError(
            "an approximation is the result of pm.fit, or a tree from fit_laplace or Pathfinder, "
            f"not {type(approximation).__name__}"
        )
    label = trees.approximation_in(approximation) or "given"
    posterior = front.sampled(trees.group(approximation, "posterior"), from_pymc=label != "given")
    require_same_model(approximation, posterior, density.model, density.variables.example)
    if label == "fit_laplace" and "covariance_matrix" in approximation["fit"]:
        names = _variables_of_rows(
            [str(row) for row in approximation["fit"].indexes["rows"]], density
        )
        mean, cov = (
            approximation["fit"][key].to_numpy() for key in ("mean_vector", "covariance_matrix")
        )
        return Approximation(label, _in_order(density, names, mean, cov))
    return _from_draws(label, density.points_of(posterior))


def _variables_of_rows(rows: list[str], density: Density) -> list[str]:
    """Return the variable in the sampler's space to which each row of a covariance belongs."""
    names = {value.name for value in density.model.value_vars}
    if ambiguous := [name for name in names if rows.count(name) > 1]:
        raise InputError(
            f"{listing(sorted(ambiguous))} names both a variable and an element of another: "
            "rename the variable, and fit again"
        )
    return [split_label(row, names).value_name for row in rows]


def _from_draws(label: str, points: Array) -> Approximation:
    if len(points) < _FEWEST_DRAWS:
        raise InputError(f"{len(points)} draws do not show an approximation's law: take 1,000")
    if not np.isfinite(points).all():
        raise InputError("some draws of the approximation are not finite, or are impossible")
    return Approximation(label, draws=points)


def _variational(fit: Any, density: Density) -> Approximation:
    """Convert `pm.fit`'s result: ADVI to a normal distribution, and particles to draws."""
    from scipy.linalg import block_diag

    names = [
        name
        for group in fit.groups
        for name, (_, _, shape, _) in group.ordering.items()
        for _ in range(int(np.prod(shape)))
    ]
    kinds = {type(group).__name__ for group in fit.groups}
    if kinds == {"EmpiricalGroup"} and len(fit.groups) == 1:
        points = fit.groups[0].histogram.get_value()
        return _from_draws("particle", points[:, _order(density, names)].astype(float))
    if not kinds <= set(_FAMILIES):
        raise InputError("this kind of approximation has no known density: pass its .sample()")
    means, covs = zip(*(evaluate([group.mean, group.cov], {}) for group in fit.groups))
    label = _FAMILIES[kinds.pop()] if len(fit.groups) == 1 else "ADVI"
    return Approximation(label, _in_order(density, names, np.concatenate(means), block_diag(*covs)))


def _order(density: Density, names: list[str]) -> Array:
    """Where each of the density's coordinates stands among those of another tool."""
    rows = [np.flatnonzero(np.array(names) == value.name) for value in density.model.value_vars]
    sizes = [np.prod(shape, dtype=int) for shape in density.shapes]
    if list(map(len, rows)) != sizes or len(names) != sum(sizes):
        raise InputError("the approximation is of another model: its variables differ")
    return np.concatenate(rows)


def _in_order(density: Density, names: list[str], mean: Array, cov: Array) -> Gaussian:
    """Return another tool's normal in the density's order, and refuse a degenerate one."""
    order = _order(density, names)
    mean = mean[order].astype(float)
    cov = cov[np.ix_(order, order)].astype(float)
    try:
        if (
            np.isfinite(mean).all()
            and np.isfinite((q := Gaussian(mean, (cov + cov.T) / 2)).root).all()
        ):
            return q
    except np.linalg.LinAlgError:
        pass
    raise InputError(
        "the approximation is not normal, as its fit did not converge: fit it again, or call "
        "check_normality on the model alone to learn whether its posterior has a mode"
    )


_OWN = 600  # draws of q, where importance sampling has given the distance
# gev_prior's three parameters are one variable only because they are transformed together.
_JOINT_NAMES = {f"gev[{name}]": name for name in ("mu", "tau", "xi")}


def record_normal(
    tree: xr.DataTree,
    front: Frontend,
    density: Density,
    drawn: PosteriorDraws,
    candidate: Approximation,
    at_mode: Gaussian | None,
    modes: int,
    rng: np.random.Generator,
) -> Estimate:
    """Write the comparison with a normal approximation into `tree`, and return the log evidence.

    The approximation is `candidate`, or if that is empty Laplace's, `at_mode`.
    """
    target = density.log_posterior
    q = candidate.q or at_mode
    if drawn.weighted is not None:
        weighted = drawn.weighted
        size = _OWN
        log_evidence = Estimate(*weighted.log_evidence)
        parts = weighted.points, weighted.log_densities, weighted.weights
    else:
        size = int(np.clip(drawn.log_densities.size, 4000, 40_000))
        log_evidence = drawn.log_evidence or _bridged_evidence(density, drawn, rng)
        parts = drawn.points, drawn.log_densities, np.ones(drawn.log_densities.size)
    posterior = Posterior.of(*parts, log_evidence.value, target)
    distance = None
    if candidate.draws is not None:
        q, distance = total_variation.distance_of_draws(
            candidate.draws, posterior, posterior.fitted(at_mode), rng
        )
    assert q is not None
    if candidate.draws is None and drawn.weighted is not None:
        distance = total_variation.distance(drawn.weighted, q)
    q_draws = q.mirrored_draws(size, rng)
    is_laplace = candidate.label == LAPLACE
    is_normalised = np.isfinite(log_evidence.error)
    center = "mle" if density.likelihood_only else "mode"
    curvature = q.curvature_range_by_differences(density.gradients) if at_mode else (np.nan, np.nan)
    comparison = NormalComparison(
        label=candidate.label,
        proposal_log_ratio=target(q_draws) - q.logpdf(q_draws),
        distance=distance,
        main=_main_variables(front),
        names=[_JOINT_NAMES.get(name, name) for name in density.names],
        draws=drawn.points,
        q=q,
        log_density=drawn.log_densities,
        log_peak=float(target(q.mean[None])[0]) if is_laplace else np.nan,
        center=center if is_laplace else "given" if candidate.draws is None else "draws",
        space="natural" if density.natural else "unconstrained",
        curvature=curvature,
        modes=modes,
    )
    if is_normalised and candidate.draws is None:
        skew = total_variation.skew_distance(comparison.proposal_log_ratio, log_evidence.value)
        comparison = replace(comparison, skew_distance=skew)
    changes = _changes(density, comparison, posterior, at_mode) if is_normalised else []
    comparison = replace(comparison, changes=(*candidate.remarks, *changes))
    sample_coords = tree["posterior"].to_dataset()[list(trees.SAMPLE_DIMS)].coords
    tree["laplace"] = comparison.save().assign_coords(sample_coords)
    q_draws = q.even_draws(rng) if candidate.draws is None else candidate.draws
    tree[trees.PUSHED] = _as_variables(tree, front, density, q_draws)
    return log_evidence


def _bridged_evidence(
    density: Density, drawn: PosteriorDraws, rng: np.random.Generator
) -> Estimate:
    """Estimate the log evidence by bridge sampling. Its error is NaN if that cannot tell."""
    points = drawn.points.reshape(drawn.log_densities.size, -1)
    effective = drawn.effective or convergence(drawn.points).effective
    return bridge.of_region(Joint(density.log_posterior), points, lambda _: True, effective, rng)


def record_nested(
    tree: xr.DataTree,
    front: Frontend,
    explorer: Explorer,
    drawn: PosteriorDraws,
    aim: float,
    approximate_count: int,
) -> NestedComparison | None:
    """Write the comparison with the nested approximation into `tree`, and return it.

    The result is None if there is no such approximation. `aim` is the standard error wanted of the
    distance, and `approximate_count` the number of the approximation's own draws to keep.
    """
    if isinstance(explorer.nested, NoNestedApproximation):
        return None
    nested, pilot = explorer.nested
    rng = explorer.rng
    points = drawn.points.reshape(drawn.log_densities.size, -1)
    effective = drawn.effective or convergence(drawn.points).effective
    if isinstance(drawn.weighted, NestedSample) and len(nested.modes.smooth) > 1:
        nested = replace(nested, proposal=drawn.weighted.proposal or nested.proposal)
        pilot = nested.exactly().draw(nested.proposal, _OWN, rng)
    comparison = compare_nested(
        nested, pilot, points, drawn.log_densities.ravel(), effective, aim, rng
    )
    if comparison is None:
        return None
    outer = tuple(explorer.split.outer_names)
    inner = tuple(explorer.split.inner_names)
    comparison = replace(comparison, outer=outer, inner=inner, main=_main_variables(front))
    if isinstance(drawn.weighted, NestedSample):
        count = min(approximate_count, len(drawn.weighted))
        q_draws = drawn.weighted.of_approximation.resample(count, rng, both=True)[0]
    else:
        q_draws = approximate_draws(nested, approximate_count, rng)
    tree[trees.NESTED] = comparison.save()
    tree[trees.NESTED_DRAWS] = _as_variables(tree, front, explorer.density, q_draws)
    return comparison


def _main_variables(front: Frontend) -> tuple[str, ...]:
    names = front.density().variables.main
    return tuple(names if front.bambi is None else (name.removesuffix("_offset") for name in names))


def _as_variables(
    tree: xr.DataTree, front: Frontend, density: Density, points: Array
) -> xr.Dataset:
    """Return an approximation's draws of the user's variables, which is what a user of it gets."""
    about = storage.describe(tree)
    draws = density.variables.at(points, (1, len(points)), density.variables.small)
    if about.gevs and not about.family:
        record_gevs(
            with_gevs := xr.DataTree(children={"posterior": xr.DataTree(draws)}), density.model
        )
        draws = draws.merge(trees.group(with_gevs, GROUP)) if GROUP in with_gevs.children else draws
    draws = front.shown(draws[front.kept(list(map(str, draws)))])
    return draws.isel(chain=0, drop=True).drop_vars("draw").rename_dims(draw="own_draw")


def _changes(
    density: Density, comparison: NormalComparison, posterior: Posterior, at_mode: Gaussian | None
) -> list[str]:
    """Sentences on the changes that were measured to bring the approximation closer."""
    distance = (
        comparison.distance.value if comparison.distance else posterior.distance(comparison.q)
    )
    if distance < CLOSE or comparison.modes > 1:
        return []
    is_laplace = comparison.label in (LAPLACE, "fit_laplace")
    best = posterior.fitted(at_mode)
    # In a hierarchy the nested approximation is the remedy, and more data bring more parameters.
    is_simple = density.natural or not find_split(density).is_hierarchy
    sentences: list[str] = []
    if is_simple:
        # A change of variables must do better than any normal distribution does as things are.
        to_beat = min(distance, posterior.distance(best) / 0.9)
        sentences += of_logarithms(posterior, density.names, to_beat, is_laplace)
    sentences += of_normals(
        posterior, distance, None if comparison.label == LAPLACE else at_mode, best
    )
    if is_simple and is_laplace and comparison.center != "draws":
        sentences += of_one_parameter(posterior, comparison.q, best, density.names, distance)
    return [
        *sentences,
        *of_skew(distance, comparison.skew_distance, is_laplace and is_simple),
    ]
