"""Draws by NUTS, for a posterior that importance sampling cannot be trusted with."""

import hashlib
import logging
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import graph_replace

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.progress import stage
from bayesev.inference.convergence import Convergence, convergence, diverged
from bayesev.inference.optimization import Preconditioner
from bayesev.modeling.check.density import Density
from bayesev.modeling.graphs import lowered, uncompiled
from bayesev.modeling.sample import needs_confining, sample_confined

# For the diagnostics to mean something.
_FEWEST_CHAINS = 4
_FEWEST_DRAWS = 1000
_FEWEST_KEPT = 8
_TUNE = 400
_TARGET_ACCEPT = (0.8, 0.95, 0.99)
_MOST_THINNING = 12
_MOST_RUNS = 4
_MAX_RHAT = 1.02
_MIN_EFFECTIVE = 300
# Shares of divergent draws: one that needs no smaller steps, and one that the smallest may leave.
FEW_DIVERGENT = 0.001
_MAX_DIVERGENT = 0.005
# A run with so many steps a draw is not repeated if it has such an R-hat, or so many divergences.
_SLOW = 100
_FAR_RHAT = 1.1
_MANY_DIVERGENT = 0.05
_STANDARD = "bayesev_standard"


class Settings(NamedTuple):
    """What the user asks of NUTS."""

    options: Mapping[str, Any] = {}  # for the sampler, in place of those that are chosen here
    deadline: float = np.inf  # on the clock of `time.monotonic`

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


NO_SETTINGS = Settings()


class Run(NamedTuple):
    points: Array  # (chain, draw, parameter)
    diverging: Array
    steps: float  # of the integrator, for each draw


class Chains(NamedTuple):
    points: Array
    diverging: Array
    effective: float  # of the worst parameter
    doubt: str | None  # why they cannot be trusted


def sample_nuts(
    density: Density,
    preconditioner: Preconditioner,
    shape: tuple[int, int],
    rng: Any,
    settings: Settings,
) -> Chains:
    """Return chains of NUTS, rerun with smaller steps or for longer until its diagnostics pass.

    If they never do, or the time runs out, the result's `doubt` says why.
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
        stage(f"Running NUTS for {options['draws']:,} draws in each chain")
        frame = preconditioner.plain() if is_last_resort else preconditioner
        started = time.monotonic()
        run = run_nuts(density, frame, options | dict(settings.options), settings.seconds_left)
        divergent_share = run.diverging.mean()
        diagnostics = convergence(run.points[:, ::thinning])
        # A rerun takes at least twice as long, and cannot save slow chains that are far from right.
        is_hopeless = run.steps > _SLOW and (
            diagnostics.rhat > _FAR_RHAT or divergent_share > _MANY_DIVERGENT
        )
        if is_hopeless or settings.seconds_left < 2 * (time.monotonic() - started):
            break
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
    if run.points.shape[1] < shape[1]:
        doubt = f"The time ran out after {run.points.shape[1]:,} draws in each chain."
    kept = np.s_[: shape[0], :: max(run.points.shape[1] // shape[1], 1)]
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
        return type(density) is Density and needs_confining(density.model)


def _doubt(density: Density, diagnostics: Convergence) -> str | None:
    return diagnostics.doubt(density.names, _MAX_RHAT, _MIN_EFFECTIVE, tails=True)


def _run_confined(
    density: Density, start: Preconditioner, options: dict[str, Any], seconds: float
) -> Run:
    """Run NUTS through `sample`'s change of variables, which removes a GEV's boundary.

    Such a run cannot be stopped, so it only does not begin once the time is up.
    """
    if seconds <= 0:
        raise TimeoutError("the time ran out.")
    free = [rv.name for rv in density.model.free_RVs]
    values = density.variables.at(start.centre[None], (1, 1), free)
    initvals = {name: values[name].to_numpy()[0, 0] for name in free}
    with _quietly():
        tree = sample_confined(lowered(density.model), [initvals], options | _QUIET)
    if tree is None:
        raise FloatingPointError("NUTS found no valid start")
    points = density.points_of(trees.group(tree, "posterior"))
    return _run_of(tree, points.reshape(*tree["sample_stats"]["diverging"].shape, -1))


def _run_of(tree: xr.DataTree, points: Array) -> Run:
    """Return the draws that every chain reached, which are not all if the run was stopped."""
    if (length := np.isfinite(points).all(axis=(0, 2)).sum()) < _FEWEST_KEPT:
        raise TimeoutError("the time ran out while it was tuning.")
    stats = tree["sample_stats"].isel(draw=slice(length))
    return Run(points[:, :length], stats["diverging"].to_numpy(), float(stats["n_steps"].mean()))


_QUIET = {"quiet": True, "compute_convergence_checks": False, "jitter_max_retries": 1000}


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence PyMC, since a first attempt's faults are not the user's."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _run_preconditioned(
    density: Density, preconditioner: Preconditioner, options: dict[str, Any], seconds: float
) -> Run:
    """Run NUTS on the standardised parameters."""
    deadline = time.monotonic() + seconds
    is_short = options["tune"] <= _TUNE and options["draws"] <= _FEWEST_DRAWS
    values = {f"bayesev_{name}": value for name, value in preconditioner._asdict().items()}
    # nutpie keeps a copy of the data, so new data need a new sampler.
    digest = hashlib.sha256(b"".join(each.tobytes() for each in density.data())).digest()
    with _quietly():
        if not has_nutpie():
            tree = _by_pymc(_standard_model(density), values, options, deadline)
        elif is_short and density.is_small:  # Python runs one thread at a time
            tree = _by_nutpie(
                _uncompiled(density, preconditioner), {"cores": 1} | options, deadline
            )
        else:
            tree = _by_nutpie(_compiled(density, digest).with_data(**values), options, deadline)
    if "posterior" not in tree.children:
        raise TimeoutError("the time ran out while it was tuning.")
    return _run_of(tree, preconditioner.apply(tree["posterior"][_STANDARD].to_numpy())[0])


def has_nutpie() -> bool:
    return find_spec("nutpie") is not None


@lru_cache(maxsize=2)
def _standard_model(density: Density) -> pm.Model:
    """Return the model of the standardised parameters, whose data are any preconditioner."""
    example = Preconditioner.diagonal(density.start, np.ones(len(density.start)))
    with pm.Model(model=None) as model:
        data = Preconditioner(*(pm.Data(f"bayesev_{k}", v) for k, v in example._asdict().items()))
        points, log_jacobian = data.apply(pm.Flat(_STANDARD, shape=len(density.start)), pt.exp)
        log_density = graph_replace(density.log_density, {density.x: points})
        pm.Potential("bayesev_density", log_density + log_jacobian)
    return model


@lru_cache(maxsize=2)
def _compiled(density: Density, data_digest: bytes) -> Any:
    """Return the standardised model as nutpie compiles it."""
    return import_module("nutpie").compile_pymc_model(_standard_model(density))


def _uncompiled(density: Density, preconditioner: Preconditioner) -> Any:
    """Return a model for nutpie that calls the gradient which the density has compiled already."""
    return import_module("nutpie.compiled_pyfunc").from_pyfunc(
        len(density.start),
        lambda: np.errstate(all="ignore")(
            partial(preconditioner.standard_objective, density.bare_objective())
        ),
        lambda *_: lambda standard: {_STANDARD: standard},
        [np.dtype(float)],
        [density.start.shape],
        [_STANDARD],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(
            -1, 1, len(density.start)
        ),
    )


def _by_nutpie(model: Any, options: dict[str, Any], deadline: float) -> xr.DataTree:
    """Run nutpie, and keep the draws that it has made by the deadline."""
    settings = {key.removeprefix("random_"): value for key, value in options.items()}
    running = import_module("nutpie").sample(
        model, progress_bar=False, save_warmup=False, blocking=False, **settings
    )
    try:
        return running.wait(timeout=np.clip(deadline - time.monotonic(), 0, 1e9))
    except TimeoutError:
        return running.abort()


def _by_pymc(
    model: pm.Model, data: dict[str, Array], options: dict[str, Any], deadline: float
) -> xr.DataTree:
    """Run PyMC's NUTS, whose unit mass matrix suits standardised parameters from the start."""

    def watch(**_: Any) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError("the time ran out.")

    pm.set_data(data, model=model)
    return pm.sample(model=model, nuts_sampler="pymc", callback=watch, **options, **_QUIET)
