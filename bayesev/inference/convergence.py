"""Whether Markov chains can be trusted, and whether draws follow a given density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Joint
from bayesev.inference.modes import frame_of

MIN_EFFECTIVE = 100
MAX_RHAT = 1.05
MAX_DIVERGENT = 0.01
MAX_DIVERGENT_IF_CLOSE = 0.001  # a few divergences may be all that shows of a funnel's neck
_EXAMINED = 24
_BATCHES = 8


class Convergence(NamedTuple):
    """ArviZ's diagnostics at their worst, each with the parameter that gave it."""

    rhat: float
    rhat_column: int
    effective: float
    effective_column: int
    tail_effective: float
    tail_column: int

    def doubt(
        self, names: list[str], max_rhat: float, min_effective: float, tails: bool = False
    ) -> str | None:
        """Return a sentence on the first diagnostic that fails, or None if all pass."""
        if self.rhat > max_rhat:
            return (
                f"The chains disagree about {names[self.rhat_column]} (R-hat {self.rhat:.3g}): "
                "they may sit in different modes, or need to run longer."
            )
        size = self.effective
        column = self.effective_column
        if tails and self.tail_effective < size:
            size = self.tail_effective
            column = self.tail_column
        if size < min_effective:
            return (
                f"There are too few effective draws, {size:.0f} for {names[column]}: sample for "
                "longer."
            )
        return None


@np.errstate(all="ignore")
def convergence(draws: Array) -> Convergence:
    """Return the worst R-hat, bulk and tail effective sizes of (chain, draw, parameter).

    A lone chain is split in two, and compared with itself.
    """
    from arviz_stats.base import array_stats

    if len(draws) == 1:
        draws = draws[0, draws.shape[1] % 2 :].reshape(2, draws.shape[1] // 2, -1)
    columns = _slowest(draws)
    chains = draws[..., columns]
    axes = {"chain_axis": 0, "draw_axis": 1}
    rhat = np.nan_to_num(array_stats.rhat(chains, **axes), nan=np.inf)
    bulk = np.nan_to_num(array_stats.ess(chains, **axes), nan=1)
    tail = np.nan_to_num(array_stats.ess(chains, method="tail", prob=(0.05, 0.95), **axes), nan=1)
    return Convergence(
        *(float(rhat.max()), int(columns[rhat.argmax()])),
        *(float(bulk.min()), int(columns[bulk.argmin()])),
        *(float(tail.min()), int(columns[tail.argmin()])),
    )


def _slowest(draws: Array) -> Array:
    """Return the columns that mix worst, by the variance of batch means of level and spread.

    Only those are diagnosed, since ArviZ takes seconds over thousands.
    """
    chains, length, size = draws.shape
    if size <= _EXAMINED or length < 2 * _BATCHES:
        return np.arange(size)
    centred = draws[:, length % _BATCHES :] - draws.mean(axis=(0, 1))
    wandering = [
        values.reshape(chains * _BATCHES, -1, size).mean(axis=1).var(axis=0)
        / values.var(axis=(0, 1))
        for values in (centred, np.abs(centred))
    ]
    return np.argsort(-np.nan_to_num(np.maximum(*wandering), nan=np.inf))[:_EXAMINED]


def doubts(names: list[str], draws: Array, divergences: int, independent: bool) -> str | None:
    """Why draws over (chain, draw, parameter) cannot be trusted, if they cannot."""
    total = draws.shape[0] * draws.shape[1]
    if total < MIN_EFFECTIVE or (draws.shape[1] < 8 and not independent):
        return f"There are too few draws, {total}: take at least 1,000."
    if not names:
        return "The chains never moved: check that the start is valid."
    if independent:
        return None
    return convergence(draws).doubt(names, MAX_RHAT, MIN_EFFECTIVE) or diverged(
        divergences, total, MAX_DIVERGENT
    )


def diverged(divergences: int, total: int, limit: float) -> str | None:
    """Return a sentence on the divergences if their share exceeds `limit`, and otherwise None."""
    if divergences <= limit * total:
        return None
    return (
        f"{divergences} of {total} draws diverged, so part of the posterior was missed, as in a "
        "funnel: reparametrise, or raise target_accept."
    )


# Standard errors.
_LIMIT = 6.0
_WEIGHTED_LIMIT = 4.5


def out_of_balance(
    draws: Array,
    log_densities: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
) -> bool:
    """Return whether the draws fail a test of detailed balance under the density.

    One Metropolis step from draws of the density moves as much one way as the other.

    That holds whatever the density's edges, so it needs no gradient. `draws` is (chain, draw,
    parameter), and `log_densities` is the log density at each.
    """
    from arviz_stats.base import array_stats

    points = draws.reshape(-1, draws.shape[-1])
    steps = rng.standard_normal(points.shape)
    moved = points + steps @ frame_of(points).root.T * min(1, 2 / np.sqrt(points.shape[1]))
    rise = log_density(moved) - log_densities.ravel()
    # Each column is odd under reversing the move, so detailed balance gives it a mean of 0.
    flows = np.exp(np.minimum(rise, 0))[:, None] * np.column_stack([np.tanh(rise), steps])
    flows = flows.reshape(*draws.shape[:2], -1)
    # The effective size is the slow part, and matters only for what is already suspect.
    score = np.abs(flows.mean(axis=(0, 1))) / (flows.std(axis=(0, 1)) + 1e-300)
    suspect = score * np.sqrt(len(points)) > _LIMIT
    if not suspect.any():
        return False
    sizes = array_stats.ess(flows[..., suspect], chain_axis=0, draw_axis=1, method="mean")
    return bool(np.any(score[suspect] * np.sqrt(sizes) > _LIMIT))


def unlike_weighted(
    draws: Array,
    log_densities: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
) -> bool:
    """Return whether importance sampling contradicts the draws. This sees far less bias in few of
    them.

    Draws of a normal approximation sit where their own normal outweighs the density.
    """
    from arviz_stats.base import array_stats

    frame = frame_of(draws.reshape(-1, draws.shape[-1]))
    proposal = Mixture.of([1], [frame.mean], [frame.cov])
    sample = sampler.sample(Joint(log_density), proposal, lambda s: 1500 / s.effective, 10_000, rng)
    if not sample.trusted:
        return False
    weights = sample.weights.ravel() / sample.weights.sum()

    def features(points: Array, log_p: Array) -> Array:
        ratio = np.tanh(log_p - sample.log_evidence[0] - frame.logpdf(points))
        return np.concatenate([np.tanh(frame.whiten(points) / 2), ratio[..., None]], axis=-1)

    of_draws = features(draws, log_densities)
    of_sample = features(sample.points, sample.log_densities)
    of_sample = of_sample.reshape(len(weights), -1)
    mean = weights @ of_sample
    sizes = np.nan_to_num(
        array_stats.ess(of_draws, chain_axis=0, draw_axis=1, method="mean"), nan=1
    )
    errors = np.sqrt(weights @ (of_sample - mean) ** 2 * (1 / sizes + 1 / sample.effective))
    # The frame was fitted to the draws, which flatters it by about its number of parameters.
    k = len(frame.mean)
    errors[-1] += k * (k + 3) / sizes.min() / _WEIGHTED_LIMIT + 1e-6
    return bool(np.any(np.abs(of_draws.mean(axis=(0, 1)) - mean) > _WEIGHTED_LIMIT * errors))
