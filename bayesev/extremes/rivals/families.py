"""The GEV's usual rivals. All share its variate u = log1p(xi z) / xi, and so its support.

Only the distribution of u differs. It is Gumbel for the GEV, logistic for the generalized logistic
and normal for the lognormal. For Pearson III, whose skew is 2 xi, exp(xi u) is Gamma with shape and
rate 1 / xi^2.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesev.extremes.priors import ShapePrior, normal_prior, shape_prior
from bayesev.utils.arrays import Array

type Formula = Callable[[Array, Array], Array]  # its second argument is xi

_NEARLY_NORMAL = 1e-4  # of Pearson's xi, under which the Gamma functions lose their digits


class Family(NamedTuple):
    title: str
    logpdf: Formula  # these three are of u
    logcdf: Formula
    quantile: Formula
    prior: ShapePrior | None = None  # None for the fit's own
    shape_per_skew: float | None = None  # its xi over the L-skewness, for a first guess
    of_logarithms: bool = False


def _gamma_shape(xi: Array) -> tuple[Array, Array]:
    xi = np.copysign(np.maximum(np.abs(xi), _NEARLY_NORMAL), xi)
    return xi, xi**-2


def _pearson_logpdf(u: Array, xi: Array) -> Array:
    xi, shape = _gamma_shape(xi)
    constant = special.xlogy(shape - 0.5, shape) - shape - special.gammaln(shape)
    return shape * (xi * u - np.expm1(xi * u)) + constant


def _pearson_logcdf(u: Array, xi: Array) -> Array:
    xi, shape = _gamma_shape(xi)
    under = special.gammainc(shape, shape * np.exp(xi * u))
    return np.where(xi > 0, np.log(under), np.log1p(-under))


def _pearson_quantile(p: Array, xi: Array) -> Array:
    xi, shape = _gamma_shape(xi)
    return np.log(special.gammaincinv(shape, np.where(xi > 0, p, 1 - p)) / shape) / xi


_GEV = Family(
    "GEV",
    lambda u, _: -u - np.exp(-u),
    lambda u, _: -np.exp(-u),
    lambda p, _: -np.log(-np.log(p)),
)
# The priors are wide for floods: one standard deviation is an L-skewness of about a half, or a
# skew of 1 in the logarithms. Beyond xi = 1 the density of Pearson III has a pole.
FAMILIES = {
    "gev": _GEV,
    "gumbel": _GEV._replace(title="Gumbel", prior=shape_prior(xi_bounds=(0, 0))),
    "generalized_logistic": Family(
        "Generalized logistic",
        lambda u, _: -np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u))),
        lambda u, _: special.log_expit(u),
        lambda p, _: special.logit(p),
        shape_prior(normal_prior(0, 0.5), (-1, 2)),
        1.0,
    ),
    "lognormal": Family(
        "Lognormal",
        lambda u, _: -(u * u + np.log(2 * np.pi)) / 2,
        lambda u, _: special.log_ndtr(u),
        lambda p, _: special.ndtri(p),
        shape_prior(normal_prior(0, 1), (-1, 4)),
        2.1,
    ),
    "log_pearson3": Family(
        "Log-Pearson III",
        _pearson_logpdf,
        _pearson_logcdf,
        _pearson_quantile,
        shape_prior(normal_prior(0, 0.5), (-1, 1)),
        3.0,
        of_logarithms=True,
    ),
}
