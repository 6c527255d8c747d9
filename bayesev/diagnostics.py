"""`check_normality`: hands the check what each family of fits knows about itself."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from bayesev import tree as trees
from bayesev.arrays import Array, require_probability
from bayesev.errors import InputError
from bayesev.normality.check import NormalityCheck, check, doubts, undefined
from bayesev.normality.comparison import Comparison, Quantity
from bayesev.normality.gaussian import Gaussian

PERIODS = (10, 100)
_PROPOSALS = 4000

type Target = tuple[Callable[[Array], Array], Callable[[Array], Array], dict[str, Quantity]]


def check_normality(
    idata: xr.DataTree, periods: Sequence[float] = PERIODS, ci_prob: float = 0.95
) -> NormalityCheck:
    """Measure how far a posterior is from its Laplace approximation.

    Parameters
    ----------
    idata : xarray.DataTree
        An exact fit, or a PyMC result after `compute_laplace`.
    periods : list of float
        For a GEV, the return levels to compare. Laplace's come from the delta method.
    ci_prob : float
        The probability of the intervals in the tables.

    Returns
    -------
    NormalityCheck
        It prints as a short report.

    Examples
    --------
    >>> check = bev.check_normality(idata)
    >>> check.verdict, round(check.tv_distance, 1)
    ('far', 0.2)
    """
    require_probability(ci_prob, "ci_prob")
    trees.group(idata, "posterior")
    if "no_laplace" in idata.attrs:
        return undefined(idata.attrs["no_laplace"])
    found = comparison(idata, periods)
    if doubt := doubts(found.names, found.draws, 0, found.exact):
        return NormalityCheck("unreliable", doubt)
    return check(found, ci_prob, "eti", "Use the posterior's own intervals.")


def comparison(tree: xr.DataTree, periods: Sequence[float] = PERIODS) -> Comparison:
    """The posterior of a tree beside its Laplace approximation."""
    posterior = trees.group(tree, "posterior")
    if "no_laplace" in tree.attrs:
        raise InputError(f"there is no Laplace approximation, because {tree.attrs['no_laplace']}")
    if "laplace" not in tree.children:
        raise InputError(
            "the tree has no Laplace approximation: call compute_laplace(idata, model)"
        )
    laplace = trees.group(tree, "laplace")
    names = [str(name) for name in laplace["parameter"].values]
    q = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
    log_density, information, derived = _gev_target(tree, q, periods)
    proposals = q.draw(_PROPOSALS, np.random.default_rng(0))
    return Comparison(
        names,
        np.stack([posterior[name].to_numpy() for name in names], axis=-1),
        q,
        trees.group(tree, "sample_stats")["lp"].to_numpy(),
        laplace.attrs["log_peak"],
        log_density(proposals) - q.logpdf(proposals),
        q.curvature_range(information),
        tree.attrs["log_evidence"],
        derived,
    )


def _gev_target(tree: xr.DataTree, q: Gaussian, periods: Sequence[float]) -> Target:
    from bayesev.gev import fit, mle, nodes, record  # they load numba

    data = record.Record.from_tree(tree)
    points, flip = nodes.make_nodes(*data.weighted), np.array([data.sign, 1, 1])

    def log_density(parameters: Array) -> Array:
        mu, tau, xi = (flip * parameters).T
        prior = fit.stored_log_g(tree, xi) - np.log(np.abs(tau))
        return points.loglik(mu, tau, xi) + prior

    def information(parameters: Array) -> Array:
        return mle.score_and_information(points, *(flip * parameters))[1] * np.outer(flip, flip)

    return log_density, information, laplace_levels(tree, periods)


def laplace_levels(tree: xr.DataTree, periods: Sequence[float]) -> dict[str, Quantity]:
    """Each return level's draws, with its delta-method law; none if there is no such law."""
    from bayesev.gev import law, record, risk

    if "laplace" not in tree.children:
        return {}
    q = Gaussian(tree["laplace"]["mean"].to_numpy(), tree["laplace"]["cov"].to_numpy())
    draws = risk.return_level(tree, np.atleast_1d(periods))
    sign, (mu, tau, xi) = record.direction(tree), q.mean
    u = law.period_variate(draws["period"])
    means = sign * law.level(u, sign * mu, tau, xi)
    slopes = law.level_gradient(u, tau, xi) * [1, sign, sign]
    sds = np.sqrt(((slopes @ q.cov) * slopes).sum(axis=1))
    return {
        level_name(period): Quantity(draws.to_numpy()[..., i], means[i], sds[i])
        for i, period in enumerate(draws["period"].values)
    }


def level_name(period: float) -> str:
    return f"return_level[{period:.10g}]"
