"""The approximation that a user's tool made, in the sampler's space."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.inference.gaussian import Gaussian
from bayesev.modeling.check.density import Density
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.graphs import evaluate
from bayesev.modeling.provenance import require_same_model
from bayesev.normality.comparison import LAPLACE
from bayesev.normality.labels import split_label

_FEWEST_DRAWS = 50
_FAMILIES = {"MeanFieldGroup": "mean-field ADVI", "FullRankGroup": "full-rank ADVI"}


class Approximation(NamedTuple):
    """A normal distribution, or only draws. With neither, Laplace's is still to be found."""

    label: str = LAPLACE
    q: Gaussian | None = None
    draws: Array | None = None
    remarks: tuple[str, ...] = ()  # sentences on why it is the one that is checked


def is_variational(thing: Any) -> bool:
    return isinstance(thing, pm.variational.opvi.Approximation)


def read_approximation(approximation: Any, front: Frontend) -> Approximation:
    """Convert the result of `pm.fit`, `fit_laplace` or Pathfinder to the sampler's space."""
    if approximation is None:
        return Approximation()
    density = front.density()
    if is_variational(approximation):
        return _variational(approximation, density)
    if not isinstance(approximation, xr.DataTree):
        raise InputError(
            "an approximation is the result of pm.fit, or a tree from fit_laplace or Pathfinder, "
            f"not {type(approximation).__name__}"
        )
    label = trees.approximation_in(approximation) or "given"
    posterior = front.sampled(trees.group(approximation, "posterior"), from_pymc=label != "given")
    require_same_model(approximation, posterior, density.model, density.variables.example)
    if label == "fit_laplace" and "covariance_matrix" in approximation["fit"]:
        names = _variables_of_rows(
            [str(row) for row in approximation["fit"].indexes["rows"]], density
        )
        mean, cov = (
            approximation["fit"][key].to_numpy() for key in ("mean_vector", "covariance_matrix")
        )
        return Approximation(label, _in_order(density, names, mean, cov))
    return _from_draws(label, density.points_of(posterior))


def _variables_of_rows(rows: list[str], density: Density) -> list[str]:
    """The variable in the sampler's space that each row of a covariance matrix belongs to."""
    names = {value.name for value in density.model.value_vars}
    if ambiguous := [name for name in names if rows.count(name) > 1]:
        raise InputError(
            f"{listing(sorted(ambiguous))} names both a variable and an element of another: "
            "rename the variable, and fit again"
        )
    return [split_label(row, names).value_name for row in rows]


def _from_draws(label: str, points: Array) -> Approximation:
    if len(points) < _FEWEST_DRAWS:
        raise InputError(f"{len(points)} draws do not show an approximation's law: take 1,000")
    if not np.isfinite(points).all():
        raise InputError("some draws of the approximation are not finite, or are impossible")
    return Approximation(label, draws=points)


def _variational(fit: Any, density: Density) -> Approximation:
    """Convert `pm.fit`'s result: ADVI to a normal distribution, and particles to draws."""
    from scipy.linalg import block_diag

    names = [
        name
        for group in fit.groups
        for name, (_, _, shape, _) in group.ordering.items()
        for _ in range(int(np.prod(shape)))
    ]
    kinds = {type(group).__name__ for group in fit.groups}
    if kinds == {"EmpiricalGroup"} and len(fit.groups) == 1:
        points = fit.groups[0].histogram.get_value()
        return _from_draws("particle", points[:, _order(density, names)].astype(float))
    if not kinds <= set(_FAMILIES):
        raise InputError("this kind of approximation has no known density: pass its .sample()")
    means, covs = zip(*(evaluate([group.mean, group.cov], {}) for group in fit.groups))
    label = _FAMILIES[kinds.pop()] if len(fit.groups) == 1 else "ADVI"
    return Approximation(label, _in_order(density, names, np.concatenate(means), block_diag(*covs)))


def _order(density: Density, names: list[str]) -> Array:
    """Where each of the density's coordinates stands among those of another tool."""
    rows = [np.flatnonzero(np.array(names) == value.name) for value in density.model.value_vars]
    sizes = [np.prod(shape, dtype=int) for shape in density.shapes]
    if list(map(len, rows)) != sizes or len(names) != sum(sizes):
        raise InputError("the approximation is of another model: its variables differ")
    return np.concatenate(rows)


def _in_order(density: Density, names: list[str], mean: Array, cov: Array) -> Gaussian:
    """Return another tool's normal in the density's order, and refuse a degenerate one."""
    order = _order(density, names)
    mean = mean[order].astype(float)
    cov = cov[np.ix_(order, order)].astype(float)
    try:
        if (
            np.isfinite(mean).all()
            and np.isfinite((q := Gaussian(mean, (cov + cov.T) / 2)).root).all()
        ):
            return q
    except np.linalg.LinAlgError:
        pass
    raise InputError(
        "the approximation is not normal, as its fit did not converge: fit it again, or call "
        "check_normality on the model alone to learn whether its posterior has a mode"
    )
