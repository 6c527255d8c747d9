"""Spin models: fitted frequencies, the phase diagram, and limit against exact distributions."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesev.core.arrays import Array, as_floats, quantiles
from bayesev.core.errors import InputError
from bayesev.core.storage import describe
from bayesev.plots.normality import regions
from bayesev.plots.style import (
    BAND,
    DATA,
    LAPLACE,
    OTHER,
    POSTERIOR,
    Canvas,
    legend_below,
    literal,
    on_canvas,
    panels,
    single,
)
from bayesev.spin import frequencies
from bayesev.spin.model import SpinModel
from bayesev.spin.result import colour_names, from_tree, shown_colours

_PROJECTED = 100_000
_CURVES: dict[str, dict[str, Any]] = {
    "first-order": {"color": DATA, "label": "first-order"},
    "symmetric": {"color": OTHER, "linestyle": "--", "label": "symmetric coexistence"},
    "border": {"color": OTHER},
}


@on_canvas
def plot_frequencies(
    idata: xr.DataTree, *, model: Any = None, var_name: str | None = None, ax: Canvas = None
) -> Figure:
    """Observed frequencies of the counts, beside the fit and the plain binomial or multinomial.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        For the draws of your own model, unless you are inside its context.
    var_name : str, optional
        Picks one of its several spin variables.

    Examples
    --------
    >>> figure = bev.plot_frequencies(saxony)
    """
    if describe(idata).spin:
        fit = from_tree(idata)
        names = colour_names(idata)
        by_colour = {c: frequencies.of_fit(idata, c) for c in shown_colours(*fit[:2])}
    else:
        from bayesev.modeling.spin_predictive import counts_and_replicas

        counts, replicas = counts_and_replicas(idata, model, var_name)
        q = counts.shape[1]
        names = ["-1", "+1"] if q == 2 else [f"colour {r + 1}" for r in range(q)]
        by_colour = frequencies.of_each_colour(counts, replicas)
    return draw_frequencies(by_colour, names, is_regression=not describe(idata).spin)


def draw_frequencies(
    by_colour: dict[int, frequencies.Frequencies], names: list[str], is_regression: bool = False
) -> Figure:
    """Draw each colour's observed frequencies against the fit's and the binomial's."""
    figure, axes = panels(len(by_colour), size=(6.5, 3.4) if len(by_colour) == 1 else (3.3, 2.7))
    for ax, (colour, (table, replicas, _)) in zip(axes, by_colour.items()):
        x = table.index.to_numpy()
        plain = "binomial" if len(names) == 2 else "multinomial"
        plain += " with no covariates" if is_regression else ""
        if len(x) < 3:
            widths = np.diff(x, prepend=x[0] - 1)
        else:  # the first bin may be narrower than the rest
            step = x[2] - x[1]
            widths = np.r_[2 * (x[1] - x[0]) - step, [step] * (len(x) - 1)]
        ax.bar(x, table["observed"], 0.85 * widths, color=BAND, label="observed")
        ax.vlines(x, *quantiles(replicas, [0.025, 0.975], axis=0), color=POSTERIOR, alpha=0.5)
        ax.plot(
            x,
            table["fitted"],
            "o-",
            color=POSTERIOR,
            markersize=3,
            label="fitted, with its 95% range",
        )
        ax.plot(x, table["binomial"], "--", color=LAPLACE, label=plain)
        ax.set(xlabel=f"count of {literal(names[colour], 25)}", ylabel="groups")
        ax.locator_params(axis="x", nbins=6, integer=True)
    legend_below(figure, axes[0])
    return figure


@on_canvas
def plot_phase_diagram(
    model: SpinModel | xr.DataTree, estimate: tuple[float, float] | None = None, ax: Canvas = None
) -> Figure:
    """Plot the transitions in the (beta, h) plane. Everywhere else the point is regular.

    Parameters
    ----------
    model : CurieWeissModel, PottsModel or xarray.DataTree
        For a fit, its model's diagram is drawn with the posterior on it.
    estimate : (beta, h), optional
        A point to mark.

    Examples
    --------
    >>> figure = bev.plot_phase_diagram(bev.PottsModel(4, 3), estimate=(0.616, 0.67))
    """
    draws = np.empty((0, 2))
    if isinstance(model, xr.DataTree):
        model, _, beta, h = from_tree(model)
        if h.ndim > 1:
            raise InputError("the phase diagram is for a field on one colour, not one on each")
        draws = np.column_stack([beta, h])
    special = np.array([point[:2] for point in model.special_points])
    shown: list[Any] = [
        special,
        [[0, -0.3], [1.4 * model.critical_beta, 0.3]],
        [estimate] if estimate else special,
    ]
    seen = np.vstack([*shown, quantiles(draws, [0.01, 0.99], axis=0) if len(draws) else special])
    seen = np.vstack([seen, -seen]) if special[:, 0].min() < 0 else seen  # odd p has a mirror image
    margin = 0.12 * np.ptp(seen, axis=0)
    low = seen.min(axis=0) - margin
    high = seen.max(axis=0) + margin

    figure, ax = single(6.5, 4.0)
    labelled = set()
    for kind, curve in model.phase_diagram(max(high[0], -low[0]), low[1]).curves:
        style: Any = _CURVES[kind] | ({"label": None} if kind in labelled else {})
        ax.plot(*curve.T, **style)
        labelled.add(kind)
        if kind == "border":
            ax.fill_betweenx(
                curve[:, 1], curve[:, 0], high[0], color=OTHER, alpha=0.15, linewidth=0
            )
    ax.plot(*special.T, "o", color=LAPLACE, label="special point")
    if len(draws):
        _mark_posterior(ax, draws)
    if estimate:
        ax.plot(*estimate, "X", color=POSTERIOR, label="estimate")
    name = (
        f"Curie-Weiss, p = {model.p}"
        if model.field_colour
        else f"Potts, p = {model.p}, q = {model.q}"
    )
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="beta", ylabel="h", title=name)
    legend_below(figure, ax, 4 if len(labelled) < 2 else 2)
    return figure


def _mark_posterior(ax: Axes, draws: Array) -> None:
    """Draw the posterior's regions, or its interval if one parameter is known."""
    if np.ptp(draws, axis=0).all():
        regions(ax, draws)
    else:
        ax.plot(
            *quantiles(draws, [0.025, 0.975], axis=0).T, color=POSTERIOR, linewidth=5, alpha=0.5
        )
    ax.plot(*np.median(draws, axis=0), "D", color=POSTERIOR, markersize=4, label="posterior")


@on_canvas
def plot_limit(
    model: SpinModel,
    n: int,
    beta: float,
    h: float,
    of: str = "magnetization",
    *,
    direction: Any = None,
    ax: Canvas = None,
) -> Figure:
    """Plot the exact distribution among n units against its limit, as densities and a QQ plot.

    `of` is "magnetization" (m, or the first colour's share), or "beta" or "h" for that parameter's
    estimate, scaled by its rate. An atom shows as a spike in the density and a step in the QQ plot.
    For Potts, `direction` has a weight for each colour, and the plot is of that sum of the shares.
    Both of its distributions then come from 100,000 seeded draws.

    Examples
    --------
    >>> figure = bev.plot_limit(bev.CurieWeissModel(2), 1000, beta=0.5, h=0)
    """
    if direction is not None:
        edges, exact, limit = _along(model, n, beta, h, direction, of)
        label = "weighted sum of the shares"
    elif of == "magnetization":
        cumulative = model.count_law(n, beta, h).cumsum()
        first, last = cumulative.index[np.searchsorted(cumulative, [1e-4, 1 - 1e-4])]
        counts = np.arange(first - 1, last + 2, max((last - first) // 150, 1))
        edges = (counts + 0.5) / n * (1 + model.field_colour) - model.field_colour
        exact = cumulative.reindex(counts, method="ffill").fillna(0).to_numpy()
        limit = model.magnetization_limit(beta, h).cdf(edges, n)
        label = "m" if model.field_colour else "first share"
    else:
        scaled = model.estimator_limit(of, beta, h)
        scaled = scaled.unscaled or scaled
        ends = scaled.ppf(np.linspace(0.01, 0.99, 99))
        ends = ends[np.isfinite(ends)]
        edges = np.linspace(
            ends.min() - 0.2 * np.ptp(ends) - 0.1, ends.max() + 0.2 * np.ptp(ends) + 0.1, 50
        )
        exact = model.estimator_law(of, n, beta, h, scaled.rate).cdf(edges)
        limit = scaled.cdf(edges)
        label = f"n^{scaled.rate:.3g} (estimate - {of})" if scaled.rate else f"estimate - {of}"

    figure, (left, right) = panels(2, size=(3.9, 3.1))
    left.stairs(
        np.diff(exact) / np.diff(edges),
        edges,
        fill=True,
        color=POSTERIOR,
        alpha=0.5,
        label=f"exact, n = {n:,}",
    )
    left.plot(
        (edges[1:] + edges[:-1]) / 2,
        np.diff(limit) / np.diff(edges),
        "--",
        color=LAPLACE,
        label="limit",
    )
    left.set(xlabel=label, ylabel="density")
    p = np.linspace(max(exact[0], limit[0]), min(exact[-1], limit[-1]), 101)[1:-1]
    x = np.interp(p, limit, edges)
    y = np.interp(p, exact, edges)
    right.plot(x, x, "--", color=LAPLACE)
    right.plot(x, y, ".", color=POSTERIOR)
    right.set(xlabel="limit quantile", ylabel="exact quantile")
    for ax in (left, right):
        ax.locator_params(nbins=5)
    legend_below(figure, left)
    return figure


def _along(
    model: SpinModel, n: int, beta: float, h: float, direction: Any, of: str
) -> tuple[Array, Array, Array]:
    """Return edges, and the exact and the limiting distribution function of a projection there."""
    weights = as_floats(direction, "direction")
    if model.field_colour or of != "magnetization":
        raise InputError("direction is for the magnetization of a Potts model")
    if weights.shape != (model.q,) or not 0 < np.ptp(weights) < np.inf:
        raise InputError(f"direction must be {model.q} weights, not all equal: the shares add to 1")
    exact = np.sort(model.rvs(n, beta, h, _PROJECTED, 0) @ weights / n)
    limit = np.sort(model.magnetization_limit(beta, h).rvs(n, _PROJECTED, 0) @ weights)
    # Whole weights put the exact values on a lattice, whose points the bins must share evenly.
    values = np.unique(exact.round(12))
    step = np.diff(values).min(initial=np.ptp(weights) / n)
    low, high = quantiles(exact, [2e-4, 1 - 2e-4])
    width = step * max((high - low) // (80 * step), 1)
    edges = np.arange(low - step / 2 - width, high + 2 * width, width)
    return edges, *(np.searchsorted(draws, edges) / _PROJECTED for draws in (exact, limit))  # type: ignore[return-value]
