"""An exact fit's density, from its tree alone."""

from collections.abc import Callable

import numpy as np

from bayesev.extremes.exact.nodes import make_nodes
from bayesev.extremes.mle import score_and_information
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import posterior
from bayesev.extremes.priors import tabled_log_g
from bayesev.extremes.result import GEVFit
from bayesev.extremes.thresholds import Candidates
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array

type Function = Callable[[Array], Array]


def density_and_information(fit: GEVFit) -> tuple[Function, Function]:
    """Return two functions of (mu, tau, xi): log(prior x likelihood), and the information.

    The first takes many rows of parameters, and the second one.
    """
    nodes = make_nodes(*fit.shown_record.weighted)
    prior = fit.prior
    flip = np.array([fit.about.direction.mirror(1), 1, 1])

    def information(parameters: Array) -> Array:
        return score_and_information(nodes, *(flip * parameters))[1] * np.outer(flip, flip)

    def log_density(parameters: Array) -> Array:
        mu, tau, xi = (flip * parameters).T
        log_prior = tabled_log_g(prior.table, xi) - nodes.log_scales(mu, tau, xi)
        return nodes.loglik(mu, tau, xi) + log_prior

    if not fit.averaged:
        return log_density, information
    table = trees.group(fit.tree, "thresholds")
    data = fit.observations
    levels = data.shown(table["threshold"].values)
    posteriors = [posterior(data.over(level), Model(prior)) for level in levels]
    mixture = Candidates(posteriors, table["weight"].values)
    log_evidence = table["log_evidence"].values
    return lambda parameters: mixture.log_density(parameters.T, log_evidence), information
