"""The tree of a model's check, and `refine`."""

import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.description import Description, Evidence, Outcome
from bayesev.core.errors import BayesevWarning, InputError, UnreliableDrawsError
from bayesev.core.formatting import listing
from bayesev.core.progress import progress
from bayesev.core.threads import one_thread
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.modes import frame_of
from bayesev.inference.nested.approximation import Nested
from bayesev.inference.nested.fit import NoNestedApproximation
from bayesev.modeling.check.density import MAX_DENSE
from bayesev.modeling.check.nuts import FEW_DIVERGENT, Settings
from bayesev.modeling.check.posterior_draws import (
    NESTED_BUDGET_IF_ASKED,
    Demand,
    Explorer,
    NoDraws,
    PosteriorDraws,
)
from bayesev.modeling.check.recording import (
    Approximation,
    is_variational,
    read_approximation,
    record_nested,
    record_normal,
)
from bayesev.modeling.frontends import Frontend, frontend
from bayesev.modeling.gev_draws import record_gevs
from bayesev.modeling.internals import data_groups
from bayesev.normality import total_variation
from bayesev.normality.comparison import NESTED, Estimate
from bayesev.normality.verdict import ROUGH

_FOR_A_BOUND = 4000
# The shape of a check's draws. A hierarchy's many effects need more, lest one look wrong by chance.
_TABLE = (1, 2000)
_HIERARCHY_TABLE = (4, 1000)
# A nested distance that only comes along with refined draws may be rough: the standard error that
# it aims for, and the number of the approximation's own draws.
_ROUGH_AIM = 0.02
_ROUGH_DRAWS = 2000
_DEAR = 150  # gradients for each of those draws, from which they would take longer than NUTS did
_TOLERATED_SHORTFALL = 3.0  # refined draws that are worth less would be better taken by NUTS


def _read(approximation: Any, model: Any, caller: str) -> tuple[Frontend, Any]:
    """Return the model and the approximation. The model may come first, or with `pm.fit`'s."""
    if not (
        approximation is None
        or isinstance(approximation, xr.DataTree)
        or is_variational(approximation)
    ):
        approximation, model = None, approximation
    if model is None and is_variational(approximation):
        model = approximation.model
    return frontend(model, None, caller), approximation


def _discrete(front: Frontend) -> str | None:
    names = [value.name for value in front.model.discrete_value_vars]
    return f"{listing(names)} is discrete, and must be summed out first" if names else None


def _failed(label: str, verdict: str, message: str, least: float = np.nan) -> xr.DataTree:
    """Return a tree with a verdict but no draws. `least` is a lower bound on the distance."""
    return storage.stamp(
        xr.DataTree(), Description(outcome=Outcome(label, verdict, message, least))
    )


def _near(candidate: Approximation) -> Gaussian | None:
    return candidate.q or (None if candidate.draws is None else frame_of(candidate.draws))


def checked_tree(approximation: Any, model: Any, random_seed: Any) -> xr.DataTree:
    """Build a tree of posterior draws beside the approximation, and beside any nested one."""
    front, approximation = _read(approximation, model, "check_normality")
    if reason := _discrete(front):
        message = f"There is no normal approximation, because {reason}."
        return _failed(Approximation().label, "undefined", message)
    candidate = read_approximation(approximation, front)
    explorer = Explorer(front.density(), _near(candidate), np.random.default_rng(random_seed))
    q = explorer.near or explorer.laplace
    if q is None and not explorer.has_nested_hierarchy:
        return _failed(
            candidate.label, "undefined", f"There is none, because {explorer.modes.reason}."
        )
    demand = _for_a_table(explorer.is_hierarchy, q)
    try:
        drawn = explorer.draws(demand)
    except NoDraws as reason:
        return _bounded(explorer, candidate, q, str(reason))
    tree = _tree_of(front, drawn, front.density().variables.small)
    if explorer.is_hierarchy:
        _add_nested(tree, front, explorer, drawn, total_variation.AIM, total_variation.NESTED_DRAWS)
    _add_normal(tree, front, explorer, drawn, candidate)
    return tree


def nested_tree(model: Any, random_seed: Any) -> xr.DataTree:
    """Build a tree of posterior draws beside the nested approximation alone."""
    front = frontend(model, None, "check_normality")
    if reason := _discrete(front):
        return _failed(NESTED, "undefined", f"There is none, because {reason}.")
    rng = np.random.default_rng(random_seed)
    explorer = Explorer(front.density(), None, rng, NESTED_BUDGET_IF_ASKED)
    if isinstance(explorer.nested, NoNestedApproximation):
        return _failed(NESTED, "undefined", f"There is none, because {explorer.nested}.")
    try:
        drawn = explorer.draws(_for_a_table(True, None))
    except NoDraws as reason:
        return _failed(NESTED, "unreliable", str(reason))
    tree = _tree_of(front, drawn, front.density().variables.small)
    _add_nested(tree, front, explorer, drawn, total_variation.AIM, total_variation.NESTED_DRAWS)
    if trees.NESTED not in tree.children:
        return _failed(NESTED, "unreliable", "Its outer parameters could not be sampled.")
    return tree


def _for_a_table(is_hierarchy: bool, q: Gaussian | None) -> Demand:
    """Ask for enough draws to tabulate the marginals and to measure the distance from q."""
    shape = _HIERARCHY_TABLE if is_hierarchy else _TABLE
    effective = shape[0] * shape[1] if is_hierarchy else total_variation.ENOUGH
    return Demand(
        shape,
        effective,
        lambda sample: total_variation.shortfall(sample, q, effective),
        (total_variation.TOLERATED / total_variation.AIM) ** 2,
        independent=is_hierarchy,
    )


def _bounded(
    explorer: Explorer, candidate: Approximation, q: Gaussian | None, why: str
) -> xr.DataTree:
    """Build the result of a check that has no draws, with a lower bound on the distance if any."""
    if q is None or candidate.draws is not None:
        return _failed(candidate.label, "unreliable", why)
    points = q.mirrored_draws(_FOR_A_BOUND, explorer.rng)
    log_ratio = explorer.density.log_posterior(points) - q.logpdf(points)
    if (bound := total_variation.least_distance(log_ratio, explorer.least_log_evidence)) < 0.005:
        return _failed(candidate.label, "unreliable", why)
    lead = f"The distance is at least {np.floor(100 * bound) / 100:.2f}, and may be far more."
    return _failed(
        candidate.label, "far" if bound >= ROUGH else "unreliable", f"{lead} {why}", bound
    )


def _tree_of(front: Frontend, drawn: PosteriorDraws, names: list[str]) -> xr.DataTree:
    """Return the result tree of these draws, with the variables in `names`."""
    density = front.density()
    shape = drawn.log_densities.shape
    points = drawn.points.reshape(drawn.log_densities.size, -1)
    statistics = {"lp": drawn.log_densities.ravel()}
    if drawn.diverging is not None:
        statistics["diverging"] = drawn.diverging.ravel()
    groups = {
        "posterior": front.shown(density.variables.at(points, shape, front.kept(names))),
        "sample_stats": trees.draws_group(statistics, shape),
        **data_groups(density.model),
    }
    tree = storage.gather(groups)
    about = replace(
        storage.describe(tree),
        method=drawn.method,
        evidence=drawn.log_evidence and Evidence(*drawn.log_evidence),
        effective_draws=drawn.effective,
    )
    storage.stamp(tree, about)
    if not about.family and front.bambi is None:
        record_gevs(tree, density.model)
    return tree


def _add_nested(
    tree: xr.DataTree,
    front: Frontend,
    explorer: Explorer,
    drawn: PosteriorDraws,
    aim: float,
    approximate_count: int,
) -> None:
    if comparison := record_nested(tree, front, explorer, drawn, aim, approximate_count):
        _add_evidence(tree, comparison.log_evidence)


def _add_normal(
    tree: xr.DataTree,
    front: Frontend,
    explorer: Explorer,
    drawn: PosteriorDraws,
    candidate: Approximation,
) -> None:
    """Add the comparison with a normal approximation to the tree, or why there is none."""
    density = explorer.density
    at_mode = explorer.laplace
    modes = max(len(explorer.known_modes.noticeable), 1)
    if at_mode is None and explorer.near is None and candidate.q is None:
        storage.amend(tree, no_laplace=explorer.modes.reason)
    else:
        _add_evidence(
            tree,
            record_normal(tree, front, density, drawn, candidate, at_mode, modes, explorer.rng),
        )


def _add_evidence(tree: xr.DataTree, log_evidence: Estimate | None) -> None:
    """Store the evidence from bridge sampling, unless importance sampling has given one."""
    if storage.describe(tree).evidence is None and log_evidence and np.isfinite(log_evidence).all():
        storage.amend(tree, evidence=Evidence(*map(float, log_evidence)))


@progress("Refining the approximation")
def refine(
    approximation: Any = None,
    model: Any = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    *,
    max_seconds: float | None = None,
    **nuts: Any,
) -> xr.DataTree:
    """Draws of the posterior of any continuous model, and its evidence.

    It adapts an approximation by importance sampling, a hierarchy's by the nested Laplace method,
    and confirms by Markov moves that no mass was missed. Where that fails it runs NUTS, started and
    preconditioned by the approximation. It searches for modes first, and weights each by its
    evidence.

    Parameters
    ----------
    approximation : optional
        The result of `pm.fit`, or a tree from pymc-extras' `fit_laplace` or Pathfinder. The default
        is the Laplace approximation.
    model : pymc.Model or bambi.Model, optional
        By default the one in context, or that of `pm.fit`'s result.
    draws, chains : int
        The shape of the result. Importance sampling's draws are in no order, so R-hat says nothing
        about them.
    max_seconds : float, optional
        Stop searching and sampling after about this long. Compiling is not interrupted.
    **nuts
        Settings for NUTS, if it comes to that, such as `tune`, `target_accept` and `cores`.

    Returns
    -------
    xarray.DataTree
        With the attributes `method` ("importance" or "nuts"), `effective_draws`, `log_evidence` and
        `log_evidence_error`. After NUTS the last two are NaN if they cannot be measured.

    Raises
    ------
    InputError
        If NUTS fails its own diagnostics too, or the time runs out. The error's `idata` has the
        draws so far, or is None.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     rate = pm.Gamma("rate", 3, 1)
    ...     result = bev.refine(random_seed=1)
    >>> round(float(result.posterior["rate"].mean())), round(abs(result.log_evidence), 1)
    (3, 0.0)
    """
    settings = Settings(nuts, time.monotonic() + (np.inf if max_seconds is None else max_seconds))
    shape = trees.sample_shape(chains, draws)
    total = chains * draws
    front, approximation = _read(approximation, model, "refine")
    if reason := _discrete(front):
        raise InputError(f"refine needs continuous variables, and {reason}")
    if total * len(front.density().start) > trees.MAX_POINTWISE:
        raise InputError(f"refine is limited to {trees.MAX_POINTWISE:,} values: take fewer draws")
    candidate = read_approximation(approximation, front)
    density = front.density()
    rng = np.random.default_rng(random_seed)
    explorer = Explorer(density, _near(candidate), rng, settings=settings)
    names = list(map(str, density.variables.example))
    with one_thread():
        try:
            drawn = explorer.draws(for_draws(shape, explorer.is_hierarchy))
        except NoDraws as failure:
            error = UnreliableDrawsError(f"refine cannot vouch for its draws. {failure}")
            if failure.drawn:  # as any sampler's, so that a check diagnoses them
                error.idata = _tree_of(front, failure.drawn._replace(method="mcmc"), names)
            raise error from None
        tree = _tree_of(front, drawn, names)
        if isinstance(nested := explorer.target, Nested) and nested.gradients_per_draw < _DEAR:
            _add_nested(tree, front, explorer, drawn, _ROUGH_AIM, _ROUGH_DRAWS)
        is_nested_enough = (
            trees.NESTED in tree.children and len(explorer.known_modes.noticeable) < 2
        )
        if explorer.near or not is_nested_enough:
            _add_normal(tree, front, explorer, drawn, _or_fitted(candidate, explorer, drawn))
    _warn_of(drawn)
    return tree


def _or_fitted(
    candidate: Approximation, explorer: Explorer, drawn: PosteriorDraws
) -> Approximation:
    """Return the approximation to check: with no other, the normal that has the draws' moments."""
    if explorer.near or explorer.laplace or len(explorer.density.start) > MAX_DENSE:
        return candidate
    remark = f"It has the draws' own moments. Laplace's does not exist, as {explorer.modes.reason}."
    points = drawn.points.reshape(drawn.log_densities.size, -1)
    return Approximation("fitted normal", frame_of(points), remarks=(remark,))


def for_draws(shape: tuple[int, int], is_hierarchy: bool) -> Demand:
    """Ask for enough weighted draws that few of the resampled ones are repeats."""
    effective = max((1.1 if is_hierarchy else 1.5) * shape[0] * shape[1], 2000)
    return Demand(
        shape, effective, lambda sample: effective / sample.effective, _TOLERATED_SHORTFALL
    )


def _warn_of(drawn: PosteriorDraws) -> None:
    total = drawn.log_densities.size
    if drawn.diverging is not None and drawn.diverging.mean() > FEW_DIVERGENT:
        text = (
            f"{drawn.diverging.sum()} of NUTS' {total:,} draws diverged even with its smallest "
            "steps, so quantiles beyond about 1% and 99% may be wrong."
        )
        warnings.warn(text, BayesevWarning, stacklevel=3)
    if drawn.weighted is not None and drawn.effective and drawn.effective < total / 2:
        text = f"The {total:,} draws are worth about {drawn.effective:,.0f} independent ones."
        warnings.warn(text, BayesevWarning, stacklevel=3)
