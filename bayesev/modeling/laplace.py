"""`compute_laplace`: a verified Laplace approximation of any continuous PyMC model."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.gradient import NullTypeGradError

from bayesev.digits import listing
from bayesev.errors import BayesevWarning, InputError
from bayesev.modeling.density import Density
from bayesev.modeling.graphs import evaluate
from bayesev.modeling.parameters import record_gevs
from bayesev.modeling.support.start import default_start
from bayesev.normality import mode
from bayesev.normality.balance import out_of_balance
from bayesev.normality.check import MIN_EFFECTIVE
from bayesev.normality.gaussian import Gaussian
from bayesev.results import storage
from bayesev.results import tree as trees

MAX_PARAMETERS = 3000
_ANOTHER = "the draws are from another model"


def compute_laplace(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    center: str = "mode",
    space: str = "unconstrained",
    *,
    random_seed: Any = 0,
) -> xr.DataTree:
    """Add a model's Laplace approximation to its draws, with all that `check_normality` needs.

    The tree is changed in place, and returned. Afterwards the model is no longer needed.

    Parameters
    ----------
    model : pymc.Model, optional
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
        If the draws have other variables or data than the model, or are impossible under it.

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
    posterior = trees.group(idata, "posterior")
    if storage.describe(idata).exact:
        raise InputError("an exact fit needs no compute_laplace: call check_normality on it")
    if model is None and pm.Model.get_context(error_if_none=False) is None:
        raise InputError("compute_laplace needs the model that gave the draws: pass it as model=")
    model = pm.modelcontext(model)
    start = default_start(model, None)
    _require_same_model(idata, model, start)
    if not storage.describe(idata).family:
        record_gevs(idata, model)
    try:
        if discrete := [value.name for value in model.discrete_value_vars]:
            raise mode.NoPeak(f"{listing(discrete)} is discrete, and must be summed out first")
        if posterior.sizes["chain"] * posterior.sizes["draw"] < MIN_EFFECTIVE:
            raise mode.NoPeak("there are too few draws to start from")
        found = approximate(Density(model, posterior, space, center == "mle"), random_seed)
    except (mode.NoPeak, NullTypeGradError, NotImplementedError) as error:
        reason = str(error) if isinstance(error, mode.NoPeak) else "the model has no derivatives"
        warnings.warn(f"There is no Laplace approximation: {reason}.", BayesevWarning, stacklevel=2)
        if "laplace" in idata.children:
            del idata["laplace"]
        return storage.amend(idata, no_laplace=reason)
    idata["laplace"] = found
    return storage.amend(idata, no_laplace=None)


def _require_same_model(tree: xr.DataTree, model: pm.Model, start: dict[str, Any]) -> None:
    if sum(value.size for value in start.values()) > MAX_PARAMETERS:
        raise InputError(f"compute_laplace is limited to {MAX_PARAMETERS:,} parameters")
    posterior = trees.group(tree, "posterior")
    for name, value in start.items():
        if name not in posterior:
            raise InputError(f"{_ANOTHER}, or var_names left a variable out: they have no {name}")
        if (shape := trees.flat(posterior[name]).shape[1:]) != value.shape:
            raise InputError(f"{_ANOTHER}: their {name} has shape {shape}, not {value.shape}")
    observed = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    for kind, variables in (
        ("observed_data", observed),
        ("constant_data", {v.name: v for v in model.data_vars}),
    ):
        for name in set(variables) & set(tree.children.get(kind, ())):
            saved, (current,) = tree[kind][name].to_numpy().ravel(), evaluate([variables[name]], {})
            if saved.size != current.size or not np.allclose(saved, current.ravel(), 1e-6, 0, True):
                raise InputError(f"{_ANOTHER}: its data {name} have changed since they were drawn")


def approximate(density: Density, random_seed: Any) -> xr.Dataset:
    """The tree's `laplace` group."""
    points, rng = density.points, np.random.default_rng(random_seed)
    shape = tuple(density.posterior.sizes[dim] for dim in trees.SAMPLE_DIMS)
    draws, heights = points.reshape(*shape, -1), density.log_posterior(points)
    if impossible := np.sum(heights == -np.inf):
        raise InputError(f"{_ANOTHER}: {impossible} of them are impossible under this one")
    what = "the likelihood" if density.likelihood_only else "the posterior"
    q = mode.laplace(density, points, heights, what)
    modes = mode.count_modes(density, points, heights - q.logpdf(points), q)
    if modes == 1 and out_of_balance(draws, heights, density.log_posterior, rng):
        raise mode.NoPeak(f"{_ANOTHER}, or the sampler was biased: they do not follow this one")

    proposals = q.draw(int(np.clip(len(points), 4000, 40_000)), rng)
    low, high = q.curvature_range(density.information)
    # gev_prior's three parameters are one variable only because they are transformed together.
    names = [
        name[4:-1] if name.startswith("gev[") and name[4:-1] in density.posterior else name
        for name in density.names
    ]
    group = trees.laplace_group(
        names,
        q.mean,
        q.cov,
        center="mle" if density.likelihood_only else "mode",
        space="natural" if density.natural else "unconstrained",
        log_peak=float(density.log_posterior(q.mean[None])[0]),
    )
    group = group.assign(
        draws=((*trees.SAMPLE_DIMS, "parameter"), draws),
        log_density=(trees.SAMPLE_DIMS, heights.reshape(shape)),
        proposal_log_ratio=("proposal", density.log_posterior(proposals) - q.logpdf(proposals)),
    ).assign_coords({dim: density.posterior[dim] for dim in trees.SAMPLE_DIMS})
    return group.assign(_derived(density, q, names)).assign_attrs(
        curvature_low=low, curvature_high=high, modes=modes
    )


def _derived(density: Density, q: Gaussian, taken: list[str]) -> dict[str, Any]:
    """Each derived quantity at the centre, and its slope along each of q's axes."""
    arrays = [density.posterior[variable.name] for variable in density.derived_variables]
    names = [label for a in arrays for label in trees.labels(str(a.name), a.shape[2:], a)]
    own = [
        name not in taken and not (name.startswith("gev[") and "xi" in density.posterior)
        for name in names
    ]
    if not any(own):
        return {}
    steps = 1e-3 * q.root.T
    root = (density.derived(q.mean + steps) - density.derived(q.mean - steps)).T / 2e-3
    return {
        "derived": ("derived", np.array(names)[own]),
        "derived_mean": ("derived", density.derived(q.mean[None])[0, own]),
        "derived_root": (("derived", "parameter"), root[own]),
    }
