"""What all figures share."""

import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import wraps
from inspect import cleandoc, signature
from io import BytesIO
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing, number
from bayesev.data.units import spoken_name
from bayesev.normality import marginals
from bayesev.normality.comparison import Label, split_label
from bayesev.normality.marginals import Quantity

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
POSTERIOR = "#0072b2"
LAPLACE = "#d55e00"
DATA = "#222222"
OTHER = "#009e73"
BAND = "#cfcfcf"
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


type Canvas = Axes | Sequence[Axes] | Array | FigureBase | None

_CANVAS = ContextVar[Canvas]("canvas", default=None)
_AX = (
    "`ax` is where to draw: an Axes for each panel, or a figure or one Axes to divide into panels."
)


def on_canvas[**P](plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make the panels of a plot out of its argument `ax`, if that is given."""

    @wraps(plot)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Figure:
        token = _CANVAS.set(signature(plot).bind(*args, **kwargs).arguments.get("ax"))
        try:
            return plot(*args, **kwargs)
        finally:
            _CANVAS.reset(token)

    summary, _, rest = cleandoc(plot.__doc__ or "").partition("\n")
    drawn.__doc__ = f"{summary}\n\n{_AX}\n{rest}"
    return drawn


def _grid(
    count: int, rows: int, columns: int, size: tuple[float, float], **spec: Any
) -> list[Axes]:
    """Return the axes of a new figure of this size, or those that the user's canvas gives."""
    canvas = _CANVAS.get()
    cells: Any
    if canvas is None:
        canvas = _new_figure(figsize=size, layout=ConstrainedLayoutEngine(hspace=0.06))
    if isinstance(canvas, FigureBase):
        figure = canvas
        cells = canvas.add_gridspec(rows, columns, **spec)
    else:
        axes = [canvas] if isinstance(canvas, Axes) else list(np.ravel(np.array(canvas, object)))
        if not all(isinstance(ax, Axes) for ax in axes) or not (
            len(axes) >= count or len(axes) == 1
        ):
            raise InputError(
                f"ax must be a figure, one Axes, or {count} of them: one for each panel"
            )
        if len(axes) >= count:
            return axes[:count]
        if (cell := axes[0].get_subplotspec()) is None:
            raise InputError(f"this plot has {count} panels: give as many Axes, or a subplot")
        figure = axes[0].figure
        cells = cell.subgridspec(rows, columns, **spec)
        axes[0].set_axis_off()
    axes = [figure.add_subplot(cells[i]) for i in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.ticklabel_format(scilimits=(-4, 7), useOffset=False)
    return axes


def _new_figure(**options: Any) -> Figure:
    """Make a figure, through pyplot unless it is for a page."""
    if _FOR_A_PAGE.get():
        return Figure(**options)
    import matplotlib.pyplot as plt

    return plt.figure(**options)


def _with_figure(axes: list[Axes]) -> tuple[Figure, list[Axes]]:
    figure = axes[0].get_figure(root=True)
    assert figure is not None
    return figure, axes


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.1, 2.9)
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` panels of this size, in rows."""
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = math.ceil(count / columns)
    return _with_figure(
        _grid(count, rows, columns, (max(size[0] * columns, 4.6), size[1] * rows + 0.4))
    )


def single(width: float = WIDTH, height: float = 3.8) -> tuple[Figure, Axes]:
    """Make a figure with one panel."""
    figure, (ax,) = panels(1, size=(width, height))
    return figure, ax


def stacked(heights: list[float], unit: float) -> tuple[Figure, list[Axes]]:
    """Make a figure whose panels share one horizontal axis."""
    size = WIDTH, unit * sum(heights) + 0.6
    axes = _grid(len(heights), len(heights), 1, size, height_ratios=heights)
    for ax in axes[:-1]:
        ax.sharex(axes[-1])
        ax.tick_params(labelbottom=False)
    return _with_figure(axes)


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


def round_numbers(low: float, high: float) -> Array:
    """Return two to five round numbers between these, for the ticks of a small chart."""
    ticks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
    return ticks[(ticks >= low) & (ticks <= high)]


def add_band(ax: Axes, x: Array, band: Array, colour: Any, label: str, **line: Any) -> Array:
    """Draw a median as a line within its interval, and return the band, which has those three."""
    band = np.clip(band, -1e300, 1e300)
    ax.fill_between(x, band[0], band[2], color=colour, alpha=0.18, linewidth=0)
    ax.plot(x, band[1], color=colour, label=label, **line)
    return band


def quantity_label(about: Any) -> str:
    """Return an axis label with the quantity and units of a description, or of metadata."""
    name = spoken_name(about.quantity, about.units) or "level"
    text = literal(name, 44) + (f" ({literal(about.units, 16)})" if about.units else "")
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
    """Put the legend of these axes under the figure or, if that is the user's, inside them."""
    if _CANVAS.get() is not None:
        ax.legend(fontsize="small", frameon=False)
        return
    handles, labels = ax.get_legend_handles_labels()
    columns = columns if figure.get_figwidth() > 6.3 else min(columns, 2)
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False, columnspacing=1.2
    )


def literal(text: object, most: int = 50) -> str:
    """Shorten a user's text, and keep it from being read as mathematics."""
    short = "".join(c if c.isprintable() else " " for c in str(text))
    return (short if len(short) <= most else short[: most - 1] + "…").replace("$", r"\$")


type Names = str | Sequence[str] | None
type Coords = Mapping[str, Any] | None


def select(
    posterior: xr.Dataset,
    quantities: dict[str, Quantity],
    default: Sequence[str],
    var_names: Names,
    coords: Coords,
    most: int,
) -> dict[str, Quantity]:
    """Return at most `most` chosen quantities, named `variable` or `variable[label, label]`."""
    asked = [var_names] if isinstance(var_names, str) else list(var_names or ())
    variables = set(map(str, posterior.data_vars))
    parts = {name: split_label(name, variables) for name in quantities}

    def matching(wanted: str) -> list[str]:
        return [
            name for name, part in parts.items() if wanted in (name, part.variable, part.value_name)
        ]

    for wanted in asked:
        if not matching(wanted.removeprefix("~")):
            known = dict.fromkeys(part.value_name for part in parts.values())
            raise InputError(f"there is no {wanted!r} to plot: choose from {listing(known, 20)}")
    names = [name for wanted in asked for name in matching(wanted)]
    names = list(dict.fromkeys(names)) or [name for name in default if name in quantities]
    left_out = {name for wanted in asked if wanted[:1] == "~" for name in matching(wanted[1:])}
    names = [name for name in names if name not in left_out]
    for dim, labels in (coords or {}).items():
        if dim not in posterior.dims:
            raise InputError(f"there is no dimension {dim!r}: there are {listing(posterior.dims)}")
        names = _at_coordinates(posterior, {name: parts[name] for name in names}, dim, labels)
    if not names:
        raise InputError("var_names and coords leave nothing to plot")
    return worst({name: quantities[name] for name in names}, most)


def worst(quantities: dict[str, Quantity], most: int) -> dict[str, Quantity]:
    """Return all the quantities if they fit, else those furthest from normal, furthest first."""
    names = list(quantities)
    if len(names) > most:
        names.sort(key=lambda name: -marginals.cdf_gap(marginals.standardized(quantities[name])))
    return {name: quantities[name] for name in names[:most]}


def _at_coordinates(
    posterior: xr.Dataset, parts: dict[str, Label], dim: str, labels: Any
) -> list[str]:
    """Return the names that lie at these labels of a dimension, or that do not have it."""
    wanted = set(map(str, np.atleast_1d(labels)))
    positions = [i for i, label in enumerate(posterior[dim].values) if str(label) in wanted]
    # Labels may hold commas and brackets, so the elements' names are made again, and not parsed.
    elements = {}
    for variable in {part.variable for part in parts.values()} & set(posterior.data_vars):
        array = posterior[variable].transpose(*trees.SAMPLE_DIMS, ...)
        if dim in array.dims[2:]:
            names = np.reshape(trees.labels("", array.shape[2:], array), array.shape[2:])
            elements[variable] = set(names.take(positions, array.dims[2:].index(dim)).flat)
    return [
        name
        for name, part in parts.items()
        if part.variable not in elements or part.element in elements[part.variable]
    ]
