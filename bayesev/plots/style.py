"""What all figures share."""

import math
import textwrap
import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from io import BytesIO
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from bayesev.data.units import spoken_name
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import number

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
POSTERIOR, LAPLACE, DATA, OTHER, BAND = "#0072b2", "#d55e00", "#222222", "#009e73", "#cfcfcf"
SEVERAL = [DATA, OTHER, "#cc79a7", "#e69f00", "#56b4e9"]
WIDTH = 6.6  # inches: any wider, and the text is too small on a phone
_LABEL = 30  # characters on a line of an axis' label
DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "color": DATA, "markersize": 3}

_FOR_A_PAGE = ContextVar("for_a_page", default=False)
# Matplotlib's settings are one set for the whole process, and pages need their own.
_SETTINGS_LOCK = threading.Lock()
# Text stays text, for the browser's fonts to show in any script.
_PAGE_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "bayesev"}


def as_svg(draw: Callable[[], Figure]) -> bytes:
    """Render a figure for a page: the same whatever the user's style, and unknown to pyplot."""
    token = _FOR_A_PAGE.set(True)
    buffer = BytesIO()
    try:
        with (
            _SETTINGS_LOCK,
            matplotlib.style.context(["default", _PAGE_SETTINGS]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw().savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    finally:
        _FOR_A_PAGE.reset(token)
    return buffer.getvalue()


def _new_figure(**options: Any) -> Figure:
    """Make a figure, through pyplot unless it is for a page."""
    if _FOR_A_PAGE.get():
        return Figure(**options)
    import matplotlib.pyplot as plt

    return plt.figure(**options)


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.1, 2.9)
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` panels of this size, in rows."""
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = math.ceil(count / columns)
    figure = _new_figure(
        figsize=(max(size[0] * columns, 4.6), size[1] * rows + 0.4),
        layout=ConstrainedLayoutEngine(hspace=0.06),
    )
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.ticklabel_format(scilimits=(-4, 7), useOffset=False)
    return figure, axes


def single(width: float = WIDTH, height: float = 3.8) -> tuple[Figure, Axes]:
    """Make a figure with one panel."""
    figure, (ax,) = panels(1, size=(width, height))
    return figure, ax


def stacked(heights: list[float], unit: float) -> tuple[Figure, list[Axes]]:
    """Make a figure whose panels share one horizontal axis."""
    figure = _new_figure(figsize=(WIDTH, unit * sum(heights) + 0.6), layout="constrained")
    axes = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def log_axis(ax: Axes) -> None:
    """Make the vertical axis logarithmic, with plain numbers."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps: tuple[float, ...] = (1, 1.5, 2, 3, 4, 5, 7)
    if high > 2000 * low:
        steps = (1,)
    elif high > 8 * low:
        steps = (1, 2, 5)
    ax.yaxis.set_major_locator(LogLocator(subs=steps) if high > 2.5 * low else MaxNLocator(6))
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.yaxis.set_minor_locator(NullLocator())


def quantity_label(about: Any) -> str:
    """Return an axis label with the quantity and units of a description, or of metadata."""
    name = spoken_name(about.quantity, about.units) or "level"
    units = about.units
    text = literal(name, 44) + (f" ({literal(units, 16)})" if units else "")
    return textwrap.fill(text, _LABEL)


def mark_overflow(ax: Axes, x: Array, curves: Any, color: str) -> None:
    """Put an arrowhead on the edge, with the furthest value, where curves run off the plot."""
    low, high = ax.get_ylim()
    curves = np.atleast_2d(curves)
    for edge, envelope, marker, up in (
        (high, curves.max(axis=0), "^", 1),
        (low, curves.min(axis=0), "v", -1),
    ):
        if (beyond := up * (envelope - edge) > 0).any():
            far = np.argmax(np.where(beyond, up * envelope, -np.inf))
            ax.plot(x[far], edge, marker, color=color, clip_on=False, scalex=False, scaley=False)
            left = bool(x[far] > np.mean(ax.get_xlim()))
            place: dict[str, Any] = {
                "ha": "right" if left else "left",
                "va": "top" if up > 0 else "bottom",
            }
            shift = -6 if left else 6, -2 * up
            text = f"to {number(envelope[far])}"
            ax.annotate(
                text,
                (x[far], edge),
                shift,
                textcoords="offset points",
                color=color,
                fontsize=8,
                **place,
            )


def keep_in_view(ax: Axes, x: Array, bands: list[Any], points: Any, color: str) -> None:
    """Show the points and each band's median, which a wide band would flatten to a line."""
    scale = ax.yaxis.get_transform()
    with np.errstate(all="ignore"):
        extent = scale.transform(np.ravel(bands))
        essential = scale.transform(np.r_[np.ravel([band[1] for band in bands]), points])
    low = np.clip(np.nanmin(extent), essential.min() - np.ptp(essential) / 2, essential.min())
    high = np.clip(np.nanmax(extent), essential.max(), essential.max() + np.ptp(essential) / 2)
    ax.set_ylim(
        *scale.inverted().transform(np.array([low, high]) + np.array([-0.05, 0.05]) * (high - low))
    )
    mark_overflow(ax, x, np.vstack(bands), color)


def legend_below(figure: Figure, ax: Axes, columns: int = 3) -> None:
    """Put the legend of these axes under the whole figure."""
    handles, labels = ax.get_legend_handles_labels()
    columns = columns if figure.get_figwidth() > 6.3 else min(columns, 2)
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False, columnspacing=1.2
    )


def literal(text: object, most: int = 50) -> str:
    """Shorten a user's text, and keep it from being read as mathematics."""
    short = "".join(c if c.isprintable() else " " for c in str(text))
    return (short if len(short) <= most else short[: most - 1] + "…").replace("$", r"\$")
