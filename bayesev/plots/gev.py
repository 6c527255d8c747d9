"""A GEV fit against its record."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesev.arrays import Array, quantiles, tails
from bayesev.errors import InputError
from bayesev.extremes import law, risk
from bayesev.extremes.delta import laplace_levels
from bayesev.extremes.observations import Observations
from bayesev.extremes.positions import plotting_positions
from bayesev.extremes.result import At, GEVFit
from bayesev.lookup import find_gev
from bayesev.plots.peaks import draw_series
from bayesev.plots.style import (
    BAND,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    legend_below,
    quantity_label,
    single,
)
from bayesev.results import tree as trees

_MOST_POINTS = 400
_REPLICAS = 4000  # records simulated for a band


def _thin(drawn: Array) -> Array:
    """Ranks to show: all of a short record, and of a long one all at its ends."""
    if (count := len(ranks := np.flatnonzero(drawn))) <= _MOST_POINTS:
        return ranks
    half = np.geomspace(1, count / 2, _MOST_POINTS // 2).astype(int)
    return ranks[np.union1d(half - 1, count - half)]


def _time(record: Observations) -> tuple[Array, str]:
    if record.labels is None or record.labels.dtype.kind not in "iufM":
        if record.years is not None:
            return record.years, "year"
        return np.arange(1, len(record.values) + 1), "position in the record"
    return record.labels, "block" if record.years is None else "year"


def _gumbel(probability: Array) -> Array:
    return -np.log(-np.log(probability))


def period_axis(ax: Axes, longest: float) -> None:
    ticks = np.array([1.1, 2, 5, 10, 20, 50, 100, 200, 500, *10.0 ** np.arange(3, 9)])
    ticks = ticks[(ticks <= longest) & ((longest < 5000) | (np.log10(ticks) % 1 == 0))]
    ax.set_xticks(law.period_variate(ticks), [f"{tick:g}" for tick in ticks])
    ax.set(xlabel="return period (years)", axisbelow=True)
    ax.grid(color="#eeeeee")


def plot_return_levels(
    idata: xr.DataTree,
    at: At = None,
    ci_prob: float = 0.95,
    *,
    model: Any = None,
    var_name: str | None = None,
) -> Figure:
    """Return level against return period, with the record and the approximation's interval.

    A fit with covariates needs `at`, and is shown without the record.

    Examples
    --------
    >>> figure = bev.plot_return_levels(idata)
    """
    return draw_return_levels(find_gev(idata, model, var_name), at, ci_prob)


def draw_return_levels(fit: GEVFit, at: At, ci_prob: float) -> Figure:
    record, probabilities = fit.shown_record, tails(ci_prob)
    points, positions, drawn = plotting_positions(record)
    periods = 1 + np.geomspace(0.02, max(1000, 1 / (1 - positions[-1])), 60)
    levels = trees.flat(risk.return_level(fit, periods, at))
    valid = ~fit.short_of_threshold(np.median(levels, axis=0))
    periods, levels = periods[valid], levels[:, valid]
    lower, median, upper = np.clip(quantiles(levels, probabilities, axis=0), -1e300, 1e300)
    figure, ax = single()
    x, share = law.period_variate(periods), f"{100 * ci_prob:g}%"
    ax.fill_between(
        x, lower, upper, label=f"{share} interval", color=POSTERIOR, alpha=0.2, linewidth=0
    )
    ax.plot(x, median, color=POSTERIOR, label="posterior median")
    if len(delta := laplace_levels(fit, list(periods), at).values()) == len(periods):
        ends = [level.approximate(probabilities[::2]) for level in delta]
        ax.plot(x, ends, "--", color=LAPLACE, linewidth=1.2)[0].set_label(
            f"Laplace {share} interval"
        )
    shown_points = np.empty(0) if fit.about.covariates else record.shown(points)
    if len(shown_points):
        shown = _thin(drawn & ((positions > 0.02) | (record.kind == "blocks")))
        shown_points = record.shown(points[shown])
        ax.plot(_gumbel(positions[shown]), record.shown(points[shown]), label="record", **DOTS)
    # The far end of a wide interval would flatten the record into a line.
    seen = np.r_[shown_points, median[(periods >= 1.1) & (periods <= 200)]]
    low = np.clip(lower[periods >= 1.5].min(), seen.min() - np.ptp(seen), seen.min())
    high = np.clip(upper[periods >= 1.5].max(), seen.max(), seen.max() + np.ptp(seen))
    ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    period_axis(ax, periods[-1])
    ax.set_ylabel(quantity_label(record))
    legend_below(figure, ax, 4)
    return figure


def plot_fit_qq(idata: xr.DataTree, *, model: Any = None, var_name: str | None = None) -> Figure:
    """The record's quantiles against the fit's, with the 95% range of records that it would give.

    With covariates the values are residuals on the Gumbel scale, at the posterior medians.

    Examples
    --------
    >>> figure = bev.plot_fit_qq(idata)
    """
    return draw_fit_qq(find_gev(idata, model, var_name))


def _gumbel_residuals(fit: GEVFit) -> Observations:
    """At the posterior medians."""
    record = fit.shown_record
    at = {name: xr.DataArray(values) for name, values in record.covariates.items()}
    typical = fit.law(at).map(lambda array: np.median(trees.flat(array)[:_REPLICAS], axis=0))
    given = np.array([record.values, record.lower, record.upper])
    own = np.array([typical.variate(record.shown(y)) for y in given]).clip(-5, 50)
    values, lower, upper = np.where(np.isinf(given), given, own)
    return Observations(values, lower, upper, weights=record.weights)


def draw_fit_qq(fit: GEVFit) -> Figure:
    record, regression = fit.shown_record, bool(fit.about.covariates)
    if regression:
        record, draws = _gumbel_residuals(fit), law.Law(np.zeros((_REPLICAS, 1)), 1.0, 0.0)
    else:
        draws = fit.law().map(lambda array: trees.flat(array)[:_REPLICAS, None])
    points, positions, drawn = plotting_positions(record)
    shown = _thin(drawn)
    x = quantiles(draws.level(_gumbel(positions[shown])), 0.5, axis=0)
    # The value of each rank has a Beta law on the probability scale.
    from_top = len(points) - shown
    rng, size = np.random.default_rng(0), (len(draws.mu), len(shown))
    from_bottom = (from_top - 0.44) * positions[shown] / (1 - positions[shown]) + 0.44
    if record.weights is None:
        replicas = _gumbel(rng.beta(from_bottom, from_top, size))
    else:  # and among events, a Gamma law for the yearly rate
        replicas = _gumbel(positions[shown]) - np.log(
            rng.gamma(from_top, 1, size) / (from_top - 0.44)
        )
    band = quantiles(draws.level(replicas), [0.025, 0.975], axis=0)

    figure, ax = single(6.2, 3.8)
    ax.plot(x, x, color=POSTERIOR, linewidth=1, label="perfect fit")
    ax.plot(x, record.shown(points[shown]), label="record", **DOTS)
    ax.margins(y=0.15)
    ax.set_ylim(ax.get_ylim())
    band = np.clip(band, -1e300, 1e300)
    ax.fill_between(x, band[0], band[1], color=BAND, linewidth=0, zorder=0, label="95% range")
    ax.set_xlabel("Gumbel quantile" if regression else f"{quantity_label(record)}, fitted")
    ax.set_ylabel(
        "residual on the Gumbel scale" if regression else f"{quantity_label(record)}, recorded"
    )
    ax.locator_params(axis="x", nbins=6)
    legend_below(figure, ax)
    return figure


def plot_record(idata: xr.DataTree, *, model: Any = None, var_name: str | None = None) -> Figure:
    """The record over time, with the levels at which it was censored.

    Examples
    --------
    >>> figure = bev.plot_record(idata)
    """
    return draw_record(find_gev(idata, model, var_name))


def draw_record(fit: GEVFit) -> Figure:
    if "series" in fit.tree.children:
        return draw_series(fit)
    record = fit.observations
    x, label = _time(record)
    y, exact = record.shown(record.values), record.exact
    figure, ax = single(7.5, 2.6)
    dots: Any = DOTS | {"rasterized": len(x) > 2000}
    ax.plot(x[exact], y[exact], label="exact", **dots)
    if not exact.all():
        ax.plot(
            x[~exact],
            y[~exact],
            label="within bounds",
            fillstyle="none",
            **dots | {"color": LAPLACE},
        )
    between = ~exact & np.isfinite(record.upper - record.lower)
    ends = record.shown(np.array([record.lower, record.upper])[:, between])
    ax.vlines(x[between], ends[0], ends[1], color=LAPLACE)
    levels = np.unique(np.r_[record.upper[record.under], record.watched.levels])[:12]
    for i, level in enumerate(record.shown(levels)):
        ax.axhline(level, color=LAPLACE, linestyle=":", label=None if i else "threshold")
    if len(levels) or not exact.all():
        legend_below(figure, ax)
    if x.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=label, ylabel=quantity_label(record))
    return figure


def plot_levels_over_time(
    idata: xr.DataTree, periods: Sequence[float] = (2, 100), ci_prob: float = 0.95
) -> Figure:
    """Return levels at each block's own covariates, with their intervals and the record.

    Examples
    --------
    >>> figure = bev.plot_levels_over_time(trend)
    """
    return draw_levels_over_time(find_gev(idata), periods, ci_prob)


def draw_levels_over_time(fit: GEVFit, periods: Sequence[float], ci_prob: float) -> Figure:
    if not fit.about.covariates:
        raise InputError("this fit has no covariates, so its levels do not change")
    record, (figure, ax) = fit.shown_record, single()
    x, label = _time(record)
    shown = np.argsort(x)[np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).astype(int))]
    at = {name: xr.DataArray(values[shown]) for name, values in record.covariates.items()}
    for period, color in zip(np.atleast_1d(periods)[::-1], cycle([POSTERIOR, OTHER, LAPLACE])):
        draws = trees.flat(risk.return_level(fit, period, at))
        lower, median, upper = quantiles(draws, tails(ci_prob), axis=0)
        ax.fill_between(x[shown], lower, upper, color=color, alpha=0.2, linewidth=0)
        ax.plot(
            x[shown],
            median,
            color=color,
            label=f"{period:g}-year level, {100 * ci_prob:g}% interval",
        )
    seen = record.informative
    ax.plot(x[seen], record.shown(record.values[seen]), label="record", **DOTS)
    ax.set(xlabel=label, ylabel=quantity_label(record))
    legend_below(figure, ax)
    return figure
