"""Find a density's nested approximation, and a proposal for its outer parameters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Guard, Mixture
from bayesev.inference.importance.weighted import Weighted
from bayesev.inference.nested.approximation import Nested, NestedSample, interpolate
from bayesev.inference.nested.conditional import (
    USUAL_NEWTON_STEPS,
    Conditional,
    Normals,
    is_quadratic,
)
from bayesev.inference.nested.sparsity import Gradients, find_pattern, generic_point, structure_of
from bayesev.inference.optimization import newton

# The marginal of a log scale can fall steeply from its mode and then level off, towards zero.
_GUARD = Guard(share=0.2, freedom=1.5)
_PILOT_SIZES = (192, 320, 512, 768, 1024)
_EFFICIENT = 0.72
_LITTLE_GAIN = 1.08
_CLIMBS = 3
# For the outer mode, in standard deviations and their square.
_DIFFERENCE = 0.05
_CONVERGED = 1e-2


class NoNestedApproximation(Exception):
    """The message is the reason, to follow "because"."""


class NeedsJointProposal(NoNestedApproximation):
    """The posterior has a feature, such as several modes, that NUTS would not handle either."""


def fit_nested(
    gradients: Gradients,
    log_density: Callable[[Array], Array],
    starts: Array,
    outer: Array,
    most_gradients: float,
    rng: np.random.Generator,
) -> tuple[Nested, NestedSample]:
    """The approximation, and a small pilot sample from it.

    The first row of `starts` must be a possible point, and the others dispersed ones. If fitting
    would take more than about `most_gradients` evaluations, it is not begun.
    """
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
    if conditional.colour_count > most_colours:
        raise NoNestedApproximation("too many of its inner parameters interact with each other")
    modes = _outer_modes(conditional, starts[:, outer])
    centre = conditional.points(modes[0].mean[None], conditional.start[None])[0]
    # At the start a correlation can be too weak to show, as under a short length scale.
    if (wider := pattern + find_pattern(gradients, centre, inner, rng)).nnz > pattern.nnz:
        conditional = Conditional(gradients, centre, outer, structure_of(wider, inner), quadratic)
    _require_one_inner_mode(conditional, modes[0].mean, starts)
    proposal = Mixture.of(
        np.ones(len(modes)), [q.mean for q in modes], [1.2 * q.cov for q in modes], _GUARD
    )
    proposal, draws, normals = _adapted(conditional, proposal, rng)
    nested = Nested(conditional, log_density, proposal)
    pilot = nested.complete(proposal, draws, normals.take, rng)
    interpolant = interpolate(conditional, Gaussian(*proposal.moments), draws, normals, rng)
    return replace(nested, interpolant=interpolant), pilot


def _outer_modes(conditional: Conditional, starts: Array) -> list[Gaussian]:
    """The Laplace approximation at each mode of the outer marginal, the heaviest first."""
    highest = -np.inf

    def log_marginal(outer: Array) -> Array:
        nonlocal highest
        normals = conditional.solve(outer)
        if normals.log_marginal.max() > highest:
            highest = normals.log_marginal.max()
            conditional.centre_on(normals)
        return normals.log_marginal

    log_densities = np.r_[log_marginal(starts[:1]), log_marginal(starts[1:])]
    modes: list[Gaussian] = []
    for start in starts[np.argsort(-log_densities)[:_CLIMBS]]:
        near = Gaussian(start, np.eye(len(start)))
        mode = newton(log_marginal, near, _DIFFERENCE, _CONVERGED, known=modes)
        modes += [] if mode is None else [mode]
    if highest == -np.inf:
        raise NoNestedApproximation("its inner parameters have no mode given the outer ones")
    if not modes:
        raise NoNestedApproximation("the marginal density of its outer parameters has no mode")
    masses = log_marginal(np.array([q.mean for q in modes])) + [q.log_volume for q in modes]
    return [modes[i] for i in np.argsort(-masses) if masses[i] > masses.max() + np.log(1e-4)]


def _require_one_inner_mode(conditional: Conditional, outer: Array, starts: Array) -> None:
    """Newton's method follows one mode, and neither weights nor short moves would see another."""
    if conditional.quadratic:
        return
    rows = np.tile(outer, (len(starts), 1))
    usual = conditional.solve(rows)
    others = conditional.solve(rows, starts[:, conditional.structure.order])
    noise = conditional.noise_at(usual, conditional.points(rows, others.mode))
    heavy = others.log_marginal > usual.log_marginal + np.log(1e-4)
    if np.any(heavy & ((noise**2).sum(axis=1) > 1)):
        raise NeedsJointProposal("its inner parameters have several modes")


def _adapted(
    conditional: Conditional, proposal: Mixture, rng: np.random.Generator
) -> tuple[Mixture, Array, Normals]:
    """Refit the proposal to the outer marginal. Also gives its last draws and their normals."""
    earlier: list[Weighted] = []
    efficiency = 0.0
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
        if efficiency > _EFFICIENT or 0.5 < efficiency < _LITTLE_GAIN * before:
            break
    return proposal, outer, normals
