"""An event in two climates."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayesev.arrays import quantiles, tails
from bayesev.extremes import law, risk
from bayesev.extremes.result import GEVFit
from bayesev.plots.gev import DOTS, period_axis, quantity_label
from bayesev.plots.style import DATA, LAPLACE, OTHER, POSTERIOR, legend_below, literal, single
from bayesev.results import tree as trees

type Climates = Mapping[str, Mapping[str, float]]  # by their names, the present one first
_COLOURS = LAPLACE, POSTERIOR


def draw_against_covariate(fit: GEVFit, climates: Climates, event: float, ci_prob: float) -> Figure:
    """Along the covariate in which the climates differ most. Any others are as in the first."""
    record, (now, then), (figure, ax) = fit.observations, climates.values(), single()
    name = max(now, key=lambda key: abs(now[key] - then[key]) / record.covariates[key].std())
    own = record.covariates[name]
    x = np.linspace(
        min(own.min(), now[name], then[name]), max(own.max(), now[name], then[name]), 40
    )
    for period, colour in ((100, OTHER), (2, DATA)):
        draws = trees.flat(risk.return_level(fit, period, {**now, name: xr.DataArray(x)}))
        lower, median, upper = quantiles(draws, tails(ci_prob), axis=0)
        ax.plot(x, median, color=colour, linewidth=1, label=f"{period}-year level")
        ax.fill_between(
            x,
            lower,
            np.minimum(upper, 3 * median - 2 * lower),
            color=colour,
            alpha=0.12,
            linewidth=0,
        )
    seen = ~record.under & (record.upper < np.inf)
    ax.plot(own[seen], record.shown(record.values[seen]), label="record", **DOTS)
    for (label, climate), colour in zip(climates.items(), _COLOURS):
        ax.axvline(climate[name], color=colour, linestyle=":", label=literal(label))
    ax.plot(now[name], event, "D", color=LAPLACE, fillstyle="none", markersize=8, label="the event")
    ax.set(xlabel=literal(name), ylabel=quantity_label(record))
    legend_below(figure, ax)
    return figure


def draw_two_climates(fit: GEVFit, climates: Climates, event: float, ci_prob: float) -> Figure:
    periods, (figure, ax) = 1 + np.geomspace(0.1, 1000, 50), single()
    x, seen = law.period_variate(periods), [event]
    for (label, climate), colour in zip(climates.items(), _COLOURS):
        draws = trees.flat(risk.return_level(fit, periods, climate))
        lower, median, upper = np.clip(quantiles(draws, tails(ci_prob), axis=0), -1e300, 1e300)
        ax.fill_between(x, lower, upper, color=colour, alpha=0.15, linewidth=0)
        ax.plot(x, median, color=colour, label=literal(label))
        seen += [median[0], median[-1]]
    ax.axhline(event, color=DATA, linestyle="--", linewidth=1, label="the event")
    low, high = ax.dataLim.intervaly
    ax.set_ylim(max(low, min(seen) - np.ptp(seen) / 2), min(high, max(seen) + np.ptp(seen) / 2))
    period_axis(ax, periods[-1])
    ax.set_ylabel(quantity_label(fit.observations))
    legend_below(figure, ax)
    return figure
