"""The one way from observations and a model to draws: by the exact table, or by sampling."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.description import Direction, Evidence
from bayesev.core.errors import InputError, NoMLEError, option
from bayesev.core.formatting import estimate
from bayesev.core.notes import Note, noted
from bayesev.data.covariates import NO_COVARIATES, Parts, Terms, terms_of
from bayesev.data.observations import Observations, has_spread
from bayesev.gev.exact import maximum
from bayesev.gev.exact.cells import SMALL, noise
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.gev.law import PARAMETERS, Law
from bayesev.gev.options import COVARIATES, FitOptions, picked
from bayesev.gev.parameter_priors import LevelPriors, read_level_priors
from bayesev.gev.priors import FROM_RECORDS, NAMED, ShapePrior, conflicts, shape_prior, tabled_log_g
from bayesev.gev.regression import RoughFit, law_in, offset_notes, rough_fit
from bayesev.gev.sampled import sampler
from bayesev.gev.sampled import sampler as sampling
from bayesev.gev.sampled.alternatives import Family, RivalTarget
from bayesev.gev.sampled.target import Target
from bayesev.gev.screening.ties import bound_notes, settle_ties, tie_notes
from bayesev.inference import optimization
from bayesev.inference.gaussian import eigen_range
from bayesev.normality import total_variation


class Model(NamedTuple):
    prior: ShapePrior
    terms: Terms = NO_COVARIATES
    level_priors: LevelPriors | None = None
    family: Family | None = None  # another distribution, in place of the GEV

    def is_exact_for(self, observations: Observations) -> bool:
        """Say whether the posterior can be integrated in a table, with no sampling."""
        is_plain = not self.terms and self.level_priors is None and self.family is None
        is_g_alone = self.prior.joint is None and self.prior.fixed is None
        return is_plain and is_g_alone and observations.fits_the_table


def covariates_in(options: FitOptions) -> Parts:
    """Return the covariates of each part of a regression, as the user gave them."""
    return picked(options, COVARIATES)


def specify(options: FitOptions) -> Model:
    """Return the model that the options ask for."""
    level_priors = read_level_priors(options["level_prior"], Direction.of(options["minima"]))
    prior = shape_prior(options["prior"], options["xi_bounds"])
    return Model(prior, terms_of(covariates_in(options)), level_priors)


OWN_DRAWS = 600  # of the Laplace approximation, for its check
_FIXED_DRAWS = 2000
# In the prior's standard deviations, how far the upper half's shape must lie over it, or under it.
# A tail that is too light is the one that endangers a design.
_BEYOND = {1: 1.5, -1: 2.0}


class Sample(NamedTuple):
    """Independent draws of a posterior."""

    draws: Array  # rows in the user's units and direction: mu, tau, xi and the slopes
    lp: Array | None  # the log of the prior times the likelihood
    evidence: Evidence | None
    effective: float | None = None  # how many independent draws they are worth, unless exact


@dataclass(frozen=True)
class Posterior:
    """The posterior of screened observations. Nothing is computed until it is asked for."""

    given: Observations
    model: Model

    @cached_property
    def is_exact(self) -> bool:
        return self.model.is_exact_for(self.given)

    @cached_property
    def _tabulated(self) -> tuple[Observations, ExactPosterior]:
        return settle_ties(self.given, self.model.prior)

    @property
    def table(self) -> ExactPosterior:
        """The exact posterior or, for any other model, that of the values with no covariates."""
        return self._tabulated[1]

    @cached_property
    def _needs_table(self) -> bool:
        """Only the table shows whether ties at the lowest value leave a GEV's posterior proper."""
        lowest = self.given.points[:2]
        has_ties = len(lowest) == 2 and lowest[0] == lowest[1]
        return self.is_exact or (has_ties and self.model.family is None)

    @property
    def observations(self) -> Observations:
        """The observations as they are fitted, with tied values censored if they have to be."""
        return self._tabulated[0] if self._needs_table else self.given

    @property
    def xi_upper(self) -> float:
        """The prior's bound, or the xi at which the posterior stops short of a spike."""
        return self.table.xi_upper if self._needs_table else self.model.prior.upper

    @cached_property
    def rough(self) -> RoughFit:
        return rough_fit(self.observations, self.model.terms)

    @cached_property
    def target(self) -> Target:
        """The density, as the sampler takes it."""
        prior, _, level_priors, family = self.model
        parts = self.observations, self.rough.designs, prior, self.xi_upper, level_priors
        return Target(*parts) if family is None else RivalTarget(*parts, family)

    def sample(self, count: int, rng: np.random.Generator) -> Sample:
        """Return so many independent draws."""
        if self.is_exact:
            mu, tau, xi, lp = self.table.draw(count, rng)
            evidence = Evidence(self.table.log_evidence, self.table.summary.error)
            return Sample(np.array([self.given.shown(mu), tau, xi]), lp, evidence)
        drawn = sampling.draw(self.target, self.rough, count, rng)
        evidence = Evidence(*map(float, drawn.log_evidence))
        return Sample(self.target.shown(drawn.theta), drawn.lp, evidence, drawn.effective)

    def fixed_law(self, count: int | None = None, at: Mapping[str, Any] | None = None) -> Law:
        """Return the GEV of draws that are the same every time, for a figure beside an answer.

        By default there are about 2,000, which are evenly spread if the posterior is exact.
        """
        if count is None and self.is_exact:
            draws = self.table.transport(noise(SMALL, self.table.n).copy())
            return Law.of_maxima(draws, self.given)
        return self.law(self.sample(count or _FIXED_DRAWS, np.random.default_rng(0)).draws, at)

    def weighted_draws(self, aim: Callable[[Array], Array], fine: bool) -> tuple[Array, Array]:
        """Return fixed draws and their weights, which serve best the upper end of a level.

        `aim` gives that level for any draws. `fine` takes more of them, for the far tails.
        """

        def as_maxima(theta: Array) -> Array:
            return self.given.shown(aim(self.target.shown(theta)))

        theta, weights = sampler.draws(self.target, self.rough, as_maxima, fine)
        return self.target.shown(theta), weights

    def law(self, draws: Array, at: Mapping[str, Any] | None = None) -> Law:
        """Return the GEV of each draw at these values of the covariates, or at their means."""
        if not at:
            return Law.of(draws, self.given)
        return law_in(at, draws, self.given, self.rough.designs)

    def laplace(self, sample: Sample, rng: np.random.Generator) -> xr.Dataset | str:
        """Return the group of the Laplace approximation, or the reason why there is none."""
        try:
            return self._exact_laplace() if self.is_exact else self._sampled_laplace(sample, rng)
        except NoMLEError as error:
            return str(error)

    def _exact_laplace(self) -> xr.Dataset:
        best = maximum.estimate(self.table.nodes, self.given.direction)
        log_peak = best.loglik + tabled_log_g(self.model.prior.table, best.xi)
        log_peak -= self.table.nodes.log_scales(self.given.shown(best.mu), best.tau, best.xi)
        mean = np.array([best.mu, best.tau, best.xi])
        return trees.laplace_group(
            PARAMETERS, mean, best.cov, center="mle", space="natural", log_peak=float(log_peak)
        )

    def _sampled_laplace(self, sample: Sample, rng: np.random.Generator) -> xr.Dataset:
        """Return the Laplace approximation of a sampled posterior, with what its check needs."""
        assert sample.lp is not None and sample.evidence is not None
        target = self.target
        normal = sampling.laplace(target, target.standard(sample.draws), sample.lp)
        matrix = target.to_user[0][:, target.free]
        is_free = matrix.any(axis=1)  # in the user's order
        matrix = matrix[is_free]
        own_draws = normal.mirrored_draws(OWN_DRAWS, rng)
        heights = target.log_posterior(target.completed(np.vstack([normal.mean, own_draws])))
        ratio = heights[1:] - normal.logpdf(own_draws) + np.linalg.slogdet(matrix)[1]
        bends = optimization.derivatives(
            lambda points: target.informed(target.completed(points)),
            normal.one_sd_out(),
            normal.root,
        )[2]
        low, high = eigen_range(bends)
        return trees.laplace_group(
            list(compress(target.names, is_free)),
            target.shown(target.completed(normal.mean[None]))[is_free, 0],
            matrix @ normal.cov @ matrix.T,
            ratio,
            center="mle" if target.knowledge is None and target.prior.joint is None else "mode",
            space="natural",
            log_peak=float(heights[0]),
            curvature_low=low,
            curvature_high=high,
            skew_distance=total_variation.skew_distance(ratio, sample.evidence.log),
        )

    def xi_cdf(self, xi: float, draws: Array | None = None, weights: Array | None = None) -> float:
        """Return the mass under xi: exactly, from the draws, or roughly from the residuals."""
        if draws is not None and not self.is_exact:
            return float(np.average(draws[2] < xi, weights=weights))
        return self.table_of_residuals.xi_cdf(xi)

    @cached_property
    def table_of_residuals(self) -> ExactPosterior:
        if not self.model.terms:
            return self.table
        return settle_ties(self.rough.residuals, self.model.prior)[1]

    def notes(self, draws: Array | None = None, weights: Array | None = None) -> list[Note]:
        """Return what the user must know of the ties, the bounds on xi and the priors."""
        data = self.observations
        prior, terms, level_priors, _ = self.model
        bounds = bound_notes(data, prior, lambda xi: self.xi_cdf(xi, draws, weights))
        # Covariates blur the ceiling of a saturated gauge, which the values themselves still show.
        if not bounds and terms and len(data.points) > 2 and data.points[-1] == data.points[-3]:
            bounds = bound_notes(data, prior, self.table.xi_cdf)
        notes = [*tie_notes(self.given, data), *bounds]
        if level_priors:
            notes += level_priors.notes(bool(terms), None if draws is None else draws[:3])
        if prior.joint and draws is not None:
            notes += prior.joint.notes(data, self.rough.designs, draws)
        return [*notes, *offset_notes(data, self.rough.designs), *self._notes_on_a_named_prior()]

    def _notes_on_a_named_prior(self) -> list[Note]:
        """Say if the record's upper half contradicts the prior, or if a sharper one suits it."""
        prior = self.model.prior
        data = self.observations
        if prior.name not in FROM_RECORDS:
            return []
        mean, sd = FROM_RECORDS[prior.name]
        if side := conflicts(self.table_of_residuals.even_draws[2], prior):
            steady = self.rough.residuals
            median = np.median(steady.values[steady.informative])
            upper_half = steady.censored_below(median) if data.kind == "blocks" else steady
            alone = NAMED["reference"]
            table = settle_ties(upper_half if has_spread(upper_half) else steady, alone)[1]
            if side * ((xi := np.median(table.even_draws[2])) - mean) > _BEYOND[side] * sd:
                return [self._conflict_note(side, xi)]
        measure = data.metadata.measure
        is_rain = data.direction is Direction.MAXIMA and measure.is_rain(data.values)
        suited = "temperature" if measure.is_temperature else "rain" * is_rain
        if not suited or prior.name != "typical":
            return []
        text = f"The prior on the shape suits any quantity. There is a sharper one for {suited}."
        advice = f"If these are extremes of {suited}, give {option('prior', suited)}."
        return [noted("sharper_prior", text, advice, prior=suited)]

    def _conflict_note(self, side: int, xi: float) -> Note:
        """Say that the record contradicts the prior, and give the reference prior's level."""
        data = self.observations
        last = -1 if data.years is None else data.years.argmax()
        at = {name: column[last] for name, column in data.covariates.items()}
        text = (
            f"The extremes call for a far {'heavier' if side > 0 else 'lighter'} tail, with a "
            f"shape of about {xi:.1f}, than the {self.model.prior.name} prior allows."
        )
        fields = {"xi": xi}
        with suppress(InputError):  # few values may have no posterior under that prior
            other = posterior(data, self.model._replace(prior=NAMED["reference"]))
            ends = quantiles(other.fixed_law(at=at).return_level(100), tails(0.95))
            fields["reference_level"] = ends[1]
            text += (
                f" Under the reference prior, the 100-{data.metadata.block or 'year'} level"
                f"{' at the end of the record' * bool(at)} is {estimate(*ends)}. "
                "That is a 95% interval."
            )
        advice = f"If such a tail is plausible here, give {option('prior', 'reference')}."
        return noted("unusual_shape", text, advice, side > 0, **fields)

    @property
    def independent_evidence(self) -> Evidence | None:
        """The evidence if the years were independent, for a posterior that allows for persistence.

        A likelihood that is raised to a power is no density, so its integral compares with none.
        """
        if self.given.power == 1:
            return None
        independent = posterior(self.given.with_power(1.0), self.model)
        return independent.sample(_FIXED_DRAWS, np.random.default_rng(0)).evidence


def posterior(observations: Observations, model: Model) -> Posterior:
    """Return the posterior of screened observations under a model."""
    return Posterior(observations, model)
