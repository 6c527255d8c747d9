"""Rewrite a model so that a sampler cannot leave the support of its observed GEVs.

Each rewrite is a change of variables on the set where the likelihood is positive, so the posterior
stays what it was. The prior is not renormalised over that set.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.truncated import TruncatedRV
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.basic import NormalRV

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.data.extraction import observe_blocks
from bayesev.gev.posterior import Model, posterior
from bayesev.gev.priors import shape_prior
from bayesev.io.read import as_record
from bayesev.modeling.check.density import Density
from bayesev.modeling.distributions.formulas import GEVRV, GPDRV, RoundedGEVRV
from bayesev.modeling.graphs import (
    Draft,
    as_float,
    bare,
    depends,
    evaluate,
    is_affine,
    swapped,
    untransformed,
)
from bayesev.modeling.support.transforms import (
    FAR,
    SOFTNESS,
    XI_NOISE,
    GumbelRange,
    largest,
    members,
    squeeze,
    xi_range,
)
from bayesev.normality.bridge import evidence_from_draws

RAW = "{}_raw_"
MONOTONE = (IntervalTransform, LogOddsTransform, LogTransform, type(None))


@dataclass(frozen=True)
class Likelihood:
    """One observed GEV or GPD, flattened."""

    name: str
    written: list[Tensor]  # mu, tau and xi as the user gave them
    mu: Tensor
    tau: Tensor
    xi: Tensor
    beta: Tensor | None  # if the model was written with the end point
    y: Tensor
    top: Tensor  # what must lie under an upper end point, or -inf
    bottom: Tensor  # what must lie over a lower one, or inf

    @property
    def target(self) -> Tensor:
        """The parameter to confine."""
        return self.xi if self.beta is None else self.beta

    @property
    def other_inputs(self) -> list[Tensor]:
        return [self.tau, self.mu if self.beta is None else self.xi, self.top, self.bottom]

    def limits(self) -> list[Tensor]:
        """Return for each value the target's two bounds, a guess at it, and that guess's error."""
        open_top = pt.isinf(self.top)
        open_bottom = pt.isinf(self.bottom)
        top = pt.switch(open_top, 0, self.top)
        bottom = pt.switch(open_bottom, 0, self.bottom)
        if self.beta is None:
            z_top = pt.switch(open_top, 0, (top - self.mu) / self.tau)
            z_bottom = pt.switch(open_bottom, 0, (bottom - self.mu) / self.tau)
            return [*xi_range(z_top, z_bottom), 0.0, XI_NOISE]
        lower = pt.switch((self.xi < 0) & ~open_top, top, self.y - FAR * self.tau)
        upper = pt.switch((self.xi > 0) & ~open_bottom, bottom, self.y + FAR * self.tau)
        guess = pt.median(self.y) - self.tau / self.xi
        return [lower, upper, guess, 2 * self.tau]


def _operands(variable: Tensor, kind: type) -> list[Tensor]:
    node = bare(variable).owner
    return node.inputs if node and isinstance(getattr(node.op, "scalar_op", None), kind) else []


def _is_end_point_form(mu: Tensor, tau: Tensor, xi: Tensor) -> bool:
    """Return whether mu was written as beta + tau / xi."""
    terms = _operands(mu, ps.Add)
    ratio = _operands(terms[1], ps.TrueDiv) if len(terms) == 2 else []
    return [bare(part) for part in ratio] == [bare(tau), bare(xi)]


def likelihoods(draft: Draft) -> list[Likelihood]:
    """Return the observed GEVs and GPDs of a model."""
    flattened = []
    for observed in draft.original.observed_RVs:
        y = draft.original.rvs_to_values[observed]
        node = draft.variables[observed.name].owner
        op = node.op
        inputs = node.inputs
        top = y
        bottom = y
        if isinstance(op, CensoredRV):
            base, lower, upper = inputs
            top = pt.switch(y <= lower, -np.inf, y)
            bottom = pt.switch(y >= upper, np.inf, y)
            op = base.owner.op
            inputs = base.owner.inputs
        elif isinstance(op, TruncatedRV):
            op = op.base_rv_op
        if not isinstance(op, GEVRV | RoundedGEVRV | GPDRV):
            continue
        mu, tau, xi = inputs[2:5]
        if isinstance(op, RoundedGEVRV):
            top = top - inputs[5] / 2
            bottom = bottom + inputs[5] / 2
        if isinstance(op, GPDRV):  # it starts at mu, whatever xi is
            bottom = pt.full_like(y, np.inf, "float64")
        beta = _operands(mu, ps.Add)[0] if _is_end_point_form(mu, tau, xi) else None
        parts = [
            p if p is None else pt.broadcast_to(p, y.shape).ravel()
            for p in (mu, tau, xi, beta, y, top, bottom)
        ]
        flattened.append(Likelihood(observed.name, [bare(p) for p in (mu, tau, xi)], *parts))
    return flattened


class Handle(NamedTuple):
    """How a target depends on a free variable: offset + slope * variable.ravel()[elements]."""

    name: str
    offset: Tensor
    slope: Tensor
    elements: Array


def find_handle(draft: Draft, target: Tensor, fixed: list[Tensor]) -> Handle | None:
    """Find the largest free variable that moves the target linearly and none of `fixed`."""
    for name in sorted(draft.free, key=lambda name: -draft.start[name].size):
        rv = draft.variables[name]
        if (
            rv.dtype == "float64"
            and not name.endswith(RAW.format(""))
            and isinstance(draft.free[name], MONOTONE)
            and depends([target], rv)
            and not depends(fixed, rv)
            and is_affine(target, rv)
            and (handle := _probe(draft, name, target))
        ):
            return handle
    return None


def _probe(draft: Draft, name: str, target: Tensor) -> Handle | None:
    """Return the handle of variable `name`, or None if a target value mixes several elements.

    The target is affine in the variable. So setting that to zeros gives the offset, to ones the
    slope, and to 0, 1, 2, ... the element. A random setting then checks the result.
    """
    rv = draft.variables[name]
    shape = draft.start[name].shape
    rng = np.random.default_rng(0)

    def at(values: Array) -> Tensor:
        return swapped([target], {rv: pt.as_tensor(values)})[0]

    offset = at(np.zeros(shape))
    trial = np.asarray(rng.normal(size=shape))
    counting = np.arange(trial.size, dtype=float).reshape(shape)
    probes = [at(values) - offset for values in (np.ones(shape), counting, trial)]
    anywhere = {
        draft.variables[key]: rng.uniform(0.1, 0.9, draft.start[key].shape) for key in draft.free
    }
    scale, places, moved = evaluate(probes, anywhere)
    with np.errstate(all="ignore"):
        index = np.clip(np.nan_to_num(np.round(places / scale)), 0, trial.size - 1).astype(int)
    # Integer variables could choose the elements differently at every draw.
    chosen = any(rv.dtype != "float64" and depends([target], rv) for rv in anywhere)
    fits = scale.any() and np.allclose(moved, scale * trial.ravel()[index])
    return Handle(name, offset, probes[0], index) if fits and not chosen else None


_TRIALS = 600
_HOPELESS = -1e6  # from further down the GEV's doubly exponential tail, NUTS may never climb out


def default_start(model: pm.Model, initvals: Mapping[Any, Any] | None) -> dict[str, Array]:
    """Return PyMC's initial point, in the untransformed variables."""
    function = make_initial_point_fn(
        model=model, overrides=initvals, return_transformed=False, jitter_rvs=set()
    )
    return {name: np.asarray(value) for name, value in function(0).items()}


def valid_start(model: pm.Model, start: dict[str, Array]) -> dict[str, Array] | None:
    """Return `start` if the data are possible there, else a random search's best, or None."""
    point = make_initial_point_fn(model=model, overrides=start, jitter_rvs=set())(0)
    logp = model.compile_logp(mode="FAST_COMPILE")
    rng = np.random.default_rng(0)

    def log_density(point: dict[str, Array]) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(logp(point), nan=-np.inf, posinf=-np.inf, neginf=-np.inf))

    best = log_density(point)
    names = [value.name for value in model.continuous_value_vars]
    if best > _HOPELESS:
        return start
    for _ in range(_TRIALS):
        trial = dict(point)
        for name in rng.choice(names, rng.integers(1, 3)):
            # Steps of every size, since nothing is known of the scales; and towards 0, where a
            # xi allows any data.
            step = (
                rng.normal()
                * 10 ** rng.uniform(-1.5, 1.5)
                * (1 + np.abs(point[name]) * rng.integers(2))
            )
            trial[name] = np.asarray(
                point[name] / 100 if rng.random() < 0.1 else point[name] + step
            )
        if (value := log_density(trial)) > best:
            point = trial
            best = value
    return untransformed(model, point) if best > -np.inf else None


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
