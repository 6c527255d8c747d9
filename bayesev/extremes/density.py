"""An exact fit's density, from its tree alone."""

from collections.abc import Callable

import numpy as np

from bayesev.extremes.exact.nodes import make_nodes
from bayesev.extremes.mle import score_and_information
from bayesev.extremes.priors import tabled_log_g
from bayesev.extremes.result import GEVFit
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.thresholds import mixture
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
    targets = [
        Target(data.over(threshold), {}, prior, prior.upper)
        for threshold in data.shown(table["threshold"].values)
    ]
    mixed = mixture(targets, table["weight"].values, table["log_evidence"].values)
    return lambda parameters: mixed(parameters.T), information
