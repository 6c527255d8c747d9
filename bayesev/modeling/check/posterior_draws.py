"""Learn a model's posterior: its modes, its nested approximation, and then draws of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np
from pymc.initial_point import make_initial_point_fn
from pytensor.gradient import NullTypeGradError
from scipy.special import logsumexp, softmax

from bayesev.core.arrays import Array
from bayesev.core.progress import stage
from bayesev.inference.gaussian import Gaussian, Mode, Modes
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.sampler import is_confirmed
from bayesev.inference.importance.weighted import Joint, Target, Weighted
from bayesev.inference.modes import NoMode, find_modes
from bayesev.inference.nested.approximation import Nested, NestedSample
from bayesev.inference.nested.fit import (
    NeedsJointProposal,
    NoNestedApproximation,
    SeveralInnerModesError,
    fit_nested,
)
from bayesev.inference.optimization import Preconditioner
from bayesev.modeling.check.density import MAX_DENSE, Density
from bayesev.modeling.check.nuts import NO_SETTINGS, Settings, sample_nuts
from bayesev.modeling.check.outer_variables import find_split
from bayesev.modeling.graphs import uncompiled
from bayesev.modeling.support.rewrite import default_start, valid_start
from bayesev.normality import bridge
from bayesev.normality.comparison import Estimate

NO_DERIVATIVES = "the model has no derivatives"
_FELL_SHORT = "Importance sampling did not reach the whole posterior, and NUTS"
# Gradients that a nested approximation may take: half a NUTS run, or more if it is what was asked.
NESTED_BUDGET = 60_000
NESTED_BUDGET_IF_ASKED = 1_000_000
_PRIOR_DRAWS = 600
_MOST_NUTS_MODES = 12
_BRIDGE_DRAWS = 2000
_SHARE_ERROR = 0.012  # of a mode's mass, as NUTS and bridge sampling give it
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

    log_evidence: Estimate | None = None


class Demand(NamedTuple):
    """What the draws are for."""

    shape: tuple[int, int]
    effective: float  # about how many independent ones they should be worth
    shortfall: sampler.Shortfall
    tolerated: float = 1.0  # the shortfall of an importance sample that will still do
    independent: bool = True  # or else a draw and its mirror image may both be taken


class NoDraws(Exception):
    """The message says why, in sentences. `drawn` has any draws that were made."""

    def __init__(self, why: str, drawn: PosteriorDraws | None = None) -> None:
        super().__init__(why)
        self.drawn = drawn


class Explorer:
    """Finds a posterior's modes, its nested approximation and its draws.

    Each part is worked out when it is first needed. `near` is an approximation to start from,
    and `seen` are some draws of the posterior, if there are any.
    """

    def __init__(
        self,
        density: Density,
        near: Gaussian | None,
        rng: np.random.Generator,
        nested_budget: int = NESTED_BUDGET,
        settings: Settings = NO_SETTINGS,
        seen: Array | tuple[()] = (),
    ) -> None:
        self.density = density
        self.near = near
        self.rng = rng
        self.settings = settings
        self.seen = seen
        self.split = find_split(density)
        self._nested_budget = nested_budget
        self.least_log_evidence = -np.inf  # what even untrusted weights show

    @cached_property
    def modes(self) -> Modes:
        if len(self.density.start) > MAX_DENSE:
            return Modes([], [], True, f"the model has over {MAX_DENSE:,} parameters")
        try:
            stage("Searching for modes")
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
        return self._fit_nested()

    def _fit_nested(self) -> tuple[Nested, NestedSample] | NoNestedApproximation:
        """Where a few inner variables have several modes, fit again with them as outer ones."""
        split = self.split
        if not split.outer_names:
            return NoNestedApproximation("no variable sets the scale of others: it is Laplace's")
        if not split.inner_names:
            return NoNestedApproximation("every variable sets the scale of others")
        density = self.density
        try:
            return fit_nested(
                density.gradients,
                density.log_posterior,
                self._starts(),
                split.outer,
                self._nested_budget,
                self.rng,
                split.movable,
            )
        except SeveralInnerModesError as reason:
            if not len(reason.columns):
                return reason
            self.split = split.with_outer(reason.columns)
            return self._fit_nested()
        except NoNestedApproximation as reason:
            return reason
        except (NullTypeGradError, NotImplementedError):
            return NeedsJointProposal(NO_DERIVATIVES)

    @cached_property
    def is_hierarchy(self) -> bool:
        """Whether the model is a hierarchy, whose funnel one joint proposal would miss."""
        if not self.split.is_hierarchy or isinstance(self.nested, NeedsJointProposal):
            return False
        return isinstance(self.nested, tuple) or len(self.modes.noticeable) < 2

    @property
    def has_nested_hierarchy(self) -> bool:
        return self.is_hierarchy and not isinstance(self.nested, NoNestedApproximation)

    @property
    def known_modes(self) -> Modes:
        """The modes to which all draws must answer. A hierarchy's are of its outer parameters."""
        if not self.is_hierarchy:
            return self.modes
        return self.nested[0].modes if isinstance(self.nested, tuple) else Modes([], [])

    @property
    def target(self) -> Target:
        if self.is_hierarchy and isinstance(self.nested, tuple):
            return self.nested[0]
        return Joint(self.density.log_posterior)

    def draws(self, demand: Demand) -> PosteriorDraws:
        """Draw by importance sampling if its result can be confirmed, and otherwise by NUTS."""
        if not self.known_modes.complete:
            count = len(self.known_modes.smooth)
            if not self.is_hierarchy:  # the modes that were found still bound the evidence
                some = self.target.draw(self._joint_proposals()[0], _FEWEST_WANTED, self.rng)
                self.least_log_evidence = some.least_log_evidence
            raise NoDraws(f"The posterior has {count} modes or more, and not all could be found.")
        stage("Importance sampling")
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
            log_evidence=Estimate(*map(float, sample.log_evidence)),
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
        for seed in takewhile(lambda _: self.settings.seconds_left > 0, range(_PRIOR_DRAWS)):
            point = _dispersed(density, seed)
            yield from density.wrapped(np.array([point, 2 * density.start - point]))
            yield from self.seen[seed : seed + 1]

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
            and self._reaches_each_mode(target, sample)
            and is_confirmed(target, sample, self.rng)
        )

    def _reaches_each_mode(self, target: Target, sample: Weighted) -> bool:
        """Return whether no mode's peak would outweigh all the draws, as it does where they never
        went.
        """
        if len(modes := self.known_modes.noticeable) < 2:
            return True
        assert sample.proposal is not None
        peaks = np.array([mode.q.mean for mode in modes])
        noise = np.zeros((len(peaks), len(self.density.start) - peaks.shape[1]))
        log_weights = target.log_ratio(peaks, noise) - sample.proposal.logpdf_and_control(peaks)[0]
        return bool(log_weights.max() < np.max(sample.log_densities - sample.log_proposal) + 1)

    def _nested_sample(self, demand: Demand) -> Weighted | None:
        """Return an accepted importance sample from the nested proposal, or None."""
        if isinstance(self.nested, NoNestedApproximation):
            return None
        nested, pilot = self.nested
        if _LEAST_EFFICIENCY <= pilot.efficiency < _SURE_EFFICIENCY:  # a small pilot flatters
            pilot = nested.draw(nested.proposal, _SECOND_PILOT, self.rng)
        least = max(_LEAST_EFFICIENCY, nested.gradients_per_draw / _MOST_GRADIENTS_PER_DRAW)
        # Between modes NUTS is no way out, so the proposal is given time to adapt.
        has_modes = len(nested.modes.noticeable) > 1
        if pilot.efficiency < least and not has_modes:
            return None
        budget = self._budget(demand, _PAIRS_PER_DRAW_ALONE if has_modes else _PAIRS_PER_DRAW)
        proposal = nested.proposal
        first = min(int(1.05 * demand.effective / max(pilot.efficiency, _LEAST_EFFICIENCY)), budget)

        def shortfall(sample: Weighted) -> float:
            assert isinstance(sample, NestedSample)
            tails = demand.effective / (_TAIL_ALLOWANCE * sample.tail_effective)
            return max(demand.shortfall(sample), tails)

        # Adapting, and a second try, pay only if the fault lies with the outer proposal.
        may_adapt = pilot.efficiency >= _SURE_EFFICIENCY
        schedule = sampler.Schedule(
            first=first, patience=0, worth_adapting=1.5 if may_adapt else np.inf, good=1.0
        )
        schedule = sampler.USUAL if has_modes else schedule
        for _ in range(2 if may_adapt or has_modes else 1):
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
        nuts_would_fail = len(modes.noticeable) > 1 or modes.reason == NO_DERIVATIVES
        budget = self._budget(demand, _PAIRS_PER_DRAW_ALONE if nuts_would_fail else _PAIRS_PER_DRAW)
        schedule = sampler.USUAL if nuts_would_fail else sampler.Schedule(patience=3)
        for proposal in self._joint_proposals():
            sample = sampler.sample(target, proposal, demand.shortfall, budget, self.rng, schedule)
            if self._accepts(target, sample, demand):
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
            means = [mode.q.mean for mode in modes.smooth] + edges
            covs = [mode.q.cov for mode in modes.smooth] + [best.q.cov] * len(edges)
            proposals.insert(0, Mixture.of([*modes.shares, *[0.12] * len(edges)], means, covs))
        return proposals

    def _nuts(self, shape: tuple[int, int]) -> PosteriorDraws:
        """Return draws by NUTS, or raise `NoDraws` if they fail its diagnostics or miss a mode."""
        if not self.is_hierarchy and self.modes.reason == NO_DERIVATIVES:
            raise NoDraws(f"{_FELL_SHORT} cannot run, because {NO_DERIVATIVES}.")
        if len(modes := self.known_modes.noticeable) < 2:
            return self._run(None, shape)
        if len(modes) > _MOST_NUTS_MODES:
            raise NoDraws(f"{_FELL_SHORT} cannot move between its {len(modes)} modes.")
        return self._run_at_each(modes, shape)

    def _run(self, mode: Gaussian | None, shape: tuple[int, int]) -> PosteriorDraws:
        """Run NUTS from a mode, or from wherever the approximations suggest."""
        try:
            chains = sample_nuts(
                self.density, self._preconditioner(mode), shape, self.rng, self.settings
            )
        except (FloatingPointError, RuntimeError, TimeoutError) as error:
            raise NoDraws(f"{_FELL_SHORT} could not run: {error}") from error
        points = self.density.wrapped(chains.points)
        log_densities = self.density.log_posterior(points.reshape(-1, points.shape[2]))
        drawn = PosteriorDraws(
            "nuts",
            points,
            log_densities.reshape(points.shape[:2]),
            chains.effective,
            diverging=chains.diverging,
        )
        if chains.doubt:
            raise NoDraws(f"{_FELL_SHORT} failed too. {chains.doubt}", drawn)
        return drawn

    def _run_at_each(self, modes: list[Mode], shape: tuple[int, int]) -> PosteriorDraws:
        """Run NUTS at each mode, and weight the draws that stay nearest to it by their evidence."""
        target = self.target

        def is_nearest(k: int, points: Array) -> Array:
            outer = points[..., target.outer]
            return np.argmax([mode.log_mass + mode.q.logpdf(outer) for mode in modes], axis=0) == k

        runs = [self._run(mode.q, shape) for mode in modes]
        kept = [run.points[is_nearest(k, run.points)] for k, run in enumerate(runs)]
        if min(map(len, kept)) < _BRIDGE_DRAWS / 10:
            raise NoDraws(
                f"{_FELL_SHORT} does not stay at each of its {len(modes)} modes.", runs[0]
            )
        sizes = np.array(
            [
                (run.effective or 0) * len(own) / run.log_densities.size
                for run, own in zip(runs, kept)
            ]
        )
        logs, errors = np.transpose(
            [
                bridge.of_region(target, own, partial(is_nearest, k), size, self.rng)
                for k, (own, size) in enumerate(zip(kept, sizes))
            ]
        )
        shares = softmax(logs)
        if not np.all(shares * (1 - shares) * errors < _SHARE_ERROR):
            raise NoDraws(f"{_FELL_SHORT} cannot weigh its {len(modes)} modes.", runs[0])
        counts = self.rng.multinomial(shape[0] * shape[1], shares)
        points = np.vstack(
            [
                np.resize(self.rng.permutation(own), (n, own.shape[1]))
                for own, n in zip(kept, counts)
            ]
        )
        points = self.rng.permutation(points)
        return PosteriorDraws(
            "nuts",
            points.reshape(*shape, -1),
            self.density.log_posterior(points).reshape(shape),
            min(1 / np.sum(shares**2 / sizes), len(points)),
            log_evidence=Estimate(logsumexp(logs), np.linalg.norm(shares * errors)),
        )

    def _preconditioner(self, mode: Gaussian | None) -> Preconditioner:
        if isinstance(nested := self.target, Nested):
            proposal = nested.proposal if mode is None else Mixture.of([1], [mode.mean], [mode.cov])
            return Preconditioner.of_nested(replace(nested, proposal=proposal))
        if q := mode or (None if self.is_hierarchy else self.laplace) or self.near:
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
    except (NotImplementedError, ValueError, ArithmeticError):
        return point
    return np.where(np.isfinite(drawn) & (drawn != start), drawn, point)
