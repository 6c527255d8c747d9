"""A model's posterior by importance sampling: its peaks, and then weighted draws."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from pytensor.gradient import NullTypeGradError

from bayesev.arrays import Array
from bayesev.modeling.check.density import Density
from bayesev.modeling.check.funnels import Funnel, find_funnel, find_reverse_funnel
from bayesev.modeling.graphs import uncompiled
from bayesev.modeling.internals import make_initial_point_fn
from bayesev.modeling.support.start import default_start, valid_start
from bayesev.normality import differences
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.importance import sampler
from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.weighted import Weighted
from bayesev.normality.mode import NoPeak
from bayesev.normality.search import Peaks, find_peaks, ladder, where_the_mass_is

_PRIOR_DRAWS, _SECOND_LOOK = 50, 15_000
_SLIGHT = 0.01  # of the mass, which a sample may miss
_WALKABLE = 300  # parameters


def look_for_peaks(density: Density, also: Array | None = None) -> Peaks:
    try:
        return find_peaks(density, _starts(density, also))
    except NoPeak as reason:
        funnel = find_funnel(density)
        return Peaks(
            [],
            [],
            True,
            f"the posterior has no peak, but {funnel.cause}" if funnel else str(reason),
        )
    except (NullTypeGradError, NotImplementedError):
        return Peaks([], [], True, "the model has no derivatives")


def _starts(density: Density, also: Array | None) -> Iterator[Array]:
    start, model = density.start, density.model
    if density.log_posterior(start[None])[0] == -np.inf:
        with uncompiled():
            valid = valid_start(model, default_start(model, None))
            start = density.flatten(make_initial_point_fn(model=model, overrides=valid)(0))
    yield from [start] if also is None else [start, also]
    # Each with its mirror image, which finds the other side of a symmetry for certain.
    for seed in range(_PRIOR_DRAWS):
        point = _dispersed(density, seed)
        yield from (point, 2 * density.start - point)


@lru_cache(maxsize=2)
def _from_prior(density: Density) -> Callable[[int], dict[str, Array]]:
    model = density.model
    proper = {rv: "prior" for rv in model.free_RVs if "flat" not in str(rv.owner.op).lower()}
    with uncompiled():
        return make_initial_point_fn(model=model, overrides=proper)


def _dispersed(density: Density, seed: int) -> Array:
    """From the prior; or, where that cannot be drawn from, around the start."""
    start = density.start
    point = start + 3 * (1 + np.abs(start)) * np.random.default_rng(seed).normal(size=len(start))
    try:
        with np.errstate(all="ignore"):
            drawn = density.flatten(_from_prior(density)(seed))
    except (NotImplementedError, ValueError):
        return point
    return np.where(np.isfinite(drawn) & (drawn != start), drawn, point)


def weighted_draws(
    density: Density,
    peaks: Peaks,
    given: Gaussian | None,
    shortfall: sampler.Shortfall,
    budget: int,
    rng: np.random.Generator,
) -> tuple[Weighted, bool, float]:
    """The best sample; whether it can be trusted; and a lower bound on the log evidence."""
    starts = [] if given is None else [Mixture.of([1], [given.mean], [given.cov])]
    if peaks.found:
        masses = np.exp([each.log_mass - peaks.found[0].log_mass for each in peaks.found])
        laws = [each.q for each in peaks.found]
        for point in [] if find_funnel(density) else peaks.others[:2]:
            masses, laws = np.r_[masses, 0.1], [*laws, Gaussian(point, laws[0].cov)]
        starts.insert(0, Mixture.of(masses + 0.02, [q.mean for q in laws], [q.cov for q in laws]))
    crude, samples = Gaussian(density.start, np.eye(len(density.start))), list[Weighted]()

    def done() -> bool:
        return any(shortfall(each) <= 1 for each in _sound(samples))

    near, funnel = peaks.found[0].q if peaks.found else given or crude, find_funnel(density)
    hierarchy = funnel or find_reverse_funnel(density)
    if hierarchy and peaks.modes < 2 and len(near.mean) <= _WALKABLE:
        with np.errstate(all="ignore"):
            better = where_the_mass_is(density, near.mean, hierarchy.scales)
        if better:
            near, starts = better, [Mixture.of([1], [better.mean], [better.cov])]
    for start in starts or [Mixture.of([1], [crude.mean], [crude.cov])] * (not funnel):
        if not done():
            samples.append(sampler.sample(density.log_posterior, start, shortfall, budget, rng))
    if hierarchy and len(hierarchy.scales) == 1 and len(near.mean) <= _WALKABLE:
        samples += _along_scale(density, near, hierarchy.scales[0], shortfall, budget, rng)
    # Only the other form reaches far into a funnel's neck or, if non-centred, out of its mouth.
    if hierarchy and done():
        samples.append(_rescaled(density, hierarchy, near, shortfall, _SECOND_LOOK, rng))
    if funnel and not done():
        samples.append(_rescaled(density, funnel, near, shortfall, budget, rng))
    if not done() and (funnel := find_reverse_funnel(density)):
        samples.append(_rescaled(density, funnel, near, shortfall, budget, rng))
    least = max(each.least_log_evidence for each in samples)
    sound = _sound(samples)
    best = max(sound or samples, key=lambda each: each.effective)
    # Mass that is missed can only lower the evidence.
    enough = [each for each in sound if shortfall(each) <= 1]
    best = max(enough, key=lambda each: np.subtract(*each.log_evidence), default=best)
    return best, bool(sound) and peaks.complete, least


def _sound(samples: list[Weighted]) -> list[Weighted]:
    """A sample that missed mass which another found is wrong, however even its weights."""
    least = max((each.least_log_evidence for each in samples), default=0.0) - _SLIGHT
    return [s for s in samples if s.trusted and s.log_evidence[0] + 3 * s.log_evidence[1] > least]


def _along_scale(
    density: Density,
    near: Gaussian,
    scale: int,
    shortfall: sampler.Shortfall,
    budget: int,
    rng: np.random.Generator,
) -> list[Weighted]:
    """From a proposal that is not adapted, since that would give up its tails."""
    with np.errstate(all="ignore"):
        if not (rungs := ladder(density, near.mean, scale)):
            return []
    masses, laws = np.array([each.log_mass for each in rungs]), [each.q for each in rungs]
    shares = np.exp(0.8 * (masses - masses.max()))
    try:
        proposal = Mixture.of(shares, [q.mean for q in laws], [q.cov for q in laws])
    except np.linalg.LinAlgError:
        return []
    found = sampler.draw(density.log_posterior, proposal, 4 * sampler.FIRST, rng)
    if found.trusted and 0 < (more := (1.15 * shortfall(found) - 1) * len(found)) < budget:
        found = found.joined(sampler.draw(density.log_posterior, proposal, int(more) + 1, rng))
    return [found]


def _rescaled(
    density: Density,
    funnel: Funnel,
    near: Gaussian,
    shortfall: sampler.Shortfall,
    budget: int,
    rng: np.random.Generator,
) -> Weighted:
    """Drawn in the funnel's coordinates, and returned in the model's."""
    forward, backward, _ = funnel.coordinates

    def log_density(points: Array) -> Array:
        own, log_jacobian = backward(points)
        return np.nan_to_num(density.log_posterior(own) + log_jacobian, nan=-np.inf, neginf=-np.inf)

    def in_model(sample: Weighted) -> Weighted:
        own, log_jacobian = backward(sample.points.reshape(2 * len(sample), -1))
        return sample.moved(np.nan_to_num(own), np.nan_to_num(log_jacobian))

    points = np.nan_to_num(forward(near.draw(max(1000, 5 * len(near.mean)), rng))[0]).clip(
        -1e6, 1e6
    )
    low, middle, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    spread = np.where(funnel.columns, np.minimum((high - low) / 2, 1), (high - low) / 2)
    start = Gaussian(np.where(funnel.columns, middle.clip(-2, 2), middle), np.diag(spread**2))
    start = differences.laplace(log_density, start) or start
    proposal = Mixture.of([1], [start.mean], [start.cov])
    return in_model(
        sampler.sample(log_density, proposal, lambda s: shortfall(in_model(s)), budget, rng)
    )
