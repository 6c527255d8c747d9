"""The part of a page that says in which season the extremes fall."""

import calendar

import numpy as np

from bayesev.extremes.result import GEVFit
from bayesev.extremes.seasons import Events, rare_season
from bayesev.report.levels import months_in_words
from bayesev.report.page import Item, Picture
from bayesev.results.notes import Note, warning
from bayesev.utils.formatting import listing, percent
from bayesev.utils.spelling import either

_TOP = 10


def notes(events: Events | None, population: str | None = None) -> list[Note]:
    """Warn of two populations in a record, or within the one of several that is named."""
    if events is None or (season := rare_season(events)) is None:
        return []
    inside = np.isin(events.months, season.months)
    text = (
        f"One GEV may be hiding two populations. Only {percent(inside.mean())} of the extremes "
        f"fall in {months_in_words(season.months)}, but {inside[:_TOP].sum()} of the {_TOP} most "
        "extreme do. If those have another cause, the rare levels here are too mild, and the two "
        "kinds should be fitted apart."
    )
    advice = either(
        "Fit each season with months=, and join the fits with combine_populations.",
        f"Give --season rare={','.join(map(str, season.months))} to do so.",
    )
    if population is not None:
        text = f"For {population}: {text}"
        advice = "Move those months to another season, or to one of their own."
    return [warning("two_populations", text, advice, months=season.months, p_value=season.p_value)]


def sections(fit: GEVFit, events: Events | None) -> dict[str, list[Item]]:
    from bayesev.plots.record import draw_by_month

    if events is None:
        return {}
    months, counts = np.unique(events.months[:_TOP], return_counts=True)
    among = [f"{count} in {calendar.month_name[month]}" for month, count in zip(months, counts)]
    text = (
        f"The commonest month is {calendar.month_name[int(np.bincount(events.months).argmax())]}. "
        f"Of the {_TOP} most extreme events, there are {listing(among, 12)}."
    )
    picture = Picture(lambda: draw_by_month(fit, events), "Each extreme in its own month.")
    return {"In which season do the extremes fall?": [text, picture]}
