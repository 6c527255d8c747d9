"""Peaks on their series, and the answer against the threshold."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayesev.api.lookup import find_gev
from bayesev.extremes import sensitivity
from bayesev.extremes.result import GEVFit
from bayesev.plots.style import (
    BAND,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    Canvas,
    legend_below,
    on_canvas,
    quantity_label,
    single,
    stacked,
)
from bayesev.results import tree as trees
from bayesev.utils.arrays import tails


def draw_series(fit: GEVFit) -> Figure:
    """Draw the series, its peaks and the threshold."""
    series = trees.group(fit.tree, "series")
    peaks = fit.about.peaks
    assert peaks is not None
    figure, ax = single(height=3)
    if not series.attrs["listed"]:
        ax.vlines(series["time"], series["lowest"], series["highest"], BAND, lw=0.6, label="series")
    x = series["peak_time"].to_numpy()
    y = series["peak"].to_numpy()
    lesser = fit.short_of_threshold(y - series.get("peak_drift", 0))
    ax.plot(x[~lesser], y[~lesser], label="peaks", **DOTS)
    if lesser.any():
        ax.plot(
            x[lesser],
            y[lesser],
            label="peaks of the other thresholds",
            color="#888888",
            marker=".",
            markersize=3,
            linestyle="",
        )
    label = "threshold with most weight" if fit.averaged else "threshold"
    ax.axhline(peaks.threshold, color=LAPLACE, linewidth=1, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="year", ylabel=quantity_label(fit.about))
    legend_below(figure, ax, 2)
    return figure


@on_canvas
def plot_thresholds(
    idata: xr.DataTree, period: float = 100, ci_prob: float = 0.95, *, ax: Canvas = None
) -> Figure:
    """A return level and xi against the threshold, with each candidate's weight.

    Where the Pareto distribution holds, they stay level and only their intervals grow.

    See Also
    --------
    fit_peaks

    Examples
    --------
    >>> figure = bev.plot_thresholds(bev.fit_peaks(daily))
    """
    return draw_thresholds(find_gev(idata), period, ci_prob)


def draw_thresholds(fit: GEVFit, period: float, ci_prob: float) -> Figure:
    """Draw `plot_thresholds` for a fit."""
    table = sensitivity.by_threshold(fit, period, tails(ci_prob))
    figure, axes = stacked([3, 3, 1.6] if fit.averaged else [3, 3], 0.62)
    x = table["threshold"].to_numpy()
    for ax, key, label in zip(axes, ("level", "xi"), (f"{period:g}-year level", "shape xi")):
        lower, median, upper = table[key].to_numpy().T
        ax.vlines(x, lower, upper, color=POSTERIOR, alpha=0.5, linewidth=2)
        ax.plot(x, median, "o", color=POSTERIOR, markersize=4)
        ax.set_ylabel(label)
    if fit.averaged:
        weights = trees.group(fit.tree, "thresholds")["weight"]
        axes[2].bar(weights["threshold"], weights, np.ptp(x) / 50, color=OTHER)
        axes[2].set_ylabel("weight")
    top = axes[0].secondary_xaxis("top")
    top.set_xticks(x, list(map(str, table["peaks"].values)), fontsize=8)
    top.set_xlabel("number of peaks")
    axes[-1].set_xlabel(f"threshold: {quantity_label(fit.about)}")
    return figure
