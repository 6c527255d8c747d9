"""The priors of a GEV regression, in coordinates that keep the data inside the support."""

from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.data.observations import Observations
from bayesev.extremes.design import OFFSET, Design, RoughFit
from bayesev.extremes.law import Law
from bayesev.extremes.posterior import Posterior
from bayesev.modeling.prior import add_improper, log_g, log_peaks_factor, shape_range
from bayesev.modeling.support.transforms import SqueezedShape, Standardized, largest, xi_range
from bayesev.utils.arrays import Array


class Scaling(NamedTuple):
    """A parameter's rough posterior median and standard deviation."""

    center: float
    unit: float

    @classmethod
    def of(cls, draws: Array) -> Self:
        lower, median, upper = np.quantile(draws, [0.16, 0.5, 0.84])
        return cls(median, (upper - lower) / 2)


def add_regression(fitted: Posterior) -> Law:
    """Put the priors into the model in context, and return the GEV of each row."""
    data, prior, rough = fitted.observations, fitted.model.prior, fitted.rough
    # The posterior of a rough fit's residuals serves only to scale the sampler's coordinates.
    draws = Law.of_maxima(fitted.table_of_residuals.draw(1000, np.random.default_rng(0)), data)
    mu_scaling, log_tau_scaling, xi_scaling = map(
        Scaling.of, (draws.mu, np.log(draws.tau), draws.xi)
    )
    mu = add_improper("mu", Standardized(*mu_scaling), pt.zeros_like)
    tau = add_improper("tau", Standardized(*log_tau_scaling, log=True), _log_reciprocal)
    covariates, slopes = {}, []
    for part, design in rough.designs.items():
        covariates[part] = _add_covariates(part, design)
        if part != OFFSET:
            slopes.append(_add_slopes(part, rough, mu_scaling, np.exp(log_tau_scaling.center)))

    def gev_by_row(xi: Tensor | None, mu: Tensor, tau: Tensor, *slopes: Tensor) -> Law:
        pairs = zip_longest(covariates.items(), slopes, fillvalue=1.0)  # an offset comes last
        shifts = {part: (x * b).sum(axis=-1) for (part, x), b in pairs}  # type: ignore[misc]
        return Law(mu, tau, xi, data.direction).shifted(shifts, exp=pt.exp)

    least, most = shape_range(fitted.table)

    def xi_bounds(mu: Tensor, tau: Tensor, *slopes: Tensor) -> tuple[Tensor, Tensor]:
        at_means = Law(mu, tau, None, data.direction)
        low, high = _possible_shapes(data, gev_by_row(None, mu, tau, *slopes), at_means)
        return pt.maximum(low, least), pt.minimum(high, most)

    def xi_logp(xi: Tensor, mu: Tensor, tau: Tensor, *slopes: Tensor) -> Tensor:
        return log_g(prior, xi, most) + log_peaks_factor(data, mu, tau, xi)

    xi = add_improper("xi", SqueezedShape(xi_bounds, *xi_scaling), xi_logp, mu, tau, *slopes)
    return gev_by_row(xi, mu, tau, *slopes)


def _log_reciprocal(tau: Tensor) -> Tensor:
    return pt.switch(tau > 0, -pt.log(pt.abs(tau)), -np.inf)


def _add_covariates(part: str, design: Design) -> Tensor:
    """Add one part's covariates as `pm.Data`, and return them centred."""
    dim = f"{part}_covariate"
    pm.modelcontext(None).add_coord(dim, design.names)
    values = pm.Data(f"{part}_values", design.values, dims=("block", dim))
    return values - pm.Data(f"{part}_mean", design.mean, dims=dim)


def _add_slopes(part: str, rough: RoughFit, mu: Scaling, typical_tau: float) -> Tensor:
    """Add one part's slopes, under a flat prior for the location and a normal one otherwise.

    `part` names the parameter that the covariates act on. The sampler's coordinates are centred and
    scaled by the rough fit, which changes no density.
    """
    name, dim = f"{part}_slope", f"{part}_covariate"
    design, data = rough.designs[part], rough.residuals
    if part == "location":
        transform = Standardized(data.shown(rough.slopes[part]), mu.unit * design.whitener)
        return add_improper(name, transform, lambda value: 0 * value.sum(axis=-1), dims=dim)
    spread = design.whitener / np.sqrt(2 * len(data))
    if part == "proportional":
        transform = Standardized(rough.slopes[part], spread / np.hypot(1, mu.center / typical_tau))
    else:
        transform = Standardized(np.zeros(len(design.names)), spread)
    return pm.Normal(name, 0, 1 / design.sd, dims=dim, default_transform=transform)


def _possible_shapes(data: Observations, by_row: Law, at_means: Law) -> tuple[Tensor, Tensor]:
    """Return the range of xi in which the data are possible, given the other parameters.

    Each row's lower bound must lie under an upper end point, and its upper bound over a lower one.
    """
    lower, upper = data.intervals()
    has_lower, has_upper = lower > -np.inf, upper < np.inf
    mu, tau, _ = by_row.as_maxima
    highest = largest((np.where(has_lower, lower, 0) - mu) / tau * has_lower)
    lowest = -largest((mu - np.where(has_upper, upper, 0)) / tau * has_upper)
    if data.kind == "peaks":  # their prior needs the threshold inside the support at the means
        mu, tau, _ = at_means.as_maxima
        threshold = (np.float64(data.threshold) - mu) / tau
        highest, lowest = pt.maximum(highest, threshold), pt.minimum(lowest, threshold)
    return xi_range(highest, lowest)
