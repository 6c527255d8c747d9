"""A GEV fit under its normal approximation: the density, the return levels and the end point."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Direction, Variable
from bayesev.core.errors import InputError
from bayesev.core.storage import gather
from bayesev.gev import risk
from bayesev.gev.events import Candidates
from bayesev.gev.exact.maximum import score_and_information
from bayesev.gev.exact.nodes import make_nodes
from bayesev.gev.law import Law
from bayesev.gev.posterior import Model, posterior
from bayesev.gev.priors import tabled_log_g
from bayesev.gev.result import At, GEVFit
from bayesev.inference.gaussian import Gaussian
from bayesev.normality.comparison import NormalComparison
from bayesev.normality.marginals import Quantity, pushed_through

type Function = Callable[[Array], Array]


def density_and_information(fit: GEVFit) -> tuple[Function, Function]:
    """Return two functions of (mu, tau, xi): log(prior x likelihood), and the information.

    The first takes many rows of parameters, and the second one.
    """
    nodes = make_nodes(*fit.shown_record.tempered)
    flip = np.array([fit.about.direction.mirror(1), 1, 1])

    def information(parameters: Array) -> Array:
        return score_and_information(nodes, *(flip * parameters))[1] * np.outer(flip, flip)

    def log_density(parameters: Array) -> Array:
        mu, tau, xi = (flip * parameters).T
        log_prior = tabled_log_g(fit.prior.table, xi) - nodes.log_scales(mu, tau, xi)
        return nodes.loglik(mu, tau, xi) + log_prior

    if not fit.averaged:
        return log_density, information
    table = trees.group(fit.tree, "thresholds")
    data = fit.observations
    levels = data.shown(table["threshold"].values)
    posteriors = [posterior(data.over(level), Model(fit.prior)) for level in levels]
    mixture = Candidates(posteriors, table["weight"].values)
    log_evidence = table["log_evidence"].values
    return lambda parameters: mixture.log_density(parameters.T, log_evidence), information


_STEP = 0.01  # of the differences, in standard deviations


def laplace_levels(
    fit: GEVFit, periods: Sequence[float], at: At = None, group: str = trees.PUSHED
) -> dict[str, Quantity]:
    """Return each level's draws with its distribution under the approximation q, if any.

    `group` holds q's own draws. A tree without it takes the delta method.
    """
    pushed = group in fit.tree.children
    if not pushed and "laplace" not in fit.tree.children:
        return {}
    if (approximate := _pushed(fit, group) if pushed else _stencil(fit)) is None:
        return {}
    at = fit.scenario.latest(at)
    axis = np.atleast_1d(risk.checked_periods(periods))
    law = fit.law(at)
    others = {
        dim: array[dim].values
        for array in law[:3]
        for dim in array.dims
        if dim not in trees.SAMPLE_DIMS
    }
    flat = _levels(law, axis, list(others))
    values = _levels(approximate.law(at), axis, list(others))[:, 0]
    names = trees.labels_along("return_level", [[f"{t:.10g}" for t in axis], *others.values()])
    quantities = map(pushed_through if pushed else _linearised, flat, values)
    return {name: quantity for name, quantity in zip(names, quantities) if quantity}


@np.errstate(all="ignore")
def _levels(law: Law, periods: Array, others: list[str]) -> Array:
    """Return levels over (period and other dimensions, chain, draw).

    They have no labels, whose alignment would be a third of a check's time.
    """
    plain = law.map(lambda array: array.variable.set_dims([*others, *trees.SAMPLE_DIMS]).values)
    levels = plain.return_level(periods.reshape(-1, *[1] * plain.mu.ndim))
    return levels.reshape(-1, *levels.shape[-2:])


def _linearised(draws: Array, stencil: Array) -> Quantity:
    """Return a quantity with the delta method's mean and sd, from its values on the stencil."""
    with np.errstate(all="ignore"):
        slopes = np.subtract(*np.split(stencil[1:], 2)) / (2 * _STEP)
    return Quantity(draws, stencil[0], float(np.linalg.norm(slopes)))


def _pushed(fit: GEVFit, group: str) -> GEVFit | None:
    """Return a fit whose draws are q's, or None if q lacks a parameter."""
    draws = trees.group(fit.tree, group).rename_dims(own_draw="draw").expand_dims("chain")
    places = fit.place.mu, fit.place.tau, fit.place.xi
    if any(variable.name not in draws for variable in places):
        return None
    groups = {name: xr.DataTree(draws) for name in ("posterior", *(each.group for each in places))}
    return replace(fit, tree=xr.DataTree(children=groups))


def _stencil(fit: GEVFit) -> GEVFit | None:
    """Return a fit whose draws are q's centre and a small step each way along q's axes."""
    laplace = trees.group(fit.tree, "laplace")
    q = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
    normals = dict(zip(laplace["parameter"].values, zip(q.mean, q.root)))
    if "derived" in laplace.dims:
        normals |= zip(
            laplace["derived"].values,
            zip(laplace["derived_mean"].values, laplace["derived_root"].values),
        )
    groups: dict[str, dict[str, Any]] = {"posterior": {}}
    coords: dict[Any, Any] = {}
    slopes = [Variable("posterior", f"{part}_slope") for part in fit.about.sloped]
    for variable in (fit.place.mu, fit.place.tau, fit.place.xi, *slopes):
        like = trees.draws_first(fit.draws(variable))
        labels = trees.labels(variable.name, like.shape[2:], like)
        if variable.group == "posterior" and set(labels) <= set(normals):
            pairs = [normals[label] for label in labels]
        elif not np.ptp(like.to_numpy(), axis=(0, 1)).any():
            pairs = [(value, 0 * q.mean) for value in like.to_numpy()[0, 0].ravel()]
        else:
            return None
        rows = [mean + _STEP * np.r_[0, root, -root] for mean, root in pairs]
        values = np.transpose(rows).reshape(1, -1, *like.shape[2:])
        groups.setdefault(variable.group, {})[variable.name] = like.dims, values
        coords |= {
            name: each
            for name, each in like.coords.variables.items()
            if not set(each.dims) & set(trees.SAMPLE_DIMS)
        }
    tree = gather({name: xr.Dataset(arrays, coords) for name, arrays in groups.items()})
    # The textbook's interval knows no floor.
    return replace(fit, tree=tree, about=replace(fit.about, floor=None))


def level_name(period: float) -> str:
    """Return the label of a return level in a check's tables."""
    return f"return_level[{period:.10g}]"


END_POINT_FORM = ["tau", "beta", "xi"]


def with_end_point(compared: NormalComparison, direction: Direction) -> NormalComparison:
    """Put beta in the place of mu. The Jacobian is 1, so the mode and the densities carry over."""
    if compared.names[:3] != ["mu", "tau", "xi"]:
        raise InputError("beta needs an approximation in mu, tau and xi, such as that of fit_gev")

    def convert(points: np.ndarray) -> np.ndarray:
        mu, tau, xi = np.moveaxis(points[..., :3], -1, 0)
        parts = np.stack([tau, mu - direction.mirror(tau / xi), xi], axis=-1)
        return np.concatenate([parts, points[..., 3:]], axis=-1)

    _, tau, xi = compared.q.mean[:3]
    jacobian = np.eye(len(compared.names))
    jacobian[:2, :3] = [[0, 1, 0], [1, -direction.mirror(1 / xi), direction.mirror(tau / xi**2)]]
    q = Gaussian(convert(compared.q.mean), jacobian @ compared.q.cov @ jacobian.T)
    names = [*END_POINT_FORM, *compared.names[3:]]
    return replace(compared, names=names, draws=convert(compared.draws), q=q, named=None)
