"""Rewrite a model so that a sampler cannot leave the support of its observed GEVs.

Each rewrite is a change of variables on the set where the likelihood is positive, so the posterior
stays what it was. The prior is not renormalised over that set.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.distribution import PartialObservedRV
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.basic import NormalRV

from bayesev.core import tree as trees
from bayesev.core.errors import InputError
from bayesev.data.extraction import observe_blocks
from bayesev.gev.posterior import Model, posterior
from bayesev.gev.priors import shape_prior
from bayesev.io.read import as_record
from bayesev.modeling.check.density import Density
from bayesev.modeling.distributions.formulas import GEVRV, GPDRV
from bayesev.modeling.graphs import Draft, as_float, depends, evaluate
from bayesev.modeling.support.likelihoods import (
    MONOTONE,
    RAW,
    Handle,
    Likelihood,
    find_handle,
    likelihoods,
)
from bayesev.modeling.support.transforms import SOFTNESS, GumbelRange, largest, members, squeeze
from bayesev.normality.bridge import evidence_from_draws


def split_missing(draft: Draft) -> None:
    """Split each GEV with missing values, which PyMC keeps opaque, into two plain ones."""
    for observed in draft.original.observed_RVs:
        node = draft.variables[observed.name].owner
        if isinstance(node.op, PartialObservedRV) and isinstance(
            node.inputs[0].owner.op, GEVRV | GPDRV
        ):
            whole = node.inputs[0].owner
            (missing,) = evaluate([node.inputs[1]], {})
            parts = {}
            for part, mask in zip(node.outputs, (~missing, missing)):
                chosen = [pt.broadcast_to(p, mask.shape)[mask.nonzero()] for p in whole.inputs[2:]]
                parts[part.name] = whole.op.rv_op(*chosen, size=int(mask.sum()))
            draft.replace(parts)


def release_latents(draft: Draft) -> None:
    """Rewrite each unobserved GEV, such as a missing value, as a function of a Gumbel variable."""
    for name in list(draft.free):
        rv = draft.variables[name]
        if isinstance(rv.owner.op, GEVRV | GPDRV) and draft.free[name] is None:
            raw = pm.Gumbel.dist(0.0, 1.0, shape=draft.start[name].shape)
            raw.name = RAW.format(name)
            draft.substitute(name, raw, rv.owner.op.from_gumbel(raw, *rv.owner.inputs[2:5]), None)


def prior_range(draft: Draft, name: str) -> list[Tensor]:
    """Return the lower and upper bound of a free variable, as its transform gives them."""
    rv = draft.variables[name]
    transform = draft.free[name]
    ends: tuple[Any, Any] = (None, None)
    if isinstance(transform, IntervalTransform):
        ends = transform.args_fn(*rv.owner.inputs)
    elif transform is not None:
        ends = (0.0, 1.0 if isinstance(transform, LogOddsTransform) else None)
    return [as_float(far if end is None else end) for far, end in zip((-np.inf, np.inf), ends)]


def confine(draft: Draft, constraints: list[tuple[Handle, list[Any]]], keep_start: bool) -> None:
    """Replace a free variable in `draft` by a smooth clip of a new, unbounded one.

    The clip's bounds are the tightest that any observation sets on each element. `keep_start`
    carries the variable's starting value over to the new one.

    Each constraint is a handle on that variable, with limits as `Likelihood.limits` gives them.
    """
    name = constraints[0][0].name
    columns = []
    rv = draft.variables[name]
    start = draft.start[name]
    for (_, offset, slope, _), (low, high, guess, noise) in constraints:
        ends = [(end - offset) / pt.switch(pt.eq(slope, 0), 1e-30, slope) for end in (low, high)]
        weight = slope / noise**2
        # For each observation: the lower bound, minus the upper bound, the precision of its guess,
        # and that precision times the guess. `grouped` collects one of these by element.
        columns.append(
            [pt.minimum(*ends), -pt.maximum(*ends), weight * slope, weight * (guess - offset)]
        )
    index = np.concatenate([handle.elements for handle, _ in constraints])

    def grouped(column: int, filler: float) -> Tensor:
        values = pt.concatenate([parts[column] for parts in columns])
        return (
            pt.concatenate([values, [filler]])[members(index, start.size)] if start.ndim else values
        )

    lower, upper = (
        sign * largest(grouped(i, -1e30)).reshape(start.shape) for i, sign in enumerate((1, -1))
    )
    # Scale by a rough conditional posterior. For a hierarchical xi, that removes the funnel.
    precision, pull = (grouped(i, 0.0).sum(axis=-1).reshape(start.shape) for i in (2, 3))
    if isinstance(rv.owner.op, NormalRV):
        mean, sd = rv.owner.op.dist_params(rv.owner)
        precision = precision + 1 / sd**2
        pull = pull + mean / sd**2
    else:
        precision += np.bincount(index, minlength=start.size).reshape(start.shape) == 0
    center = pull / precision
    unit = precision**-0.5

    raw = pm.Flat.dist(shape=start.shape)
    least, most = prior_range(draft, name)
    raw.name = RAW.format(name)
    (raw_start,) = draft.at_start([(start - center) / unit])
    lower = pt.maximum(lower, least)
    upper = pt.minimum(upper, most)
    value, log_slope = squeeze(center + unit * raw, lower, upper, SOFTNESS * unit)
    log_prior = pm.logp(rv, rv.type.filter_variable(value), warn_rvs=False).sum()
    draft.substitute(name, raw, value, log_prior + (log_slope + pt.log(unit)).sum())
    if keep_start:
        draft.start[raw.name] = raw_start


def confine_one_series(draft: Draft, keep_start: bool) -> bool:
    """Use the exact posterior's coordinates, if mu, tau and xi are free scalars of a lone GEV.

    They alone keep NUTS from diverging on a short record with a very heavy tail.
    """
    observed = likelihoods(draft)
    if len(observed) != 1 or not (names := _free_scalars(draft, observed[0])):
        return False
    (only,) = observed
    free = [draft.variables[name] for name in draft.free]
    bounds = prior_range(draft, names[2])
    if any(depends([*bounds, only.top, only.bottom], rv) for rv in free):
        return False
    y, top, bottom = draft.at_start([only.y, only.top, only.bottom])
    lower, upper = map(float, draft.at_start(bounds))
    try:
        pilot = posterior(
            observe_blocks(as_record(y)), Model(shape_prior("mdi", (max(lower, -1), upper)))
        ).table
    except InputError:
        return False
    if not bottom.min() < top.max():
        return False
    raw = pm.Flat.dist(shape=3)
    raw.name = RAW.format(names[2])
    transform = GumbelRange(pilot, bottom.min(), top.max(), lower, upper)
    (start,) = draft.at_start([transform.forward(pt.stack(only.written))])
    *values, log_jacobian = transform.parts(raw)
    for name, value in zip(names, values):
        log_prior = pm.logp(draft.variables[name], value, warn_rvs=False)
        draft.substitute(name, raw, value, log_prior + log_jacobian / 3)
    if keep_start and np.isfinite(start).all():
        draft.start[raw.name] = start
    return True


def _free_scalars(draft: Draft, likelihood: Likelihood) -> list[str]:
    """Return the names of mu, tau and xi, if they are free scalars that suit `GumbelRange`."""
    allowed: tuple[Any, ...] = (type(None), (LogTransform, type(None)), MONOTONE)
    names = [rv.name for rv in likelihood.written]
    fit = all(
        name in draft.free and rv.ndim == 0 and isinstance(draft.free[name], kinds)
        for name, rv, kinds in zip(names, likelihood.written, allowed)
    )
    return names if fit and len(set(names)) == 3 else []


def either_sign(draft: Draft) -> list[Handle]:
    """Handles on each xi of an end-point form whose prior allows both signs."""
    handles = []
    for likelihood in likelihoods(draft):
        if likelihood.beta is not None and (handle := find_handle(draft, likelihood.xi, [])):
            ends = [
                pt.broadcast_to(end, draft.start[handle.name].shape).ravel()[handle.elements]
                for end in prior_range(draft, handle.name)
            ]
            low, high = draft.at_start([handle.offset + handle.slope * end for end in ends])
            if np.any(np.sign(low) * np.sign(high) < 0):
                handles.append(handle)
    return handles


def confine_all(draft: Draft, started: set[str]) -> list[str]:
    """Confine what can be, and return the names of the observed GEVs that could not."""
    if confine_one_series(draft, bool(started)):
        return []
    waiting = [likelihood.name for likelihood in likelihoods(draft)]
    left = []
    while waiting:
        current = [likelihood for likelihood in likelihoods(draft) if likelihood.name in waiting]
        handles = [find_handle(draft, each.target, each.other_inputs) for each in current]
        if (first := handles[0]) is None:
            left.append(waiting.pop(0))
            continue
        shared = [(h, each) for h, each in zip(handles, current) if h and h.name == first.name]
        confine(draft, [(handle, each.limits()) for handle, each in shared], first.name in started)
        waiting = [name for name in waiting if name not in {each.name for _, each in shared}]
    return left


def mix(sides: list[tuple[xr.DataTree, pm.Model]], seed: Any) -> xr.DataTree:
    """Take each draw from one side or the other, in the ratio of their evidence."""
    rng = np.random.default_rng(seed)
    evidence = []
    for tree, model in sides:
        density = Density(model)
        points = density.points_of(trees.group(tree, "posterior"))
        evidence.append(evidence_from_draws(points, density.log_posterior, rng))
    (first, _), (second, _) = sides
    share = np.exp(evidence[0] - np.logaddexp.reduce(evidence))
    posterior = trees.group(first, "posterior")
    shape = [posterior.sizes[dim] for dim in trees.SAMPLE_DIMS]
    chosen = xr.DataArray(rng.random(shape) < share, dims=trees.SAMPLE_DIMS)
    for name in ("posterior", "sample_stats", "log_likelihood"):
        if name in first.children:
            one = trees.group(first, name)
            other = trees.group(second, name)
            first[name] = one.map(
                lambda v, other=other: v.where(chosen, other[v.name]).astype(v.dtype),
                keep_attrs=True,
            )
    return first
