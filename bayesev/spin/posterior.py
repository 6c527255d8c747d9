"""The exact posterior of beta, h or both, and its Laplace approximation.

`point` is (beta, h) with the known parameter filled in, and `free` lists the indices of the
estimated ones.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from bayesev.normality.gaussian import Gaussian
from bayesev.results import tree as trees
from bayesev.spin.family import PARAMETERS
from bayesev.spin.likelihood import Likelihood, placed
from bayesev.spin.priors import Prior
from bayesev.spin.tabulation import Axis, Table, tabulate, tabulate_surface
from bayesev.utils.arrays import Array
from bayesev.utils.errors import NoMLEError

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
    last, size = free[-1], shape[0] * shape[1]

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
    proposals, (low, high) = q.draw(_PROPOSALS, rng), q.curvature_range(information)
    ratios = np.where(allowed(proposals), log_density(proposals) - q.logpdf(proposals), -np.inf)
    log_peak = likelihood(mle, 0)[0] + float(prior.log_density(mle)) if allowed(q.mean) else -np.inf
    names = [PARAMETERS[i] for i in free]
    group = trees.laplace_group(
        names, q.mean, q.cov, center="mle", space="natural", log_peak=log_peak
    )
    return group.assign(proposal_log_ratio=("proposal", ratios)).assign_attrs(
        curvature_low=low, curvature_high=high
    )
