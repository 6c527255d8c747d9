"""The page of a grid's results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.arrays import quantiles
from bayesev.digits import counted, interval, number
from bayesev.extremes.batch import STATUSES, WITHOUT_RESULTS
from bayesev.plots.maps import maps_of, plot_grid
from bayesev.records.maps import as_table
from bayesev.report.page import Item, Options, Page, Picture, with_units

_HEADLINES = {
    "return_level": "The best estimate of the {:g}-year level",
    "probability_ratio": "The probability ratio of that event",
    "intensity_change": "Its change in intensity",
}


def _ranges(result: xr.Dataset, options: Options) -> list[str]:
    """Over the cells, of what their maps show."""
    periods, found = result["period"].values.tolist(), []
    period = replace(options, periods=periods).main_period
    for name, subject in _HEADLINES.items():
        if name not in result or 0.5 not in result["quantile"]:
            continue
        cells = result[name].sel(period=period, quantile=0.5).to_numpy()
        if len(cells := cells[~np.isnan(cells)]):
            low, middle, high = quantiles(cells, [0, 0.5, 1])
            units = None if name == "probability_ratio" else result[name].attrs.get("units")
            found.append(
                f"{subject.format(period)} runs from {with_units(interval(low, high), units)}; in "
                f"the median cell it is {number(middle, high - low)}."
            )
    return found


def compose(result: xr.Dataset, options: Options) -> Page:
    next(maps_of(result := result.compute(), None, None))
    counts = result["status"].to_series().value_counts().sort_index()
    table = pd.DataFrame(
        {"Meaning": [STATUSES[code].replace("_", " ") for code in counts.index], "Cells": counts}
    )
    fitted = sum(count for code, count in counts.items() if STATUSES[code] not in WITHOUT_RESULTS)
    answer = [
        *_ranges(result, options),
        f"{fitted:,} of {counted(counts.sum(), 'cell')} have results, from up to "
        f"{int(result['n'].max())} {'peaks' if 'years_observed' in result.coords else 'years'} "
        "each.",
    ]
    if at := result.attrs.get("at"):
        versus = result.attrs.get("versus")
        answer.append(
            f"Levels are at {at}."
            + f" Ratios and changes compare that with {versus}." * bool(versus)
        )

    def sections() -> dict[str, list[Item]]:
        caption = (
            "Posterior medians. Blank cells have no result; the arrows stand for all beyond the "
            "scale."
        )
        return {
            "Maps": [Picture(lambda: plot_grid(result), caption)],
            "Statuses": [table.rename_axis("Status")],
        }

    return Page(
        options.title or result.attrs.get("title", "Grid"),
        answer,
        [],
        table,
        {},
        sections,
        as_table(result),
    )
