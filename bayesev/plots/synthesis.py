"""The forest plot of an attribution from several sources."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesev.extremes.synthesis.study import COMBINED, ENDS, require_synthesis
from bayesev.plots.style import (
    DATA,
    LAPLACE,
    OTHER,
    POSTERIOR,
    WIDTH,
    Canvas,
    literal,
    on_canvas,
    panels,
)

_WIDEST_RATIO = 1e6


@on_canvas
def plot_synthesis(table: pd.DataFrame, *, ax: Canvas = None) -> Figure:
    """A forest plot of `synthesize`'s result: each source's estimate and interval, and the whole's.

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
    units, key = table.attrs["about"]["units"], "intensity_change"
    if "percent_change" in table:
        units, key = "%", "percent_change"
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
    rows, (estimates, lower, upper) = np.arange(len(ends)), ends.to_numpy().T
    ax.axvline(no_change, color="#999999", linewidth=0.8)
    ax.hlines(rows, lower, upper, colours, linewidths=np.where(ends.index.isin(COMBINED), 4.5, 1.5))
    ax.scatter(estimates, rows, 22, "white", edgecolors=colours, zorder=3)
    for row in rows[np.isnan(estimates)]:
        place = ax.get_yaxis_transform()
        ax.text(0.55, row, "no answer", transform=place, ha="center", va="center", fontsize=8)
    ax.set_ylim(len(ends) - 0.4, -0.6)
