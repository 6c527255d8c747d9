"""Screen one record."""

from dataclasses import dataclass

import numpy as np

from bayesev.digits import counted, plain
from bayesev.extremes.design import Terms, require_enough, residuals
from bayesev.extremes.exact.posterior import Posterior
from bayesev.extremes.observations import Observations
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.screening.bounds import bound_notes
from bayesev.extremes.screening.suspects import Suspects, require_policy, screen_values
from bayesev.extremes.screening.ties import settle_ties, tie_notes
from bayesev.extremes.screening.trend import find_trend
from bayesev.results.notes import Note, info, warning


@dataclass(frozen=True)
class Screened:
    observations: Observations  # as they are to be fitted
    posterior: Posterior  # of their steady fit
    notes: tuple[Note, ...]


def screen(
    given: Observations, prior: ShapePrior, suspects: Suspects, terms: Terms | None = None
) -> Screened:
    cleaned, notes = screen_record(given, prior, suspects, terms)
    return screen_posterior(cleaned, notes, prior, terms)


def screen_record(
    given: Observations, prior: ShapePrior, suspects: Suspects, terms: Terms | None = None
) -> tuple[Observations, list[Note]]:
    """The first half, which needs no table of the whole record."""
    require_policy(suspects)
    require_enough(given, terms or {})
    cleaned, notes = screen_values(given, terms or {}, prior, suspects)
    require_enough(cleaned, terms or {})
    notes = [*given.notes, *notes, *_implausible_threshold(cleaned)]
    if terms and any(_follows_time(cleaned, name) for name in terms.get("location", ())):
        return cleaned, notes
    return cleaned, notes + find_trend(residuals(cleaned, terms))


def _follows_time(observations: Observations, name: str) -> bool:
    """What a rough fit then leaves of a trend is its own error."""
    times = np.arange(len(observations)) if observations.years is None else observations.years
    return bool(
        np.ptp(times) and abs(np.corrcoef(times, observations.covariates[name])[0, 1]) > 0.8
    )


def screen_posterior(
    cleaned: Observations, notes: list[Note], prior: ShapePrior, terms: Terms | None = None
) -> Screened:
    """The second half: ties and bounds."""
    fitted, posterior = settle_ties(cleaned, prior)
    # Pooled values say little about whether a regression fits.
    left = settle_ties(residuals(fitted, terms), prior)[1] if terms else posterior
    bounds = bound_notes(fitted, left)
    if terms and not bounds and fitted.points[-1] == fitted.points[-3]:
        bounds = bound_notes(fitted, posterior)  # a ceiling, which residuals blur
    found = (*notes, *tie_notes(cleaned, fitted), *bounds, *remarks(cleaned))
    return Screened(fitted, posterior, found)


def remarks(observations: Observations) -> list[Note]:
    """How the record was used."""
    notes, side = [], observations.direction.pick("under", "over")
    if count := observations.missing:
        text = f"Missing and left out: {counted(count, 'value')}."
        notes.append(info("missing", text, count=count))
    censored = observations.upper[~observations.exact]
    for level, count in zip(*np.unique(observations.shown(censored), return_counts=True)):
        text = f"Counted only as {side} {plain(level)}: {counted(count, 'value')}."
        notes.append(info("censored", text, level=level, count=count))
    for level, count in zip(*observations.watched):
        level = observations.shown(level)
        text = f"Known only to have stayed {side} {plain(level)}: {counted(count, 'block')}."
        notes.append(info("threshold", text, level=level, count=count))
    return notes


def _implausible_threshold(observations: Observations) -> list[Note]:
    for level, count in zip(*observations.watched):
        if count > len(observations) and np.mean(observations.values < level) < 0.25:
            shown = observations.shown(level)
            text = (
                f"{counted(count, 'block')} are said not to have passed {plain(shown)}, which most "
                "of the values do: check the level and the number of blocks."
            )
            return [warning("implausible_threshold", text, level=shown, count=count)]
    return []
