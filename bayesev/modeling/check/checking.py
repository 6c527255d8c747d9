"""The tree of a check without MCMC, and `refine`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.digits import listing
from bayesev.errors import BayesevWarning, InputError
from bayesev.modeling.check.approximations import Approximation, is_variational, read_approximation
from bayesev.modeling.check.funnels import find_funnel
from bayesev.modeling.check.recording import Findings, record
from bayesev.modeling.check.survey import look_for_peaks, weighted_draws
from bayesev.modeling.frontends import Frontend, frontend
from bayesev.modeling.internals import data_groups
from bayesev.modeling.parameters import record_gevs
from bayesev.normality import changes, measure
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.importance.sampler import Shortfall
from bayesev.normality.importance.weighted import MIN_EFFECTIVE, Weighted
from bayesev.normality.measure import Posterior
from bayesev.normality.mode import frame_of
from bayesev.normality.result import ROUGH
from bayesev.normality.search import Peaks
from bayesev.numerics.threads import one_thread
from bayesev.progress import progress
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.results.description import Description, Evidence, Outcome

CHECK_BUDGET, REFINE_BUDGET = 100_000, 300_000  # pairs of evaluations, for each start
_FOR_A_BOUND = 4000
_TABLE, _OWN = (1, 2000), 600  # draws of the posterior, and of q


def _read(approximation: Any, model: Any, caller: str) -> tuple[Frontend, Any]:
    """The model may come first, or be known to the approximation."""
    if not (
        approximation is None
        or isinstance(approximation, xr.DataTree)
        or is_variational(approximation)
    ):
        approximation, model = None, approximation
    if model is None and is_variational(approximation):
        model = approximation.model
    tree = approximation if isinstance(approximation, xr.DataTree) else None
    return frontend(model, tree, caller), approximation


def _discrete(front: Frontend) -> str | None:
    names = [value.name for value in front.model.discrete_value_vars]
    return f"{listing(names)} is discrete, and must be summed out first" if names else None


def _failed(label: str, verdict: str, message: str, least: float = np.nan) -> xr.DataTree:
    return storage.stamp(
        xr.DataTree(), Description(outcome=Outcome(label, verdict, message, least))
    )


def _start(front: Frontend, given: Approximation) -> tuple[Peaks, Gaussian | None]:
    near = given.q or (None if given.draws is None else frame_of(given.draws))
    return look_for_peaks(front.density(), None if near is None else near.mean), near


def checked_tree(approximation: Any, model: Any, random_seed: Any) -> xr.DataTree:
    front, approximation = _read(approximation, model, "check_normality")
    if reason := _discrete(front):
        return _failed(
            Approximation().label, "undefined", f"There is no normal law, because {reason}."
        )
    given, density = read_approximation(approximation, front), front.density()
    (peaks, near), rng = _start(front, given), np.random.default_rng(random_seed)
    q = near or (peaks.found[0].q if peaks.found else None)
    if q is None:
        advice = _without_peak(front, peaks, rng)
        return _failed(
            given.label, "undefined", f"There is none, because {peaks.reason}. {advice}".strip()
        )
    sample, sound, least = weighted_draws(
        density, peaks, near, lambda s: measure.shortfall(s, q), CHECK_BUDGET, rng
    )
    if sound and measure.distance(sample, q).error <= measure.TOLERATED:
        return _tree(front, given, peaks, sample, _TABLE, True, rng)
    points = q.mirrored_draws(_FOR_A_BOUND, rng)
    bound = measure.least_distance(density.log_posterior(points) - q.logpdf(points), least)
    doubt = f"{_why_not(front, peaks, sample)} Sample with NUTS, and check against its draws."
    if given.draws is not None or bound < 0.005:
        return _failed(given.label, "unreliable", doubt)
    lead = f"The distance is at least {np.floor(100 * bound) / 100:.2f}, and may be far more."
    return _failed(given.label, "far" if bound >= ROUGH else "unreliable", f"{lead} {doubt}", bound)


def _why_not(front: Frontend, peaks: Peaks, sample: Weighted) -> str:
    if not peaks.complete:
        return f"The posterior has {peaks.modes} modes or more, too many to be sure of them all."
    funnel = find_funnel(front.density())
    return (
        f"Importance sampling did not reach the whole posterior: {len(sample):,} draws were worth "
        f"{sample.effective:,.0f}, or a few of them outweighed the rest."
        + (f" The likely cause is {funnel.cause}." if funnel else "")
    )


def _without_peak(front: Frontend, peaks: Peaks, rng: np.random.Generator) -> str:
    """A funnel has no peak, but its other form may."""
    if not (funnel := find_funnel(density := front.density())):
        return ""
    sample, sound, _ = weighted_draws(
        density, peaks, None, lambda s: measure.shortfall(s, None), CHECK_BUDGET, rng
    )
    change = funnel.coordinates._replace(advice="The non-centred form")
    told = (
        list(changes.of_coordinates(_posterior(front, sample), change, np.inf, True))
        if sound
        else []
    )
    return " ".join(told) or "Try the non-centred form."


def _posterior(front: Frontend, sample: Weighted) -> Posterior:
    target = front.density().log_posterior
    return Posterior.of(
        sample.points, sample.heights, sample.weights, sample.log_evidence[0], target
    )


def _tree(
    front: Frontend,
    given: Approximation,
    peaks: Peaks,
    sample: Weighted,
    shape: tuple[int, int],
    for_table: bool,
    rng: np.random.Generator,
) -> xr.DataTree:
    density, posterior = front.density(), _posterior(front, sample)
    points, heights, effective = sample.resample(shape[0] * shape[1], rng, both=for_table)
    variables, heights = density.variables, heights.reshape(shape)
    names = variables.small if for_table else list(map(str, variables.example))
    groups = {
        "posterior": front.shown(variables.at(points, shape, front.kept(names))),
        "sample_stats": trees.draws_group({"lp": heights.ravel()}, shape),
        **data_groups(density.model),
    }
    tree = xr.DataTree(children={name: xr.DataTree(data) for name, data in groups.items()})
    evidence = Evidence(*map(float, sample.log_evidence))
    about = replace(
        storage.describe(tree), method="importance", evidence=evidence, effective_draws=effective
    )
    peak = peaks.found[0].q if peaks.found else None
    q = given.q or peak
    if given.draws is not None:
        q, distance = measure.law_of_draws(given.draws, posterior, posterior.fitted(peak), rng)
    elif q is not None:
        distance = measure.distance(sample, q)
    storage.stamp(tree, about if q else replace(about, no_laplace=peaks.reason))
    if not about.family and front.bambi is None:
        record_gevs(tree, density.model)
    if q is not None:
        own = q.mirrored_draws(_OWN, rng)
        ratio, points = density.log_posterior(own) - q.logpdf(own), points.reshape(*shape, -1)
        found = given, q, peak, max(peaks.modes, 1), points, heights, ratio, posterior
        record(tree, front, density, Findings(*found, evidence.log, distance, True), rng)
    return tree


@progress("Refining the approximation")
def refine(
    approximation: Any = None,
    model: Any = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
) -> xr.DataTree:
    """Draws of the true posterior, and its evidence, from an approximation and without MCMC.

    It corrects the approximation's skew, and adapts it by importance sampling until the weights
    can be trusted.

    Parameters
    ----------
    approximation : optional
        The result of `pm.fit`, or a tree from pymc-extras' `fit_laplace` or Pathfinder. The default
        is the Laplace approximation.
    model : pymc.Model or bambi.Model, optional
        By default the one in context, or that of `pm.fit`'s result.
    draws, chains : int
        The shape of the result. The draws are in no order, so R-hat says nothing about them.

    Returns
    -------
    xarray.DataTree
        With the attributes `log_evidence`, `log_evidence_error` and `effective_draws`.

    Raises
    ------
    InputError
        If it cannot vouch for the draws.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     rate = pm.Gamma("rate", 3, 1)
    ...     result = bev.refine(random_seed=1)
    >>> round(float(result.posterior["rate"].mean())), round(abs(result.log_evidence), 1)
    (3, 0.0)
    """
    shape, total = trees.sample_shape(chains, draws), chains * draws
    front, approximation = _read(approximation, model, "refine")
    if reason := _discrete(front):
        raise InputError(f"refine needs continuous variables, and {reason}")
    if total * len(front.density().start) > trees.MAX_POINTWISE / 10:
        raise InputError(
            f"refine is limited to {trees.MAX_POINTWISE // 10:,} values: take fewer draws"
        )
    given, rng = read_approximation(approximation, front), np.random.default_rng(random_seed)
    with one_thread():
        (peaks, near), budget = _start(front, given), max(REFINE_BUDGET, 10 * total)
        sample, sound, _ = weighted_draws(
            front.density(), peaks, near, _enough_for(total), budget, rng
        )
    if not sound or sample.effective < 2 * MIN_EFFECTIVE:
        raise InputError(
            f"refine cannot vouch for its draws, so use NUTS. {_why_not(front, peaks, sample)}"
        )
    tree = _tree(front, given, peaks, sample, shape, False, rng)
    if (effective := tree.attrs["effective_draws"]) < total / 2:
        text = f"The {total:,} draws are worth about {effective:,.0f} independent ones."
        warnings.warn(text, BayesevWarning, stacklevel=2)
    return tree


def _enough_for(total: int) -> Shortfall:
    return lambda sample: max(1.5 * total, 2000) / sample.effective
