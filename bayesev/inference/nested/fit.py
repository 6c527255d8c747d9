"""Find a density's nested approximation, and a proposal for its outer parameters."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import batched, chain
from typing import Any

import numpy as np

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian, Mode, Modes
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Guard, Mixture
from bayesev.inference.importance.weighted import Weighted
from bayesev.inference.modes import search
from bayesev.inference.nested.approximation import Nested, NestedSample, interpolate
from bayesev.inference.nested.conditional import (
    USUAL_NEWTON_STEPS,
    Conditional,
    Gradients,
    Normals,
    find_pattern,
    generic_point,
    is_quadratic,
    structure_of,
)
from bayesev.inference.optimization import newton

# The marginal of a log scale can fall steeply from its mode and then level off, towards zero.
_GUARD = Guard(share=0.2, freedom=1.5)
_PILOT_SIZES = (192, 320, 512, 768, 1024)
_EFFICIENT = 0.72
_LITTLE_GAIN = 1.08
_APART = 1.0  # conditional standard deviations, between two inner modes
_OPERATIONS = 100  # of a factorization, for each parameter, that take about as long as a gradient
_HOPELESS = 0.05  # an efficiency
_BATCH = 8  # starts, of which the higher half are climbed from
_SEARCH_BUDGET = 3  # times that of the rest
_RUGGED_BUDGET = 5  # times that again, once the marginal has shown several modes
# For the outer mode, in standard deviations and their square.
_DIFFERENCE = 0.05
_CONVERGED = 1e-2


class NoNestedApproximation(Exception):
    """The message is the reason, to follow "because"."""


class NeedsJointProposal(NoNestedApproximation):
    """The posterior has a feature, such as several modes, that NUTS would not handle either."""


class SeveralInnerModesError(NeedsJointProposal):
    """`columns` are the movable inner parameters in which the modes differ."""

    def __init__(self, columns: Array) -> None:
        super().__init__("its inner parameters have several modes")
        self.columns = columns


def fit_nested(
    gradients: Gradients,
    log_density: Callable[[Array], Array],
    dispersed: Iterable[Array],
    outer: Array,
    most_gradients: float,
    rng: np.random.Generator,
    movable: Array | tuple[()] = (),
) -> tuple[Nested, NestedSample]:
    """Return the approximation, and a small pilot sample from it.

    The first of the `dispersed` starts must be a possible point. If fitting would take more than
    about `most_gradients` evaluations, it is not begun. `movable` are inner columns that the caller
    can make outer ones, if `SeveralInnerModesError` says that their modes differ.
    """
    batches = map(np.array, batched(dispersed, _BATCH))
    starts = next(batches)
    inner = np.setdiff1d(np.arange(starts.shape[1]), outer)
    # A Hessian costs one gradient for each colour (a set of columns that are differenced together),
    # and the divisor is roughly the number of Hessians in a fit.
    most_colours = most_gradients / (600 + 20 * len(outer) ** 2)
    if most_colours < 2:
        raise NoNestedApproximation(f"its {len(outer):,} outer parameters are too many")
    start = generic_point(gradients, starts[0], rng)
    quadratic = is_quadratic(gradients, start, inner, rng)
    most_colours *= USUAL_NEWTON_STEPS if quadratic else 1  # a parabola needs only one of them
    pattern = find_pattern(gradients, start, inner, rng)
    # Some parameter of each row is read together with all of that row's others.
    if np.diff(pattern.indptr).min() > most_colours:
        raise NoNestedApproximation("too many of its inner parameters interact with each other")
    conditional = Conditional(gradients, start, outer, structure_of(pattern, inner), quadratic)
    factoring = np.sum(np.diff(conditional.structure.starts) ** 2.0) / (_OPERATIONS * len(inner))
    if conditional.colour_count + factoring > most_colours:
        raise NoNestedApproximation("too many of its inner parameters interact with each other")
    _require_one_inner_mode(conditional, start[outer], starts, movable)
    modes = _outer_modes(conditional, chain([starts], batches), _SEARCH_BUDGET * most_gradients)
    centre = conditional.points(modes.smooth[0].q.mean[None], conditional.start[None])[0]
    # At the start a correlation can be too weak to show, as under a short length scale.
    if (wider := pattern + find_pattern(gradients, centre, inner, rng)).nnz > pattern.nnz:
        conditional = Conditional(gradients, centre, outer, structure_of(wider, inner), quadratic)
    _require_one_inner_mode(conditional, modes.smooth[0].q.mean, starts, movable)
    peaks = [mode.q for mode in modes.smooth]
    proposal = Mixture.of(
        modes.shares, [q.mean for q in peaks], [1.2 * q.cov for q in peaks], _GUARD
    )
    proposal, draws, normals = _adapted(conditional, proposal, _SEARCH_BUDGET * most_gradients, rng)
    nested = Nested(conditional, log_density, proposal, modes)
    pilot = nested.complete(proposal, draws, normals.take, rng)
    interpolant = interpolate(conditional, Gaussian(*proposal.moments), draws, normals, rng)
    return replace(nested, interpolant=interpolant), pilot


def _outer_modes(
    conditional: Conditional, batches: Iterable[Array], most_gradients: float
) -> Modes:
    """Return the modes of the outer parameters' marginal density."""
    highest = -np.inf
    is_rugged = False

    def log_marginal(outer: Array) -> Array:
        nonlocal highest
        normals = conditional.solve(outer)
        if normals.log_marginal.max() > highest:
            highest = normals.log_marginal.max()
            conditional.centre_on(normals)
        return normals.log_marginal

    def starts() -> Iterator[Array]:
        for batch in batches:
            outer = batch[:, conditional.outer]
            if highest == -np.inf:
                log_marginal(outer[:1])  # from whose inner mode the others start
            for start in outer[np.argsort(-log_marginal(outer))[: _BATCH // 2]]:
                yield start
                if conditional.evaluations > most_gradients * (_RUGGED_BUDGET if is_rugged else 1):
                    return

    def climb(start: Array, known: list[Mode]) -> Mode | None:
        nonlocal is_rugged
        near = Gaussian(start, np.eye(len(start)))
        q = newton(log_marginal, near, _DIFFERENCE, _CONVERGED, [mode.q for mode in known])
        is_rugged |= bool(known and q)
        return None if q is None else Mode(q, log_marginal(q.mean[None])[0] + q.log_volume)

    modes = search(climb, log_marginal, starts())
    if highest == -np.inf:
        raise NoNestedApproximation("its inner parameters have no mode given the outer ones")
    if not modes.smooth:
        raise NoNestedApproximation("the marginal density of its outer parameters has no mode")
    return modes


def _require_one_inner_mode(
    conditional: Conditional, outer: Array, starts: Array, movable: Any
) -> None:
    """Newton's method follows one mode, and neither weights nor short moves would see another.

    A mode that is light here may be heavy elsewhere, as when a mixture's weights swap too.
    """
    if conditional.quadratic:
        return
    order = conditional.structure.order
    rows = np.tile(outer, (len(starts), 1))
    usual = conditional.solve(rows)
    others = conditional.solve(rows, starts[:, order])
    gaps = np.abs(others.mode - usual.mode) * np.exp(usual.log_root)
    differs = (gaps > _APART) & np.isfinite(others.log_marginal)[:, None]
    is_heavy = others.log_marginal > usual.log_marginal + np.log(1e-4)
    if (
        len(columns := np.intersect1d(order[differs.any(axis=0)], movable))
        or differs[is_heavy].any()
    ):
        raise SeveralInnerModesError(columns)


def _adapted(
    conditional: Conditional, proposal: Mixture, most_gradients: float, rng: np.random.Generator
) -> tuple[Mixture, Array, Normals]:
    """Refit the proposal to the outer marginal. Also gives its last draws and their normals."""
    earlier: list[Weighted] = []
    efficiency = 0.0
    most_gradients += conditional.evaluations
    for size in _PILOT_SIZES:
        if earlier:
            proposal = sampler.refitted(proposal, earlier, slice(None), split=True)
        outer = proposal.draw_pairs(size, rng)[0]
        normals = conditional.solve(outer)
        earlier.append(Weighted.of(proposal, outer, normals.log_marginal))
        if not earlier[-1].effective:
            raise NoNestedApproximation("its inner parameters have no mode given the outer ones")
        before = efficiency
        efficiency = earlier[-1].efficiency
        # One poor round proves nothing: its heavy weight shows where the proposal must grow.
        is_futile = conditional.evaluations > most_gradients or (
            len(earlier) > 1 and all(each.efficiency < _HOPELESS for each in earlier)
        )
        if is_futile or efficiency > _EFFICIENT or 0.5 < efficiency < _LITTLE_GAIN * before:
            break
    return proposal, outer, normals
