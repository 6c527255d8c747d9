"""A record, and any GEV or GPD model against its own values."""

import calendar
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv

from bayesev.analysis import alternatives
from bayesev.analysis.lookup import find_gev, find_rows
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted
from bayesev.data.observations import Observations
from bayesev.gev.cautions import DatedEvents
from bayesev.gev.residuals import Rows
from bayesev.gev.result import GEVFit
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
    """Plot the record over time: bounds as bars, and each threshold over its own years.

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
    """Draw a return level and xi against the threshold, with each candidate's weight.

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
    """Draw the residuals' QQ plot, their ECDF, and their mean along a covariate."""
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
