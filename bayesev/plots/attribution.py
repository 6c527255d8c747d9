"""An event in two climates, from one source or from several."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesev.analysis.synthesis import COMBINED, ENDS, require_synthesis
from bayesev.core import tree as trees
from bayesev.core.arrays import quantiles, tails
from bayesev.data.scenario import Climate
from bayesev.gev import law, risk
from bayesev.gev.result import GEVFit
from bayesev.plots.gev import period_axis
from bayesev.plots.style import (
    DATA,
    DOTS,
    LAPLACE,
    OTHER,
    POSTERIOR,
    WIDTH,
    Canvas,
    add_band,
    keep_in_view,
    legend_below,
    literal,
    on_canvas,
    panels,
    quantity_label,
    single,
)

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
        draws = trees.flat(risk.return_level(fit, period, Climate(now, **{name: xr.DataArray(x)})))
        band = quantiles(draws, tails(ci_prob), axis=0)
        bands.append(add_band(ax, x, band, colour, f"{period}-year level", linewidth=1))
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
        bands.append(add_band(ax, x, quantiles(draws, tails(ci_prob), 0), colour, literal(label)))
    ax.axhline(event, color=DATA, linestyle="--", linewidth=1, label="the event")
    keep_in_view(ax, x, bands, [event], DATA)
    period_axis(ax, periods[-1])
    ax.set_ylabel(quantity_label(fit.observations.metadata))
    legend_below(figure, ax)
    return figure


_WIDEST_RATIO = 1e6


@on_canvas
def plot_synthesis(table: pd.DataFrame, *, ax: Canvas = None) -> Figure:
    """Draw a forest plot of `synthesize`'s result: each source's estimate and interval, and the
    whole's.

    An arrowhead marks a ratio that runs off the axis.

    Examples
    --------
    >>> table = bev.synthesize({"gauge": trend}, {"model": trend}, year=1987, change=-50)
    >>> figure = bev.plot_synthesis(table)
    """
    require_synthesis(table)
    observed = [*(name for name in table.attrs["observed"] if name in table.index), COMBINED[0]]
    models = [name for name in table.index if name not in (*observed, *COMBINED)] + [COMBINED[1]]
    colours = dict.fromkeys(observed, POSTERIOR) | dict.fromkeys(models, LAPLACE)
    table = table.reindex(list(colours := colours | {COMBINED[2]: OTHER, COMBINED[3]: DATA}))
    figure, (left, right) = panels(2, size=(WIDTH / 2, 0.21 * len(table) + 0.7))
    units = table.attrs["about"]["units"]
    key = "intensity_change"
    if "percent_change" in table:
        units = "%"
        key = "percent_change"
    _forest(left, table[[key + end for end in ENDS]], list(colours.values()), 0)
    left.set_xlabel("change in intensity" + (f" ({literal(units, 16)})" if units else ""))
    right.set(xscale="log", xlabel="probability ratio")
    ratios = table[["probability_ratio" + end for end in ENDS]]
    _forest(right, ratios.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO), list(colours.values()), 1)
    for edge, marker in ((1 / _WIDEST_RATIO, "<"), (_WIDEST_RATIO, ">")):
        beyond = ratios.max(axis=1) >= edge if edge > 1 else ratios.min(axis=1) <= edge
        rows = np.flatnonzero(beyond)
        own = np.array(list(colours.values()))[rows]
        right.scatter([edge] * len(rows), rows, 40, own, marker=marker, zorder=4)
    left.set_yticks(range(len(table)), [literal(name, 24) for name in table.index], fontsize=8)
    for label, name in zip(left.get_yticklabels(), table.index):
        label.set_fontweight("bold" if name in COMBINED else "normal")
    right.set_yticks([])
    return figure


def _forest(ax: Axes, ends: pd.DataFrame, colours: list[str], no_change: float) -> None:
    rows = np.arange(len(ends))
    estimates, lower, upper = ends.to_numpy().T
    ax.axvline(no_change, color="#999999", linewidth=0.8)
    ax.hlines(rows, lower, upper, colours, linewidths=np.where(ends.index.isin(COMBINED), 4.5, 1.5))
    ax.scatter(estimates, rows, 22, "white", edgecolors=colours, zorder=3)
    for row in rows[np.isnan(estimates)]:
        place = ax.get_yaxis_transform()
        ax.text(0.55, row, "no answer", transform=place, ha="center", va="center", fontsize=8)
    ax.set_ylim(len(ends) - 0.4, -0.6)
