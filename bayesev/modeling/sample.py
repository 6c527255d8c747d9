"""`sample`: `pm.sample` inside the support of each observed GEV."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesev import tree as trees
from bayesev.digits import listing
from bayesev.errors import BayesevWarning, InputError
from bayesev.modeling import support
from bayesev.modeling.density import Density
from bayesev.modeling.graphs import Draft, depends
from bayesev.modeling.squeeze import FAR, XI_NOISE
from bayesev.modeling.start import default_start, valid_start
from bayesev.modeling.transforms import Confining
from bayesev.normality import bridge

_NO_START = (
    "found no parameters under which the data are possible: check that the priors allow the data's "
    "location and scale, or give initvals with xi near 0"
)


def sample(model: pm.Model | None = None, **kwargs: Any) -> xr.DataTree:
    """`pm.sample`, kept inside the support of each observed `GEV`, under any priors.

    It samples a copy of the model in which xi, or the end point, can take only values that make
    the data possible. The posterior is the same, and your model is not changed.

    Parameters
    ----------
    model : pymc.Model, optional
        By default the model in context.
    **kwargs
        For `pm.sample`. `target_accept` is 0.9 unless given. A `step` belongs to your model, which
        is then sampled as it stands, from a valid start.

    Warns
    -----
    BayesevWarning
        If a GEV cannot be confined. The draws are still of the right posterior, but may diverge.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     mu, tau = pm.Normal("mu", 4, 1), pm.HalfNormal("tau", 1)
    ...     y = bev.GEV("y", mu=mu, tau=tau, xi=pm.Normal("xi", 0, 0.3), observed=port_pirie)
    ...     result = bev.sample(draws=500, random_seed=1, quiet=True)
    >>> round(float(bev.return_level(result, 10).median()), 1)
    4.3
    """
    if not isinstance(model, pm.Model | None):
        raise InputError("the first argument is the model: give draws=... by name")
    model, initvals = pm.modelcontext(model), kwargs.pop("initvals", None)
    kwargs.setdefault("jitter_max_retries", 1000)
    if kwargs.get("step") is None and "target_accept" not in kwargs:
        kwargs["nuts"] = {"target_accept": 0.9} | kwargs.get("nuts", {})
    if kwargs.get("step") is not None or any(
        isinstance(t, Confining) for t in model.rvs_to_transforms.values()
    ):
        return (
            _run(model, [default_start(model, each) for each in _each(initvals)], kwargs)
            or _refuse()
        )

    handles = support.either_sign(_draft(model, _each(initvals)[0]))
    if len({(handle.name, i) for handle in handles for i in handle.elements}) > 1:
        raise InputError(
            "in the end-point form a sampler cannot cross xi = 0, and here several xi may have "
            "either sign: write the GEV with mu, or give each xi a prior on one side of 0"
        )
    # beta is infinite at xi = 0, so each sign is a posterior of its own.
    sides = [_sample_side(model, initvals, sign, kwargs) for sign in ((-1, 1) if handles else (0,))]
    found = [side for side in sides if side] or _refuse()
    tree = found[0][0] if len(found) == 1 else _mix(found, kwargs.get("random_seed"))
    return _as_the_users(tree, model, kwargs.get("var_names"))


def _each(initvals: Any) -> list[Any]:
    return list(initvals) if isinstance(initvals, list | tuple) else [initvals]


def _draft(model: pm.Model, initvals: Any) -> Draft:
    draft = Draft(model, default_start(model, initvals))
    support.split_missing(draft)
    support.release_latents(draft)
    return draft


def _refuse() -> Any:
    raise InputError(_NO_START)


def _run(model: pm.Model, starts: list[Any], kwargs: dict[str, Any]) -> xr.DataTree | None:
    valid = [valid_start(model, start) for start in starts]
    if None in valid:
        return None
    return pm.sample(model=model, initvals=valid if len(valid) > 1 else valid[0], **kwargs)


def _sample_side(
    model: pm.Model, initvals: Any, sign: int, kwargs: dict[str, Any]
) -> tuple[xr.DataTree, pm.Model] | None:
    drafts = [_draft(model, each) for each in _each(initvals)]
    for draft, given in zip(drafts, _each(initvals)):
        started = {getattr(key, "name", key) for key in given or ()}
        started |= {rv.name for rv in model.free_RVs if model.rvs_to_initial_values[rv] is not None}
        if sign:
            limits = [min(sign * FAR, 0.0), max(sign * FAR, 0.0), 0.2 * sign, XI_NOISE]
            support.confine(
                draft, [(handle, limits) for handle in support.either_sign(draft)], False
            )
        left = support.confine_all(draft, started)
    if sign <= 0:
        _advise(draft, left)
    confined = draft.build()
    options: dict[str, Any] = kwargs | {"var_names": None} if sign else dict(kwargs)
    if options.get("var_names"):
        options["var_names"] = [
            *{*options["var_names"], *(name for name in draft.free if name not in model.named_vars)}
        ]
    tree = _run(confined, [draft.start for draft in drafts], options)
    return None if tree is None else (tree, confined)


def _advise(draft: Draft, left: list[str]) -> None:
    found, free = support.likelihoods(draft), [draft.variables[name] for name in draft.free]
    advice = []
    if not found:
        advice.append(
            "The model has no observed GEV to confine, so NUTS may diverge where one is hidden in "
            "a Potential, mixture or CustomDist. It would help to observe bev.GEV itself, plain, "
            "censored, truncated or with a resolution."
        )
    for each in found:
        varies = any(depends([each.xi], rv) for rv in free)
        if each.name in left and (varies or draft.at_start([each.xi])[0].any()):
            target, others = ("xi", "mu and tau") if each.beta is None else ("beta", "tau and xi")
            advice.append(
                f"{each.name} cannot be kept inside its support, so NUTS may diverge. It would "
                f"help to make {target} a free variable (indexed, shifted or scaled) on "
                f"which {others} do not depend."
            )
    if advice:
        warnings.warn(" ".join(advice), BayesevWarning, stacklevel=4)


def _mix(sides: list[tuple[xr.DataTree, pm.Model]], seed: Any) -> xr.DataTree:
    """Take each draw from one side or the other, in the ratio of their evidence."""
    rng, evidence = np.random.default_rng(seed), []
    for tree, model in sides:
        density = Density(model, trees.group(tree, "posterior"), "unconstrained")
        evidence.append(bridge.evidence_from_draws(density.points, density.log_posterior, rng))
    (first, _), (second, _) = sides
    share = np.exp(evidence[0] - np.logaddexp.reduce(evidence))
    posterior = trees.group(first, "posterior")
    shape = [posterior.sizes[dim] for dim in trees.SAMPLE_DIMS]
    chosen = xr.DataArray(rng.random(shape) < share, dims=trees.SAMPLE_DIMS)
    for name in ("posterior", "sample_stats", "log_likelihood"):
        if name in first.children:
            one, other = trees.group(first, name), trees.group(second, name)
            first[name] = one.map(
                lambda v, other=other: v.where(chosen, other[v.name]).astype(v.dtype),
                keep_attrs=True,
            )
    return first


def _as_the_users(tree: xr.DataTree, model: pm.Model, var_names: Any) -> xr.DataTree:
    if var_names and (unknown := set(var_names) - set(model.named_vars)):
        raise InputError(f"var_names has {listing(unknown)}, which the model has not")
    for name in {"posterior", "warmup_posterior"} & set(tree.children):
        group = trees.group(tree, name)
        ours = [
            key
            for key in group
            if str(key).endswith(support.RAW.format("")) and key not in model.named_vars
        ]
        kept = [key for key in var_names or group if key not in ours]
        tree[name] = group[kept]
    return tree
