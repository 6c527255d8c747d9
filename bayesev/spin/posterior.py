"""The exact posterior of beta, h or both under a user's prior, and its Laplace approximation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array, as_floats
from bayesev.core.distributions import is_distribution, read_distribution
from bayesev.core.errors import InputError, NoMLEError
from bayesev.core.formatting import listing
from bayesev.inference.gaussian import Gaussian
from bayesev.spin.family import PARAMETERS
from bayesev.spin.likelihood import Box, Likelihood, placed
from bayesev.spin.tabulation import Axis, Table, tabulate, tabulate_surface


@dataclass(frozen=True)
class Prior:
    """A product of densities; each is keyed by the parameters that it takes."""

    box: Box
    factors: dict[tuple[int, ...], Any]

    def log_density(self, point: Any, involving: Callable[[tuple[int, ...]], bool] = bool) -> Array:
        """Return the log density of the factors that `involving` picks, at (beta, h)."""
        total = np.zeros(np.broadcast_shapes(*map(np.shape, point)))
        for keys, density in self.factors.items():
            if involving(keys):
                total += _logarithm(density, np.broadcast_arrays(*(point[key] for key in keys)))
        return total


def _logarithm(density: Any, arguments: Any) -> Array:
    with np.errstate(all="ignore"):
        if hasattr(density, "logpdf"):
            return density.logpdf(arguments[0] if len(arguments) == 1 else np.stack(arguments, -1))
        values = np.vectorize(density, otypes=[float])(*arguments)
        if not np.all((values >= 0) & (values < np.inf)):
            raise InputError("the prior must be a finite density, not its logarithm, within bounds")
        return np.log(values)


def make_prior(prior: Any, bounds: Any, known: Mapping[str, Any]) -> Prior:
    """Check a user's prior and bounds, and return them as a `Prior`.

    `known` has the value of beta and of h, or None for one that is estimated.
    """
    free = [name for name in PARAMETERS if known[name] is None]
    box = np.array(
        [[-np.inf, np.inf] if name in free else [known[name]] * 2 for name in PARAMETERS]
    )
    if not isinstance(bounds, Mapping | None) and len(free) > 1:
        raise InputError("with both parameters estimated, name the bounds: {'beta': (0, 2)}")
    bounds = bounds if isinstance(bounds, Mapping | None) else {free[0]: bounds}
    for argument in (bounds, prior):
        if isinstance(argument, Mapping) and (unknown := set(argument) - set(free)):
            raise InputError(f"{listing(unknown)} is not estimated here, only {listing(free)}")
    for name, ends in (bounds or {}).items():
        pair = as_floats(ends, "bounds")
        if pair.shape != (2,) or pair[0] >= pair[1]:
            raise InputError(f"the bounds of {name} must be (lower, upper), not {ends!r}")
        box[PARAMETERS.index(name)] = np.where(np.isnan(pair), [-np.inf, np.inf], pair)

    factors: dict[tuple[int, ...], Any] = {}
    if isinstance(prior, Mapping):
        factors = {(PARAMETERS.index(name),): density for name, density in prior.items()}
    elif prior is not None and not (isinstance(prior, str) and prior == "flat"):
        factors = {tuple(map(PARAMETERS.index, free)): prior}
    for keys, density in factors.items():
        if not (callable(density) or is_distribution(density)):
            raise InputError(
                "a prior is a density function or a PreliZ, PyMC or SciPy distribution, not "
                f"{density!r}"
            )
        # SciPy's multivariate distributions, which state no support, serve as they are.
        if is_distribution(density) and (
            hasattr(density, "support") or not hasattr(density, "logpdf")
        ):
            if len(keys) > 1:
                raise InputError("name the parameter that this prior is for: {'beta': ...}")
            factors[keys] = read_distribution(density, f"the prior on {PARAMETERS[keys[0]]}")
            box[keys] = np.clip(box[keys], *factors[keys].support)
    if any(box[i, 0] >= box[i, 1] for i in map(PARAMETERS.index, free)):
        raise InputError("the bounds leave nothing of the prior's support")
    return Prior(box, factors)


# The exact posterior of beta, h or both, and its Laplace approximation.
#
# `point` is (beta, h) with the known parameter filled in, and `free` lists the indices of the
# estimated ones.

_PROPOSALS = 4000


def find_mle(likelihood: Likelihood, free: list[int], point: Array) -> tuple[Array | None, str]:
    """Return the maximum-likelihood estimate, or None and the reason why there is no smooth one."""
    try:
        mle = (
            likelihood.joint_mle()
            if len(free) == 2
            else placed(point, free[0], likelihood.mle(free[0], point))
        )
    except NoMLEError as error:
        return None, str(error)
    if not np.isfinite(mle).all():
        return None, "the maximum-likelihood estimate is infinite"
    if np.linalg.eigvalsh(likelihood(mle, 2)[2][np.ix_(free, free)])[0] <= 0:
        return None, "the likelihood is flat at its peak"
    return mle, ""


def axes_for(
    likelihood: Likelihood,
    prior: Prior,
    free: list[int],
    start: Array,
    at_mle: bool,
    escapes: bool,
) -> list[Axis]:
    """Return the range, start and first step of the table for each free parameter.

    `at_mle` says that `start` is the maximum-likelihood estimate, whose information then sets the
    steps. `escapes` says that in some direction the likelihood never falls.
    """
    steps = np.full(2, likelihood.units**-0.5)
    if at_mle:
        information = likelihood(start, 2)[2][np.ix_(free, free)]
        steps[free] = np.minimum(information.diagonal() ** -0.5, 0.5)
        steps[free[0]] = min(np.linalg.inv(information)[0, 0] ** 0.5, 0.5)
    # Beyond 1e9, rounding makes a likelihood that is really flat look as if it fell.
    reach = 1e9 if escapes else 1e60
    return [Axis(prior.box[i, 0], prior.box[i, 1], start[i], 1.5 * steps[i], reach) for i in free]


def draw_posterior(
    likelihood: Likelihood,
    prior: Prior,
    free: list[int],
    point: Array,
    axes: list[Axis],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[Array, Array, Callable[[Array], Array], float, float]:
    """Tabulate the posterior, and draw from it by inverting its distribution function.

    Return the draws, their normalised log density, that log density as a function, the log evidence
    and its error. With two free parameters, h is drawn given beta.
    """
    last = free[-1]
    size = shape[0] * shape[1]

    def along(through: Array, axis: Axis) -> Table:
        def evaluate(value: float) -> tuple[Array, float]:
            loglik, score, _ = likelihood(placed(through, last, value))
            return np.array([loglik]), score[last]

        def log_prior(values: Array) -> Array:
            return prior.log_density(
                [values if i == last else through[i] for i in (0, 1)], lambda keys: last in keys
            )

        return tabulate(evaluate, log_prior, axis)

    if len(free) == 1:
        table = along(point, axes[0])
        values = table.ppf(rng.random(size))
        return (
            values[:, None],
            table.logpdf(values),
            lambda x: table.logpdf(x[:, 0]),
            table.log_mass,
            table.error,
        )
    surface = tabulate_surface(
        lambda beta, start, step: along(
            np.array([beta, 0.0]), replace(axes[1], start=start, step=step)
        ),
        lambda beta: prior.log_density([beta, 0.0], lambda keys: keys == (0,)),
        *axes,
    )
    draws, log_density = surface.draw(size, rng)
    draws = np.clip(draws, prior.box[:, 0], prior.box[:, 1])
    return draws, log_density, surface.logpdf, surface.marginal.log_mass, surface.error


def laplace_group(
    likelihood: Likelihood,
    prior: Prior,
    free: list[int],
    mle: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
) -> xr.Dataset:
    """Build the tree's Laplace approximation, with what the check needs to know of the prior."""

    def information(values: Array) -> Array:
        point = mle.copy()
        point[free] = values
        return likelihood(point, 2)[2][np.ix_(free, free)]

    def allowed(points: Array) -> Array:
        return ((points >= prior.box[free, 0]) & (points <= prior.box[free, 1])).all(axis=-1)

    q = Gaussian(mle[free], np.linalg.inv(information(mle[free])))
    proposals = q.draw(_PROPOSALS, rng)
    low, high = q.curvature_range(information)
    ratios = np.where(allowed(proposals), log_density(proposals) - q.logpdf(proposals), -np.inf)
    log_peak = likelihood(mle, 0)[0] + float(prior.log_density(mle)) if allowed(q.mean) else -np.inf
    names = [PARAMETERS[i] for i in free]
    group = trees.laplace_group(
        names, q.mean, q.cov, center="mle", space="natural", log_peak=log_peak
    )
    return group.assign(proposal_log_ratio=("proposal", ratios)).assign_attrs(
        curvature_low=low, curvature_high=high
    )
