"""A grid's cells that need the sampler: those with covariates, or with values at a floor."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from bayesev.data.observations import Observations
from bayesev.extremes import law
from bayesev.extremes.design import RoughFit, Terms, require_enough, rough_fit
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.sampled import lattice, posterior
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.writing import at_covariates, split_slopes
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError, SuspectValuesError

OF_EVENT = ("event_period", "event_ratio", "event_change")
_FACTORS = ("probability_ratio", "event_ratio", "event_period")  # smooth only as logarithms
_FALLBACK = 16_000  # draws
_SCORES = np.linspace(-0.5, 0.5, 9)
_PARABOLA = np.linalg.pinv(np.vander(_SCORES, 3))[-1]


@dataclass(frozen=True)
class Regression:
    """What all cells share. With no terms, it is a steady fit."""

    terms: Terms = field(default_factory=dict)
    covariates: Mapping[str, Array] = field(default_factory=dict)
    at: Mapping[str, float] = field(default_factory=dict)
    versus: Mapping[str, float] | None = None
    event: int | None = None  # the block whose value is each cell's event


def fit_cell(
    given: Observations,
    regression: Regression,
    prior: ShapePrior,
    suspects: Suspects,
    variates: Array,
    quantiles: Array,
    fine: bool,
    event: float,
) -> tuple[dict[str, Array], list[str]]:
    """Each result's quantiles, along its last axis; and the statuses that apply."""
    terms = regression.terms
    try:
        cleaned, notes = policy.screen_record(given, prior, suspects, terms, covariates=False)
        data, xi_upper = policy.screen_ties(cleaned, prior)
        rough = rough_fit(data, terms)
        target = Target(data, rough.designs, prior, xi_upper)
        theta, weights = _weighted_draws(target, rough, regression, variates[-1], fine)
    except SuspectValuesError:
        return {}, ["suspect_values"]
    except (InputError, np.linalg.LinAlgError):
        return {}, [_why_not(given, terms)]
    draws = target.shown(theta)
    notes += policy.notes_after_sampling(
        cleaned, data, prior, terms, lambda edge: weights @ (draws[2] < edge)
    )
    found = _results(target, regression, draws, variates)
    found |= _of_event(target, regression, draws, event) if event in cleaned.values else {}
    with np.errstate(divide="ignore"):
        rows = [np.log(own) if name in _FACTORS else own for name, own in found.items()]
    summary, results = weighted_quantiles(np.vstack(rows), weights, quantiles), {}
    for name, own in zip(found, np.split(summary, np.cumsum([len(row) for row in rows]))):
        results[name] = np.exp(own) if name in _FACTORS else own
    return results, [note.code for note in notes]


def _weighted_draws(
    target: Target, rough: RoughFit, regression: Regression, variate: float, fine: bool
) -> tuple[Array, Array]:
    def level(theta: Array) -> Array:  # whose upper end is the least steady of the results
        mu, tau = _climate(target, draws := target.shown(theta), regression.at)
        return mu + tau * np.expm1(draws[2] * variate) / draws[2]

    if trial := lattice.weighted_draws(target, rough, level, fine):
        return trial.theta, trial.weights
    count = _FALLBACK * (4 if fine else 1)
    return posterior.draw(target, rough, count, np.random.default_rng(0)).theta, np.full(
        count, 1 / count
    )


def _climate(target: Target, draws: Array, values: Mapping[str, float]) -> tuple[Array, Array]:
    """mu and tau, in the direction of maxima."""
    centred = {
        p: np.array([[values[n] for n in d.names]]) - d.mean for p, d in target.designs.items()
    }
    mu, tau = at_covariates(draws, split_slopes(draws, target.designs), centred)
    return target.data.direction.mirror(mu[:, 0]), tau[:, 0]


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

    def levels(mu: Array, tau: Array) -> Array:
        return np.maximum(data.direction.mirror(mu + tau * growth), floor)

    growth = np.expm1(xi * u) / xi
    here = levels(*_climate(target, draws, regression.at))
    found = dict(zip(law.PARAMETERS, draws[:3, None])) | {"return_level": here}
    found |= {f"{part}_slope": own for part, own in slopes.items()}
    if regression.versus is None:
        return found
    there = levels(*(other := _climate(target, draws, regression.versus)))
    chance = -np.expm1(law.logcdf(data.direction.mirror(here), *other, xi))
    own = -np.expm1(-np.exp(-u))
    if floor > -np.inf:  # the floor itself is reached more often than its period says
        own = -np.expm1(
            law.logcdf(data.direction.mirror(here), *_climate(target, draws, regression.at), xi)
        )
    relative = np.where(there > 0, 100 * (here / there - 1), np.nan)
    return found | {
        "probability_ratio": own / np.abs(chance),
        "intensity_change": here - there,
        "percent_change": relative,
    }


@np.errstate(all="ignore")
def _of_event(
    target: Target, regression: Regression, draws: Array, event: float
) -> dict[str, Array]:
    """`event` is in the direction of maxima."""
    assert regression.versus is not None
    data, climates = target.data, (regression.at, regression.versus)
    (mu, tau), (mu_then, tau_then) = (_climate(target, draws, each) for each in climates)
    now, then = (
        np.abs(np.expm1(law.logcdf(event, *own, draws[2])))
        for own in ((mu, tau), (mu_then, tau_then))
    )
    # One xi serves both, so equally rare values are equally many scales from mu.
    alike = data.shown(mu_then + tau_then * (event - mu) / tau)
    change = data.shown(event) - np.maximum(alike, -np.inf if data.floor is None else data.floor)
    return dict(zip(OF_EVENT, np.array([1 / now, now / then, change])[:, None]))


def weighted_quantiles(rows: Array, weights: Array, quantiles: Array) -> Array:
    """The weights sum to 1. NaN sorts last, so it stands only in the quantiles that it reaches."""
    count = rows.shape[1]
    # Sorting is three times as quick as argsort, so each place rides in its value's last bits.
    places, keys = (1 << count.bit_length()) - 1, np.fmax(np.fmin(rows, 1e308), -1e308)
    keys.view(np.int64)[:] &= ~places
    keys.view(np.int64)[:] |= np.arange(count)
    keys.sort(axis=1)
    order = keys.view(np.int64) & places
    totals = weights.take(order).cumsum(axis=1)
    shares = ndtr(ndtri(quantiles)[:, None] + _SCORES).ravel()
    found = [row[own[total.searchsorted(shares)]] for row, own, total in zip(rows, order, totals)]
    near, middle = np.reshape(found, (len(rows), len(quantiles), -1)), len(_SCORES) // 2
    # Even points integrate what is smooth far better than a step, so fit a parabola to each
    # quantile's neighbours; but not across a floor or an infinite ratio.
    with np.errstate(invalid="ignore"):
        smooth = (near @ _PARABOLA).clip(near[..., middle - 1], near[..., middle + 1])
        usable = (near[..., 1:] > near[..., :-1]).all(axis=-1) & np.isfinite(near).all(axis=-1)
    return np.where(usable, smooth, near[..., middle])
