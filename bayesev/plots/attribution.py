"""An event in two climates."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayesev.extremes import law, risk
from bayesev.extremes.result import GEVFit
from bayesev.plots.gev import period_axis
from bayesev.plots.style import (
    DATA,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    keep_in_view,
    legend_below,
    literal,
    quantity_label,
    single,
)
from bayesev.results import tree as trees
from bayesev.utils.arrays import quantiles, tails

type Climates = Mapping[str, Mapping[str, float]]  # by their names, the present one first
_COLOURS = LAPLACE, POSTERIOR


def draw_against_covariate(fit: GEVFit, climates: Climates, event: float, ci_prob: float) -> Figure:
    """Draw return levels along the covariate in which the climates differ most.

    Any other covariates are as in the first climate.
    """
    record = fit.observations
    now, then = climates.values()
    figure, ax = single()
    name = max(now, key=lambda key: abs(now[key] - then[key]) / record.covariates[key].std())
    covariate = record.covariates[name]
    x = np.linspace(
        min(covariate.min(), now[name], then[name]), max(covariate.max(), now[name], then[name]), 40
    )
    bands = []
    for period, colour in ((100, OTHER), (2, DATA)):
        draws = trees.flat(risk.return_level(fit, period, {**now, name: xr.DataArray(x)}))
        lower, median, upper = quantiles(draws, tails(ci_prob), axis=0)
        ax.plot(x, median, color=colour, linewidth=1, label=f"{period}-year level")
        ax.fill_between(x, lower, upper, color=colour, alpha=0.12, linewidth=0)
        bands.append((lower, median, upper))
    seen = ~record.under & (record.upper < np.inf)
    ax.plot(covariate[seen], record.shown(record.values[seen]), label="record", **DOTS)
    for (label, climate), colour in zip(climates.items(), _COLOURS):
        ax.axvline(climate[name], color=colour, linestyle=":", label=literal(label))
    ax.plot(now[name], event, "D", color=LAPLACE, fillstyle="none", markersize=8, label="the event")
    keep_in_view(ax, x, bands, [*record.shown(record.values[seen]), event], OTHER)
    ax.set(xlabel=literal(name), ylabel=quantity_label(record.metadata))
    legend_below(figure, ax)
    return figure


def draw_two_climates(fit: GEVFit, climates: Climates, event: float, ci_prob: float) -> Figure:
    """Draw each climate's return-level curve, with the event."""
    periods = 1 + np.geomspace(0.1, 1000, 50)
    figure, ax = single()
    x = law.period_variate(periods)
    bands = []
    for (label, climate), colour in zip(climates.items(), _COLOURS):
        draws = trees.flat(risk.return_level(fit, periods, climate))
        lower, median, upper = np.clip(quantiles(draws, tails(ci_prob), axis=0), -1e300, 1e300)
        ax.fill_between(x, lower, upper, color=colour, alpha=0.15, linewidth=0)
        ax.plot(x, median, color=colour, label=literal(label))
        bands.append((lower, median, upper))
    ax.axhline(event, color=DATA, linestyle="--", linewidth=1, label="the event")
    keep_in_view(ax, x, bands, [event], DATA)
    period_axis(ax, periods[-1])
    ax.set_ylabel(quantity_label(fit.observations.metadata))
    legend_below(figure, ax)
    return figure
