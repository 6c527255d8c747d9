"""A grid's cells that need the sampler: those with covariates, or with values at a floor."""

from collections.abc import Mapping

import numpy as np

from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations
from bayesev.extremes.attribution import compare_climates
from bayesev.extremes.design import RoughFit, law_in, require_enough, rough_fit, split_slopes
from bayesev.extremes.grid.task import Task
from bayesev.extremes.law import PARAMETERS, Law
from bayesev.extremes.predictive.levels import of_draws
from bayesev.extremes.sampled import weighted
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening import policy
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError, SuspectValuesError

_FACTORS = ("probability_ratio", "event_ratio", "event_period")  # smooth only as logarithms
# The points are aimed at this level whatever is asked, so that no result depends on the others.
_AIMED_PERIOD = 100


def fit_cell(task: Task, cell: Observations, event: float) -> tuple[dict[str, Array], list[str]]:
    """Each result's quantiles, along its last axis; and the statuses that apply.

    `event` is the cell's extreme of the event's year, in the direction of maxima, or else NaN.
    """
    prior, terms, _ = task.model
    try:
        cleaned, notes = policy.screen_record(cell, prior, task.suspects, terms, covariates=False)
        data, xi_upper = policy.screen_ties(cleaned, prior)
        rough = rough_fit(data, terms)
        target = Target(data, rough.designs, prior, xi_upper)
        theta, weights = _weighted_draws(task, target, rough)
    except SuspectValuesError:
        return {}, ["suspect_values"]
    except (InputError, np.linalg.LinAlgError):
        return {}, [_why_not(cell, terms)]
    draws = target.shown(theta)
    notes += policy.notes_after_sampling(
        cleaned, data, prior, terms, lambda edge: weights @ (draws[2] < edge)
    )
    was_dropped = cleaned is not cell and event in cell.values and event not in cleaned.values
    result_draws = _draws_of_results(task, target, draws, np.nan if was_dropped else event)
    results, codes = (
        _quantiles_of(result_draws, weights, task.quantiles),
        [note.code for note in notes],
    )
    law = _law(target, draws, task.climates.at)
    results["predictive_level"] = of_draws(law, task.periods, weights)
    if data.kind == "peaks":
        is_short = (
            data.direction.mirror(result_draws["return_level"]) < data.threshold
        ) @ weights > 0.5
        for name in (name for name in results if "period" in task.shapes.get(name, ())):
            results[name][is_short] = np.nan
        codes += ["under_threshold"] if is_short.any() else []
    return results, codes


def _weighted_draws(task: Task, target: Target, rough: RoughFit) -> tuple[Array, Array]:
    def level(theta: Array) -> Array:  # whose upper end is the least steady of the results
        law = _law(target, target.shown(theta), task.climates.at)
        return Law(*law.as_maxima).return_level(_AIMED_PERIOD)

    return weighted.draws(target, rough, level, task.wants_far_tails)


def _law(target: Target, draws: Array, climate: Mapping[str, float]) -> Law:
    return law_in(climate, draws, target.data, target.designs)


def _why_not(cell: Observations, terms: Terms) -> str:
    if "proportional" in terms and cell.shown(cell.values).min() < 0:
        return "suspect_values"
    try:
        require_enough(cell, terms)
    except InputError:
        return "too_few_distinct_values"
    return "irregular"


@np.errstate(all="ignore")
def _draws_of_results(task: Task, target: Target, draws: Array, event: float) -> dict[str, Array]:
    """Each has a row for each period or covariate, or else one row."""
    now = _law(target, draws, task.climates.at)
    levels = now.return_level(task.periods[:, None])
    results = dict(zip(PARAMETERS, draws[:3, None])) | {"return_level": levels}
    results |= {f"{part}_slope": rows for part, rows in split_slopes(draws, target.designs).items()}
    if task.climates.versus is None:
        return results
    then = _law(target, draws, task.climates.versus)
    change = compare_climates(now, then, levels)
    results |= {
        "probability_ratio": change.ratio,
        "intensity_change": change.intensity_change,
        "percent_change": change.percent_change,
    }
    if np.isnan(event):
        return results
    change = compare_climates(now, then, np.array([[target.data.shown(event)]]))
    return results | {
        "event_period": 1 / change.probability,
        "event_ratio": change.ratio,
        "event_change": change.intensity_change,
    }


@np.errstate(divide="ignore")
def _quantiles_of(results: dict[str, Array], weights: Array, quantiles: Array) -> dict[str, Array]:
    rows = [np.log(draws) if name in _FACTORS else draws for name, draws in results.items()]
    summary = weighted.quantiles(np.vstack(rows), weights, quantiles)
    parts = np.split(summary, np.cumsum([len(each) for each in rows]))
    return {name: np.exp(part) if name in _FACTORS else part for name, part in zip(results, parts)}
