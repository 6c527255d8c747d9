"""The page of a grid's results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.core.arrays import quantiles
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, interval, listing, number
from bayesev.data.units import Quantity
from bayesev.gev.screening.trend import LEVEL
from bayesev.grid.task import MEANINGS, STATUSES, WITHOUT_RESULTS
from bayesev.io.results import as_table
from bayesev.reporting.levels import design_advice
from bayesev.reporting.page import PREDICTIVE, Options, Picture, Section, with_units

_HEADLINES = {
    "event_ratio": "The probability ratio of the {year} event",
    "event_change": "Its change in intensity",
    "return_level": "The {period:g}-year level",
    "probability_ratio": "The probability ratio of that level",
    "intensity_change": "The change in that level",
}


def compose(result: xr.Dataset, options: Options) -> list[Section]:
    """Return the sections of a report on a grid."""
    result = result.compute()
    next(plots.maps.maps_of(result, None, None))  # which refuses a result that cannot be mapped
    periods = result["period"].values.tolist()
    if not options.has_default_periods and not set(options.periods) <= set(periods):
        raise InputError(f"the grid was fitted for the periods {listing(periods)} alone")
    resolved = replace(options, periods=periods) if options.has_default_periods else options
    counts = result["status"].to_series().value_counts().sort_index()
    meanings = pd.Index([MEANINGS[STATUSES[code]] for code in counts.index], name="Status")
    table = pd.DataFrame({"Cells": counts.to_numpy()}, meanings)
    fitted = sum(count for code, count in counts.items() if STATUSES[code] not in WITHOUT_RESULTS)
    answer = [
        *_ranges(result.sel(period=resolved.main_period), resolved.main_period),
        f"{fitted:,} of {counted(counts.sum(), 'cell')} have results, from up to "
        f"{int(result['n'].max())} {'peaks' if 'years_observed' in result.coords else 'years'} "
        "each. The figures are each cell's best estimate (its posterior median).",
    ]
    if "predictive_level" in result and "versus" not in result.attrs:
        trends = result["status"] == STATUSES.index("trend")
        if "at" not in result.attrs and "trend_p" in result:  # a graver status may hide a trend
            trends = (result["trend_p"] < LEVEL) & result["xi"].notnull().any("quantile")
        mu, tau = (float(result[name].median()) for name in ("mu", "tau"))
        measure = Quantity(result.attrs.get("variable"), result["mu"].attrs.get("units"))
        two_years = mu + tau * np.array([-0.5, 2.0])
        has_a_zero = measure.has_true_zero(two_years) or measure.is_called_an_amount
        answer.insert(1, design_advice("cell", int(trends.sum()), fitted, has_a_zero))
    if at := result.attrs.get("at"):
        text = f"Levels are at {at}."
        if versus := result.attrs.get("versus"):
            text += f" They are compared with {versus}."
        answer.append(text)

    maps = Picture(
        lambda: plots.maps.draw_main_maps(result, resolved.main_period),
        "Blank cells have no result; the arrows stand for all beyond the scale.",
    )
    method = [
        *filter(None, [result.attrs.get("source")]),
        "Each cell has a generalized extreme value (GEV) distribution of its own, fitted to its "
        f"values alone under the {result.attrs.get('prior')} prior. The result has each interval.",
    ]
    title = result.attrs.get("title", "Grid")
    return [
        Section(
            "Maps",
            [maps, None if "versus" in result.attrs else PREDICTIVE],
            answer,
            figures={"statuses": {STATUSES[code]: int(count) for code, count in counts.items()}},
            title=title.replace("Levels", "Attribution") if "versus" in result.attrs else title,
            table=table,
            numbers=as_table(result),
        ),
        Section("Statuses", [table]),
        Section("Method", [method]),
    ]


def _ranges(result: xr.Dataset, period: float) -> list[str]:
    """Return a sentence on how each main answer varies between the cells."""
    sentences = []
    asked = result["quantile"].to_numpy()
    for name in [name for name in _HEADLINES if name in result and 0.5 in asked][:3]:
        cells = result[name].sel(quantile=0.5).to_numpy()
        if not len(cells := cells[~np.isnan(cells)]):
            continue
        low, middle, high = quantiles(cells, [0, 0.5, 1])
        span = interval(low, high)
        typical = number(middle, high - low)
        if name.endswith("ratio"):
            span = f"{capped(low)} to {capped(high)}"
            typical = capped(middle)
        units = result[name].attrs.get("units")
        subject = _HEADLINES[name].format(period=period, year=result.attrs.get("event_year"))
        text = (
            f"{subject} varies between cells, from "
            f"{with_units(span, None if units == '1' else units)}; in the median "
            f"cell it is {typical}."
        )
        if name.endswith("ratio") and asked.min() < 0.5 < asked.max():
            lower, upper = (result[name].sel(quantile=end) for end in (asked.min(), asked.max()))
            likelier = counted(int((lower > 1).sum()), "cell")
            rarer = int((upper < 1).sum())
            text += f" By the {100 * np.ptp(asked):.3g}% intervals"
            text += f" it is likelier in {likelier}, and rarer in {rarer:,}."
        sentences.append(text)
    return sentences


def capped(ratio: float) -> str:
    """Write a probability ratio, whose size beyond a thousand no record can tell."""
    return (
        "over 1,000"
        if ratio > 1000
        else "under 0.001"
        if ratio < 0.001
        else f"{float(f'{ratio:.2g}'):g}"
    )
