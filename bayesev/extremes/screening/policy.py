"""Screen one record."""

import numpy as np

from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations
from bayesev.extremes.design import require_enough, residuals
from bayesev.extremes.options import Suspects
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.screening.suspects import screen_covariates, screen_values
from bayesev.extremes.screening.trend import find_trend
from bayesev.results.notes import Note, info, warning
from bayesev.utils.formatting import counted, plain
from bayesev.utils.spelling import option


def screen_record(
    observations: Observations, prior: ShapePrior, suspects: Suspects, terms: Terms
) -> tuple[Observations, list[Note]]:
    """Return the observations that are left after screening, and all the notes on them so far."""
    if observations.kind == "largest":
        # Each block is judged by its extreme, and goes or stays whole.
        extremes, notes = screen_record(observations.block_extremes(), prior, suspects, terms)
        return observations.take(np.isin(observations.blocks_and_ranks[0], extremes.rows)), notes
    require_enough(observations, terms)
    cleaned, of_covariates = screen_covariates(observations, suspects)
    cleaned, of_values = screen_values(cleaned, terms, prior, suspects)
    if cleaned is not observations:
        require_enough(cleaned, terms)
    notes = [*observations.metadata.notes, *of_covariates, *of_values]
    notes += _implausible_threshold(cleaned)
    shifting = [name for part, names in terms.items() if part != "scale" for name in names]
    if observations.kind == "peaks" or any(_follows_time(cleaned, name) for name in shifting):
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
    floods = int((~data.under & ~data.is_peak).sum())
    years = round(data.blocks - data.years_observed, 6)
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
