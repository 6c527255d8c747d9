"""A GEV fit against its record."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesev.analysis.approximations import laplace_levels
from bayesev.analysis.lookup import find_gev, find_gevs, find_rows
from bayesev.analysis.populations import CombinedFit
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.storage import describe
from bayesev.data.observations import Observations, exactly
from bayesev.gev import law, risk
from bayesev.gev.residuals import moved_between, plotting_positions
from bayesev.gev.result import At, GEVFit
from bayesev.gev.risk import predictive_level
from bayesev.plots.record import add_record, draw_levels, draw_qq, time_axis
from bayesev.plots.style import (
    BAND,
    DATA,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    SEVERAL,
    Canvas,
    add_band,
    keep_in_view,
    legend_below,
    literal,
    log_axis,
    mark_overflow,
    on_canvas,
    quantity_label,
    single,
)

PREDICTIVE_LABEL = "predictive (expected probability)"
_MOST_POINTS = 400
_PREDICTED = 120  # years at which a predictive level is drawn
_CURVE_DRAWS = 2500  # of each chain
_REPLICAS = 4000  # records simulated for a band


def _thin(drawn: Array) -> Array:
    """Return the ranks to show: all of a short record, and of a long one all at its ends."""
    ranks = np.flatnonzero(drawn)
    count = len(ranks)
    if count <= _MOST_POINTS:
        return ranks
    half = np.geomspace(1, count / 2, _MOST_POINTS // 2).astype(int)
    return ranks[np.union1d(half - 1, count - half)]


def _gumbel(probability: Array) -> Array:
    return -np.log(-np.log(probability))


def period_axis(ax: Axes, longest: float, block: str = "year") -> None:
    """Label a horizontal axis of Gumbel variates with return periods."""
    ticks = np.array([1.1, 2, 5, 10, 20, 50, 100, 200, 500, *10.0 ** np.arange(3, 9)])
    ticks = ticks[(ticks <= longest) & ((longest < 5000) | (np.log10(ticks) % 1 == 0))]
    ax.set_xticks(law.period_variate(ticks), [f"{tick:g}" for tick in ticks])
    ax.set(xlabel=f"return period ({literal(block, 16)}s)", axisbelow=True)
    ax.grid(color="#eeeeee")


@on_canvas
def plot_return_levels(
    idata: xr.DataTree,
    at: At = None,
    ci_prob: float = 0.95,
    *,
    model: Any = None,
    var_name: str | None = None,
    ax: Canvas = None,
) -> Figure:
    """Return level against return period, with the record and the approximation's interval.

    A fit with covariates needs `at`, and each value is moved to what it would have been there.
    Flows get a logarithmic axis.

    Examples
    --------
    >>> figure = bev.plot_return_levels(idata)
    """
    return draw_return_levels(find_gev(idata, model, var_name), at, ci_prob)


def _as_if_at(fit: GEVFit, at: At) -> Observations:
    """Return the record with each value as rare at these covariates as it was at its own."""
    if not fit.has_record and (at is not None or fit.about.populations):
        return exactly(np.empty(0), direction=fit.about.direction)
    if not fit.about.covariates:
        return fit.shown_record
    typical = fit.law(at).map(lambda array: float(np.median(array.to_numpy())))
    return moved_between(fit.shown_record, _typical_by_row(fit), typical)


def _typical_by_row(fit: GEVFit) -> law.Law:
    """Return the GEV of each row of the record, at the posterior medians."""
    at = {name: xr.DataArray(values) for name, values in fit.shown_record.covariates.items()}
    return fit.law(at).map(lambda array: np.median(trees.flat(array)[:_REPLICAS], axis=0))


def draw_return_levels(fit: GEVFit, at: At, ci_prob: float, laplace: bool = True) -> Figure:
    """Draw `plot_return_levels` for a fit, with or without the approximation's interval."""
    record = _as_if_at(fit, at)
    probabilities = tails(ci_prob)
    rows, positions, drawn = plotting_positions(record)
    points = record.values[rows]
    periods = 1 + np.geomspace(0.05, 1 / (1 - positions.max(initial=0.999)), 40)
    fit = fit.with_at_most(_CURVE_DRAWS)
    levels = trees.flat(risk.return_level(fit, periods, at))
    band = np.clip(quantiles(levels, probabilities, axis=0), -1e300, 1e300)
    valid = ~fit.short_of_threshold(band[1], at)
    shown = _thin(drawn & ((positions > 0.05) | (record.kind == "blocks")))
    dots = record.shown(points[shown])
    # A curve that ends at the floor has no logarithm there.
    logarithmic = (
        record.metadata.measure.is_flow and dots.min() > 0 and band[1, periods > 1.5].min() > 0
    )
    if logarithmic:
        valid &= band[1] > dots.min() / 2
    figure, ax = single()
    periods = periods[valid]
    band = band[:, valid]
    x = law.period_variate(periods)
    share = f"{100 * ci_prob:g}%"
    ax.fill_between(
        x, band[0], band[2], label=f"{share} interval", color=POSTERIOR, alpha=0.2, linewidth=0
    )
    ax.plot(x, band[1], color=POSTERIOR, label="best estimate")
    to_design_by = predictive_level(fit, periods, at).to_numpy()
    ax.plot(_gumbel(positions[shown]), dots, label="record", **DOTS)
    bounds = np.sort(record.shown(np.array([record.lower, record.upper])[:, rows[shown]]), axis=0)
    ax.vlines(_gumbel(positions[shown]), bounds[0], bounds[1], color=DATA, linewidth=0.8)
    if logarithmic:
        ax.set_yscale("log")
    keep_in_view(
        ax, x, [band], np.r_[dots, bounds[bounds > 0] if logarithmic else bounds.ravel()], POSTERIOR
    )
    ax.plot(x, to_design_by, color=OTHER, linewidth=1.2, scaley=False, label=PREDICTIVE_LABEL)
    if logarithmic:
        log_axis(ax)
    if laplace and len(delta := laplace_levels(fit, list(periods), at).values()) == len(periods):
        ends = np.array([level.approximate(probabilities[::2]) for level in delta])
        lines = ax.plot(x, ends, "--", color=LAPLACE, linewidth=1.2, scaley=False)
        lines[0].set_label(f"Laplace {share} interval")
        top = ax.get_ylim()[1]
        # Where the posterior's band runs off the top, its own arrow is already there.
        curves = np.minimum(ends.T, top) if band[2].max() > top else ends.T
        mark_overflow(ax, x, curves, LAPLACE)
    period_axis(ax, periods[-1], fit.about.block)
    ax.set_ylabel(quantity_label(record.metadata))
    legend_below(figure, ax, 3 if laplace else 2)
    return figure


@on_canvas
def plot_fit_qq(
    idata: xr.DataTree, *, model: Any = None, var_name: str | None = None, ax: Canvas = None
) -> Figure:
    """Plot the record's quantiles against the fit's, with the 95% range of records that it would
    give.

    With covariates, and for any GEV or GPD model of your own, the values are residuals.

    See Also
    --------
    plot_residuals

    Examples
    --------
    >>> figure = bev.plot_fit_qq(idata)
    """
    fits = find_gevs(idata, model, var_name)
    is_one = len(fits) == 1 and fits[0].has_record and fits[0].place.plain
    if is_one or describe(idata).family:
        return draw_fit_qq(find_gev(idata, model, var_name))
    return draw_qq(find_rows(idata, model, var_name))


def _gumbel_residuals(fit: GEVFit) -> Observations:
    """Return the record on the Gumbel scale, at the posterior medians."""
    record = fit.shown_record
    moved = moved_between(record, _typical_by_row(fit), law.Law(0.0, 1.0, 0.0, record.direction))
    return Observations(
        moved.values, moved.lower, moved.upper, kind=record.kind, weights=record.weights
    )


def draw_fit_qq(fit: GEVFit) -> Figure:
    """Draw `plot_fit_qq` for a fit."""
    record = fit.shown_record
    regression = bool(fit.about.covariates)
    if regression:
        record = _gumbel_residuals(fit)
        draws = law.Law(np.zeros((_REPLICAS, 1)), 1.0, 0.0)
    else:
        draws = fit.law().map(lambda array: trees.flat(array)[:_REPLICAS, None])
    rows, positions, drawn = plotting_positions(record)
    points = record.values[rows]
    shown = _thin(drawn)
    x = quantiles(draws.level(_gumbel(positions[shown])), 0.5, axis=0)
    # The value of each rank has a Beta distribution on the probability scale.
    from_top = len(points) - shown
    rng = np.random.default_rng(0)
    size = (len(draws.mu), len(shown))
    from_bottom = (from_top - 0.44) * positions[shown] / (1 - positions[shown]) + 0.44
    if record.kind == "blocks":
        replicas = _gumbel(rng.beta(from_bottom, from_top, size))
    else:  # and among events, a Gamma distribution for the yearly rate
        replicas = _gumbel(positions[shown]) - np.log(
            rng.gamma(from_top, 1, size) / (from_top - 0.44)
        )
    band = quantiles(draws.level(replicas), [0.025, 0.975], axis=0)

    figure, ax = single()
    ax.plot(x, x, color=POSTERIOR, linewidth=1, label="perfect fit")
    ax.plot(x, record.shown(points[shown]), label="record", **DOTS)
    ax.margins(y=0.15)
    ax.set_ylim(ax.get_ylim())
    band = np.clip(band, -1e300, 1e300)
    ax.fill_between(x, band[0], band[1], color=BAND, linewidth=0, zorder=0, label="95% range")
    mark_overflow(ax, x, band, "#777777")
    ax.set_xlabel("Gumbel quantile" if regression else f"{quantity_label(record.metadata)}, fitted")
    ax.set_ylabel(
        "residual on the Gumbel scale"
        if regression
        else f"{quantity_label(record.metadata)}, recorded"
    )
    ax.locator_params(axis="x", nbins=6)
    legend_below(figure, ax)
    return figure


@on_canvas
def plot_levels_over_time(
    idata: xr.DataTree,
    periods: Sequence[float] = (2, 100),
    ci_prob: float = 0.95,
    *,
    against: Any = None,
    model: Any = None,
    var_name: str | None = None,
    ax: Canvas = None,
) -> Figure:
    """Return levels at each block's own covariates, with their intervals and the record.

    It takes any GEV or GPD model of your own too. `against`, `model` and `var_name` are as in
    `plot_residuals`.

    Examples
    --------
    >>> figure = bev.plot_levels_over_time(trend)
    """
    risk.checked_periods(periods)
    if not describe(idata).family:
        return draw_levels(find_rows(idata, model, var_name), periods, ci_prob, against)
    return draw_levels_over_time(find_gev(idata), periods, ci_prob, against)


def draw_levels_over_time(
    fit: GEVFit, periods: Sequence[float], ci_prob: float, against: Any = None
) -> Figure:
    """Draw `plot_levels_over_time` for a fit."""
    if not fit.about.covariates:
        raise InputError("this fit has no covariates, so its levels do not change")
    record = fit.shown_record
    fit = fit.with_at_most(_REPLICAS // 4)
    figure, ax = single()
    if not (
        against is None or (isinstance(against, str) and against in ("year", *record.covariates))
    ):
        raise InputError(
            f"against must be one of the fit's covariates: {listing(record.covariates)}"
        )
    axis = next(((each, k) for k, each in record.covariates.items() if k == against), None)
    x = (axis or time_axis(record))[0]
    bands = []
    order = np.unique(x, return_index=True)[1]
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MOST_POINTS).astype(int))]
    at = {key: xr.DataArray(values[shown]) for key, values in record.covariates.items()}
    for period, color in zip(np.atleast_1d(periods)[::-1], cycle([POSTERIOR, OTHER, LAPLACE])):
        draws = trees.flat(risk.return_level(fit, period, at))[:_REPLICAS]
        band = quantiles(draws, tails(ci_prob), axis=0)
        label = f"{period:g}-year level, {100 * ci_prob:g}% interval"
        bands.append(add_band(ax, x[shown], band, color, label))
        if period == np.max(periods):
            few = np.unique(np.linspace(0, len(shown) - 1, _PREDICTED).astype(int))
            levels = predictive_level(fit, period, {key: each[few] for key, each in at.items()})
            ax.plot(
                x[shown][few], levels, "--", color=color, linewidth=1, label="its predictive level"
            )
    add_record(ax, fit, axis)
    known = np.r_[record.values, record.upper[record.upper < np.inf], record.lower[~record.under]]
    keep_in_view(ax, x[shown], bands, record.shown(known), POSTERIOR)
    legend_below(figure, ax)
    return figure


def draw_populations(fit: CombinedFit, at: At, ci_prob: float) -> Figure:
    figure = draw_return_levels(fit, at, ci_prob, laplace=False)
    (ax,) = figure.axes
    periods = 1 + np.geomspace(0.05, 1000, 40)
    for (name, member), part, colour in zip(
        fit.members.items(), fit.law(at).parts, cycle(SEVERAL[2:])
    ):
        medians = np.median(trees.flat(risk.levels_of(part, periods)), axis=0)
        medians[member.short_of_threshold(medians)] = np.nan
        style: dict[str, Any] = {"color": colour, "label": f"{literal(name, 24)} alone"}
        ax.plot(law.period_variate(periods), medians, "--", scalex=False, scaley=False, **style)
    figure.legends.clear()
    legend_below(figure, ax)
    return figure
