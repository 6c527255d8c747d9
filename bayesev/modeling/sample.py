"""`sample`: screen a model's data, and run `pm.sample` inside the support of each GEV."""

import logging
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.censored import CensoredRV

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import BayesevWarning, InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted, warn
from bayesev.data.extraction import FEWEST_PEAKS
from bayesev.data.observations import MIN_DISTINCT, Observations, Thresholds, exactly, has_spread
from bayesev.data.record import Metadata
from bayesev.data.time.labels import years_of
from bayesev.gev.options import Suspects
from bayesev.gev.priors import shape_prior
from bayesev.gev.screening.policy import require_policy, screen_codes, screen_values
from bayesev.gev.screening.trend import find_trend
from bayesev.inference.convergence import MIN_EFFECTIVE, doubts
from bayesev.modeling.distributions.formulas import GPDRV
from bayesev.modeling.frontends import Frontend, frontend
from bayesev.modeling.gev_draws import record_gevs
from bayesev.modeling.gev_variables import for_each_value, model_gevs, unwrap
from bayesev.modeling.graphs import Draft, depends, evaluate, lowered
from bayesev.modeling.internals import with_dims_renamed
from bayesev.modeling.rows import dependence_notes, record_rows
from bayesev.modeling.support import rewrite as support
from bayesev.modeling.support.rewrite import default_start, mix, valid_start
from bayesev.modeling.support.transforms import FAR, XI_NOISE, Confining

_DENSITIES = {"log_likelihood": pm.compute_log_likelihood, "log_prior": pm.stats.compute_log_prior}
_NO_START = (
    "found no parameters under which the data are possible: check that the priors allow the data's "
    "location and scale, and that no value lies beyond a bound of pm.Censored or pm.Truncated or "
    "under a GPD's threshold; or give initvals with xi near 0"
)


def sample(model: Any = None, *, suspects: Suspects = "refuse", **kwargs: Any) -> xr.DataTree:
    """`pm.sample`, kept inside the support of each observed `GEV` or `GPD`, under any priors.

    It samples a copy of the model in which xi, or the end point, can take only values that make
    the data possible. The posterior is the same, and your model is not changed. The result
    records each GEV's parameters, so return levels need no model.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        By default the model in context. Bambi's gives the result in the form of its own `fit`.
    suspects : {"refuse", "keep"}
        As in `fit_gev`, for each site's record, or for the residuals of a regression.
    **kwargs
        For `pm.sample`. `target_accept` is 0.85 unless given. A `step` belongs to your model,
        which is then sampled as it stands, from a valid start.

    Warns
    -----
    BayesevWarning
        If NUTS cannot be kept inside the support. The draws are still right, but may diverge.
        If the chains disagree, or too many draws diverge.
        If the residuals show that sites share their storms, which the model takes them not to.

    See Also
    --------
    gev_model, bambi_family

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
    if isinstance(model, int):  # pm.sample's first argument
        model, kwargs["draws"] = None, model
    front = frontend(model, None, "sample")
    initvals = kwargs.pop("initvals", None)
    model = front.model if kwargs.get("step") is not None else lowered(front.model)
    if (older := kwargs.pop("nuts_sampler_kwargs", None)) is not None:
        kwargs["nuts"] = older | kwargs.get("nuts", {})
    # These are of the user's variables, and so wait for the user's model.
    kwargs["idata_kwargs"] = dict(kwargs.get("idata_kwargs") or {})
    wanted = {key: kwargs["idata_kwargs"].pop(key, False) for key in _DENSITIES}
    kwargs.setdefault("jitter_max_retries", 1000)
    if kwargs.get("step") is None and "target_accept" not in kwargs and model.continuous_value_vars:
        kwargs["nuts"] = {"target_accept": 0.85} | kwargs.get("nuts", {})
    chains = list(initvals) if isinstance(initvals, list | tuple) else [initvals]
    confined = is_confined(model)
    require_policy(suspects, ("refuse", "keep"))
    # gev_model and gev_prior have screened their own.
    notes = [] if confined else screen_model(lowered(model), suspects)
    warn(notes)
    if var_names := kwargs.get("var_names"):
        if front.bambi is not None:
            raise InputError("Bambi needs all of its variables: leave var_names out")
        if unknown := set(var_names) - set(model.named_vars):
            raise InputError(f"var_names has {listing(unknown)}, which the model has not")
        # The GEV's parameters follow from the free variables.
        kwargs["var_names"] = list(dict.fromkeys([*var_names, *(v.name for v in model.free_RVs)]))
    elif front.bambi is not None:  # its fitted values are large, and can have the wrong shape
        kwargs["var_names"] = [v.name for v in model.unobserved_RVs if v.name not in front.fitted]
        if method := kwargs.pop("inference_method", None):
            kwargs["nuts_sampler"] = method
    if confined or kwargs.get("step") is not None:
        tree = _run(model, [default_start(model, start) for start in chains], kwargs)
    else:
        tree = sample_confined(model, chains, kwargs)
    if tree is None:
        raise InputError(_NO_START)
    if not isinstance(tree, xr.DataTree) or "posterior" not in tree.children:
        return tree
    try:
        return _finished(tree.copy(), front, var_names, wanted, notes, confined)
    except Exception as error:
        text = f"The draws are as PyMC gave them, since bayesev failed to finish them: {error!r}."
        _warn_and_go_on([noted("unfinished", text)])
        return tree


def is_confined(model: pm.Model) -> bool:
    return any(isinstance(each, Confining) for each in model.rvs_to_transforms.values())


def needs_confining(model: pm.Model) -> bool:
    """Return whether the model observes a GEV or GPD whose support NUTS would run into."""
    model = lowered(model)
    return not is_confined(model) and bool(support.likelihoods(_draft(model, None)))


def _warn_and_go_on(notes: list[Note]) -> None:
    try:
        warn(notes)
    except BayesevWarning as error:  # the user's filter would throw the run away
        logging.getLogger("bayesev").warning(error)


def _finished(
    tree: xr.DataTree,
    front: Frontend,
    var_names: Any,
    wanted: dict[str, Any],
    notes: list[Note],
    confined: bool,
) -> xr.DataTree:
    """Keep only the user's variables, and add the densities asked for and a description."""
    model = front.model
    whole = tree.copy()
    for key, names in wanted.items():
        if names:
            names = None if names is True else names
            _DENSITIES[key](tree, var_names=names, model=model, progressbar=False)
    about = storage.describe(tree)
    shared = dependence_notes(lowered(model), whole)
    _warn_and_go_on([*shared, *_convergence_notes(whole, model)])
    ours = {support.RAW.format(rv.name) for rv in model.free_RVs}
    for name in {"posterior", "warmup_posterior"} & set(tree.children):
        group = trees.group(tree, name)
        kept = var_names or front.kept([str(key) for key in group if key not in ours])
        tree[name] = front.shown(group[kept])
    notes = [*about.notes, *notes, *shared]
    storage.amend(tree, notes=tuple(notes), screened=about.screened or not confined)
    if not about.family:
        record_gevs(tree, model, whole)
        record_rows(tree, front, trees.group(whole, "posterior"))
    return tree


def _convergence_notes(tree: xr.DataTree, model: pm.Model) -> list[Note]:
    """Return a warning if the chains cannot be trusted. PyMC gives none after nutpie."""
    posterior = trees.group(tree, "posterior")
    if posterior.sizes["chain"] * posterior.sizes["draw"] < MIN_EFFECTIVE:  # a trial run
        return []
    free = [rv.name for rv in model.free_RVs if rv.name in posterior]
    stats: Any = tree.children.get("sample_stats", {})
    divergences = int(np.sum(stats["diverging"])) if "diverging" in stats else 0
    doubt = doubts(*trees.columns(posterior[free]), divergences, independent=False)
    return [noted("unreliable", doubt)] if doubt else []


def sample_confined(
    model: pm.Model, chains: list[Any], kwargs: dict[str, Any]
) -> xr.DataTree | None:
    """Sample a copy of the model that cannot leave the support. Return None if it has no start.

    `chains` holds the user's initvals: one for all chains, or one for each.
    """
    handles = support.either_sign(_draft(model, chains[0]))
    if len({(handle.name, i) for handle in handles for i in handle.elements}) > 1:
        raise InputError(
            "in the end-point form a sampler cannot cross xi = 0, and here several xi may have "
            "either sign: write the GEV with mu, or give each xi a prior on one side of 0"
        )
    # beta is infinite at xi = 0, so each sign is a posterior of its own.
    if handles and (kwargs.get("return_inferencedata") is False or kwargs.get("trace")):
        raise InputError(
            "xi may have either sign, and only trees can be mixed: write the GEV with mu"
        )
    signs = (-1, 1) if handles else (0,)
    sides = [side for sign in signs if (side := _sample_side(model, chains, sign, kwargs))]
    if not sides:
        return None
    if len(sides) == 1:
        return sides[0][0]
    try:
        return mix(sides, kwargs.get("random_seed"))
    except Exception as error:
        # Either side alone would be a wrong posterior, so there is none to return.
        text = f"The two signs of xi could not be mixed ({error!r}), and each has its own group."
        _warn_and_go_on([noted("unfinished", text)])
        return xr.DataTree(children={"negative_xi": sides[0][0], "positive_xi": sides[1][0]})


def _draft(model: pm.Model, initvals: Any) -> Draft:
    """Return a draft of the model in which missing and latent GEV values are plain variables."""
    draft = Draft(model, default_start(model, initvals))
    support.split_missing(draft)
    support.release_latents(draft)
    return draft


def _run(model: pm.Model, starts: list[Any], kwargs: dict[str, Any]) -> xr.DataTree | None:
    """Call `pm.sample` from valid points near `starts`, or return None if there is none."""
    valid = [valid_start(model, start) for start in starts]
    if None in valid:
        return None
    kwargs = kwargs | {"initvals": valid if len(valid) > 1 else valid[0]}
    # nutpie splits the names of dimensions at commas, and Bambi's bs(year, df=5) has one.
    safe = {dim: dim.replace(",", "\N{FULLWIDTH COMMA}") for dim in model.coords if "," in dim}
    if not safe or kwargs.get("step") is not None or kwargs.get("return_inferencedata") is False:
        return pm.sample(model=model, **kwargs)
    tree = pm.sample(model=with_dims_renamed(model, safe), **kwargs)
    return tree.map_over_datasets(
        lambda group: group.rename({new: old for old, new in safe.items() if new in group.dims})
    )


def _sample_side(
    model: pm.Model, chains: list[Any], sign: int, kwargs: dict[str, Any]
) -> tuple[xr.DataTree, pm.Model] | None:
    """Sample with an end-point form's xi held to one sign, or with no such limit if that is 0."""
    drafts = [_draft(model, each) for each in chains]
    for draft, initvals in zip(drafts, chains):
        started = {getattr(key, "name", key) for key in initvals or ()}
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
    # Mixing the sides needs every variable, and PyMC's checks need the free ones.
    names = None if sign else kwargs.get("var_names")
    names = names and list(dict.fromkeys([*names, *(rv.name for rv in confined.free_RVs)]))
    tree = _run(confined, [draft.start for draft in drafts], kwargs | {"var_names": names})
    return None if tree is None else (tree, confined)


def _advise(draft: Draft, left: list[str]) -> None:
    """Warn of each observed variable that could not be kept inside its support."""
    likelihoods = support.likelihoods(draft)
    free = [draft.variables[name] for name in draft.free]
    advice = []
    if not likelihoods:
        advice.append(
            "The model has no observed GEV or GPD, so NUTS may diverge where one is hidden in "
            "a Potential, mixture or CustomDist. It would help to observe bev.GEV itself, plain, "
            "censored, truncated or with a resolution."
        )
    for each in likelihoods:
        varies = any(depends([each.xi], rv) for rv in free)
        if each.name in left and (varies or draft.at_start([each.xi])[0].any()):
            target, others = ("xi", "mu and tau") if each.beta is None else ("beta", "tau and xi")
            advice.append(
                f"{each.name} cannot be kept inside its support, so NUTS may diverge. It would "
                f"help to make {target} a free variable (indexed, shifted or scaled) on "
                f"which {others} do not depend."
            )
    if advice:
        warnings.warn(" ".join(advice), BayesevWarning, stacklevel=5)


_MOST_SLOPES = 8


def screen_model(model: pm.Model, suspects: Suspects) -> list[Note]:
    """Look for implausible values and trends in the data of a model's GEVs and GPDs.

    Values that share all three parameters are one record, as each site's are.
    """
    rvs = [gev.observed for gev in model_gevs(model) if gev.observed is not None]
    paretos = [rv for rv in model.observed_RVs if isinstance(rv.owner.op, GPDRV)]
    if not rvs and not paretos:
        return []
    # At a point with no symmetry, parameters are equal only where the model makes them so.
    rng = np.random.default_rng(0)
    start = default_start(model, None)
    anywhere, *elsewhere = (
        {rv: start[rv.name] + _shift(rv, start[rv.name].shape, rng) for rv in model.free_RVs}
        for _ in range(_MOST_SLOPES + 3)
    )
    notes = [note for rv in paretos for note in _screen_peaks(model, rv, anywhere, suspects)]
    for rv in rvs:
        floor = rv.owner.inputs[1] if isinstance(rv.owner.op, CensoredRV) else pt.as_tensor(-np.inf)
        parts = [for_each_value(model, rv, each) for each in (floor, *unwrap(rv)[1][2:5])]
        y, floors, *parameters = evaluate([model.rvs_to_values[rv].ravel(), *parts], anywhere)
        if any(each.size != y.size for each in parameters):
            raise InputError(
                f"the parameters of {rv.name} broadcast against its {y.size} observed values, so "
                "each would count several times: give both the same shape"
            )
        groups = _alike(parameters)
        dims = model.named_vars_to_dims.get(rv.name, ())
        labels = model.coords.get(dims[0]) if len(dims) == 1 else None
        years = None if labels is None else years_of(pd.Index(labels, name=dims[0]))
        whole = exactly(y.astype(float), years=years, metadata=Metadata(rv.name))
        whole = replace(whole, lower=np.where(y <= floors, -np.inf, y))
        if not _stay_alike(groups, parts[1:], anywhere):
            notes += screen_codes(whole, suspects)
            continue
        # A group of five or more is screened as a record of its own, and the rest as a regression.
        for group in np.flatnonzero(np.bincount(groups) > 4):
            if has_spread(record := whole.take(groups == group)):
                notes += screen_values(record, {}, shape_prior(), suspects, may_drop=False)[1]
        if (rest := np.bincount(groups)[groups] <= 4).sum() > 4:
            mus = [evaluate([parts[1]], point)[0][rest] for point in elsewhere]
            alike = not np.ptp(np.array(parameters)[1:, rest], axis=1).any()
            linear = alike and _is_linear(parts[1], anywhere, rng)
            notes += _screen_regression(whole.take(rest), np.transpose(mus), linear, suspects)
        if rv.ndim == 1 and not groups.any():
            notes += find_trend(whole)
    return notes


def _alike(parameters: list[Array]) -> Array:
    """Number the values, so that those with the same parameters share a number."""
    return np.unique(np.column_stack(parameters), axis=0, return_inverse=True)[1]


def _stay_alike(groups: Array, parameters: list[Any], point: dict[Any, Array]) -> bool:
    """Return whether the groups survive a move of the parameters. A change point's do not."""
    used = [rv for rv in point if depends(parameters, rv)]
    if not all(rv.dtype.startswith("f") for rv in used):
        return False
    moved = _alike(evaluate(parameters, point | {rv: 1.2 * point[rv] for rv in used}))
    return bool(_alike([groups, moved]).max() == groups.max() == moved.max())


def _shift(rv: Any, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    return rng.uniform(0.01, 0.1, shape) * rv.dtype.startswith("f")


def _is_linear(mu: Any, point: dict[Any, Array], rng: np.random.Generator) -> bool:
    """Return whether mu is linear in each free variable by itself."""
    (here,) = evaluate([mu], point)
    for rv in (rv for rv in point if depends([mu], rv)):
        step = (1 + np.abs(point[rv])) * rng.uniform(0.5, 1, np.shape(point[rv]))
        near, far = (evaluate([mu], point | {rv: point[rv] + k * step})[0] for k in (1, 3))
        if not np.allclose(far - here, 3 * (near - here), 1e-6, 1e-9 * np.abs(here).max()):
            return False
    return True


def _screen_regression(
    record: Observations, mus: Array, linear: bool, suspects: Suspects
) -> list[Note]:
    """Screen a linear regression of mu, whose covariates are the directions that `mus` span."""
    if not linear:
        return screen_codes(record, suspects)
    columns, sizes, _ = np.linalg.svd(mus - mus.mean(axis=0), full_matrices=False)
    columns = columns[:, sizes > 1e-7 * sizes[0]]
    slopes = columns.shape[1]
    if not (0 < slopes <= min(_MOST_SLOPES, len(record) / 8) and has_spread(record)):
        return screen_codes(record, suspects)
    covariates = {str(i): column for i, column in enumerate(columns.T)}
    regression = replace(record, covariates=covariates)
    terms = {"location": list(covariates)}
    return screen_values(regression, terms, shape_prior(), suspects, may_drop=False)[1]


def _screen_peaks(
    model: pm.Model, rv: Any, point: dict[Any, Any], suspects: Suspects
) -> list[Note]:
    """Screen each group of a GPD's values that share their parameters."""
    parts = [for_each_value(model, rv, each) for each in rv.owner.inputs[2:5]]
    y, *parameters = evaluate([model.rvs_to_values[rv].ravel(), *parts], point)
    groups = _alike(parameters)
    notes = []
    for group in np.flatnonzero(np.bincount(groups) >= FEWEST_PEAKS):
        values = y[groups == group].astype(float)
        # From their own lowest, since the threshold may be a free variable.
        over = values[values > values.min()]
        thresholds = Thresholds(values.min(keepdims=True), np.ones(1))
        record = exactly(
            over, metadata=Metadata(rv.name), thresholds=thresholds, kind="peaks", weights=0 * over
        )
        if len(np.unique(over)) >= MIN_DISTINCT:
            notes += screen_values(record, {}, shape_prior(), suspects, may_drop=False)[1]
    return notes
