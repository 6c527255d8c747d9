"""Screen the data of a user's own model, as stationary records or as a regression."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.notes import Note
from bayesev.data.extraction import FEWEST_PEAKS
from bayesev.data.observations import MIN_DISTINCT, Observations, Thresholds, exactly, has_spread
from bayesev.data.record import Metadata
from bayesev.data.time.labels import years_of
from bayesev.gev.options import Suspects
from bayesev.gev.priors import shape_prior
from bayesev.gev.screening.policy import screen_codes, screen_values
from bayesev.gev.screening.trend import find_trend
from bayesev.modeling.distributions.formulas import GPDRV
from bayesev.modeling.gev_variables import for_each_value, model_gevs, unwrap
from bayesev.modeling.graphs import depends, evaluate
from bayesev.modeling.support.likelihoods import default_start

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
