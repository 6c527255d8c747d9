"""`compute_laplace`: a verified Laplace approximation of any continuous PyMC model."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from pytensor.gradient import NullTypeGradError

from bayesev.arrays import Array
from bayesev.digits import listing
from bayesev.errors import BayesevWarning, InputError
from bayesev.modeling.check.approximations import Approximation, read_approximation
from bayesev.modeling.check.density import Density
from bayesev.modeling.check.funnels import find_funnel, find_reverse_funnel
from bayesev.modeling.check.natural import NaturalDensity
from bayesev.modeling.check.recording import Findings, record
from bayesev.modeling.check.survey import look_for_peaks
from bayesev.modeling.frontends import frontend
from bayesev.modeling.parameters import record_gevs
from bayesev.modeling.provenance import ANOTHER, require_same_model
from bayesev.normality import bridge, measure, mode
from bayesev.normality.balance import out_of_balance, unlike_weighted
from bayesev.normality.check import MIN_EFFECTIVE
from bayesev.normality.comparison import Estimate
from bayesev.normality.measure import Posterior
from bayesev.results import storage
from bayesev.results import tree as trees


def compute_laplace(
    idata: xr.DataTree,
    model: Any = None,
    center: str = "mode",
    space: str = "unconstrained",
    *,
    random_seed: Any = 0,
) -> xr.DataTree:
    """Add a model's Laplace approximation to its draws, with all that `check_normality` needs.

    The tree is changed in place, and returned. Afterwards the model is no longer needed.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        The model that gave the draws; by default the one in context.
    center : {"mode", "mle"}
        The posterior's mode in the chosen space, Jacobian included (unlike `pm.find_MAP`); or the
        maximum of the likelihood, in which Potentials count.
    space : {"unconstrained", "natural"}
        The sampler's transformed variables, or the variables as you wrote them. In the natural
        space a simplex, or the like, loses its last element.

    Raises
    ------
    InputError
        If the draws have other variables or data than the model, are impossible under it, or are an
        approximation's.

    Warns
    -----
    BayesevWarning
        If there is no approximation. The tree then holds the reason, and the check repeats it.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     rate = pm.Gamma("rate", 3, 1)
    ...     result = bev.compute_laplace(pm.sample(cores=1, random_seed=1, quiet=True))
    >>> round(float(result.laplace["cov"].squeeze()), 4)  # of log(rate)
    0.3333
    """
    if center not in ("mode", "mle") or space not in ("unconstrained", "natural"):
        raise InputError("center is 'mode' or 'mle', and space is 'unconstrained' or 'natural'")
    return compare_with_draws(idata, model, None, center, space, random_seed)


def compare_with_draws(
    tree: xr.DataTree, model: Any, approximation: Any, center: str, space: str, random_seed: Any
) -> xr.DataTree:
    """The same for any approximation."""
    if storage.describe(tree).exact:
        raise InputError("an exact fit needs no compute_laplace: call check_normality on it")
    if label := trees.approximation_in(tree):
        raise InputError(
            f"these are draws of the {label} approximation, not of the posterior: give them to "
            "check_normality, with model="
        )
    front = frontend(model, tree, "compute_laplace")
    posterior, density = front.sampled(trees.group(tree, "posterior")), front.density()
    require_same_model(tree, posterior, density.model, density.variables.example)
    if not storage.describe(tree).family and front.bambi is None:
        record_gevs(tree, density.model)
    for name in {"laplace", trees.PUSHED} & set(tree.children):
        del tree[name]
    try:
        if discrete := [value.name for value in front.model.discrete_value_vars]:
            raise mode.NoPeak(f"{listing(discrete)} is discrete, and must be summed out first")
        if posterior.sizes["chain"] * posterior.sizes["draw"] < MIN_EFFECTIVE:
            raise mode.NoPeak("there are too few draws to start from")
        if space == "natural":
            density = NaturalDensity(density.model, posterior, center == "mle")
        elif center == "mle":
            density = Density(density.model, True)
        given, rng = read_approximation(approximation, front), np.random.default_rng(random_seed)
        shape = [posterior.sizes[dim] for dim in trees.SAMPLE_DIMS]
        draws = density.points_of(posterior).reshape(*shape, -1)
        found = _findings(density, draws, given, trees.has_statistics(tree), rng)
    except (mode.NoPeak, NullTypeGradError, NotImplementedError) as error:
        reason = str(error) if isinstance(error, mode.NoPeak) else "the model has no derivatives"
        warnings.warn(f"There is no Laplace approximation: {reason}.", BayesevWarning, stacklevel=3)
        return storage.amend(tree, no_laplace=reason)
    record(tree, front, density, found, rng)
    return storage.amend(tree, no_laplace=None)


def _findings(
    density: Density, draws: Array, given: Approximation, sampled: bool, rng: np.random.Generator
) -> Findings:
    """`sampled` says that the tree shows the draws to come from a sampler."""
    points, target = draws.reshape(-1, draws.shape[-1]), density.log_posterior
    heights, peak, modes = target(points), None, 1
    if impossible := np.sum(heights == -np.inf):
        raise InputError(f"{ANOTHER}: {impossible} of them are impossible under this one")
    what = "the likelihood" if density.likelihood_only else "the posterior"
    try:
        peak = mode.laplace(density, points, heights, what)
        modes = mode.count_modes(density, points, heights - peak.logpdf(points), peak)
    except mode.NoPeak as reason:
        # A hierarchy's peak may lie so far from the draws that they cannot show its shape.
        if not (density.natural or density.likelihood_only) and find_reverse_funnel(density):
            peak = next((each.q for each in look_for_peaks(density).found), None)
        if peak is None and given.q is None and given.draws is None:
            if funnel := find_funnel(density):
                raise mode.NoPeak(f"{what} has no peak, but {funnel.cause}") from None
            raise reason
    heights = heights.reshape(draws.shape[:2])
    if modes == 1 and (
        out_of_balance(draws, heights, target, rng)
        or (not sampled and unlike_weighted(draws, heights, target, rng))
    ):
        raise mode.NoPeak(f"{ANOTHER}, or from an approximation: they do not follow this one")

    frame = mode.frame_of(points)
    q = given.q or peak or frame
    own = q.mirrored_draws(int(np.clip(len(points), 4000, 40_000)), rng)
    ratio = target(own) - q.logpdf(own)
    found = bridge.between(heights.ravel() - q.logpdf(points), ratio)
    if found.overlap < len(points) / 10:  # a normal like the draws is the better bridge
        own = frame.draw(len(points), rng)
        found = bridge.between(
            heights.ravel() - frame.logpdf(points), target(own) - frame.logpdf(own)
        )
    posterior = Posterior.of(points, heights, np.ones(len(points)), found.value, target)
    distance = Estimate(posterior.distance(q), np.nan)
    if given.draws is not None:
        q, distance = measure.law_of_draws(given.draws, posterior, posterior.fitted(peak), rng)
        own = q.mirrored_draws(len(ratio), rng)
        ratio = target(own) - q.logpdf(own)
    known = posterior if found.overlap >= bridge.MIN_OVERLAP else None
    return Findings(
        given,
        q,
        peak,
        modes,
        draws,
        heights,
        ratio,
        known,
        found.value,
        distance,
        given.draws is not None,
    )
