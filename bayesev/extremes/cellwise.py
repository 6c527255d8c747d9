"""A grid's cells that need the sampler: those with covariates, or with values at a floor."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesev.arrays import Array
from bayesev.errors import InputError, SuspectValuesError
from bayesev.extremes import law
from bayesev.extremes.design import Terms, require_enough, rough_fit
from bayesev.extremes.observations import Observations
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.sampled.lattice import weighted_draws
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.writing import at_covariates, split_slopes


@dataclass(frozen=True)
class Regression:
    """What all cells share. With no terms, it is a steady fit."""

    terms: Terms = field(default_factory=dict)
    covariates: Mapping[str, Array] = field(default_factory=dict)
    at: Mapping[str, float] = field(default_factory=dict)
    versus: Mapping[str, float] | None = None


def fit_cell(
    given: Observations,
    regression: Regression,
    prior: ShapePrior,
    suspects: Suspects,
    variates: Array,
    quantiles: Array,
    fine: bool,
) -> tuple[dict[str, Array], list[str]]:
    """Each result's quantiles, along its last axis; and the statuses that apply."""
    terms = regression.terms
    try:
        cleaned, notes = policy.screen_record(given, prior, suspects, terms, covariates=False)
        data, xi_upper = policy.screen_ties(cleaned, prior)
        rough = rough_fit(data, terms)
        target = Target(data, rough.designs, prior, xi_upper)
        theta, weights = weighted_draws(target, rough, fine)
    except SuspectValuesError:
        return {}, ["suspect_values"]
    except (InputError, np.linalg.LinAlgError):
        return {}, [_why_not(given, terms)]
    kept = weights > 1e-9
    draws, weights = target.shown(theta[:, kept]), weights[kept]
    notes += policy.notes_after_sampling(
        cleaned, data, prior, terms, lambda edge: weights @ (draws[2] < edge)
    )
    found = _results(target, regression, draws, variates)
    summary = weighted_quantiles(np.vstack(list(found.values())), weights, quantiles)
    ends = np.cumsum([0, *map(len, found.values())])
    return {name: summary[a:b] for name, a, b in zip(found, ends, ends[1:])}, [
        note.code for note in notes
    ]


def _why_not(given: Observations, terms: Terms) -> str:
    if "proportional" in terms and given.shown(given.values).min() < 0:
        return "suspect_values"
    try:
        require_enough(given, terms)
    except InputError:
        return "too_few_distinct_values"
    return "irregular"


@np.errstate(all="ignore")
def _results(
    target: Target, regression: Regression, draws: Array, variates: Array
) -> dict[str, Array]:
    data, slopes, xi = target.data, split_slopes(draws, target.designs), draws[2]
    floor, u = -np.inf if data.floor is None else data.floor, variates[:, None]

    def climate(values: Mapping[str, float]) -> tuple[Array, Array]:
        centred = {
            p: np.array([[values[n] for n in d.names]]) - d.mean for p, d in target.designs.items()
        }
        mu, tau = at_covariates(draws, slopes, centred)
        return data.direction.mirror(mu[:, 0]), tau[:, 0]

    def levels(mu: Array, tau: Array) -> Array:
        return np.maximum(data.direction.mirror(mu + tau * growth), floor)

    growth = np.expm1(xi * u) / xi
    here = levels(*climate(regression.at))
    found = dict(zip(law.PARAMETERS, draws[:3, None])) | {"return_level": here}
    found |= {f"{part}_slope": own for part, own in slopes.items()}
    if regression.versus is None:
        return found
    there = levels(*(other := climate(regression.versus)))
    chance = -np.expm1(law.logcdf(data.direction.mirror(here), *other, xi))
    own = -np.expm1(-np.exp(-u))
    if floor > -np.inf:  # the floor itself is reached more often than its period says
        own = -np.expm1(law.logcdf(data.direction.mirror(here), *climate(regression.at), xi))
    relative = np.where(there > 0, 100 * (here / there - 1), np.nan)
    return found | {
        "probability_ratio": own / np.abs(chance),
        "intensity_change": here - there,
        "percent_change": relative,
    }


def weighted_quantiles(rows: Array, weights: Array, quantiles: Array) -> Array:
    """NaN, which sorts last, stands only in the quantiles that it reaches."""
    order = np.argsort(rows, axis=1)
    totals = np.cumsum(weights[order], axis=1)
    places = [own[total.searchsorted(quantiles * total[-1])] for own, total in zip(order, totals)]
    return np.take_along_axis(rows, np.array(places), axis=1)
