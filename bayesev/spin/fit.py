"""`fit_curie_weiss` and `fit_potts`: exact posteriors as result trees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev import tree as trees
from bayesev.arrays import Array
from bayesev.errors import ImproperPosteriorError, InputError, NoMLEError
from bayesev.normality.gaussian import Gaussian
from bayesev.spin import notes
from bayesev.spin.counts import Groups, from_successes, make_groups, whole_numbers
from bayesev.spin.family import PARAMETERS
from bayesev.spin.likelihood import Likelihood, placed, read_known
from bayesev.spin.model import CurieWeissModel, PottsModel, SpinModel
from bayesev.spin.priors import Prior, make_prior
from bayesev.spin.table import Axis, Table, tabulate, tabulate_surface

_PROPOSALS = 4000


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
    draws: int = 1000,
    chains: int = 4,
    log_likelihood: bool = False,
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
        How often each group was seen.
    prior : callable, SciPy distribution or dict, optional
        The density of the estimated parameters, in the order (beta, h); or one for each, by name.
        The default is flat.
    bounds : (lower, upper) or dict, optional
        The range of the estimated parameter, or of each by name.
    draws, chains, random_seed, log_likelihood
        As in `fit_gev`.

    Raises
    ------
    ImproperPosteriorError
        If the likelihood does not fall off in some direction, and the prior does not either.

    Examples
    --------
    >>> result = bev.fit_curie_weiss(k=934, n=1000, p=3, h=0.2, random_seed=1)
    >>> round(float(result.posterior["beta"].median()), 1)
    0.5
    """
    model = CurieWeissModel(p)
    groups = make_groups(model.read_counts(from_successes(k, n)), weights)
    shape = trees.sample_shape(chains, draws)
    return _fit(model, groups, beta, h, prior, bounds, shape, random_seed, log_likelihood)


def fit_potts(
    counts: Any,
    p: int = 2,
    beta: float | None = None,
    h: float | None = None,
    weights: Any = None,
    random_seed: Any = None,
    *,
    prior: Any = None,
    bounds: Any = None,
    draws: int = 1000,
    chains: int = 4,
    log_likelihood: bool = False,
) -> xr.DataTree:
    """Draw independently from the exact posterior of a Potts model with a field on one colour.

    With shares x = counts / n, P(counts) is proportional to the multinomial coefficient times
    exp(n (beta sum x^p + h x[0])). For a field on each colour, use `CurieWeissPotts` in PyMC.

    Parameters
    ----------
    counts : array-like
        The count of each colour, in one row for each independent group.
    p, beta, h, weights, random_seed, prior, bounds, draws, chains, log_likelihood
        As in `fit_curie_weiss`.

    Examples
    --------
    >>> result = bev.fit_potts([500, 260, 240], beta=0.5, random_seed=1)
    >>> round(float(result.posterior["h"].median()), 1)
    0.4
    """
    array = np.atleast_1d(whole_numbers(counts, "counts"))
    model = PottsModel(p, array.shape[-1])
    groups, shape = (
        make_groups(model.read_counts(array), weights),
        trees.sample_shape(chains, draws),
    )
    return _fit(model, groups, beta, h, prior, bounds, shape, random_seed, log_likelihood)


def _fit(
    model: SpinModel,
    groups: Groups,
    beta: float | None,
    h: float | None,
    density: Any,
    bounds: Any,
    shape: tuple[int, int],
    random_seed: Any,
    pointwise: bool,
) -> xr.DataTree:
    free, point = [0, 1], np.zeros(2)
    if beta is not None or h is not None:
        which, point = read_known(beta, h)
        free = [which]
    likelihood, rng = Likelihood(model, groups), np.random.default_rng(random_seed)
    prior = make_prior(density, bounds, {"beta": beta, "h": h})
    escapes = likelihood.escapes(prior.box)
    if escapes and not prior.factors:
        raise ImproperPosteriorError(notes.why_improper(likelihood, escapes, free))
    peak, reason = _peak(likelihood, free, point)
    axes = _axes(
        likelihood, prior, free, point if peak is None else peak, peak is not None, bool(escapes)
    )
    draws, log_density, logpdf, evidence, error = _posterior(
        likelihood, prior, free, point, axes, shape, rng
    )

    names, lp = [PARAMETERS[i] for i in free], log_density + evidence
    tree_groups = {
        "posterior": trees.draws_group(dict(zip(names, draws.T)), shape),
        "sample_stats": trees.draws_group({"lp": lp}, shape),
        **data_groups(groups),
    }
    full = np.tile(point, (len(draws), 1))
    full[:, free] = draws
    attrs: dict[str, Any] = {
        **model_attributes(model),
        **{f"known_{PARAMETERS[i]}": point[i] for i in {0, 1} - set(free)},
        "prior": "own" if prior.factors else "flat",
        "log_evidence": evidence,
        "log_evidence_error": error,
        **notes.describe(model, groups, full, free, prior.box),
    }
    if peak is None:
        attrs["no_laplace"] = reason
    else:
        laplace = _laplace(likelihood, prior, free, peak, lambda x: logpdf(x) + evidence, rng)
        tree_groups["laplace"] = laplace
    if pointwise:
        tree_groups["log_likelihood"] = _pointwise(model, groups, full, shape)
    return trees.build(tree_groups, **attrs)


def model_attributes(model: SpinModel) -> dict[str, Any]:
    family = "curie_weiss" if isinstance(model, CurieWeissModel) else "potts"
    return {"family": family, "p": model.p, "q": model.q}


def data_groups(groups: Groups) -> dict[str, xr.Dataset]:
    return {
        "observed_data": xr.Dataset({"counts": (("group", "colour"), groups.counts)}),
        "constant_data": xr.Dataset({"weights": ("group", groups.weights)}),
    }


def from_tree(tree: xr.DataTree) -> tuple[SpinModel, Groups, Array, Array]:
    """The model, the data, and the draws of beta and h, in which a known parameter is repeated."""
    if trees.family(tree) not in ("curie_weiss", "potts"):
        raise InputError("this is not the result of fit_curie_weiss or fit_potts")
    p, q, posterior = tree.attrs["p"], tree.attrs["q"], trees.group(tree, "posterior")
    model = PottsModel(p, q) if trees.family(tree) == "potts" else CurieWeissModel(p)
    counts, weights = (
        trees.group(tree, "observed_data")["counts"],
        trees.group(tree, "constant_data")["weights"],
    )
    size = posterior.sizes["chain"] * posterior.sizes["draw"]
    beta, h = (
        trees.flat(posterior[name])
        if name in posterior
        else np.full(size, tree.attrs[f"known_{name}"])
        for name in PARAMETERS
    )
    h = h if h.ndim == 1 else np.column_stack([h, np.zeros(size)])  # the last colour's field is 0
    return model, Groups(counts.to_numpy(), weights.to_numpy()), beta, h


def _peak(likelihood: Likelihood, free: list[int], point: Array) -> tuple[Array | None, str]:
    try:
        peak = (
            likelihood.joint_mle()
            if len(free) == 2
            else placed(point, free[0], likelihood.mle(free[0], point))
        )
    except NoMLEError as error:
        return None, str(error)
    if not np.isfinite(peak).all():
        return None, "the maximum-likelihood estimate is infinite"
    if np.linalg.eigvalsh(likelihood(peak, 2)[2][np.ix_(free, free)])[0] <= 0:
        return None, "the likelihood is flat at its peak"
    return peak, ""


def _axes(
    likelihood: Likelihood,
    prior: Prior,
    free: list[int],
    start: Array,
    at_peak: bool,
    escapes: bool,
) -> list[Axis]:
    steps = np.full(2, likelihood.units**-0.5)
    if at_peak:
        information = likelihood(start, 2)[2][np.ix_(free, free)]
        steps[free] = np.minimum(information.diagonal() ** -0.5, 0.5)
        steps[free[0]] = min(np.linalg.inv(information)[0, 0] ** 0.5, 0.5)
    # Beyond 1e9, rounding makes a likelihood that is really flat look as if it fell.
    reach = 1e9 if escapes else 1e60
    return [Axis(prior.box[i, 0], prior.box[i, 1], start[i], 1.5 * steps[i], reach) for i in free]


def _posterior(
    likelihood: Likelihood,
    prior: Prior,
    free: list[int],
    point: Array,
    axes: list[Axis],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[Array, Array, Callable[[Array], Array], float, float]:
    """Draws, their log density, that density as a function, the log evidence and its error."""
    last, size = free[-1], shape[0] * shape[1]

    def along(through: Array, axis: Axis) -> Table:
        def evaluate(value: float) -> tuple[Array, float]:
            height, score, _ = likelihood(placed(through, last, value))
            return np.array([height]), score[last]

        def log_prior(values: Array) -> Array:
            return prior.log_density(
                [values if i == last else through[i] for i in (0, 1)], lambda keys: last in keys
            )

        return tabulate(evaluate, log_prior, axis)

    if len(free) == 1:
        table = along(point, axes[0])
        values = table.ppf(rng.random(size))
        return (
            values[:, None],
            table.logpdf(values),
            lambda x: table.logpdf(x[:, 0]),
            table.log_mass,
            table.error,
        )
    surface = tabulate_surface(
        lambda beta, start, step: along(
            np.array([beta, 0.0]), replace(axes[1], start=start, step=step)
        ),
        lambda beta: prior.log_density([beta, 0.0], lambda keys: keys == (0,)),
        *axes,
    )
    draws, log_density = surface.draw(size, rng)
    draws = np.clip(draws, prior.box[:, 0], prior.box[:, 1])
    return draws, log_density, surface.logpdf, surface.marginal.log_mass, surface.error


def _laplace(
    likelihood: Likelihood,
    prior: Prior,
    free: list[int],
    peak: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
) -> xr.Dataset:
    """With what the check needs of the prior, which the tree cannot hold."""

    def information(values: Array) -> Array:
        point = peak.copy()
        point[free] = values
        return likelihood(point, 2)[2][np.ix_(free, free)]

    def allowed(points: Array) -> Array:
        return ((points >= prior.box[free, 0]) & (points <= prior.box[free, 1])).all(axis=-1)

    q = Gaussian(peak[free], np.linalg.inv(information(peak[free])))
    proposals, (low, high) = q.draw(_PROPOSALS, rng), q.curvature_range(information)
    ratios = np.where(allowed(proposals), log_density(proposals) - q.logpdf(proposals), -np.inf)
    log_peak = (
        likelihood(peak, 0)[0] + float(prior.log_density(peak)) if allowed(q.mean) else -np.inf
    )
    names = [PARAMETERS[i] for i in free]
    group = trees.laplace_group(
        names, q.mean, q.cov, center="mle", space="natural", log_peak=log_peak
    )
    return group.assign(proposal_log_ratio=("proposal", ratios)).assign_attrs(
        curvature_low=low, curvature_high=high
    )


def _pointwise(
    model: SpinModel, groups: Groups, points: Array, shape: tuple[int, int]
) -> xr.Dataset:
    """A term for each time that a group was seen, since that is what LOO leaves out."""
    trees.require_pointwise_size(len(points) * groups.weights.sum())
    terms = np.array([model.logpmf(groups.counts, beta, h) for beta, h in points])
    terms = np.repeat(terms, groups.weights, axis=1).reshape(*shape, -1)
    dim = "group" if np.all(groups.weights == 1) else "any_group"
    return trees.draws_group({}, shape).assign(counts=((*trees.SAMPLE_DIMS, dim), terms))
