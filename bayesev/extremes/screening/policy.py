"""Screen one record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations
from bayesev.extremes.design import require_enough, residuals
from bayesev.extremes.exact.posterior import Posterior
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.screening.bounds import bound_notes
from bayesev.extremes.screening.suspects import (
    Suspects,
    require_policy,
    screen_covariates,
    screen_values,
)
from bayesev.extremes.screening.ties import settle_ties, tie_notes
from bayesev.extremes.screening.trend import find_trend
from bayesev.results.notes import Note, info, warning
from bayesev.utils.formatting import counted, plain
from bayesev.utils.spelling import option


@dataclass(frozen=True)
class Screened:
    observations: Observations  # as they are to be fitted
    posterior: Posterior  # of their stationary fit
    notes: tuple[Note, ...]


def screen(
    observations: Observations, prior: ShapePrior, suspects: Suspects, terms: Terms | None = None
) -> Screened:
    cleaned, notes = screen_record(observations, prior, suspects, terms)
    return screen_posterior(cleaned, notes, prior, terms)


def screen_record(
    observations: Observations,
    prior: ShapePrior,
    suspects: Suspects,
    terms: Terms | None = None,
    covariates: bool = True,
) -> tuple[Observations, list[Note]]:
    """The first half, which needs no table of the record. A grid screens `covariates` once."""
    require_policy(suspects)
    if (
        observations.kind == "largest"
    ):  # each block is judged by its extreme, and goes or stays whole
        extremes, notes = screen_record(
            observations.block_extremes(), prior, suspects, terms, covariates
        )
        return observations.take(
            np.isin(np.cumsum(observations.opens_block) - 1, extremes.rows)
        ), notes
    require_enough(observations, terms or {})
    cleaned, first = screen_covariates(observations, suspects) if covariates else (observations, [])
    cleaned, notes = screen_values(cleaned, terms or {}, prior, suspects)
    if cleaned is not observations:
        require_enough(cleaned, terms or {})
    notes = [*observations.metadata.notes, *first, *notes, *_implausible_threshold(cleaned)]
    if observations.kind == "peaks" or any(
        _follows_time(cleaned, name)
        for part, names in (terms or {}).items()
        if part != "scale"
        for name in names
    ):
        return cleaned, notes
    return cleaned, notes + find_trend(residuals(cleaned, terms))


def _follows_time(observations: Observations, name: str) -> bool:
    """What a rough fit then leaves of a trend is its own error."""
    times = np.arange(len(observations)) if observations.years is None else observations.years
    a, b = (
        times - times.mean(),
        observations.covariates[name] - observations.covariates[name].mean(),
    )
    return bool((a @ b) ** 2 > 0.8**2 * (a @ a) * (b @ b))


def screen_posterior(
    cleaned: Observations, notes: list[Note], prior: ShapePrior, terms: Terms | None = None
) -> Screened:
    """The second half: ties and bounds."""
    fitted, posterior = settle_ties(cleaned, prior)
    # Pooled values say little about whether a regression fits.
    left = settle_ties(residuals(fitted, terms), prior)[1] if terms else posterior
    bounds = bound_notes(fitted, prior, left.xi_cdf) or _ceiling(fitted, prior, terms)
    all_notes = (*notes, *tie_notes(cleaned, fitted), *bounds, *remarks(cleaned))
    return Screened(fitted, posterior, all_notes)


def _ceiling(fitted: Observations, prior: ShapePrior, terms: Terms | None) -> list[Note]:
    """A saturated gauge, which residuals blur."""
    if not terms or len(fitted.points) < 3 or fitted.points[-1] > fitted.points[-3]:
        return []
    return bound_notes(fitted, prior, settle_ties(fitted, prior)[1].xi_cdf)


def screen_ties(cleaned: Observations, prior: ShapePrior) -> tuple[Observations, float]:
    """For a sampler: what it is to fit, and the xi at which it must stop short of a spike."""
    if len(cleaned.points) < 2 or cleaned.points[0] < cleaned.points[1]:
        return cleaned, prior.upper
    fitted, posterior = settle_ties(cleaned, prior)
    return fitted, posterior.xi_upper


def notes_after_sampling(
    cleaned: Observations,
    fitted: Observations,
    prior: ShapePrior,
    terms: Terms,
    cdf: Callable[[float], Any],
) -> list[Note]:
    return [
        *tie_notes(cleaned, fitted),
        *(bound_notes(fitted, prior, cdf) or _ceiling(fitted, prior, terms)),
    ]


def remarks(observations: Observations) -> list[Note]:
    """How the record was used."""
    notes, side = [], observations.direction.pick("under", "over")
    if count := observations.missing:
        text = f"Missing and left out: {counted(count, 'value')}."
        notes.append(info("missing", text, count=count))
    if observations.kind == "peaks":
        return notes + _history_of_peaks(observations)
    censored = observations.upper[observations.under & ~observations.is_partial]
    for level, count in zip(*np.unique(observations.shown(censored), return_counts=True)):
        text = f"Counted only as {side} {plain(level)}: {counted(count, 'value')}."
        advice = ""
        if level == observations.floor:
            text = (
                f"Counted only as no more than {plain(level)}, the least possible: "
                f"{counted(count, 'value')}."
            )
            advice = (
                "To keep other small values from steering the upper tail too, set "
                f"{option('censor_below')}."
            )
        notes.append(info("censored", text, advice, level=level, count=count))
    over, other = observations.upper == np.inf, observations.direction.pick("over", "under")
    for level, count in zip(
        *np.unique(observations.shown(observations.lower[over]), return_counts=True)
    ):
        text = f"Counted only as at or {other} {plain(level)}: {counted(count, 'value')}."
        notes.append(info("censored", text, level=level, count=count))
    if count := (~observations.exact & ~observations.under & ~over).sum():
        text = f"Known only between two bounds: {counted(count, 'value')}."
        notes.append(info("bounded", text, count=count))
    for level, count in zip(*observations.thresholds.whole):
        level = observations.shown(level)
        text = f"Known only to have stayed {side} {plain(level)}: {counted(count, 'year')}."
        notes.append(info("threshold", text, level=level, count=count))
    return notes


def _history_of_peaks(data: Observations) -> list[Note]:
    floods = int((~data.under & (data.level_weights > 0)).sum())
    years = data.weighted.as_level[1:].sum()
    text = f"History adds {counted(years, 'year')}, with {counted(floods, 'known flood')}."
    return [info("threshold", text, count=years, floods=floods)] if years else []


def _implausible_threshold(observations: Observations) -> list[Note]:
    if observations.kind == "peaks":
        return []
    for level, count in zip(*observations.thresholds.whole):
        if count > len(observations) and np.mean(observations.values < level) < 0.25:
            shown = observations.shown(level)
            text = (
                f"{counted(count, 'year')} are said not to have passed {plain(shown)}, which most "
                "of the values do: check the level and the number of years."
            )
            return [warning("implausible_threshold", text, level=shown, count=count)]
    return []
