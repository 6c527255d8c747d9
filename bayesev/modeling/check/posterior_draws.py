"""Learn a model's posterior: its modes, its nested approximation, and then draws of it."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from pymc.initial_point import make_initial_point_fn
from pytensor.gradient import NullTypeGradError
from scipy.special import chdtri

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.sampler import is_confirmed
from bayesev.inference.importance.weighted import Joint, Target, Weighted
from bayesev.inference.modes import Modes, NoMode, find_modes
from bayesev.inference.nested.approximation import Nested, NestedSample
from bayesev.inference.nested.fit import NeedsJointProposal, NoNestedApproximation, fit_nested
from bayesev.inference.optimization import Preconditioner
from bayesev.modeling.check.density import MAX_DENSE, Density
from bayesev.modeling.check.nuts import sample_nuts
from bayesev.modeling.check.outer_variables import find_split
from bayesev.modeling.graphs import uncompiled
from bayesev.modeling.support.likelihoods import default_start, valid_start
from bayesev.normality.comparison import Estimate

NO_DERIVATIVES = "the model has no derivatives"
# Gradients that a nested approximation may take: half a NUTS run, or more if it is what was asked.
NESTED_BUDGET = 60_000
NESTED_BUDGET_IF_ASKED = 1_000_000
_PRIOR_DRAWS = 50
_NESTED_STARTS = 7
# Pairs of draws that importance sampling may take, for each effective one that is wanted. It takes
# many more where NUTS is no way out.
_PAIRS_PER_DRAW = 10
_PAIRS_PER_DRAW_ALONE = 60
_FEWEST_WANTED = 4000
_MOST_NUMBERS = 1e8  # in one side of a weighted sample
_LEAST_EFFICIENCY = 0.15
_SURE_EFFICIENCY = 0.5
_SECOND_PILOT = 1500
_MOST_GRADIENTS_PER_DRAW = 300
_TAIL_ALLOWANCE = 1.5  # times fewer effective draws in a tail than were demanded
_SLIGHT = 0.01  # of the mass, which a sample may miss


class PosteriorDraws(NamedTuple):
    method: Literal["importance", "nuts", "mcmc"]  # the last is the user's own sampler
    points: Array  # (chain, draw, parameter)
    log_densities: Array  # log(prior x likelihood)
    effective: float | None = None
    weighted: Weighted | None = None  # from which they were resampled
    diverging: Array | None = None

    @property
    def log_evidence(self) -> Estimate | None:
        return None if self.weighted is None else Estimate(*map(float, self.weighted.log_evidence))


class Demand(NamedTuple):
    """What the draws are for."""

    shape: tuple[int, int]
    effective: float  # about how many independent ones they should be worth
    shortfall: sampler.Shortfall
    tolerated: float = 1.0  # the shortfall of an importance sample that will still do
    independent: bool = True  # or else a draw and its mirror image may both be taken


class NoDraws(Exception):
    """The message says why, in sentences."""


class Explorer:
    """Finds a posterior's modes, its nested approximation and its draws.

    Each part is worked out when it is first needed. `near` is an approximation to start from.
    """

    def __init__(
        self,
        density: Density,
        near: Gaussian | None,
        rng: np.random.Generator,
        nested_budget: int = NESTED_BUDGET,
    ) -> None:
        self.density = density
        self.near = near
        self.rng = rng
        self.split = find_split(density)
        self._nested_budget = nested_budget
        self.least_log_evidence = -np.inf  # what even untrusted weights show

    @cached_property
    def modes(self) -> Modes:
        if len(self.density.start) > MAX_DENSE:
            return Modes([], [], True, f"the model has over {MAX_DENSE:,} parameters")
        try:
            return find_modes(self.density, self._starts())
        except NoMode as reason:
            funnel = self.split.funnel and f"the posterior has no peak, but {self.split.funnel}"
            return Modes([], [], True, funnel or str(reason))
        except (NullTypeGradError, NotImplementedError):
            return Modes([], [], True, NO_DERIVATIVES)

    @property
    def laplace(self) -> Gaussian | None:
        return self.modes.smooth[0].q if self.modes.smooth else None

    @cached_property
    def nested(self) -> tuple[Nested, NestedSample] | NoNestedApproximation:
        """The nested approximation with a pilot sample, or the reason why there is none."""
        split = self.split
        if not split.outer_names:
            return NoNestedApproximation("no variable sets the scale of others: it is Laplace's")
        if not split.inner_names:
            return NoNestedApproximation("every variable sets the scale of others")
        starts = np.array(list(islice(self._starts(), _NESTED_STARTS)))
        functions = self.density.gradients, self.density.log_posterior
        try:
            return fit_nested(*functions, starts, split.outer, self._nested_budget, self.rng)
        except NoNestedApproximation as reason:
            return reason
        except (NullTypeGradError, NotImplementedError):
            return NeedsJointProposal(NO_DERIVATIVES)

    @cached_property
    def is_hierarchy(self) -> bool:
        """Whether the model is a hierarchy, whose funnel one joint proposal would miss."""
        return self.split.is_hierarchy and not isinstance(self.nested, NeedsJointProposal)

    @property
    def has_nested_hierarchy(self) -> bool:
        return self.is_hierarchy and not isinstance(self.nested, NoNestedApproximation)

    def draws(self, demand: Demand) -> PosteriorDraws:
        """Draw by importance sampling if its result can be confirmed, and otherwise by NUTS."""
        sample = self._nested_sample(demand) if self.is_hierarchy else self._joint_sample(demand)
        if sample is None:
            return self._nuts(demand.shape)
        count = demand.shape[0] * demand.shape[1]
        points, log_densities, effective = sample.resample(count, self.rng, not demand.independent)
        points = points.reshape(*demand.shape, -1)
        return PosteriorDraws(
            method="importance",
            points=points,
            log_densities=log_densities.reshape(demand.shape),
            effective=effective,
            weighted=sample,
        )

    def _starts(self) -> Iterator[Array]:
        """Yield starts for a search: a valid one, the centre of `near`, and then dispersed ones."""
        density = self.density
        start = density.start
        model = density.model
        if density.log_posterior(start[None])[0] == -np.inf:
            with uncompiled():
                valid = valid_start(model, default_start(model, None))
                start = density.flatten(make_initial_point_fn(model=model, overrides=valid)(0))
        yield from [start] if self.near is None else [start, self.near.mean]
        # Each with its mirror image, which finds the other side of a symmetry for certain.
        for seed in range(_PRIOR_DRAWS):
            point = _dispersed(density, seed)
            yield from (point, 2 * density.start - point)

    def _budget(self, demand: Demand, pairs_per_draw: int) -> int:
        """Return the most pairs of draws that importance sampling may take."""
        pairs = pairs_per_draw * max(demand.effective, _FEWEST_WANTED)
        return int(min(pairs, max(_MOST_NUMBERS / len(self.density.start), 2 * demand.effective)))

    def _accepts(self, target: Target, sample: Weighted, demand: Demand) -> bool:
        """Return whether an importance sample is reliable, large enough and misses no mass.

        It also raises `least_log_evidence` to what this sample shows.
        """
        self.least_log_evidence = max(self.least_log_evidence, sample.least_log_evidence)
        log_evidence, error = sample.log_evidence
        return (
            sample.trusted
            and demand.shortfall(sample) <= demand.tolerated
            # A sample that lacks mass which another found is wrong, however even its weights.
            and log_evidence + 3 * error > self.least_log_evidence - _SLIGHT
            and is_confirmed(target, sample, self.rng)
        )

    def _nested_sample(self, demand: Demand) -> Weighted | None:
        """Return an accepted importance sample from the nested proposal, or None."""
        if isinstance(self.nested, NoNestedApproximation):
            return None
        nested, pilot = self.nested
        if _LEAST_EFFICIENCY <= pilot.efficiency < _SURE_EFFICIENCY:  # a small pilot flatters
            pilot = nested.draw(nested.proposal, _SECOND_PILOT, self.rng)
        least = max(_LEAST_EFFICIENCY, nested.gradients_per_draw / _MOST_GRADIENTS_PER_DRAW)
        if pilot.efficiency < least:
            return None
        budget = self._budget(demand, _PAIRS_PER_DRAW)
        proposal = nested.proposal
        first = min(int(1.05 * demand.effective / pilot.efficiency), budget)

        def shortfall(sample: Weighted) -> float:
            assert isinstance(sample, NestedSample)
            tails = demand.effective / (_TAIL_ALLOWANCE * sample.tail_effective)
            return max(demand.shortfall(sample), tails)

        # Adapting, and a second try, pay only if the fault lies with the outer proposal.
        may_adapt = pilot.efficiency >= _SURE_EFFICIENCY
        schedule = sampler.Schedule(
            first=first, patience=0, worth_adapting=1.5 if may_adapt else np.inf, good=1.0
        )
        for _ in range(2 if may_adapt else 1):
            sample = sampler.sample(nested, proposal, shortfall, budget, self.rng, schedule)
            if self._accepts(nested, sample, demand._replace(shortfall=shortfall)):
                return sample
            assert sample.proposal is not None
            proposal = sampler.refitted(sample.proposal, [sample], nested.outer, split=True)
        return None

    def _joint_sample(self, demand: Demand) -> Weighted | None:
        """Return an accepted importance sample from one proposal for all parameters, or None."""
        modes = self.modes
        target = Joint(self.density.log_posterior)
        if len(self.density.start) > MAX_DENSE:
            return None
        nuts_would_fail = modes.noticeable > 1 or modes.reason == NO_DERIVATIVES
        budget = self._budget(demand, _PAIRS_PER_DRAW_ALONE if nuts_would_fail else _PAIRS_PER_DRAW)
        schedule = sampler.USUAL if nuts_would_fail else sampler.Schedule(patience=3)
        for proposal in self._joint_proposals():
            sample = sampler.sample(target, proposal, demand.shortfall, budget, self.rng, schedule)
            if self._accepts(target, sample, demand) and modes.complete:
                return sample
        return None

    def _joint_proposals(self) -> list[Mixture]:
        """Return proposals at the modes and at `near`, or with neither at the model's start."""
        modes = self.modes
        start = self.density.start
        near = self.near or (None if modes.smooth else Gaussian(start, np.eye(len(start))))
        proposals = [] if near is None else [Mixture.of([1], [near.mean], [near.cov])]
        if modes.smooth:
            best = modes.smooth[0]
            edges = modes.others[:2]
            shares = [np.exp(mode.log_mass - best.log_mass) + 0.02 for mode in modes.smooth]
            means = [mode.q.mean for mode in modes.smooth] + edges
            covs = [mode.q.cov for mode in modes.smooth] + [best.q.cov] * len(edges)
            proposals.insert(0, Mixture.of(shares + [0.12] * len(edges), means, covs))
        return proposals

    def _nuts(self, shape: tuple[int, int]) -> PosteriorDraws:
        """Return draws by NUTS, or raise `NoDraws` if they fail its diagnostics or miss a mode."""
        noticeable = [] if self.is_hierarchy else self.modes.smooth[: self.modes.noticeable]
        if not self.is_hierarchy and not self.modes.complete:
            raise NoDraws(
                f"The posterior has {len(noticeable)} modes or more, too many to find them all."
            )
        lead = "Importance sampling did not reach the whole posterior, and NUTS"
        if not self.is_hierarchy and self.modes.reason == NO_DERIVATIVES:
            raise NoDraws(f"{lead} cannot run, because {NO_DERIVATIVES}.")
        try:
            chains = sample_nuts(self.density, self._preconditioner(), shape, self.rng)
        except (FloatingPointError, RuntimeError) as error:
            raise NoDraws(f"{lead} could not run: {error}") from error
        if chains.doubt:
            raise NoDraws(f"{lead} failed too. {chains.doubt}")
        # Chains that start together can all miss a mode, and still agree with each other.
        edge = chdtri(len(self.density.start), 1e-4)
        visits = [
            (mode.q.squared_distance(chains.points) < edge).any(axis=1) for mode in noticeable
        ]
        if len(noticeable) > 1 and not np.all(visits):
            raise NoDraws(f"{lead} does not move between its {len(noticeable)} modes.")
        points = chains.points
        log_densities = self.density.log_posterior(points.reshape(-1, points.shape[2])).reshape(
            shape
        )
        return PosteriorDraws(
            method="nuts",
            points=points,
            log_densities=log_densities,
            effective=chains.effective,
            weighted=None,
            diverging=chains.diverging,
        )

    def _preconditioner(self) -> Preconditioner:
        if self.is_hierarchy and not isinstance(self.nested, NoNestedApproximation):
            return Preconditioner.of_nested(self.nested[0])
        if q := (None if self.is_hierarchy else self.laplace) or self.near:
            return Preconditioner.of_normal(q)
        return Preconditioner.diagonal(next(self._starts()), np.ones(len(self.density.start)))


@lru_cache(maxsize=2)
def _from_prior(density: Density) -> Callable[[int], dict[str, Array]]:
    model = density.model
    proper = {rv: "prior" for rv in model.free_RVs if "flat" not in str(rv.owner.op).lower()}
    with uncompiled():
        return make_initial_point_fn(model=model, overrides=proper)


def _dispersed(density: Density, seed: int) -> Array:
    """Return a start drawn from the prior or, if that is improper, near the default start."""
    start = density.start
    point = start + 3 * (1 + np.abs(start)) * np.random.default_rng(seed).normal(size=len(start))
    try:
        with np.errstate(all="ignore"):
            drawn = density.flatten(_from_prior(density)(seed))
    except (NotImplementedError, ValueError):
        return point
    return np.where(np.isfinite(drawn) & (drawn != start), drawn, point)
