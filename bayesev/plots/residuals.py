"""Any GEV or GPD model against its own values, one by one."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv

from bayesev.analysis.lookup import find_rows
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError
from bayesev.gev.residuals import Rows
from bayesev.plots.style import (
    BAND,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    Canvas,
    add_band,
    keep_in_view,
    legend_below,
    literal,
    on_canvas,
    panels,
    single,
)


@on_canvas
def plot_residuals(
    idata: xr.DataTree,
    against: Any = None,
    *,
    model: Any = None,
    var_name: str | None = None,
    ax: Canvas = None,
) -> Figure:
    """Any GEV or GPD model's residuals: their QQ plot, their ECDF, and their mean by a covariate.

    A residual is a value's probability under the model. The last two panels have bands that a right
    model stays within, all along, 95% of the time. They take the values as independent.

    Parameters
    ----------
    against : str or array-like, optional
        A coordinate, a `pm.Data` or a column of Bambi's data; or a number for each observed value.
        The default is any year or time, and else the first of those.
    model, var_name
        For draws that `bayesev.sample` did not make, and to pick one of several variables.

    Examples
    --------
    >>> figure = bev.plot_residuals(trend)
    """
    return draw_residuals(find_rows(idata, model, var_name), against)


def draw_residuals(rows: Rows, against: Any = None) -> Figure:
    name, x = rows.axis(against)
    figure, (left, middle, right) = panels(3, size=(3.0, 2.9))
    add_qq(left, rows)
    band = rows.distribution()
    ends = np.r_[0, band.x, 1]
    middle.fill_between(ends, *np.outer([-1, 1], np.pad(band.reach, 1)), color=BAND, linewidth=0)
    middle.plot(ends, np.pad(band.values, 1), color=POSTERIOR)
    middle.set(xlabel="probability", ylabel="ECDF less the uniform one", title=_title(band.p_value))
    band = rows.along(x)
    style: dict[str, Any] = DOTS | {"alpha": 0.25, "markersize": 2, "rasterized": len(x) > 2000}
    right.fill_between(band.x, -band.reach, band.reach, color=BAND, linewidth=0, label="95% band")
    right.plot(x, rows.scores.mean(axis=0), label="residual", **style)
    right.plot(
        band.x, band.values, "o-", color=POSTERIOR, markersize=3, label="what the band judges"
    )
    reach = min(4 * max(band.reach.max(), np.abs(band.values).max() / 2), 3.5)
    right.set(
        xlabel=literal(name),
        ylabel="normal score",
        title=_title(band.p_value),
        ylim=(-reach, reach),
    )
    right.locator_params(nbins=5)
    legend_below(figure, right)
    return figure


def _title(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def add_qq(ax: Axes, rows: Rows) -> None:
    """Draw the ordered residuals on the model's own standard scale, with a pointwise 95% range."""

    def scale(p: Array) -> Array:
        p = np.clip(p, 1e-9, 1 - 1e-9)
        return -np.log1p(-p) if rows.is_gpd else -np.log(-np.log(p))

    ordered = np.median(np.sort(rows.draws("probability"), axis=1), axis=0)
    count = len(ordered)
    half = np.geomspace(1, (count + 1) / 2, 200).astype(int)
    ranks = np.union1d(half, count + 1 - half)
    lower, x, upper = (scale(betaincinv(ranks, count + 1 - ranks, p)) for p in tails(0.95))
    ax.fill_between(x, lower, upper, color=BAND, linewidth=0, label="95% range")
    ax.plot(x, x, color=POSTERIOR, linewidth=1, label="perfect fit")
    ax.plot(x, scale(ordered[ranks - 1]), label="record", **DOTS)
    ax.set(xlabel=f"{'exponential' if rows.is_gpd else 'Gumbel'} quantile", ylabel="residual")


def draw_qq(rows: Rows) -> Figure:
    figure, ax = single()
    add_qq(ax, rows)
    legend_below(figure, ax)
    return figure


def draw_levels(
    rows: Rows, periods: Sequence[float], ci_prob: float, against: Any = None
) -> Figure:
    """Draw each row's levels: as a band if the covariate fixes them, and else as a line a site."""
    if not rows.varies:
        raise InputError("all the values have one distribution, so its levels do not change")
    name, x = rows.axis(against)
    y = rows.data["y"].to_numpy()
    bands = []
    figure, ax = single()
    order = np.argsort(x, kind="stable")
    for period, colour in zip(np.atleast_1d(periods)[::-1], cycle([POSTERIOR, OTHER, LAPLACE])):
        band = quantiles(rows.levels(period), tails(ci_prob), axis=0)[:, order]
        label = f"level of 1 in {period:g} peaks" if rows.is_gpd else f"{period:g}-year level"
        if pd.Series(band[1]).groupby(x[order]).nunique().max() == 1:
            add_band(ax, x[order], band, colour, f"{label}, {100 * ci_prob:g}% interval")
        else:
            band = band[[1, 1, 1]]
            lines = pd.Series(band[1], x[order]).groupby(_series_of(rows, x)[order])
            for i, (_, line) in enumerate(lines):
                style = "-" if line.index.is_unique and len(line) > 1 else "_"
                ax.plot(line, style, color=colour, linewidth=0.8, label="" if i else label)
        bands.append(band)
    style_of_dots: dict[str, Any] = DOTS | {
        "rasterized": len(x) > 2000,
        "alpha": min(1, 15 / len(x) ** 0.5),
    }
    ax.plot(x, y, label="record", **style_of_dots)
    keep_in_view(ax, x[order], bands, y, POSTERIOR)
    ax.set(xlabel=literal(name), ylabel=literal(rows.data.attrs["variable"]))
    legend_below(figure, ax)
    return figure


def _series_of(rows: Rows, x: Array) -> Array:
    """Return the coarsest covariate, such as the site, within which each x comes once."""
    columns = [
        c for c in rows.covariates.values() if not pd.MultiIndex.from_arrays([c, x]).has_duplicates
    ]
    coarse = [column for column in columns if len(np.unique(column)) <= len(x) / 2]
    return min(coarse, key=lambda column: len(np.unique(column)), default=np.zeros(len(x)))
