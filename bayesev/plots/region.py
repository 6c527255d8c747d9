"""A region's shapes and map, and one gauge's intensity-duration-frequency (IDF) curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure

from bayesev.api.lookup import find_gev
from bayesev.extremes import risk
from bayesev.extremes.region import summary
from bayesev.extremes.result import GEVFit
from bayesev.plots.style import (
    LAPLACE,
    POSTERIOR,
    WIDTH,
    legend_below,
    literal,
    log_axis,
    panels,
    quantity_label,
    single,
)
from bayesev.results import tree as trees
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.errors import InputError

_MOST_NAMED = 40


def plot_shapes(idata: xr.DataTree, ci_prob: float = 0.95) -> Figure:
    """Each site's or duration's xi, before and after pooling.

    Examples
    --------
    >>> figure = bev.plot_shapes(bev.fit_gev_region(stations))
    """
    return draw_shapes(summary.table(find_gev(idata), 100, ci_prob))


def draw_shapes(table: pd.DataFrame) -> Figure:
    """Draw `plot_shapes` from a region's summary table."""
    rows = table.dropna(subset="xi_pooled")
    dim = table.index.name
    rows = rows if dim == "duration" else rows.sort_values("xi_alone")
    figure, ax = single()
    x = np.arange(len(rows))
    few = len(rows) <= _MOST_NAMED
    for kind, color, shift in (("alone", "#999999", -0.15), ("pooled", POSTERIOR, 0.15)):
        lower, median, upper = (rows[f"xi_{kind}{end}"] for end in summary.ENDS)
        ax.vlines(x + shift, lower, upper, color, alpha=0.7 if few else 0.3, lw=1.5 if few else 0.8)
        ax.plot(x + shift, median, "o", color=color, markersize=4 if few else 1.5, label=kind)
    if few:
        names = [literal(name, 14) for name in rows.index]
        ax.set_xticks(x, names, rotation=90 if len(rows) > 8 else 0, fontsize=8)
    ax.set(xlabel=dim if few else "sites, in order of their own shape", ylabel="shape xi")
    legend_below(figure, ax)
    return figure


def draw_map(table: pd.DataFrame, period: float, apart: list[str], units: str | None) -> Figure:
    """Map the pooled level and xi, with rings around the sites in `apart`."""
    rows = table.dropna(subset=["xi_pooled", "lon", "lat"])
    figure, axes = panels(2, 1, (WIDTH, 3.4))
    level = f"{period:g}-year level" + (f" ({literal(units)})" if units else "")
    for ax, key, title in zip(axes, (f"level_{period:.10g}", "xi"), (level, "shape xi")):
        size = np.clip(8000 / len(rows), 10, 70)
        dots = ax.scatter(rows["lon"], rows["lat"], size, rows[f"{key}_pooled"], linewidths=0)
        odd = rows[rows.index.isin(apart)]
        ax.scatter(odd["lon"], odd["lat"], 3 * size, facecolors="none", edgecolors=LAPLACE)
        figure.colorbar(dots, ax=ax, label=title)
        degrees = rows["lat"].abs().max() < 90 and rows["lon"].abs().max() <= 360
        ax.set_aspect(1 / np.cos(np.radians(rows["lat"].mean())) if degrees else 1, "datalim")
        ax.set(xlabel="longitude" if degrees else "x", ylabel="latitude" if degrees else "y")
    return figure


def plot_durations(
    idata: xr.DataTree, periods: Sequence[float] = (2, 10, 100), ci_prob: float = 0.95
) -> Figure:
    """Intensity-duration-frequency (IDF) curves, as depths, with their intervals.

    See Also
    --------
    fit_durations

    Examples
    --------
    >>> figure = bev.plot_durations(bev.fit_durations(daily[:"2009"]))
    """
    return draw_durations(find_gev(idata), periods, ci_prob)


def draw_durations(fit: GEVFit, periods: Sequence[float], ci_prob: float) -> Figure:
    """Draw `plot_durations` for a fit."""
    if summary.require_region(fit).dim != "duration":
        raise InputError("this needs the result of fit_durations")
    figure, ax = single()
    periods = sorted(np.atleast_1d(periods))
    for period, color in zip(periods, colormaps["viridis"](np.linspace(0.75, 0, len(periods)))):
        levels = risk.return_level(fit, period).sortby("hours")
        lower, median, upper = quantiles(trees.flat(levels), tails(ci_prob), axis=0)
        ax.fill_between(levels["hours"], lower, upper, color=color, alpha=0.18, linewidth=0)
        ax.plot(levels["hours"], median, "o-", color=color, markersize=3, label=f"{period:g} years")
    ax.set(xscale="log", xlabel="duration", ylabel=quantity_label(fit.about))
    ax.set_xticks([], minor=True)
    rotation = 45 if len(median) > 7 else 0
    ax.set_xticks(levels["hours"], levels["duration"].values, rotation=rotation)
    log_axis(ax)
    legend_below(figure, ax, 4)
    return figure
