"""A record over time, its peaks, and the answer against the threshold."""

import calendar
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesev.analysis import alternatives
from bayesev.analysis.lookup import find_gev
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, tails
from bayesev.core.formatting import counted
from bayesev.data.observations import Observations
from bayesev.gev.cautions import DatedEvents
from bayesev.gev.result import GEVFit
from bayesev.plots.style import (
    BAND,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    Canvas,
    legend_below,
    literal,
    on_canvas,
    quantity_label,
    single,
    stacked,
)

_MOST_LINES = 6


def time_axis(record: Observations) -> tuple[Array, str]:
    """Return each value's place on a horizontal axis, and that axis' label."""
    if record.years is not None:
        return record.years, "year"
    if record.labels is None or record.labels.dtype.kind not in "iufM":
        return np.arange(1, len(record) + 1), "position in the record"
    return record.labels, "block"


@on_canvas
def plot_record(
    idata: xr.DataTree | GEVFit,
    *,
    model: Any = None,
    var_name: str | None = None,
    ax: Canvas = None,
) -> Figure:
    """The record over time: bounds as bars, and each threshold over its own years.

    See Also
    --------
    plot_levels_over_time

    Examples
    --------
    >>> figure = bev.plot_record(idata)
    """
    fit = find_gev(idata, model, var_name)
    if fit.about.peaks and "series" in fit.tree.children:
        return draw_series(fit)
    figure, ax = single(height=3)
    add_record(ax, fit)
    if len(ax.get_legend_handles_labels()[1]) > 1:
        legend_below(figure, ax)
    return figure


def add_record(ax: Axes, fit: GEVFit, axis: tuple[Array, str] | None = None) -> None:
    """Draw exact values, intervals, censored values and perception thresholds on the axes."""
    record = fit.shown_record
    periods = () if axis else fit.about.periods
    x, label = axis or time_axis(record)
    pick = record.direction.pick
    y, lower, upper = (record.shown(each) for each in (record.values, record.lower, record.upper))
    style: dict[str, Any] = DOTS | {"rasterized": len(x) > 2000}
    ax.plot(x[record.exact], y[record.exact], label="record", **style)
    if (between := ~record.exact & np.isfinite(record.upper - record.lower)).any():
        half = np.abs(upper - lower)[between] / 2
        middle = (upper + lower)[between] / 2
        ax.errorbar(
            x[between], middle, half, fmt="none", color=LAPLACE, capsize=2, label="within bounds"
        )
    censored = np.zeros(len(x), bool) | (record.kind == "peaks") | record.is_partial
    for i, (first, last, level) in enumerate(periods):
        ax.hlines(level, first - 0.5, last + 0.5, OTHER, label="" if i else "threshold")
        censored |= (x >= first) & (x <= last) & (upper == level)
    # A value that was recorded and then censored is shown where it was recorded.
    for rows, level, marker, side in (
        (
            record.under & ~censored,
            np.where(record.values < record.upper, y, upper),
            pick("v", "^"),
            pick("under", "over"),
        ),
        (record.upper == np.inf, lower, pick("^", "v"), pick("over", "under")),
    ):
        if rows.any():
            hollow: dict[str, Any] = style | {
                "marker": marker,
                "color": LAPLACE,
                "fillstyle": "none",
                "markersize": 4,
            }
            ax.plot(
                x[rows],
                level[rows],
                label=f"censored: counts only as being {side} a level",
                **hollow,
            )
    dated = {level for _, _, level in periods}
    undated = list(
        zip(record.shown(record.thresholds.whole.levels), record.thresholds.whole.blocks)
    )
    for level, count in undated[:_MOST_LINES]:
        if level not in dated:
            text = f"threshold of {counted(count, 'undated year')}"
            ax.axhline(level, color=OTHER, linestyle=":", label=text)
    if x.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=literal(label), ylabel=quantity_label(record.metadata))


def draw_by_month(fit: GEVFit, events: DatedEvents) -> Figure:
    """Draw each extreme over its month, spread a little so that none hides another."""
    figure, ax = single(height=3)
    spread = 0.5 * (np.arange(len(events.months)) * 0.618 % 1 - 0.5)
    ax.plot(events.months + spread, events.values, **DOTS)
    ax.set_xticks(range(1, 13), calendar.month_abbr[1:])
    ax.set(xlim=(0.5, 12.5), ylabel=quantity_label(fit.about))
    return figure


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
    idata: xr.DataTree | GEVFit, period: float = 100, ci_prob: float = 0.95, *, ax: Canvas = None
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
    fit = find_gev(idata)
    table = alternatives.by_threshold(fit, period, tails(ci_prob))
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
