"""The last step of a fit: screen the observations, and draw from the table or by sampling."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations
from bayesev.extremes import mle
from bayesev.extremes.design import offset_notes, rough_fit
from bayesev.extremes.exact.posterior import Posterior
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.model import Model
from bayesev.extremes.priors import ShapePrior, tabled_log_g
from bayesev.extremes.sampled import posterior as sampling
from bayesev.extremes.sampled.kernel import XI
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.normality import differences, total_variation
from bayesev.normality.gaussian import eigen_range
from bayesev.results import tree as trees
from bayesev.results.description import Evidence
from bayesev.results.notes import Note
from bayesev.utils.arrays import Array
from bayesev.utils.errors import NoMLEError

OWN_DRAWS = 600  # of the Laplace approximation, for its check


class Solution(NamedTuple):
    data: Observations  # as they were fitted
    terms: Terms
    prior: ShapePrior
    xi_upper: float
    notes: list[Note]
    draws: Array  # rows in the user's units and direction: mu, tau, xi and the slopes
    lp: Array | None
    laplace: xr.Dataset | str  # or why there is none
    facts: dict[str, Any]  # for the description


def solve(
    observations: Observations,
    model: Model,
    suspects: Suspects,
    count: int,
    rng: np.random.Generator,
) -> Solution:
    cleaned, notes = policy.screen_record(observations, model.prior, suspects, model.terms)
    return solve_screened(cleaned, model, notes, count, rng)


def solve_screened(
    cleaned: Observations, model: Model, notes: list[Note], count: int, rng: np.random.Generator
) -> Solution:
    """`notes` are those of the screening so far."""
    prior, terms, level_priors = model
    if model.is_exact_for(cleaned):
        screened = policy.screen_posterior(cleaned, notes, prior)
        return from_table(
            screened.observations, screened.posterior, list(screened.notes), count, rng
        )
    data, xi_upper = policy.screen_ties(cleaned, prior)
    rough = rough_fit(data, terms)
    target = Target(data, rough.designs, prior, xi_upper, level_priors)
    solution = by_sampling(target, sampling.draw(target, rough, count, rng), rng)
    xi = solution.draws[2]
    later = policy.notes_after_sampling(
        cleaned, data, prior, terms, lambda edge: np.mean(xi < edge)
    )
    later += level_priors.notes(bool(terms), solution.draws[:3]) if level_priors else []
    later += prior.joint.notes(data, rough.designs, solution.draws) if prior.joint else []
    later += offset_notes(data, rough.designs)
    return solution._replace(notes=[*notes, *later, *policy.remarks(cleaned)])


def from_table(
    data: Observations,
    posterior: Posterior,
    notes: list[Note],
    count: int,
    rng: np.random.Generator,
) -> Solution:
    mu, tau, xi, lp = posterior.draw(count, rng)
    laplace: xr.Dataset | str
    try:
        best = mle.estimate(posterior.nodes, data.direction)
        log_peak = best.loglik + tabled_log_g(posterior.prior.table, best.xi)
        log_peak -= posterior.nodes.log_scales(data.shown(best.mu), best.tau, best.xi)
        mean = np.array([best.mu, best.tau, best.xi])
        laplace = trees.laplace_group(
            PARAMETERS, mean, best.cov, center="mle", space="natural", log_peak=float(log_peak)
        )
    except NoMLEError as error:
        laplace = str(error)
    evidence = Evidence(posterior.log_evidence, posterior.summary.error)
    facts = {"method": "exact", "evidence": evidence, "irregular_mass": posterior.xi_cdf(-0.5)}
    draws = np.array([data.shown(mu), tau, xi])
    return Solution(data, {}, posterior.prior, posterior.xi_upper, notes, draws, lp, laplace, facts)


def by_sampling(target: Target, draws: sampling.Draws, rng: np.random.Generator) -> Solution:
    laplace: xr.Dataset | str
    try:
        laplace = _sampled_laplace(target, draws, rng)
    except NoMLEError as error:
        laplace = str(error)
    facts = {
        "method": "importance",
        "evidence": Evidence(*map(float, draws.log_evidence)),
        "effective_draws": draws.effective,
        "irregular_mass": float(np.mean(draws.theta[XI] <= -0.5)),
    }
    terms, shown = (
        {part: design.names for part, design in target.designs.items()},
        target.shown(draws.theta),
    )
    return Solution(
        target.data, terms, target.prior, target.xi_upper, [], shown, draws.lp, laplace, facts
    )


def _sampled_laplace(target: Target, draws: sampling.Draws, rng: np.random.Generator) -> xr.Dataset:
    q, matrix = sampling.laplace(target, draws), target.to_user[0][:, target.free]
    is_free = matrix.any(axis=1)  # in the user's order
    matrix, normal_draws = matrix[is_free], q.mirrored_draws(OWN_DRAWS, rng)
    heights = target.log_posterior(target.completed(np.vstack([q.mean, normal_draws])))
    ratio = heights[1:] - q.logpdf(normal_draws) + np.linalg.slogdet(matrix)[1]
    bends = differences.derivatives(
        lambda points: target.informed(target.completed(points)), q.one_sd_out(), q.root
    )[2]
    low, high = eigen_range(bends)
    return trees.laplace_group(
        list(compress(target.names, is_free)),
        target.shown(target.completed(q.mean[None]))[is_free, 0],
        matrix @ q.cov @ matrix.T,
        ratio,
        center="mle" if target.knowledge is None and target.prior.joint is None else "mode",
        space="natural",
        log_peak=float(heights[0]),
        curvature_low=low,
        curvature_high=high,
        skew_distance=total_variation.skew_distance(ratio, draws.log_evidence[0]),
    )
