"""`fit_curie_weiss` and `fit_potts`: posteriors as result trees."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.polynomial import chebyshev

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Evidence
from bayesev.core.errors import ImproperPosteriorError, InputError, option
from bayesev.core.progress import progress
from bayesev.data.alignment import labels_of
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Joint, Weighted
from bayesev.spin import result, rows
from bayesev.spin.counts import Groups, from_successes, in_order_of, log_multiplicity, whole_numbers
from bayesev.spin.family import PARAMETERS
from bayesev.spin.likelihood import Likelihood, concave_maximum, read_known
from bayesev.spin.model import CurieWeissModel, PottsModel, SpinModel
from bayesev.spin.posterior import axes_for, draw_posterior, find_mle, laplace_group, make_prior
from bayesev.spin.result import data_groups, description_of, with_checks
from bayesev.spin.truncation import read_window
from bayesev.spin.undeclared_truncation import check_absent_counts


def fit_curie_weiss(
    k: Any,
    n: Any,
    p: int = 2,
    beta: float | None = None,
    h: float | None = None,
    weights: Any = None,
    random_seed: Any = None,
    *,
    prior: Any = None,
    bounds: Any = None,
    truncated: Any = None,
    draws: int = 1000,
    chains: int = 4,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
) -> xr.DataTree:
    """Draw independently from the exact posterior of a Curie-Weiss model.

    P(k) is proportional to C(n, k) exp(n (beta m^p + h m)), with m = 2k/n - 1. Summarise the result
    by highest-density intervals: near a transition the truth lies at the posterior's edge.

    Parameters
    ----------
    k, n : int or list of int
        The number of +1 spins, and of all spins, in each independent group.
    p : int
        The order of the interaction, from 2 to 50.
    beta, h : float, optional
        A parameter that is given is known; one left as None is estimated.
    weights : list of int, optional
        How often each group was seen. If `k`, `n` and `weights` are pandas or xarray objects, they
        are matched by their labels, and otherwise by position.
    prior : callable, distribution (SciPy, PreliZ or PyMC) or dict, optional
        The density of the estimated parameters, in the order (beta, h); or one for each, by name.
        The default is flat.
    bounds : (lower, upper) or dict, optional
        The range of the estimated parameter, or of each by name.
    truncated : (lowest, highest) or False, optional
        Only groups with k in this range, ends included, could be seen; a highest of -1 is n - 1.
        By default all could, but the fit stops if the lowest or the highest counts are absent where
        it expects many. False says that none occurred.
    draws, chains, random_seed, log_likelihood, posterior_predictive
        As in `fit_gev`.

    Raises
    ------
    ImproperPosteriorError
        If the likelihood does not fall off in some direction, and the prior does not either.

    See Also
    --------
    fit_potts, CurieWeiss, plot_frequencies

    Examples
    --------
    >>> result = bev.fit_curie_weiss(k=934, n=1000, p=3, h=0.2, random_seed=1)
    >>> round(float(result.posterior["beta"].median()), 1)
    0.5
    """
    model = CurieWeissModel(p)
    if np.shape(k) == (2,) and np.ndim(n) == 0 and whole_numbers(k, "k").sum() == n:
        raise InputError(
            "k looks like (minus, plus): give the second alone or, for two groups, n twice"
        )
    reference, name = (n, "n") if labels_of(k) is None else (k, "k")
    n = in_order_of(k, n, "n", "k")
    weights = in_order_of(reference, weights, "weights", name)
    groups = model.read_groups(from_successes(k, n), weights)
    shape = trees.sample_shape(chains, draws)
    rng = np.random.default_rng(random_seed)
    tree = _fit(model, groups, truncated, beta, h, prior, bounds, shape, rng)
    return (
        with_checks(tree, posterior_predictive, rng)
        if log_likelihood or posterior_predictive
        else tree
    )


def fit_potts(
    counts: Any,
    p: int = 2,
    beta: float | None = None,
    h: float | None = None,
    weights: Any = None,
    random_seed: Any = None,
    *,
    fields: str = "first",
    prior: Any = None,
    bounds: Any = None,
    truncated: Any = None,
    draws: int = 1000,
    chains: int = 4,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
) -> xr.DataTree:
    """Draw from the posterior of a Potts model, with no MCMC.

    With shares x = counts / n, P(counts) is proportional to the multinomial coefficient times
    exp(n (beta sum x^p + h x[0])).

    Parameters
    ----------
    counts : array-like
        The count of each colour, in one row for each independent group.
    fields : {"first", "each"}
        "first" has a field on the first colour, and takes all the others as alike. "each" has one
        on every colour, so that their order does not matter. Its `h` is each one's field less the
        last one's, and it takes no `h`, `prior`, `bounds` or `truncated`.
    p, beta, h, weights, prior, bounds, random_seed, draws, chains
        As in `fit_curie_weiss`.
    log_likelihood, posterior_predictive
        As in `fit_gev`.
    truncated
        As in `fit_curie_weiss`, for the count of the first colour, in groups of up to 2,000.

    Examples
    --------
    >>> result = bev.fit_potts([500, 260, 240], beta=0.5, random_seed=1)
    >>> round(float(result.posterior["h"].median()), 1)
    0.4
    """
    model = PottsModel(p, np.atleast_1d(whole_numbers(counts, "counts")).shape[-1])
    groups = model.read_groups(counts, weights)
    shape = trees.sample_shape(chains, draws)
    rng = np.random.default_rng(random_seed)
    if fields == "first":
        tree = _fit(model, groups, truncated, beta, h, prior, bounds, shape, rng)
    elif fields != "each":
        raise InputError(f'fields is "first" or "each", not {fields!r}')
    elif h is not None or prior is not None or bounds or truncated:
        raise InputError(
            f"{option('h')}, {option('truncated')}, a prior and the bounds go with "
            f"{option('fields', 'first')}"
        )
    else:
        names = list(map(str, getattr(counts, "columns", ())))
        names = names or [f"colour {r + 1}" for r in range(model.q)]
        tree = fit_fields(model, groups, names, beta, shape, rng)
    return (
        with_checks(tree, posterior_predictive, rng)
        if log_likelihood or posterior_predictive
        else tree
    )


@progress("Tabulating the posterior")
def _fit(
    model: SpinModel,
    groups: Groups,
    truncated: Any,
    beta: float | None,
    h: float | None,
    density: Any,
    bounds: Any,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> xr.DataTree:
    """Return the tree of an exact fit. `density` is the user's prior, and `shape` (chain, draw)."""
    groups = replace(groups, window=read_window(truncated, model, groups))
    free = [0, 1]
    point = np.zeros(2)
    if beta is not None or h is not None:
        which, point = read_known(beta, h)
        free = [which]
    likelihood = Likelihood(model, groups)
    prior = make_prior(density, bounds, {"beta": beta, "h": h})
    escapes = likelihood.escapes(prior.box)
    if escapes and not prior.factors:
        raise ImproperPosteriorError(result.why_improper(likelihood, escapes, free))
    mle, reason = find_mle(likelihood, free, point)
    absent = [] if truncated is False else check_absent_counts(likelihood, free, mle)
    axes = axes_for(
        likelihood, prior, free, point if mle is None else mle, mle is not None, bool(escapes)
    )
    draws, log_density, logpdf, evidence, error = draw_posterior(
        likelihood, prior, free, point, axes, shape, rng
    )

    names = [PARAMETERS[i] for i in free]
    lp = log_density + evidence
    tree_groups = {
        "posterior": trees.draws_group(dict(zip(names, draws.T)), shape),
        "sample_stats": trees.draws_group({"lp": lp}, shape),
        **data_groups(groups),
    }
    full = np.tile(point, (len(draws), 1))
    full[:, free] = draws
    known = {PARAMETERS[i]: point[i] for i in {0, 1} - set(free)}
    transition = result.nearest_transition(model, full, int(groups.sizes.max()))
    description = replace(
        description_of(
            model, known, "own" if prior.factors else "flat", *transition, groups.window
        ),
        method="exact",
        evidence=Evidence(evidence, error),
        no_laplace=reason if mle is None else None,
        notes=(*result.caveats(model, groups, full, free, prior.box), *absent),
    )
    if mle is not None:
        laplace = laplace_group(likelihood, prior, free, mle, lambda x: logpdf(x) + evidence, rng)
        tree_groups["laplace"] = laplace
    return storage.build(tree_groups, description)


# A Potts fit with a field for each colour, by importance sampling.
#
# Its log posterior is concave, so one proposal about the mode reaches all of it.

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
        """Return the kernels' rows over (point, size of group)."""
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
    """Return the tree of a Potts fit with a field for each colour."""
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
