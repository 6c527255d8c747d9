"""`adjust_for_dependence`: honest intervals for a model whose observations come in clusters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.distribution import PartialObservedRV
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import noted, warn
from bayesev.inference import gaussian
from bayesev.modeling.frontends import Frontend, frontend
from bayesev.modeling.gev_draws import draws_of, record_gevs
from bayesev.modeling.graphs import lowered
from bayesev.modeling.provenance import require_same_model
from bayesev.modeling.rows import columns_of, observed_extremes, present_in, record_rows, whole_name

_FEWEST_CLUSTERS = 8
_FEW_CLUSTERS = 20
_HALVINGS = 40
_DRAWS_A_PARAMETER = 5
_KEPT = "observed_data", "constant_data", "sample_stats"  # the others were of the old draws


def adjust_for_dependence(
    idata: xr.DataTree, model: Any = None, *, cluster: Any, random_seed: Any = 0
) -> xr.DataTree:
    """Correct the draws of a model that takes dependent observations as independent.

    Sites that share their storms are the usual case, with the years as clusters. The draws are
    stretched about their mean, in the sampler's unconstrained parameters, until they have the
    sandwich covariance. Observations may depend on each other in any way within a cluster, but not
    between clusters.

    Parameters
    ----------
    idata : xarray.DataTree
        Draws of the posterior, from any sampler.
    model : pymc.Model or bambi.Model, optional
        By default the one in context. Its Potentials count as part of the prior.
    cluster : array-like, str or dict
        A label for each observation, or for each row of a table of them; or the name of a
        dimension, a `pm.Data` or a column of Bambi's data. A dict gives one for each observed
        variable.

    Returns
    -------
    xarray.DataTree
        With the adjusted posterior. Groups that were computed from the old draws are left out.

    References
    ----------
    Shaby (2014), The open-faced sandwich adjustment for MCMC using estimating functions, Journal of
    Computational and Graphical Statistics 23.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:  # each value is counted four times
    ...     y = pm.Normal("y", pm.Flat("mean"), 0.24, observed=port_pirie.repeat(4))
    >>> draws = bev.refine(model=model, random_seed=1)
    >>> wider = bev.adjust_for_dependence(draws, model, cluster=port_pirie.index.repeat(4))
    >>> round(float(wider.posterior["mean"].std() / draws.posterior["mean"].std()))
    2
    """
    front = frontend(model, idata, "adjust_for_dependence")
    about = storage.describe(idata)
    if about.adjusted or trees.approximation_in(idata):
        raise InputError("give draws of the model's own posterior, and adjust them only once")
    if front.model.discrete_value_vars:
        raise InputError("only continuous variables can be adjusted: sum the discrete ones out")
    density = front.density()
    given = trees.group(idata, "posterior")
    posterior = front.sampled(given)
    require_same_model(idata, posterior, front.model, density.variables.example)
    points = density.points_of(posterior)
    # Imputed values inform nothing, and stay as they are.
    gaps = tuple(f"{whole_name(front.model, rv)}_unobserved" for rv in front.model.observed_RVs)
    own = np.array([not name.startswith(gaps) for name in density.names])
    if len(points) < (needed := _DRAWS_A_PARAMETER * own.sum()):
        raise InputError(f"{own.sum():,} parameters need at least {needed:,} draws")
    terms, clusters = _terms_and_clusters(front, posterior, cluster)
    if (count := len(np.unique(clusters))) < _FEWEST_CLUSTERS:
        raise InputError(f"the adjustment needs {_FEWEST_CLUSTERS} clusters, and there are {count}")
    moved = points.copy()
    rng = np.random.default_rng(random_seed)
    moved[:, own] = gaussian.adjusted(points[:, own], terms, clusters, rng)
    for _ in range(_HALVINGS):  # a draw that has left the support goes part of the way back
        is_outside = density.log_posterior(moved) == -np.inf
        if not is_outside.any():
            break
        moved[is_outside] = (moved[is_outside] + points[is_outside]) / 2
    draws = density.variables.at(moved, (given.sizes["chain"], given.sizes["draw"]))
    draws = draws.assign_coords({dim: given[dim] for dim in trees.SAMPLE_DIMS})
    shown = front.shown(draws[[name for name in draws if name in given]])
    groups = {name: trees.group(idata, name) for name in _KEPT if name in idata.children}
    growth = moved.std(axis=0) / points.std(axis=0)
    text = (
        f"The intervals are adjusted for dependence within {count:,} clusters. That of "
        f"{density.names[growth.argmax()]} grew most, {growth.max():.1f} times."
    )
    if observed_extremes(front.model):
        text += " That of a shared shape, and so of rare levels, may still be somewhat too narrow."
    doubt = " So few clusters fix this only roughly." if count < _FEW_CLUSTERS else ""
    note = noted("adjusted", text + doubt, is_grave=bool(doubt), clusters=count)
    warn([note])
    about = replace(
        about,
        adjusted=True,
        gevs=about.gevs if about.family else (),
        evidence=None,
        no_laplace="the draws were adjusted for dependence: check those from before",
        notes=(*(each for each in about.notes if each.code != "dependent_sites"), note),
    )
    attrs = given.attrs | shown.attrs
    tree = storage.stamp(storage.gather({"posterior": shown.assign_attrs(attrs), **groups}), about)
    if not about.family:
        record_gevs(tree, front.model, storage.gather({"posterior": draws}))
        _record_rows(tree, front, draws, posterior)
    return tree


def _record_rows(tree: xr.DataTree, front: Frontend, new: xr.Dataset, old: xr.Dataset) -> None:
    """Record the residuals of the old draws, under which every value is possible."""
    record_rows(tree, front, old)
    if trees.ROWS in tree.children:
        residuals = tree[trees.ROWS]["probability"].variable
        record_rows(tree, front, new)
        tree[trees.ROWS]["probability"] = residuals


def _terms_and_clusters(
    front: Frontend, posterior: xr.Dataset, cluster: Any
) -> tuple[Array, Array]:
    """Return the log-likelihood over (draw, observation), and each observation's cluster."""
    model = lowered(front.model)
    terms = draws_of(model, [_log_likelihood(model, rv) for rv in model.observed_RVs], posterior)
    clusters = clusters_of(front, cluster, [each.shape[1:] for each in terms])
    table = np.hstack([each.reshape(len(each), -1) for each in terms])
    if not np.isfinite(table).all():
        raise InputError(
            "some observations are impossible under these draws: are they this model's?"
        )
    return table, clusters


def clusters_of(front: Frontend, cluster: Any, shapes: list[tuple[int, ...]]) -> Array:
    """Number the cluster of each term, given the shape of each observed variable's terms."""
    model = lowered(front.model)
    if not (rvs := model.observed_RVs):
        raise InputError("the model has no observed variable")
    names = [whole_name(model, rv) for rv in rvs]
    by_name = cluster if isinstance(cluster, Mapping) else dict.fromkeys(names, cluster)
    if set(by_name) != set(names):
        raise InputError(f"cluster needs labels for each observed variable: {listing(names)}")
    labels = [
        _labels(front, model, rv, by_name[name], shape)
        for rv, name, shape in zip(rvs, names, shapes)
    ]
    if ((clusters := pd.factorize(np.concatenate(labels))[0]) < 0).any():
        raise InputError("cluster has a missing label")
    return clusters


def _log_likelihood(model: pm.Model, rv: Tensor) -> Tensor:
    value = model.rvs_to_values[rv]
    if not isinstance(rv.owner.op, PartialObservedRV):
        return pm.logp(rv, value, warn_rvs=False)
    whole = rv.owner.inputs[0]
    present = present_in(model, rv)
    if whole.owner.op.ndim_supp:
        raise InputError(
            f"{whole_name(model, rv)} is multivariate and has gaps: leave those rows out"
        )
    filled = pt.zeros(present.shape, value.dtype)[present].set(value)
    return pm.logp(whole, filled, warn_rvs=False)[present]


def _labels(
    front: Frontend, model: pm.Model, rv: Tensor, given: Any, shape: tuple[int, ...]
) -> Array:
    """Return a label for each term of a variable's log-likelihood, which has this shape."""
    present = present_in(model, rv)
    width = int(present.sum() // np.prod(shape))  # of one multivariate observation
    if isinstance(given, str):
        table = columns_of(front, model, rv) if front.bambi is None else front.bambi.data
        if given not in table:
            raise InputError(f"{rv.name} has no {given!r}: give labels, or one of {listing(table)}")
        given = table[given]
    labels = np.asarray(_in_order_of(model, rv, given), dtype=object)
    if labels.ndim > 1 and labels.size == present.size and labels.shape != present.shape:
        raise InputError(f"cluster has the shape {labels.shape}, and {rv.name} {present.shape}")
    if labels.size in (present.sum(), np.prod(shape)):
        return labels.ravel()[:: width if labels.size > np.prod(shape) else 1]
    if labels.size == present.size:
        return labels.reshape(present.shape)[present][::width]
    axes = [i for i, size in enumerate(present.shape) if labels.shape == (size,)]
    if len(axes) != 1:
        raise InputError(
            f"cluster has the shape {labels.shape}, and {rv.name} {present.shape}: give a label "
            "for each observation, or the name of a dimension"
        )
    return labels[np.nonzero(present)[axes[0]]][::width]


def _in_order_of(model: pm.Model, rv: Tensor, given: Any) -> Any:
    """Match labels that name the variable's dimensions to its own order of them."""
    dims = model.named_vars_to_dims.get(whole_name(model, rv), ())
    array = xr.DataArray(given) if isinstance(given, pd.DataFrame | pd.Series) else given
    if not isinstance(array, xr.DataArray) or not set(array.dims) <= set(dims):
        return given
    coords = {dim: list(model.coords[dim] or ()) for dim in array.indexes if model.coords[dim]}
    sizes = dict(zip(dims, present_in(model, rv).shape))
    return array.reindex(coords).variable.set_dims(sizes).transpose(*dims)
