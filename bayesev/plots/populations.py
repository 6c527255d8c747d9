"""The return levels of several populations, together and alone."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesev.extremes import law, risk
from bayesev.extremes.populations.fit import CombinedFit
from bayesev.extremes.result import At
from bayesev.plots.gev import draw_return_levels
from bayesev.plots.style import SEVERAL, legend_below, literal
from bayesev.results import tree as trees


def draw_populations(fit: CombinedFit, at: At, ci_prob: float) -> Figure:
    figure = draw_return_levels(fit, at, ci_prob, laplace=False)
    (ax,), periods = figure.axes, 1 + np.geomspace(0.05, 1000, 40)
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
