"""Adapt a proposal until its weights can be trusted, and draw until they are enough."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Target, Weighted

# By what factor a trusted sample is too small.
type Shortfall = Callable[[Weighted], float]

_GROWTH = 1.4  # of each round
_HOPELESS = 30  # effective pairs in a round


class Schedule(NamedTuple):
    """When to draw more from a proposal, when to adapt it, and when to give up."""

    first: int = 750  # pairs in a round, at first
    patience: int = 8  # rounds that may leave the weights hopeless
    worth_adapting: float = 4.0  # adapt if finishing as it is would take more rounds than this
    good: float = 0.6  # an efficiency that adapting would hardly better


USUAL = Schedule()


def sample(
    target: Target,
    proposal: Mixture,
    shortfall: Shortfall,
    budget: int,
    rng: np.random.Generator,
    schedule: Schedule = USUAL,
) -> Weighted:
    """Return a sample by adaptive importance sampling, from up to `budget` pairs of draws.

    The sample that is returned may be neither trusted nor large enough.

    It comes from one proposal, fitted to earlier draws only.
    """
    size = max(schedule.first, 10 * proposal.dimension)
    rounds = 0
    best = 0.0
    weighted = target.draw(proposal, size, rng)
    budget = budget - size
    earlier = list[Weighted]()
    while budget > 0 and weighted.effective:
        # The pairs still needed. Weights that cannot be trusted call for a better proposal.
        more = (shortfall(weighted) - 1) * len(weighted) if weighted.trusted else np.inf
        if more <= 0:
            break
        efficient = weighted.trusted and weighted.efficiency > schedule.good
        # Starting again pays only while most of the budget is left for the new proposal.
        if (
            efficient
            or more < schedule.worth_adapting * size
            or budget < 3 * max(size, len(weighted))
        ):
            count = int(min(1.1 * more + 100, 3 * len(weighted) + 8 * size * efficient, budget))
            weighted = weighted.joined(target.draw(proposal, count, rng))
            budget = budget - count
            continue
        rounds = rounds + 1
        best = max(best, weighted.effective)
        if rounds > schedule.patience and best < _HOPELESS:
            break
        earlier = [*earlier[-2:], weighted]
        splits = rounds > 1 or size > 2 * USUAL.first
        if (better := refitted(proposal, earlier, target.outer, splits)) is proposal:
            break
        proposal = better
        size = int(size * _GROWTH) if rounds > 1 else size
        weighted = target.draw(proposal, size, rng)
        budget = budget - size
    return weighted


def refitted(
    proposal: Mixture, samples: list[Weighted], outer: Array | slice, split: bool
) -> Mixture:
    """Refit the proposal to the samples, or return it as it is if that fails."""
    try:
        with np.errstate(all="ignore"):
            better = proposal.refitted(*_pooled(samples, outer), split)
            better.draw_pairs(1, np.random.default_rng(0))
    except (np.linalg.LinAlgError, ValueError):
        return proposal
    return better


def _pooled(samples: list[Weighted], outer: Array | slice) -> tuple[Array, Array]:
    """Points and weights to fit. A sample counts by its effective size, less if it was tempered."""
    points = []
    weights = []
    for each in samples:
        ratios = (each.log_densities - each.log_proposal).ravel()
        columns = each.points[..., outer].reshape(len(ratios), -1)
        # Too few effective draws would fit noise, so aim only part of the way to the target.
        for power in 0.7 ** np.arange(60):
            tempered = np.exp(power * (ratios - ratios.max()))
            if (size := tempered.sum() ** 2 / (tempered @ tempered)) >= 30 + 5 * columns.shape[1]:
                break
        kept = tempered > 1e-6
        points.append(columns[kept])
        weights.append(tempered[kept] / tempered.sum() * size * power**2)
    total = np.concatenate(weights)
    return np.concatenate(points), total / total.sum()


# Measure, by Markov moves, the mass that an importance sample never reached.
#
# Call a point unreached if its weight would exceed the largest in the sample. Elsewhere the weights
# are bounded, so that is the only mass which they can miss. A Markov chain that keeps the posterior
# spends as much time at unreached points as they have mass, and that time is the rate at which it
# enters them times the length of its stay. So each of many draws makes one Metropolis move, and the
# chains that enter are followed until they come back.

_LONGEST_STAY = 200  # moves; a far mode holds a chain for longer, and so counts for less
_NEGLIGIBLE = 1e-4  # a chance of acceptance
_JUMPS = (0.3, 20.0)  # the range of a jump along one parameter, in standard deviations
# For each effective draw.
_MOVES_PER_DRAW = 0.2
_FEWEST_MOVES = 300
_MOST_MOVES = 4000
_TOLERATED = 0.3  # standard errors of a median; as much as three of a 1% quantile


def is_confirmed(
    target: Target, sample: Weighted, rng: np.random.Generator, slight: float = 0.0
) -> bool:
    """Return whether the unreached mass is under `slight`, or small beside the sample's noise."""
    tolerated = max(_TOLERATED / np.sqrt(sample.effective), slight)
    if target.unsolved_share(sample) > tolerated:
        return False
    moves = int(np.clip(_MOVES_PER_DRAW * sample.effective, _FEWEST_MOVES, _MOST_MOVES))
    if (first := unreached_mass(target, sample, moves, 4 * tolerated, rng)) < tolerated / 2:
        return True
    # One long stay can raise a false alarm, which more chains even out.
    second = unreached_mass(target, sample, 4 * moves, 2 * tolerated, rng)
    return (first + 4 * second) / 5 < tolerated


def unreached_mass(
    target: Target, sample: Weighted, moves: int, enough: float, rng: np.random.Generator
) -> float:
    """Estimate the posterior mass at points whose weight would exceed the sample's largest.

    It starts `moves` Metropolis chains at the sample's draws, and stops counting at `enough`.
    """
    assert sample.proposal is not None
    log_weights = (sample.log_densities - sample.log_proposal).ravel()
    frame = Gaussian(*sample.proposal.moments)
    chain = _Chain(target, sample.proposal, frame, log_weights.max(), rng)
    weights = sample.weights.ravel() / sample.weights.sum()
    # Draws of large weight lie nearest to what was not reached, so more chains start from them.
    chances = (weights + weights**2 / (weights @ weights)) / 2
    starts = np.sort(rng.choice(len(weights), moves, p=chances))
    points = sample.points.reshape(len(weights), -1)[starts]
    states = chain.states_of(points)
    log_targets = chain.log_target(states, log_weights[starts])

    states, log_targets, excess, acceptance = chain.propose(states, log_targets)
    # A move counts by its chance of being accepted, which makes a rare one visible.
    shares = weights[starts] / chances[starts] / moves * acceptance
    mass = 0.0
    staying = (excess > 0) & (acceptance > _NEGLIGIBLE)
    for _ in range(_LONGEST_STAY):
        states = states[staying]
        log_targets = log_targets[staying]
        shares = shares[staying]
        excess = excess[staying]
        mass += float(shares @ excess)
        if mass > enough or not len(states):
            break
        *proposed, acceptance = chain.propose(states, log_targets)
        moved = rng.random(len(states)) < acceptance
        states[moved], log_targets[moved], excess[moved] = (each[moved] for each in proposed)
        staying = excess > 0
    return mass


@dataclass(frozen=True)
class _Chain:
    """Metropolis moves on states: the outer parameters in the proposal's frame, then the noise."""

    target: Target
    proposal: Mixture
    frame: Gaussian
    largest_log_weight: float
    rng: np.random.Generator

    def states_of(self, points: Array) -> Array:
        outer = self.frame.whiten(points[:, self.target.outer])
        return np.concatenate([outer, self.target.noise_of(points)], axis=1)

    def _parts(self, states: Array) -> tuple[Array, Array]:
        white, noise = np.split(states, [len(self.frame.mean)], axis=1)
        return self.frame.mean + white @ self.frame.root.T, noise

    def log_target(self, states: Array, log_weights: Array) -> Array:
        """Return the posterior's log density over states, given their weights."""
        outer, noise = self._parts(states)
        return log_weights + self.proposal.logpdf_and_control(outer)[0] - _squares(noise) / 2

    def propose(self, states: Array, log_targets: Array) -> tuple[Array, Array, Array, Array]:
        """New states, their log densities, their share of unreached mass, and their acceptance."""
        jumps = self.rng.random(len(states)) < 0.5
        proposed = np.empty_like(states)
        proposed[jumps] = self._jump(states[jumps])
        proposed[~jumps] = self._turn(states[~jumps])
        outer, noise = self._parts(proposed)
        log_ratios = self.target.log_ratio(outer, noise)
        log_weights = log_ratios - self.proposal.logpdf_and_control(outer)[0]
        new_targets = log_ratios - _squares(noise) / 2
        asymmetry = np.where(jumps, 0, (_squares(proposed) - _squares(states)) / 2)
        accepted = np.exp(np.minimum(new_targets - log_targets + asymmetry, 0))
        excess = 1 - np.exp(np.minimum(self.largest_log_weight - log_weights, 0))
        return proposed, new_targets, excess, accepted

    def _jump(self, states: Array) -> Array:
        """Move one parameter by a step of any size, to find a long tail or a nearby mode."""
        count, size = states.shape
        outer_size = len(self.frame.mean)
        shortest, longest = np.log(_JUMPS)
        lengths = np.exp(self.rng.uniform(shortest, longest, count)) * self.rng.choice(
            [-1, 1], count
        )
        # The outer parameters are few, but get half of the jumps.
        chosen = self.rng.integers(np.where(self.rng.random(count) < 0.5, outer_size, size))
        is_outer = chosen < outer_size
        moved = states.copy()
        directions = self.frame.root / self.frame.sd[:, None]  # the others follow by regression
        moved[is_outer, :outer_size] += lengths[is_outer, None] * directions[chosen[is_outer]]
        moved[~is_outer, chosen[~is_outer]] += lengths[~is_outer]
        return moved

    def _turn(self, states: Array) -> Array:
        """Move all parameters by a Crank-Nicolson step, which works in any number of dimensions."""
        angles = np.exp(self.rng.uniform(np.log(0.05), 0, (len(states), 1)))
        return np.cos(angles) * states + np.sin(angles) * self.rng.standard_normal(states.shape)


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)
