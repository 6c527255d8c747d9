"""The priors of a GEV regression, in coordinates that keep the data inside the support."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy.optimize import least_squares

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.extremes.design import Design
from bayesev.extremes.exact.posterior import Posterior, exact_posterior
from bayesev.modeling.prior import add_improper, log_g, shape_range
from bayesev.modeling.support.squeeze import largest, xi_range
from bayesev.modeling.support.transforms import SqueezedShape, Standardized


def _pilot(pooled: Posterior, location: Design | None) -> tuple[Array, Posterior]:
    """Rough location slopes, and the exact posterior of what they leave."""
    if location is None:
        return np.empty(0), pooled
    record = pooled.record
    spread = np.ptp(np.quantile(np.unique(record.values), [0.25, 0.75]))
    y, x = (
        (record.values - np.median(record.values)) / spread,
        (location.values - location.mean) @ location.whitener,
    )
    # A robust loss, since the GEV's tail may have no variance.
    fit = least_squares(
        lambda b: y - b[0] - x @ b[1:], np.zeros(x.shape[1] + 1), loss="soft_l1", f_scale=0.1
    )
    residuals = record.values - spread * x @ fit.x[1:]
    if np.ptp(residuals) < 1e-6 * spread:
        raise InputError("the location covariates give y exactly, and leave no spread to fit")
    left = replace(record, values=residuals, censored_at=np.full(len(y), np.nan))
    return spread * location.whitener @ fit.x[1:], exact_posterior(left, pooled.prior)


def add_regression(
    pooled: Posterior, designs: dict[str, Design], top: Array, bottom: Array
) -> tuple[Tensor, Tensor, Tensor]:
    """Each `top` must lie under its block's upper end point, and each `bottom` over a lower one."""
    record, model = pooled.record, pm.modelcontext(None)
    slopes, pilot = _pilot(pooled, designs.get("location"))
    draws = pilot.draw(1000, np.random.default_rng(0))[:3]
    lower, middle, upper = np.quantile(
        [draws[0], np.log(draws[1]), draws[2]], [0.16, 0.5, 0.84], axis=1
    )
    unit, n = (upper - lower) / 2, len(record.values)

    mu = add_improper("mu", Standardized(middle[0], unit[0]), pt.zeros_like)
    tau = add_improper(
        "tau",
        Standardized(middle[1], unit[1], log=True),
        lambda value: pt.switch(value > 0, -pt.log(pt.abs(value)), -np.inf),
    )
    centered, coefficients = [], []
    for part, design in designs.items():
        dim = f"{part}_covariate"
        model.add_coord(dim, design.names)
        values = pm.Data(f"{part}_values", design.values, dims=("block", dim))
        centered.append(values - pm.Data(f"{part}_mean", design.mean, dims=dim))
        if part == "location":
            transform = Standardized(record.sign * slopes, unit[0] * design.whitener)
            slope = add_improper(
                "location_slope", transform, lambda value: 0 * value.sum(axis=-1), dims=dim
            )
        else:
            transform = Standardized(np.zeros(len(design.names)), design.whitener / np.sqrt(2 * n))
            slope = pm.Normal(
                "scale_slope",
                0,
                1 / design.values.std(axis=0),
                dims=dim,
                default_transform=transform,
            )
        coefficients.append(slope)

    def by_block(mu: Tensor, tau: Tensor, *coefficients: Tensor) -> tuple[Tensor, Tensor]:
        shifts = {part: (x * b).sum(axis=-1) for part, x, b in zip(designs, centered, coefficients)}
        return mu + shifts.get("location", 0.0), tau * pt.exp(shifts.get("scale", 0.0))

    least, most = shape_range(pooled)

    def bounds(*parameters: Tensor) -> tuple[Tensor, Tensor]:
        mu, tau = by_block(*parameters)
        z = (np.where(record.exact, top, 0) - record.sign * mu) / tau * record.exact
        low, high = xi_range(largest(z), -largest((record.sign * mu - bottom) / tau))
        return pt.maximum(low, least), pt.minimum(high, most)

    shape = SqueezedShape(bounds, middle[2], unit[2])
    inputs = [mu, tau, *coefficients]
    xi = add_improper("xi", shape, lambda value, *_: log_g(pooled.prior, value, most), *inputs)
    return *by_block(*inputs), xi
