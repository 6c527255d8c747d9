"""Find the observed GEVs and GPDs of a model, and the free variables that move their parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.truncated import TruncatedRV
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core.arrays import Array
from bayesev.modeling.distributions.formulas import GEVRV, GPDRV, RoundedGEVRV
from bayesev.modeling.graphs import (
    Draft,
    bare,
    depends,
    evaluate,
    is_affine,
    swapped,
    untransformed,
)
from bayesev.modeling.support.transforms import FAR, XI_NOISE, xi_range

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
