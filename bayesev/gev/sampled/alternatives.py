"""The GEV's usual rivals. All share its variate u = log1p(xi z) / xi, and so its support.

Only the distribution of u differs. It is Gumbel for the GEV, logistic for the generalized logistic
and normal for the lognormal. For Pearson III, whose skew is 2 xi, exp(xi u) is Gamma with shape and
rate 1 / xi^2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesev.core.arrays import Array
from bayesev.gev.law import Law
from bayesev.gev.priors import ShapePrior, normal_prior, shape_prior
from bayesev.gev.regression import law_at
from bayesev.gev.sampled import kernel
from bayesev.gev.sampled.target import Target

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


_TERMS = 30_000  # draws times rows at a time, which stay in the cache


@dataclass(frozen=True)
class RivalTarget(Target):
    family: Family = FAMILIES["gev"]

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array, Array]:
        """Return each term's bounds, its power of F, and for how many blocks it stands."""
        lower, upper = self.data.intervals()
        levels, blocks = self.data.thresholds
        counts = np.ceil(blocks)
        return (
            np.r_[lower, np.full(len(levels), -np.inf)],
            np.r_[upper, levels],
            np.r_[self.data.level_weights, blocks / counts],
            np.r_[np.ones(len(lower)), counts],
        )

    @property
    def counts(self) -> Array:
        return self._rows[3]

    def pointwise(self, shown: Array) -> Array:
        """Return the log-likelihood over (draw, term), for columns in the user's units."""
        step = _TERMS // len(self.counts) + 1
        centred = {part: design.centred for part, design in self.designs.items()}
        laws = (
            law_at(shown[:, i : i + step], self.data, self.designs, centred)
            for i in range(0, shown.shape[1], step)
        )
        return np.concatenate([self._terms(law, slice(None)) for law in laws])

    def term_at(self, term: int, law: Law) -> Array:
        """Return one term of the log-likelihood, for draws of its own GEV parameters."""
        return self._terms(law.map(lambda draws: np.reshape(draws, (-1, 1))), [term])[:, 0]

    @np.errstate(all="ignore")
    def _terms(self, law: Law, chosen: slice | list[int]) -> Array:
        lower, upper, powers, _ = (column[chosen] for column in self._rows)
        family = self.family
        mu, tau, xi = law.as_maxima
        xi = np.where(xi == 0, 1e-14, xi)

        def variates(levels: Array) -> Array:
            return np.log1p(np.maximum((levels - mu) * (xi / tau), -1)) / xi

        u = variates(upper)
        terms = family.logpdf(u, xi) - xi * u - np.log(tau)
        if (rows := (lower < upper) | (powers != 1)).any():
            # A block that was observed for a share w of its time has the distribution F^w.
            w = powers[rows]
            high = family.logcdf(u[:, rows], xi)
            terms[:, rows] = np.where(
                (lower == upper)[rows], terms[:, rows] + np.log(w) + (w - 1) * high, w * high
            )
            if (between := (lower < upper) & (lower > -np.inf)).any():
                low = powers[between] * family.logcdf(variates(lower)[:, between], xi)
                terms[:, between] += np.log(-np.expm1(low - terms[:, between]))
        return np.fmax(terms, -np.inf)  # NaN arises only outside the support

    @np.errstate(over="ignore")
    def _evaluate(self, rows: Array, coordinates: bool) -> tuple[Array, Array]:
        theta, out = super()._evaluate(rows, coordinates)
        if self.family.shape_per_skew is not None:  # or else the kernel's is the likelihood
            counts = self.data.power * self.counts
            out[kernel.LOGLIK] = self.pointwise(self.shown(theta)) @ counts
        return theta, out

    def adapted(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Move the GEV's first guess to the same chances of the two extremes, and the same skew."""
        if (factor := self.family.shape_per_skew) is None:
            return mean, cov
        skew = 0.17 + 0.64 * mean[0]  # a GEV's L-skewness, nearly
        xi = np.clip(factor * skew, self.prior.lower + 0.2, self.xi_upper - 0.2)
        gumbel = np.add.outer(np.clip(mean[2] + np.r_[0, np.exp(mean[1])], -4, 15), [0, 0.01])
        (low, higher), (high, highest) = self.family.quantile(np.exp(-np.exp(-gumbel)), xi)
        stretch = np.ones(len(mean))
        stretch[0] = 0.8 * factor
        stretch[2] = (higher - low) / 0.01
        stretch[1] = max(np.exp(mean[1]) / (high - low) * (highest - high) / 0.01, 1)
        moved = np.r_[self.coordinate(xi), np.log(high - low), low, mean[3:]]
        unlike = np.r_[np.ones(3), np.zeros(len(mean) - 3)]  # whose correlations differ too
        cov = np.where(np.outer(unlike, unlike) > np.eye(len(mean)), 0.3 * cov, cov)
        return moved, cov * np.outer(stretch, stretch)
