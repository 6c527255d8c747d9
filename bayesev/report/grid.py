"""The page of a grid's results."""

import pandas as pd
import xarray as xr

from bayesev.digits import counted
from bayesev.extremes.batch import STATUSES, WITHOUT_RESULTS
from bayesev.plots.maps import maps_of, plot_grid
from bayesev.records.maps import as_table
from bayesev.report.page import Item, Options, Page, Picture


def compose(result: xr.Dataset, options: Options) -> Page:
    next(maps_of(result := result.compute(), None, None))
    counts = result["status"].to_series().value_counts().sort_index()
    table = pd.DataFrame(
        {"Meaning": [STATUSES[code].replace("_", " ") for code in counts.index], "Cells": counts}
    )
    fitted = sum(count for code, count in counts.items() if STATUSES[code] not in WITHOUT_RESULTS)
    answer = [
        f"{fitted:,} of {counted(counts.sum(), 'cell')} have results, from up to "
        f"{int(result['n'].max())} {'peaks' if 'years_observed' in result.coords else 'years'} "
        f"each."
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
