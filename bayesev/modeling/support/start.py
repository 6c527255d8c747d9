"""A point to start sampling from, at which the data are possible."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn

from bayesev.modeling.graphs import untransformed
from bayesev.utils.arrays import Array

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
    logp, rng = model.compile_logp(mode="FAST_COMPILE"), np.random.default_rng(0)

    def log_density(point: dict[str, Array]) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(logp(point), nan=-np.inf, posinf=-np.inf, neginf=-np.inf))

    best, names = log_density(point), [value.name for value in model.continuous_value_vars]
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
            point, best = trial, value
    return untransformed(model, point) if best > -np.inf else None
