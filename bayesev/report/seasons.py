"""The part of a page that says in which season the extremes fall."""

import calendar

import numpy as np

from bayesev.extremes.result import GEVFit
from bayesev.extremes.seasons import SHOWN, dated_events
from bayesev.report.page import Item, Picture
from bayesev.utils.formatting import listing


def season_sections(fit: GEVFit) -> dict[str, list[Item]]:
    from bayesev.plots.record import draw_by_month

    if (events := dated_events(fit.observations, fit.about.terms)) is None:
        return {}
    months, counts = np.unique(events.months[:SHOWN], return_counts=True)
    among = [f"{count} in {calendar.month_name[month]}" for month, count in zip(months, counts)]
    text = (
        f"The commonest month is {calendar.month_name[int(np.bincount(events.months).argmax())]}. "
        f"Of the {SHOWN} most extreme events, there are {listing(among, 12)}."
    )
    picture = Picture(lambda: draw_by_month(fit, events), "Each extreme in its own month.")
    return {"In which season do the extremes fall?": [text, picture]}
