"""Draws by NUTS, for a posterior that importance sampling cannot be trusted with."""

import hashlib
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.inference.convergence import Convergence, convergence, diverged
from bayesev.inference.optimization import Preconditioner
from bayesev.modeling.check.density import Density
from bayesev.modeling.graphs import lowered, uncompiled
from bayesev.modeling.sample import needs_confining, sample_confined

# For the diagnostics to mean something.
_FEWEST_CHAINS = 4
_FEWEST_DRAWS = 1000
_TUNE = 400
_TARGET_ACCEPT = (0.8, 0.95, 0.99)
_MOST_THINNING = 12
_MOST_RUNS = 4
_MAX_RHAT = 1.02
_MIN_EFFECTIVE = 300
# Shares of divergent draws: one that needs no smaller steps, and one that the smallest may leave.
FEW_DIVERGENT = 0.001
_MAX_DIVERGENT = 0.005
_STANDARD = "bayesev_standard"


class Run(NamedTuple):
    points: Array  # (chain, draw, parameter)
    diverging: Array


class Chains(NamedTuple):
    points: Array
    diverging: Array
    effective: float  # of the worst parameter
    doubt: str | None  # why they cannot be trusted


def sample_nuts(
    density: Density, preconditioner: Preconditioner, shape: tuple[int, int], rng: Any
) -> Chains:
    """Return chains of NUTS, rerun with smaller steps or for longer until its diagnostics pass.

    If they never do, the result's `doubt` says why.
    """
    chains = max(shape[0], _FEWEST_CHAINS)
    draws = max(shape[1], _FEWEST_DRAWS)
    run_nuts = _run_confined if _has_walls(density) else _run_preconditioned
    # `caution` indexes _TARGET_ACCEPT. Divergences raise it, and slow mixing raises `thinning`.
    caution = 0
    thinning = 1
    for _ in range(_MOST_RUNS):
        options = {"chains": chains, "draws": draws * thinning, "tune": _TUNE * (1 + caution)}
        options |= {"target_accept": _TARGET_ACCEPT[caution], "random_seed": rng.integers(2**31)}  # type: ignore[dict-item]
        # The preconditioner fits the bulk, and the model's own form may suit a far tail better.
        is_last_resort = caution == len(_TARGET_ACCEPT) - 1
        run = run_nuts(
            density, preconditioner.plain() if is_last_resort else preconditioner, options
        )
        points = run.points[:, ::thinning]
        divergent_share = run.diverging.mean()
        diagnostics = convergence(points)
        if divergent_share > FEW_DIVERGENT and not is_last_resort:
            caution += 1
        elif (
            divergent_share <= _MAX_DIVERGENT
            and _doubt(density, diagnostics)
            and thinning < _MOST_THINNING
        ):
            shortfall = 2 * _MIN_EFFECTIVE / min(diagnostics.effective, diagnostics.tail_effective)
            thinning = int(np.clip(np.ceil(thinning * shortfall), 2 * thinning, _MOST_THINNING))
        else:
            break
    doubt = diverged(int(run.diverging.sum()), run.diverging.size, _MAX_DIVERGENT)
    kept = np.s_[: shape[0], :: run.points.shape[1] // shape[1]]
    effective = min(diagnostics.effective * shape[0] / chains, shape[0] * shape[1])
    return Chains(
        points=run.points[kept][:, : shape[1]],
        diverging=run.diverging[kept][:, : shape[1]],
        effective=effective,
        doubt=doubt or _doubt(density, diagnostics),
    )


@lru_cache(maxsize=2)
def _has_walls(density: Density) -> bool:
    """Return whether the model observes a GEV or GPD whose support NUTS would run into."""
    with uncompiled():
        return needs_confining(density.model)


def _doubt(density: Density, diagnostics: Convergence) -> str | None:
    return diagnostics.doubt(density.names, _MAX_RHAT, _MIN_EFFECTIVE, tails=True)


def _run_confined(density: Density, start: Preconditioner, options: dict[str, Any]) -> Run:
    """Run NUTS through `sample`'s change of variables, which removes a GEV's boundary."""
    free = [rv.name for rv in density.model.free_RVs]
    values = density.variables.at(start.centre[None], (1, 1), free)
    initvals = {name: values[name].to_numpy()[0, 0] for name in free}
    with _quietly():
        tree = sample_confined(lowered(density.model), [initvals], options | _QUIET)
    if tree is None:
        raise FloatingPointError("NUTS found no valid start")
    points = density.points_of(trees.group(tree, "posterior"))
    diverging = tree["sample_stats"]["diverging"].to_numpy()
    return Run(points.reshape(*diverging.shape, -1), diverging)


_QUIET = {"quiet": True, "compute_convergence_checks": False, "jitter_max_retries": 1000}


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence PyMC, since a first attempt's faults are not the user's."""
    logger = logging.getLogger("pymc")
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(logger.level)


def _run_preconditioned(
    density: Density, preconditioner: Preconditioner, options: dict[str, Any]
) -> Run:
    with _quietly():
        tree = _sampler(density, _data_digest(density))(_as_data(preconditioner), options)
    points = preconditioner.apply(tree["posterior"][_STANDARD].to_numpy())[0]
    return Run(points, tree["sample_stats"]["diverging"].to_numpy())


def _as_data(preconditioner: Preconditioner) -> dict[str, Array]:
    return {f"bayesev_{name}": value for name, value in preconditioner._asdict().items()}


def _data_digest(density: Density) -> bytes:
    """Hash the model's data. nutpie keeps a copy of them, so new data need a new sampler."""
    shared = (
        each for each in graph_inputs([density.log_density]) if isinstance(each, SharedVariable)
    )
    values = (np.asarray(each.get_value(borrow=True)).tobytes() for each in shared)
    return hashlib.sha256(b"".join(values)).digest()


def has_nutpie() -> bool:
    return find_spec("nutpie") is not None


@lru_cache(maxsize=2)
def _sampler(
    density: Density, data_digest: bytes
) -> Callable[[dict[str, Array], dict[str, Any]], xr.DataTree]:
    """NUTS on the standardised parameters, compiled once for every preconditioner."""
    size = len(density.start)
    with pm.Model(model=None) as model:
        example = _as_data(Preconditioner.diagonal(density.start, np.ones(size)))
        data = Preconditioner(*(pm.Data(name, value) for name, value in example.items()))
        points, log_jacobian = data.apply(pm.Flat(_STANDARD, shape=size), pt.exp)
        log_density = graph_replace(density.log_density, {density.x: points})
        pm.Potential("bayesev_density", log_density + log_jacobian)

    def with_pymc(data: dict[str, Array], options: dict[str, Any]) -> xr.DataTree:
        pm.set_data(data, model=model)
        # Python's NUTS starts from the unit mass matrix, which is right for these variables.
        return pm.sample(model=model, nuts_sampler="pymc", **options, **_QUIET)

    if not has_nutpie():
        return with_pymc
    import nutpie

    compiled = nutpie.compile_pymc_model(model)

    def with_nutpie(data: dict[str, Array], options: dict[str, Any]) -> xr.DataTree:
        settings = {key.removeprefix("random_"): value for key, value in options.items()}
        return nutpie.sample(
            compiled.with_data(**data), progress_bar=False, save_warmup=False, **settings
        )

    return with_nutpie
