"""A posterior against its normal approximation."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.special import betaincinv, chdtri, ndtr, ndtri

from bayesev import diagnostics
from bayesev.arrays import Array, as_floats, quantiles
from bayesev.digits import listing
from bayesev.errors import InputError
from bayesev.normality import marginals
from bayesev.normality.comparison import Comparison, Quantity
from bayesev.normality.gaussian import Gaussian
from bayesev.plots.selection import Coords, Names, select
from bayesev.plots.style import BAND, LAPLACE, POSTERIOR, legend_below, literal, panels, single


def plot_qq(
    idata: xr.DataTree,
    var_names: Names = None,
    coords: Coords = None,
    *,
    truth: Mapping[str, float] | None = None,
    information: Any = None,
    max_panels: int = 12,
) -> Figure:
    """Normal QQ plots of the draws, standardised by the Laplace approximation.

    Where the approximation holds, each curve stays in its band: pointwise 95% limits at the
    effective sample size.

    Parameters
    ----------
    var_names : str or list of str, optional
        Parameters or derived quantities, such as "return_level"; "~name" leaves one out. The
        default is all parameters.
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
    found = diagnostics.comparison(idata)
    quantities = _recentered(found, truth, information)
    posterior = idata["posterior"].to_dataset()
    return qq_panels(
        found, select(posterior, quantities, found.names, var_names, coords, max_panels)
    )


def qq_panels(found: Comparison, chosen: dict[str, Quantity]) -> Figure:
    figure, axes = panels(len(chosen))
    for ax, (name, quantity) in zip(axes, chosen.items()):
        _qq(ax, marginals.standardized(quantity), _quantile_size(found, quantity.draws), ndtri)
        ax.set(title=literal(name, 30), xlabel="normal quantile", ylabel="standardised draw")
    legend_below(figure, axes[0])
    return figure


def plot_mahalanobis(idata: xr.DataTree) -> Figure:
    """A chi-square QQ plot of the draws' squared Mahalanobis distances under Laplace's normal.

    It shows all parameters at once, and so the faults that no single one has.

    Examples
    --------
    >>> figure = bev.plot_mahalanobis(idata)
    """
    found = diagnostics.comparison(idata)
    distances, k = found.q.squared_distance(found.draws), len(found.names)
    figure, ax = single(5.5, 3.6)
    size = _quantile_size(found, distances)
    _qq(ax, np.sort(distances, axis=None), size, lambda p: chdtri(k, 1 - p))
    ax.set(xlabel=f"chi-square({k}) quantile", ylabel="squared distance of a draw")
    legend_below(figure, ax)
    return figure


def plot_contours(
    idata: xr.DataTree, var_names: Names = None, coords: Coords = None, *, max_parameters: int = 4
) -> Figure:
    """For each pair of parameters, the posterior's 50% and 95% regions over Laplace's ellipses.

    With one parameter it shows the two densities. `var_names` and `coords` are as in `plot_qq`.

    Examples
    --------
    >>> figure = bev.plot_contours(idata)
    """
    found, posterior = diagnostics.comparison(idata), idata["posterior"].to_dataset()
    chosen = select(posterior, found.parameters, found.names, var_names, coords, max_parameters)
    if len(chosen) == 1:
        return _plot_density(*chosen.popitem())
    pairs = list(combinations(chosen, 2))
    figure, axes = panels(len(pairs))
    angles = np.linspace(0, 2 * np.pi, 200)
    for ax, pair in zip(axes, pairs):
        index = [found.names.index(name) for name in pair]
        q = Gaussian(found.q.mean[index], found.q.cov[np.ix_(index, index)])
        regions(ax, found.draws[..., index].reshape(-1, 2))
        for outside in (0.5, 0.05):
            circle = np.sqrt(chdtri(2, outside)) * np.array([np.cos(angles), np.sin(angles)])
            ax.plot(*(q.mean[:, None] + q.root @ circle), "--", color=LAPLACE)
        ax.plot(*q.mean, "+", color=LAPLACE)
        ax.set(xlabel=literal(pair[0], 30), ylabel=literal(pair[1], 30))
        ax.locator_params(nbins=4)
    axes[0].fill([], [], color=POSTERIOR, alpha=0.4, label="posterior, 50% and 95%")
    axes[0].plot([], [], "--", color=LAPLACE, label="Laplace, 50% and 95%")
    legend_below(figure, axes[0])
    return figure


def _plot_density(name: str, quantity: Quantity) -> Figure:
    figure, ax = single(5.5, 3.4)
    ends = tuple(quantiles(quantity.draws, [0.0005, 0.9995]))
    ax.hist(
        quantity.draws.ravel(),
        bins=50,
        range=ends,
        density=True,
        color=POSTERIOR,
        alpha=0.5,
        label="posterior",
    )
    z = np.linspace(-3.5, 3.5, 200)
    density = np.exp(-(z**2) / 2) / (quantity.sd * np.sqrt(2 * np.pi))
    ax.plot(quantity.mean + quantity.sd * z, density, "--", color=LAPLACE, label="Laplace")
    ax.set(xlabel=literal(name), ylabel="density")
    ax.locator_params(nbins=5)
    legend_below(figure, ax)
    return figure


def regions(ax: Axes, points: Array) -> None:
    """Fill the smallest regions that hold 50% and 95% of the points."""
    low, center, high = quantiles(points, [0.05, 0.5, 0.95], axis=0)
    bulk = points[(np.abs(points - center) <= 3 * (high - low)).all(axis=1)]
    # Smooth along the draws' own axes, or a thin ridge would be blurred into a blob.
    frame, edges = Gaussian(bulk.mean(axis=0), np.cov(bulk.T)), np.linspace(-6, 6, 121)
    first, second = frame.whiten(bulk).T
    counts = np.histogram2d(first, second, [edges, edges])[0]
    density = gaussian_filter(counts, 9 * len(bulk) ** (-1 / 6))
    # The levels come from the draws, not from the smoothed surface, which is wider.
    order = np.argsort(density, axis=None)
    held = np.cumsum(counts.ravel()[order]) + len(points) - counts.sum()
    levels = density.ravel()[order][np.searchsorted(held, np.array([0.05, 0.5]) * len(points))]
    middles = (edges[1:] + edges[:-1]) / 2
    x, y = (frame.mean + np.stack(np.meshgrid(middles, middles), axis=-1) @ frame.root.T).T
    bands, before = (
        np.unique([max(levels[0], 1e-6), levels[1], density.max() * 1.01]),
        ax.dataLim.frozen(),
    )
    ax.contourf(x, y, density, bands, colors=[(POSTERIOR, 0.25), (POSTERIOR, 0.55)])
    ax.dataLim.set(before)
    ax.update_datalim(np.column_stack([x[density >= bands[0]], y[density >= bands[0]]]))
    ax.use_sticky_edges = False
    ax.autoscale(tight=False)


def _quantile_size(found: Comparison, draws: Array) -> float:
    """The effective sample size of the worst of three quantiles."""
    below = draws[..., None] <= quantiles(draws, [0.05, 0.5, 0.95])
    return float(min(found.effective_size(below.astype(float)).min(), draws.size))


def _qq(
    ax: Axes, ordered: Array, effective_size: float, quantile: Callable[[Array], Array]
) -> None:
    reach = min(-ndtri(2 / max(len(ordered), 10)), 3.3)
    p = ndtr(np.linspace(-reach, reach, 120))
    x, y = quantile(p), np.clip(quantiles(ordered, p), -1e100, 1e100)
    rank = p * (effective_size + 1)
    band = [quantile(betaincinv(rank, effective_size + 1 - rank, tail)) for tail in (0.025, 0.975)]
    ax.fill_between(x, band[0], band[1], color=BAND, linewidth=0, label="95% band")
    ax.plot(x, x, "--", color=LAPLACE, linewidth=1, label="normal")
    ax.plot(x, y, color=POSTERIOR, label="posterior")
    # A heavy tail would squeeze everything else into a line.
    span, middle = x[-1] - x[0], y[len(y) // 2]
    bottom = max(y[0], min(middle, x[0]) - 1.5 * span)
    top = min(y[-1], max(middle, x[-1]) + 1.5 * span)
    ax.set_ylim(min(bottom, x[0]) - 0.05 * span, max(top, x[-1]) + 0.05 * span)


def _recentered(
    found: Comparison, truth: Mapping[str, float] | None, information: Any
) -> dict[str, Quantity]:
    if truth is None and information is None:
        return found.parameters | found.derived
    k, sds = len(found.names), found.q.sd
    if unknown := set(truth or ()) - set(found.names):
        raise InputError(
            f"truth names {listing(unknown)}; the parameters are {listing(found.names)}"
        )
    if information is not None:
        matrix = np.atleast_2d(as_floats(information, "information"))
        if matrix.shape != (k, k) or not np.all(np.linalg.eigvalsh(matrix) > 0):
            raise InputError(f"information must be positive definite, over {listing(found.names)}")
        sds = np.sqrt(np.linalg.inv(matrix).diagonal())
    return {
        name: Quantity(quantity.draws, quantity.mean if truth is None else truth[name], sd)
        for (name, quantity), sd in zip(found.parameters.items(), sds)
        if truth is None or name in truth
    }
