"""A posterior against its normal approximation."""

from collections.abc import Callable, Mapping
from itertools import combinations, cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.special import betaincinv, chdtri, ndtr, ndtri

from bayesev.analysis.check import comparison, nested_comparison, several
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, as_floats, quantiles
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.storage import describe
from bayesev.inference.gaussian import Gaussian
from bayesev.normality import marginals
from bayesev.normality.comparison import (
    NESTED,
    Comparison,
    NormalComparison,
    split_label,
    spoken_label,
)
from bayesev.normality.marginals import Quantity
from bayesev.plots.style import (
    BAND,
    DATA,
    LAPLACE,
    POSTERIOR,
    SEVERAL,
    Canvas,
    Coords,
    Names,
    legend_below,
    literal,
    mark_overflow,
    on_canvas,
    panels,
    select,
    single,
)


@on_canvas
def plot_qq(
    idata: Any,
    var_names: Names = None,
    coords: Coords = None,
    *,
    truth: Mapping[str, float] | None = None,
    information: Any = None,
    max_panels: int = 12,
    ax: Canvas = None,
) -> Figure:
    """Normal QQ plots of the draws, standardised by the approximation.

    Where the approximation holds, each curve stays in its band: pointwise 95% limits at the
    effective sample size.

    Parameters
    ----------
    idata : xarray.DataTree, or a list or dict of them
        A fit, or a check's `idata`. Several approximations of one posterior get a curve each,
        as do the two in a hierarchy's check.
    var_names : str or list of str, optional
        Parameters or derived quantities, such as "return_level"; "~name" leaves one out. The
        default is all parameters. For a GEV fit, naming "beta" turns them into (tau, beta, xi).
    coords : dict, optional
        The labels to keep along each dimension.
    truth : dict, optional
        Show these parameters, centred on these values and not on Laplace's centre.
    information : array, optional
        Scale by the inverse of this Fisher information of the whole sample, over all parameters.
    max_panels : int
        With more quantities than this, the worst are shown, worst first.

    Examples
    --------
    >>> figure = bev.plot_qq(idata, var_names=["xi", "return_level"])
    """
    posterior, comparisons = _compared(
        idata, truth is None and information is None, _named(var_names, truth)
    )
    curves = {label: _recentered(each, truth, information) for label, each in comparisons.items()}
    first = next(iter(comparisons.values()))
    quantities = next(iter(curves.values()))
    default = list(first.variables if truth is None and information is None else quantities)
    asked = {
        split_label(str(name), posterior).value_name for name in np.atleast_1d(var_names or [])
    }
    for (
        label,
        each,
    ) in comparisons.items():  # PyMC's own names, such as sigma_log__, can be asked for
        parameters = each.parameters if isinstance(each, NormalComparison) else {}
        for name, quantity in parameters.items():
            if split_label(name, posterior).value_name in asked - set(posterior):
                curves[label].setdefault(name, quantity)
    chosen = select(posterior, quantities, default, var_names, coords, max_panels)
    return qq_panels(first, list(chosen), curves)


def _named(var_names: Names, truth: Mapping[str, float] | None) -> list[str]:
    return [*([var_names] if isinstance(var_names, str) else var_names or ()), *(truth or ())]


def _compared(
    idata: Any, with_nested: bool = False, named: Any = ()
) -> tuple[xr.Dataset, dict[str, Comparison]]:
    """Return the posterior and each labelled comparison with it; refuse different models."""
    fits = several(idata)
    comparisons = {label: comparison(tree) for label, tree in fits.items()}
    tree, *others = fits.values()
    if "beta" in named and (about := describe(tree)).family == "gev":
        from bayesev.analysis.approximations import with_end_point

        comparisons = {
            label: with_end_point(each, about.direction)
            if isinstance(each, NormalComparison)
            else each
            for label, each in comparisons.items()
        }
    if with_nested and not others and {"laplace", trees.NESTED} <= set(tree.children):
        comparisons[NESTED] = nested_comparison(tree)
    coordinates = {
        tuple(each.names) for each in comparisons.values() if isinstance(each, NormalComparison)
    }
    if (
        len(coordinates) > 1
        or len({frozenset(each.main) for each in comparisons.values()} - {frozenset()}) > 1
    ):
        raise InputError("these results are of different models, so plot them apart")
    return tree["posterior"].to_dataset(), comparisons


def qq_panels(
    first: Comparison, names: list[str], curves: dict[str, dict[str, Quantity]]
) -> Figure:
    """Draw a QQ panel for each name, with a curve for each approximation."""
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names):
        quantities = {label: each[name] for label, each in curves.items() if name in each}
        size = _quantile_size(first, next(iter(quantities.values())).draws)
        _qq(
            ax,
            {label: marginals.standardized(each) for label, each in quantities.items()},
            size,
            ndtri,
        )
        ax.set(
            title=literal(spoken_label(name), 30),
            xlabel="normal quantile",
            ylabel="standardised draw",
        )
    legend_below(figure, axes[0])
    return figure


@on_canvas
def plot_mahalanobis(idata: Any, *, ax: Canvas = None) -> Figure:
    """Draw a chi-square QQ plot of the draws' squared Mahalanobis distances under the
    approximation.

    It shows all parameters at once, and so the faults that no single one has. For a nested
    approximation it shows the inner parameters, given the outer ones.

    Examples
    --------
    >>> figure = bev.plot_mahalanobis(idata)
    """
    comparisons = _compared(idata)[1]
    distances = {label: each.squared_distances[0] for label, each in comparisons.items()}
    k, *others = {each.squared_distances[1] for each in comparisons.values()}
    if others:
        raise InputError(
            "a nested approximation's distances are of fewer parameters: plot it apart"
        )
    first, *_ = comparisons.values()
    figure, ax = single(5.5, 3.6)
    size = _quantile_size(first, next(iter(distances.values())))
    ordered = {label: np.sort(each, axis=None) for label, each in distances.items()}
    _qq(ax, ordered, size, lambda p: chdtri(k, 1 - p))
    ax.set(xlabel=f"chi-square({k}) quantile", ylabel="squared distance of a draw")
    legend_below(figure, ax)
    return figure


@on_canvas
def plot_contours(
    idata: Any,
    var_names: Names = None,
    coords: Coords = None,
    *,
    truth: Mapping[str, float] | None = None,
    max_parameters: int = 4,
    ax: Canvas = None,
) -> Figure:
    """Plot the posterior's 50% and 95% regions over q's ellipses, for each pair of parameters.

    With one parameter it shows the two densities. `var_names` and `coords` are as in `plot_qq`.
    `truth` has values to mark. For a GEV fit, "beta" is the end point, which takes the place of mu.
    It is infinite at xi = 0, so its panels show only the draws on the estimate's side of that.

    Examples
    --------
    >>> figure = bev.plot_contours(idata)
    """
    posterior, compared = _compared(idata, named=_named(var_names, truth))
    normal = {label: each for label, each in compared.items() if isinstance(each, NormalComparison)}
    first = next(iter(compared.values()))
    is_normal = len(normal) == len(compared)
    quantities = next(iter(normal.values())).parameters if is_normal else first.variables
    chosen = select(posterior, quantities, list(quantities), var_names, coords, max_parameters)
    truth = truth or {}
    _require_known(truth, quantities)
    colours = [LAPLACE] if len(compared) == 1 else SEVERAL
    if len(chosen) == 1 and not is_normal:
        raise InputError("a nested approximation's contours need two variables: use plot_qq")
    if len(chosen) == 1:
        return _plot_density(next(iter(chosen)), normal, colours, truth)
    pairs = list(combinations(chosen, 2))
    figure, axes = panels(len(pairs))
    axes[0].fill([], [], color=POSTERIOR, alpha=0.4, label="posterior, 50% and 95%")
    for (label, tree), colour in zip(several(idata).items(), cycle(colours)):
        axes[0].plot([], [], "--", color=colour, label=literal(label))
        for ax, pair in zip(axes, pairs):
            if is_normal:
                _add_ellipses(ax, normal[label], pair, colour)
            else:
                regions(ax, _own_draws(tree, pair), outline=colour)
    for ax, pair in zip(axes, pairs):
        points = np.column_stack([chosen[name].draws.ravel() for name in pair])
        if "beta" in pair and "beta" not in posterior and (xi := quantities.get("xi")):
            points = points[(is_kept := xi.draws.ravel() * xi.mean > 0)]
            if is_kept.mean() < 0.99:
                side = "positive" if xi.mean > 0 else "negative"
                ax.set_title(f"the {is_kept.mean():.0%} with a {side} xi", fontsize=9)
        regions(ax, points)
        _mark(ax, pair, truth, ax is axes[0])
        ax.set(xlabel=literal(spoken_label(pair[0]), 30), ylabel=literal(spoken_label(pair[1]), 30))
        ax.locator_params(nbins=4)
    legend_below(figure, axes[0])
    return figure


def _add_ellipses(ax: Axes, compared: NormalComparison, pair: tuple[str, ...], colour: str) -> None:
    """Outline the 50% and 95% regions of a normal approximation, and mark its centre."""
    index = [compared.names.index(name) for name in pair]
    q = Gaussian(compared.q.mean[index], compared.q.cov[np.ix_(index, index)])
    angles = np.linspace(0, 2 * np.pi, 200)
    for radius in np.sqrt(chdtri(2, [0.5, 0.05])):
        circle = radius * np.array([np.cos(angles), np.sin(angles)])
        ax.plot(*(q.mean[:, None] + q.root @ circle), "--", color=colour, zorder=3)
    ax.plot(*q.mean, "+", color=colour, zorder=3)


def _own_draws(tree: xr.DataTree, pair: tuple[str, ...]) -> Array:
    """Return an approximation's own draws of two variables, in the user's units."""
    group = trees.group(tree, trees.PUSHED if "laplace" in tree.children else trees.NESTED_DRAWS)
    names, draws = trees.columns(group.rename_dims(own_draw="draw").expand_dims("chain"))
    return draws[0][:, [names.index(name) for name in pair]]


def _require_known(truth: Mapping[str, float] | None, names: Any) -> None:
    if unknown := set(truth or ()) - set(names):
        raise InputError(f"truth names {listing(unknown)}; the parameters are {listing(names)}")


def _mark(ax: Axes, pair: tuple[str, ...], truth: Mapping[str, float], labelled: bool) -> None:
    """Mark the truth by a star or, if only one of the two has it, by a line."""
    style: dict[str, Any] = {"color": DATA, "label": "truth" if labelled else None}
    if len(pair) == 2 and set(pair) <= set(truth):
        ax.plot(*(truth[name] for name in pair), "*", markersize=10, zorder=5, **style)
        return
    for name, line in zip(pair, (ax.axvline, ax.axhline)):
        if name in truth:
            line(truth[name], linestyle=":", **style)


def _plot_density(
    name: str,
    comparisons: dict[str, NormalComparison],
    colours: list[str],
    truth: Mapping[str, float],
) -> Figure:
    """Draw one parameter's histogram under each approximation's density."""
    figure, ax = single(5.5, 3.4)
    draws = next(iter(comparisons.values())).parameters[name].draws
    z = np.linspace(-3.5, 3.5, 200)
    ends = tuple(quantiles(draws, [0.0005, 0.9995]))
    ax.hist(
        draws.ravel(), 50, range=ends, density=True, color=POSTERIOR, alpha=0.5, label="posterior"
    )
    for (label, each), colour in zip(comparisons.items(), cycle(colours)):
        _, mean, sd, _ = each.parameters[name]
        density = np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi))
        ax.plot(mean + sd * z, density, "--", color=colour, label=literal(label))
    _mark(ax, (name,), truth, True)
    ax.set(xlabel=literal(spoken_label(name)), ylabel="density")
    ax.locator_params(nbins=5)
    legend_below(figure, ax)
    return figure


def regions(ax: Axes, points: Array, outline: str | None = None) -> None:
    """Fill the smallest regions that hold 50% and 95% of the points, or outline them."""
    low, center, high = quantiles(points, [0.05, 0.5, 0.95], axis=0)
    bulk = points[(np.abs(points - center) <= 3 * (high - low)).all(axis=1)]
    # Smooth along the draws' own axes, or a thin ridge would be blurred into a blob.
    frame = Gaussian(bulk.mean(axis=0), np.cov(bulk.T))
    edges = np.linspace(-6, 6, 121)
    first, second = frame.whiten(bulk).T
    counts = np.histogram2d(first, second, [edges, edges])[0]
    density = gaussian_filter(counts, 9 * len(bulk) ** (-1 / 6))
    # The levels come from the draws, not from the smoothed surface, which is wider.
    order = np.argsort(density, axis=None)
    held = np.cumsum(counts.ravel()[order]) + len(points) - counts.sum()
    levels = density.ravel()[order][np.searchsorted(held, np.array([0.05, 0.5]) * len(points))]
    middles = (edges[1:] + edges[:-1]) / 2
    x, y = (frame.mean + np.stack(np.meshgrid(middles, middles), axis=-1) @ frame.root.T).T
    bands = np.unique([max(levels[0], 1e-6), levels[1], density.max() * 1.01])
    before = ax.dataLim.frozen()
    if outline:
        ax.contour(x, y, density, bands[:-1], colors=outline, linestyles="--")
    else:
        ax.contourf(x, y, density, bands, colors=[(POSTERIOR, 0.25), (POSTERIOR, 0.55)])
    ax.dataLim.set(before)
    ax.update_datalim(np.column_stack([x[density >= bands[0]], y[density >= bands[0]]]))
    ax.use_sticky_edges = False
    ax.autoscale(tight=False)


def _quantile_size(compared: Comparison, draws: Array) -> float:
    """Return the effective sample size of the worst of three quantiles."""
    below = draws[..., None] <= quantiles(draws, [0.05, 0.5, 0.95])
    return float(min(compared.effective_size(below.astype(float)).min(), draws.size))


def _qq(
    ax: Axes, curves: dict[str, Array], effective_size: float, quantile: Callable[[Array], Array]
) -> None:
    """Draw sorted draws against a reference `quantile` function, with a pointwise 95% band."""
    reach = min(-ndtri(2 / max(min(*map(len, curves.values()), 2 * effective_size), 10)), 3.3)
    p = ndtr(np.linspace(-reach, reach, 120))
    x = quantile(p)
    ys = np.clip([quantiles(ordered, p) for ordered in curves.values()], -1e100, 1e100)
    rank = p * (effective_size + 1)
    band = [quantile(betaincinv(rank, effective_size + 1 - rank, tail)) for tail in (0.025, 0.975)]
    ax.fill_between(x, band[0], band[1], color=BAND, linewidth=0, label="95% band")
    ax.plot(x, x, "--", color=LAPLACE, linewidth=1, label="no error")
    for label, y, colour in zip(curves, ys, cycle([POSTERIOR] if len(ys) == 1 else SEVERAL)):
        ax.plot(
            x, y, color=colour, label="posterior" if len(ys) == 1 else literal(f"against {label}")
        )
    # A heavy tail would squeeze everything else into a line.
    span = x[-1] - x[0]
    middles = ys[:, len(x) // 2]
    bottom = max(ys.min(), min(middles.min(), x[0]) - 1.5 * span)
    top = min(ys.max(), max(middles.max(), x[-1]) + 1.5 * span)
    ax.set_ylim(min(bottom, x[0]) - 0.05 * span, max(top, x[-1]) + 0.05 * span)
    mark_overflow(ax, x, ys, POSTERIOR)


def _recentered(
    compared: Comparison, truth: Mapping[str, float] | None, information: Any
) -> dict[str, Quantity]:
    """Return the quantities, centred on `truth` and scaled by `information` where given."""
    if truth is None and information is None:
        return compared.variables | compared.derived
    if not isinstance(compared, NormalComparison):
        raise InputError("truth and information are for a normal approximation, not a nested one")
    k = len(compared.names)
    sds = compared.q.sd
    _require_known(truth, compared.names)
    if information is not None:
        matrix = np.atleast_2d(as_floats(information, "information"))
        if matrix.shape != (k, k) or not np.all(np.linalg.eigvalsh(matrix) > 0):
            raise InputError(
                f"information must be positive definite, over {listing(compared.names)}"
            )
        sds = np.sqrt(np.linalg.inv(matrix).diagonal())
    return {
        name: Quantity(quantity.draws, quantity.mean if truth is None else truth[name], sd)
        for (name, quantity), sd in zip(compared.parameters.items(), sds)
        if truth is None or name in truth
    }
