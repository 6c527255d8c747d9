"""The priors of a GEV regression, in coordinates that keep the data inside the support."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.data.covariates import Terms
from bayesev.extremes.design import rough_fit
from bayesev.extremes.law import Law
from bayesev.extremes.screening.policy import Screened
from bayesev.extremes.screening.ties import settle_ties
from bayesev.modeling.prior import add_improper, log_g, shape_range
from bayesev.modeling.support.squeeze import largest, xi_range
from bayesev.modeling.support.transforms import SqueezedShape, Standardized


def add_regression(screened: Screened, terms: Terms) -> tuple[Tensor, Tensor, Tensor]:
    """Put the priors into the model in context, and return each block's mu, tau and xi."""
    record, pooled, model = screened.observations, screened.posterior, pm.modelcontext(None)
    (parts, rough, left), mirror = rough_fit(record, terms), record.direction.mirror
    # Each `top` must lie under its block's upper end point, and each `bottom` over a lower one.
    top, bottom = record.intervals()
    # A rough fit only scales the sampler's coordinates.
    pilot = settle_ties(left, pooled.prior)[1]
    draws = pilot.draw(1000, np.random.default_rng(0))[:3]
    lower, middle, upper = np.quantile(
        [mirror(draws[0]), np.log(draws[1]), draws[2]], [0.16, 0.5, 0.84], axis=1
    )
    unit, n = (upper - lower) / 2, len(record.values)

    mu = add_improper("mu", Standardized(middle[0], unit[0]), pt.zeros_like)
    tau = add_improper(
        "tau",
        Standardized(middle[1], unit[1], log=True),
        lambda value: pt.switch(value > 0, -pt.log(pt.abs(value)), -np.inf),
    )
    centered, coefficients = [], []
    for part, design in parts.items():
        dim = f"{part}_covariate"
        model.add_coord(dim, design.names)
        values = pm.Data(f"{part}_values", design.values, dims=("block", dim))
        centered.append(values - pm.Data(f"{part}_mean", design.mean, dims=dim))
        if part == "location":
            transform = Standardized(mirror(rough[part]), unit[0] * design.whitener)
            slope = add_improper(
                "location_slope", transform, lambda value: 0 * value.sum(axis=-1), dims=dim
            )
        else:
            size = np.hypot(1, middle[0] / np.exp(middle[1])) if part == "proportional" else 1
            transform = Standardized(
                rough[part] * (part != "scale"), design.whitener / np.sqrt(2 * n) / size
            )
            slope = pm.Normal(
                f"{part}_slope", 0, 1 / design.sd, dims=dim, default_transform=transform
            )
        coefficients.append(slope)

    def by_block(mu: Tensor, tau: Tensor, *coefficients: Tensor) -> tuple[Tensor, Tensor]:
        shifts = {part: (x * b).sum(axis=-1) for part, x, b in zip(parts, centered, coefficients)}
        return Law(mu, tau, None).shifted(shifts, pt.exp)[:2]

    least, most = shape_range(pooled)

    def bounds(*parameters: Tensor) -> tuple[Tensor, Tensor]:
        mu, tau = by_block(*parameters)
        z = (np.where(top > -np.inf, top, 0) - mirror(mu)) / tau * (top > -np.inf)
        below = (mirror(mu) - np.where(bottom < np.inf, bottom, 0)) / tau * (bottom < np.inf)
        low, high = xi_range(largest(z), -largest(below))
        return pt.maximum(low, least), pt.minimum(high, most)

    shape = SqueezedShape(bounds, middle[2], unit[2])
    inputs = [mu, tau, *coefficients]
    xi = add_improper("xi", shape, lambda value, *_: log_g(pooled.prior, value, most), *inputs)
    return *by_block(*inputs), xi
