"""What a stationary fit of one population ignores: a trend, and a season of rare extremes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError, either
from bayesev.core.formatting import estimate, months_in_words, percent
from bayesev.core.notes import Note, noted
from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations, Thresholds
from bayesev.gev.allowances import allowed_for, uncensored
from bayesev.gev.posterior import Model, posterior
from bayesev.gev.priors import ShapePrior
from bayesev.gev.regression import residuals
from bayesev.gev.screening.trend import gauged_run, role_of_trend

_DRAWS = 4000
_PERIOD = 100
_MOST_VALUES = 2000  # beyond it, the fit with a trend would take far longer than the fit itself


def with_trend(annual: Observations, prior: ShapePrior) -> tuple[Observations, Model]:
    """Return the gauged years, whole or partial, and the model that gives them a linear trend."""
    annual = uncensored(annual) if annual.allowances.low_values else annual
    if (gauged := gauged_run(annual)) is None or len(gauged) > _MOST_VALUES:
        raise InputError("these years cannot be given a trend")
    if gauged.years is not None:
        rows = annual.with_mild_years_as_rows()
        is_gauged = np.isin(rows.years, gauged.years) | rows.is_partial  # type: ignore[arg-type]
        gauged = replace(rows.take(is_gauged), thresholds=Thresholds(), periods=())
    times = 1 + gauged.rows if gauged.years is None else gauged.years
    data = replace(gauged, covariates={"year": times.astype(float)})
    model = Model(replace(prior, joint=None), {role_of_trend(data.is_amount): ["year"]})
    data, notes = allowed_for(data, model)
    return replace(data, metadata=replace(data.metadata, notes=tuple(notes))), model


def told_with_trend(
    notes: list[Note], annual: Observations | None, prior: ShapePrior
) -> list[Note]:
    """Add the last year's 100-year level to a stationary fit's warning of a trend."""
    if annual is None or annual.covariates or not any(note.code == "trend" for note in notes):
        return notes
    try:
        data, model = with_trend(annual, prior)
        last = data.covariates["year"].max()
        levels = posterior(data, model).fixed_law(_DRAWS, {"year": last}).return_level(_PERIOD)
    except InputError:
        return notes
    year = None if data.years is None else int(last)
    sentence = (
        f"With a linear trend, the {_PERIOD}-{data.metadata.block or 'year'} level "
        f"{'at the end of the record' if year is None else f'in {year}'} is "
        f"{estimate(*quantiles(levels, tails(0.95)))}. That is a 95% interval."
    )
    fields = {"year": year, "level_with_trend": float(np.median(levels))}
    return [
        note.followed_by(sentence, **fields) if note.code == "trend" else note for note in notes
    ]


SHOWN = 10  # of the most extreme events, whose months the user is told
# Events; of more, only the most extreme are looked at.
_FEWEST = 20
_MOST = 500
_TOP = 5  # the most extreme one in so many events has a score
_SHUFFLES = 2000
_LEVEL = 0.01
# Each run of up to nine months, as a mask over the year.
_SEASONS = np.array(
    [np.roll(np.arange(12) < length, first) for length in range(1, 10) for first in range(12)]
)


class DatedEvents(NamedTuple):
    """From the most extreme down, in the user's direction."""

    months: Array  # from 1
    values: Array


class RareSeason(NamedTuple):
    months: tuple[int, ...]
    p_value: float


def dated_events(data: Observations, terms: Terms) -> DatedEvents | None:
    """Return the annual extremes, or the peaks, whose month is known; if there are enough."""
    data = data.block_extremes() if data.kind == "largest" else data
    if data.months is None or len(np.unique(data.months[data.months > 0])) < 2:
        return None
    rows = np.flatnonzero((data.months > 0) & ~data.under)
    sizes = residuals(data, terms).values[rows]
    rows = rows[np.argsort(-sizes, kind="stable")[:_MOST]]
    return (
        DatedEvents(data.months[rows], data.shown(data.values[rows]))
        if len(rows) >= _FEWEST
        else None
    )


def rare_season(events: DatedEvents) -> RareSeason | None:
    """Return a season that has a minority of the events, but most of the very largest.

    A GEV then takes its shape from the common kind of event, and its far tail is too light. Each
    event in the top fifth scores the log of its rarity, and each season's total is standardised.
    The best season's is compared with the best after shuffling the months, which allows for the
    search.
    """
    top = len(events.months) // _TOP
    scores = np.log((top + 1) / np.arange(1, top + 1))
    shares = _SEASONS[:, events.months - 1].mean(axis=1)
    if not (is_minority := (shares > 0) & (shares < 0.5)).any():
        return None
    seasons = _SEASONS[is_minority]
    shares = shares[is_minority]

    def totals_and_excess(months: Array) -> tuple[Array, Array]:
        totals = scores @ (months[..., :top, None] == np.arange(1, 13)) @ seasons.T / scores.sum()
        # The arcsine steadies the variance of a share, so that a season of one event cannot win.
        return totals, np.arcsin(np.sqrt(totals.clip(0, 1))) - np.arcsin(np.sqrt(shares))

    totals, excess = totals_and_excess(events.months)
    if totals[best := excess.argmax()] < 0.5:
        return None
    shuffled = np.random.default_rng(0).permuted(np.tile(events.months, (_SHUFFLES, 1)), axis=1)
    as_great = np.sum(totals_and_excess(shuffled)[1].max(axis=1) >= excess[best] - 1e-9)
    if (p_value := (1 + as_great) / (1 + _SHUFFLES)) >= _LEVEL:
        return None
    first = int(np.flatnonzero(seasons[best] & ~np.roll(seasons[best], 1))[0])
    return RareSeason(tuple((first + i) % 12 + 1 for i in range(seasons[best].sum())), p_value)


def two_populations(data: Observations, terms: Terms) -> list[Note]:
    """Warn if a season with few of a record's extremes holds the largest."""
    events = dated_events(data, terms)
    if events is None or (season := rare_season(events)) is None:
        return []
    inside = np.isin(events.months, season.months)
    text = (
        f"One GEV may be hiding two populations. Only {percent(inside.mean())} of the extremes "
        f"fall in {months_in_words(season.months)}, but {inside[:SHOWN].sum()} of the {SHOWN} most "
        "extreme do. If those have another cause, the rare levels here are too mild, and the two "
        "kinds should be fitted apart."
    )
    advice = either(
        "With the whole series, fit each season with months=, and use combine_populations.",
        f"Give the whole series, with --season rare={','.join(map(str, season.months))} to do so.",
    )
    if data.metadata.season:
        advice = "Move those months to another season, or to one of their own."
    return [noted("two_populations", text, advice, months=season.months, p_value=season.p_value)]
