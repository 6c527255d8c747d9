"""One gauge's intensity-duration-frequency (IDF) curves."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure

from bayesev.api.lookup import find_gev
from bayesev.api.regions import predict_sites
from bayesev.extremes import risk
from bayesev.extremes.predictive.levels import predictive_level
from bayesev.extremes.region.prediction import can_predict
from bayesev.extremes.result import At, GEVFit
from bayesev.plots.style import Canvas, legend_below, literal, log_axis, on_canvas, single
from bayesev.results import tree as trees
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.errors import InputError

_POINTS, _DRAWS = 30, 1000  # along a curve, and in each chain


@on_canvas
def plot_durations(
    idata: xr.DataTree,
    periods: Sequence[float] = (2, 10, 100),
    ci_prob: float = 0.95,
    *,
    at: At = None,
    intensity: bool = False,
    ax: Canvas = None,
) -> Figure:
    """Intensity-duration-frequency (IDF) curves with their intervals, as depths or intensities.

    With a covariate they hold at `at`, and by default in the last year.

    See Also
    --------
    fit_durations

    Examples
    --------
    >>> depths = bev.fit_durations(daily[:"2009"], random_seed=1)
    >>> figure = bev.plot_durations(depths, intensity=True)
    """
    return draw_durations(find_gev(idata), periods, ci_prob, at, intensity)


def draw_durations(
    fit: GEVFit, periods: Sequence[float], ci_prob: float, at: At, intensity: bool
) -> Figure:
    """Draw `plot_durations` for a fit."""
    if not fit.is_of_places or fit.varies_over != ["duration"]:
        raise InputError("this needs the result of fit_durations")
    figure, ax = single()
    marked, climate = fit.draws(fit.place.xi)["hours"], fit.latest(at)
    curve = _filled_in(fit, marked.values) if can_predict(fit) else fit
    periods = sorted(np.atleast_1d(periods))
    for period, color in zip(periods, colormaps["viridis"](np.linspace(0.75, 0, len(periods)))):
        levels = risk.return_level(curve, period, climate).sortby("hours")
        hours = levels["hours"].values
        band = quantiles(trees.flat(levels), tails(ci_prob), axis=0) / (hours if intensity else 1)
        ax.fill_between(hours, band[0], band[2], color=color, alpha=0.18, linewidth=0)
        if period == periods[-1]:
            depths = predictive_level(curve, period, climate).sortby("hours")
            label = f"{period:g} years, predictive"
            ax.plot(hours, depths / (hours if intensity else 1), "--", color=color, label=label)
        dots = np.isclose(hours[:, None], marked).any(axis=1)
        ax.plot(hours, band[1], "o-", color=color, label=f"{period:g} years", ms=3, markevery=dots)
    units = literal(fit.about.units or "", 16)
    label = f"intensity ({units}/h)" if intensity else f"depth ({units})"
    label = label if units else "intensity, per hour" if intensity else "depth"
    ax.set(xscale="log", xlabel="duration", ylabel=label)
    ax.set_xticks([], minor=True)
    ax.set_xticks(marked, marked["duration"].values, rotation=45 if marked.size > 7 else 0)
    log_axis(ax)
    legend_below(figure, ax, 4)
    return figure


def _filled_in(fit: GEVFit, hours: np.ndarray) -> GEVFit:
    """Return the GEV at the fitted durations and at many between them."""
    seconds = 3600 * np.r_[hours, np.geomspace(hours.min(), hours.max(), _POINTS)]
    durations = [f"{each}s" for each in np.unique(seconds.round().astype(int))]
    return find_gev(predict_sites(fit.tree, durations, draws=_DRAWS, random_seed=0))
