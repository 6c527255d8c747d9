"""A Potts fit with a field for each colour, by importance sampling.

Its log posterior is concave, so one proposal about the mode reaches all of it.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.polynomial import chebyshev

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Evidence
from bayesev.core.errors import ImproperPosteriorError, InputError
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Joint, Weighted
from bayesev.spin import rows
from bayesev.spin.counts import Groups, log_multiplicity
from bayesev.spin.likelihood import concave_maximum
from bayesev.spin.model import PottsModel
from bayesev.spin.result import data_groups, description_of

_WIDE = 10.0  # the prior's standard deviation of beta, and of each field about their mean
_MOST_EFFECTIVE = 10_000
_BUDGET = 200_000
_OWN_DRAWS = 600
_TOLERANCE = 1e-3  # of the log density, where a few sizes of group stand for all
PRIOR = (
    "beta, and each field about the mean of them all, has a normal prior with a standard "
    f"deviation of {_WIDE:g}."
)


@dataclass(frozen=True)
class Density:
    """Over beta, unless it is known, and the fields of all colours but the last, which has 0."""

    model: PottsModel
    groups: Groups
    beta: float | None
    rule: tuple[Array, Array]  # sizes and weights, whose sum of log Z stands for the groups'

    @cached_property
    def _free(self) -> slice:
        return slice(0 if self.beta is None else 1, self.model.q)

    @cached_property
    def prior(self) -> Gaussian:
        # Differences from one of several independent fields, whichever that is.
        cov = np.eye(self.model.q)
        cov[1:, 1:] += 1
        return Gaussian(np.zeros(self.model.q)[self._free], _WIDE**2 * cov[self._free, self._free])

    @cached_property
    def _totals(self) -> Array:
        groups = self.groups
        power_sums = groups.sizes * self.model.statistics(groups.counts)[:, 0]
        return groups.weights @ np.column_stack([power_sums, groups.counts])

    def _whole(self, points: Array) -> Array:
        whole = np.zeros((len(points), 1 + self.model.q))
        whole[:, 0] = self.beta or 0.0
        whole[:, self._free] = points
        return whole

    def _rows(self, whole: Array) -> Array:
        """Over (point, size of group)."""
        return rows.rows_of(self.model, self.rule[0], whole[:, :1], whole[:, None, 1:])

    def __call__(self, points: Array) -> Array:
        whole = self._whole(points)
        constant = self.groups.weights @ log_multiplicity(self.groups.counts)
        logs = rows.log_normalizers(self.model, self._rows(whole)) @ self.rule[1]
        loglik = constant + whole @ self._totals - logs
        return loglik + self.prior.logpdf(points)

    def slope_and_information(self, point: Array) -> tuple[Array, Array]:
        parts = rows.normalizers(self.model, self._rows(self._whole(point[None]))[0], 2)
        _, means, covariance = (np.tensordot(self.rule[1], each, 1) for each in parts)
        precision = np.linalg.inv(self.prior.cov)
        slope = (self._totals - means)[self._free] - precision @ point
        return slope, covariance[self._free, self._free] + precision

    def laplace(self) -> Gaussian:
        """Find the mode by Newton's method, from the multinomial's."""
        logs = np.log(self._totals[1:])
        mode = concave_maximum(
            self.slope_and_information, np.r_[0, logs[:-1] - logs[-1]][self._free]
        )
        if mode is None:
            raise ImproperPosteriorError("the search for the posterior's mode did not converge")
        return Gaussian(mode, np.linalg.inv(self.slope_and_information(mode)[1]))


def _rule(sizes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Return about `count` sizes, and weights that interpolate log Z / n as a polynomial in 1/n."""
    x = 1 / sizes
    places = (x.max() + x.min() + np.ptp(x) * chebyshev.chebpts2(count)) / 2
    nodes = np.unique(np.round(1 / places))
    at_nodes, at_sizes = (
        chebyshev.chebvander((2 / n - x.max() - x.min()) / np.ptp(x), len(nodes) - 1)
        for n in (nodes, sizes)
    )
    return nodes, np.linalg.solve(at_nodes.T, (weights * sizes) @ at_sizes) / nodes


def _quick_density(exact: Density) -> tuple[Density, Gaussian]:
    """Return the density by the fewest sizes that match the exact one, and its Laplace fit.

    They must match well beyond the posterior's bulk.
    """
    for count in 4, 6, 9, 14, 20:
        if 2 * count > len(exact.rule[0]):
            break
        quick = replace(exact, rule=_rule(*exact.rule, count))
        with suppress(ImproperPosteriorError, np.linalg.LinAlgError):
            q = quick.laplace()
            points = Gaussian(q.mean, 4 * q.cov).mirrored_draws(64, np.random.default_rng(0))
            if np.abs(quick(points) - exact(points)).max() < _TOLERANCE:
                return quick, q
    return exact, exact.laplace()


def fit_fields(
    model: PottsModel,
    groups: Groups,
    names: list[str],
    beta: float | None,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> xr.DataTree:
    if (is_empty := ~groups.counts.any(axis=0)).any():
        raise InputError(
            f"{names[is_empty.argmax()]} never occurs, so its field is -infinity: leave it out"
        )
    if beta is None and len(np.unique(groups.counts, axis=0)) < 2:
        raise InputError(
            "one realisation cannot fix both beta and the fields: give beta, or more groups"
        )
    # The colours are sampled in an order of their own, so that the columns' changes no draw.
    order = np.lexsort([*groups.counts, groups.weights @ groups.counts])
    exact = Density(model, replace(groups, counts=groups.counts[:, order]), beta, groups.by_size)
    density, q = _quick_density(exact)
    count = shape[0] * shape[1]

    def shortfall(sample: Weighted) -> float:
        return 1.5 * min(count, _MOST_EFFECTIVE) / sample.effective

    sample = sampler.sample(
        Joint(density), Mixture.of([1], [q.mean], [q.cov]), shortfall, _BUDGET, rng
    )
    if not sample.trusted:
        raise ImproperPosteriorError(
            "these few groups leave the posterior too irregular to be sampled: give beta, or write "
            "the model in PyMC with narrower priors"
        )
    points, lp, effective = sample.resample(count, rng)
    own = q.mirrored_draws(_OWN_DRAWS, rng)

    first = int(beta is None)  # the place of the first field
    fields = np.eye(model.q, model.q - 1)[np.argsort(order)]
    to_user = np.eye(len(q.mean))
    to_user[first:, first:] = fields[:-1] - fields[-1]
    draws = points @ to_user.T
    labels = [*["beta"][:first], *(f"h[{name}]" for name in names[:-1])]
    variables = dict(zip(labels[:first], draws.T)) | {"h": draws[:, first:]}
    low, high = q.curvature_range(lambda point: density.slope_and_information(point)[1])
    laplace = trees.laplace_group(
        labels,
        to_user @ q.mean,
        to_user @ q.cov @ to_user.T,
        density(own) - q.logpdf(own),
        center="mode",
        space="natural",
        log_peak=float(density(q.mean[None])[0]),
        curvature_low=low,
        curvature_high=high,
    )
    tree = {
        "posterior": trees.draws_group(variables, shape, {"favoured": names[:-1]}),
        "sample_stats": trees.draws_group({"lp": lp}, shape),
        **data_groups(groups, names),
        "laplace": laplace,
    }
    about = replace(
        description_of(model, {} if beta is None else {"beta": beta}, PRIOR),
        method="importance",
        evidence=Evidence(*map(float, sample.log_evidence)),
        effective_draws=effective,
    )
    return storage.build(tree, about)
