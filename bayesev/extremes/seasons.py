"""In which season a record's most extreme events fall, and whether it is a rare one."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesev.extremes.design import residuals
from bayesev.extremes.result import GEVFit
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.results.notes import Note, warn, warning
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import months_in_words, percent
from bayesev.utils.spelling import either

SHOWN = 10  # of the most extreme events, whose months the user is told
_FEWEST, _MOST = 20, 500  # events; of more, only the most extreme are looked at
_TOP = 5  # the most extreme one in so many events has a score
_SHUFFLES, _LEVEL = 2000, 0.01
# Each run of up to nine months, as a mask over the year.
_SEASONS = np.array(
    [np.roll(np.arange(12) < length, first) for length in range(1, 10) for first in range(12)]
)


class Events(NamedTuple):
    """From the most extreme down, in the user's direction."""

    months: Array  # from 1
    values: Array


class RareSeason(NamedTuple):
    months: tuple[int, ...]
    p_value: float


def dated_events(fit: GEVFit) -> Events | None:
    """Return the annual extremes, or the peaks, whose month is known; if there are enough."""
    data = fit.observations
    if "month" in fit.constants and len(fit.constants["month"]) == len(data):
        is_dated = (fit.constants["month"] > 0) & ~data.under
        months, values = fit.constants["month"][is_dated], data.shown(data.values[is_dated])
        terms = {part: list(names) for part, names in fit.about.centres.items()}
        sizes = residuals(data, terms).values[is_dated]
    elif fit.about.peaks and "series" in fit.tree.children:
        series = trees.group(fit.tree, "series")
        months, values = (
            (series["peak_time"].values % 1 * 12).astype(int) + 1,
            series["peak"].values,
        )
        sizes = data.shown(values)
    else:
        return None
    order = np.argsort(-sizes, kind="stable")[:_MOST]
    return Events(months[order], values[order]) if len(order) >= _FEWEST else None


def rare_season(events: Events) -> RareSeason | None:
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
    seasons, shares = _SEASONS[is_minority], shares[is_minority]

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


def with_seasons_tested(tree: xr.DataTree) -> xr.DataTree:
    """Warn if a new fit's record holds two populations, and add that to its notes."""
    if "series" not in tree.children and "month" not in tree.children.get("constant_data", ()):
        return tree
    about = storage.describe(tree)
    events = dated_events(GEVFit(tree, about, about.gevs[0]))
    if events is None or (season := rare_season(events)) is None:
        return tree
    note = _two_populations(events, season, is_one_season=bool(about.season))
    warn([note])
    return storage.amend(tree, notes=(*about.notes, note))


def _two_populations(events: Events, season: RareSeason, is_one_season: bool) -> Note:
    inside = np.isin(events.months, season.months)
    text = (
        f"One GEV may be hiding two populations. Only {percent(inside.mean())} of the extremes "
        f"fall in {months_in_words(season.months)}, but {inside[:SHOWN].sum()} of the {SHOWN} most "
        "extreme do. If those have another cause, the rare levels here are too mild, and the two "
        "kinds should be fitted apart."
    )
    advice = either(
        "Fit each season with months=, and join the fits with combine_populations.",
        f"Give --season rare={','.join(map(str, season.months))} to do so.",
    )
    if is_one_season:
        advice = "Move those months to another season, or to one of their own."
    return warning("two_populations", text, advice, months=season.months, p_value=season.p_value)
