"""Find a density's modes, from its draws or from dispersed starts."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian, Mode, Modes
from bayesev.inference.optimization import maximize

_FLAT = 1e-4  # a curvature under this makes q a hundred times wider than the draws


class NoMode(Exception):
    """The message is the reason, to follow "because"."""


class Surface(Protocol):
    @property
    def names(self) -> list[str]: ...
    def objective(self, point: Array) -> tuple[float, Array]: ...
    def information(self, point: Array) -> Array: ...
    def wrapped(self, points: Array) -> Array: ...


def frame_of(points: Array) -> Gaussian:
    """Return the normal with the draws' mean and covariance: a frame that scales a search well."""
    cov = np.atleast_2d(np.cov(points.T))
    cov += np.diag(cov.diagonal() == 0)  # a coordinate that never moved
    # Few draws in many dimensions leave the correlations singular.
    ridge = 1e-12 if len(points) > 2 * len(cov) else 0.1
    return Gaussian(points.mean(axis=0), cov + np.diag(ridge * cov.diagonal()))


def laplace(surface: Surface, points: Array, log_densities: Array, what: str) -> Gaussian:
    """Return the Laplace approximation at the mode above the highest draw.

    `what` names the surface in messages.
    """
    frame = frame_of(points)
    return verified(
        surface,
        maximize(surface.objective, points[np.argmax(log_densities)], frame.root),
        frame,
        what,
    )


def require_inside(surface: Surface, mode: Array, steps: Array, what: str) -> None:
    """Raise `NoMode` if a step along any axis leaves the support."""
    for name, step in zip(surface.names, np.diag(steps)):
        if surface.objective(mode + step)[0] + surface.objective(mode - step)[0] == -np.inf:
            raise NoMode(f"{what} is highest on a boundary of {name}")


def verified(surface: Surface, mode: Array, frame: Gaussian, what: str) -> Gaussian:
    """Return the Laplace approximation at `mode`, or raise `NoMode` if it is no smooth maximum.

    It checks in turn that the gradient vanishes, that the curvature is positive, and that
    differences of the log density agree with that curvature. `frame` gives the units of these
    tests, and `what` names the surface in messages.
    """
    root = frame.root
    gradient = surface.objective(mode)[1]
    information = root.T @ surface.information(mode) @ root
    if not np.isfinite(information).all():
        require_inside(surface, mode, 1e-4 * frame.sd, what)
        raise NoMode(f"{what} has no finite curvature at its highest point")
    curvatures, axes = np.linalg.eigh(information)

    def culprit(direction: Array) -> str:
        return surface.names[np.argmax(np.abs(direction) / frame.sd)]

    slope = axes.T @ root.T @ gradient
    away = mode - frame.mean
    # A slope remains, so the climb was stopped by a boundary or by a kink.
    if np.linalg.norm(slope / np.sqrt(np.maximum(np.abs(curvatures), 1))) > 1e-3:
        step = root @ axes @ slope * (1e-3 / np.linalg.norm(slope))
        ends = [np.diag(1e-4 * frame.sd * np.sign(gradient)), step[None]]
        for direction in np.vstack(ends):
            if surface.objective(mode + direction)[0] == -np.inf:
                raise NoMode(f"{what} is highest on a boundary of {culprit(direction)}")
        raise NoMode(f"{what} has a kink, or rises without end, in {culprit(step)}")
    if curvatures[0] < -_FLAT:
        raise NoMode(f"{what} has a saddle there, and rises along {culprit(root @ axes[:, 0])}")
    if curvatures[0] < _FLAT:
        if np.abs(away / frame.sd).max() > 8:
            raise NoMode(f"{what} keeps rising towards a boundary of {culprit(away)}")
        raise NoMode(f"{what} is flat in a direction that involves {culprit(root @ axes[:, 0])}")

    # A square root of the covariance: each column is one standard deviation along an axis.
    half = root @ axes / np.sqrt(curvatures)
    # Automatic derivatives miss kinks and jumps, so measure the curvature from values too.
    highest = surface.objective(mode)[0]
    for direction in half.T[np.unique(np.linspace(0, len(half) - 1, 10).astype(int))]:
        sides = [surface.objective(mode + sign * 0.02 * direction)[0] for sign in (1, -1)]
        if min(sides) == -np.inf:
            raise NoMode(f"{what} is highest on a boundary of {culprit(direction)}")
        if abs((2 * highest - sum(sides)) / 0.02**2 - 1) > 0.25:
            raise NoMode(f"{what} has a kink or a jump at its peak, in {culprit(direction)}")
    return Gaussian(mode, half @ half.T)


_STARTS = 6  # for each heavy mode, that must find no new one before the search ends
_RUGGED_STARTS = 12  # for each mode, however light
_ALONG = 7  # points between a start and a mode
_MOST_WATCHED = 4  # known modes, on whose slopes a climb ends early
_ROUNDS = 8
_FAR = 30  # squared deviations for each parameter; beyond, a likeness to the parabola is chance
_NEGLIGIBLE = 1e-4  # of the heaviest mode's mass


class _Known(Exception):
    """Ends a climb that can only reach a known mode."""


def search(
    climb: Callable[[Array, list[Mode]], Mode | None],
    log_density: Callable[[Array], Array],
    starts: Iterable[Array],
) -> Modes:
    """Climb from each start in turn, until new modes stop turning up.

    `climb` is given the known modes, and returns a new one or None. A second mode, however light,
    or a valley between a start and the first, shows that the surface is rugged. A heavy mode may
    then have a small basin, so the search goes on for longer.
    """
    modes: list[Mode] = []
    last_heavy = 0
    tried = 0
    is_rugged = False
    for tried, start in enumerate(starts):
        is_quiet = tried > last_heavy + _STARTS * max(len(_heavy(modes)), 1)
        if is_quiet and not (is_rugged and tried < _RUGGED_STARTS * (len(modes) + 2)):
            break
        if (mode := climb(start, modes)) is not None:
            modes.append(mode)
            last_heavy = tried if _heavy(modes)[-1] is mode else last_heavy
        if modes and not is_rugged:
            heights = log_density(np.linspace(start, modes[0].q.mean, _ALONG))
            is_rugged = len(modes) > 1 or any(heights < np.maximum.accumulate(heights) - 1)
    heavy = sorted(_heavy(modes), key=lambda mode: -mode.log_mass)
    is_complete = len(heavy) < 3 or tried - last_heavy >= _STARTS * min(len(heavy), 10)
    return Modes(heavy, [], is_complete)


def find_modes(surface: Surface, starts: Iterable[Array]) -> Modes:
    """Return the modes of a density over all its parameters, or raise `NoMode` if there is none."""
    failures: list[tuple[NoMode, Array]] = []

    def climb(start: Array, known: list[Mode]) -> Mode | None:
        near = _approach(surface, start, _heavy(known)[:_MOST_WATCHED])
        if near is None or _within(near := surface.wrapped(near), known, 0.1):
            return None
        try:
            q = _polished(surface, near)
        except (NoMode, np.linalg.LinAlgError) as error:
            ridge = NoMode("the posterior is flat along a ridge")
            failures.append((error if isinstance(error, NoMode) else ridge, near))
            return None
        is_new = not _within(surface.wrapped(q.mean), known, 1.0)
        return Mode(q, surface.objective(q.mean)[0] + q.log_volume) if is_new else None

    modes = search(climb, lambda rows: np.array([surface.objective(x)[0] for x in rows]), starts)
    if not modes.smooth:
        raise failures[0][0] if failures else NoMode("the data are impossible at every start tried")
    best = modes.smooth[0]
    least = best.log_mass + np.log(_NEGLIGIBLE) - best.q.log_volume
    return modes._replace(others=[x for _, x in failures if surface.objective(x)[0] > least])


def _heavy(modes: list[Mode]) -> list[Mode]:
    """Return the modes whose mass is not negligible beside the largest."""
    least = max((mode.log_mass for mode in modes), default=0) + np.log(_NEGLIGIBLE)
    return [mode for mode in modes if mode.log_mass > least]


def _within(point: Array, modes: list[Mode], square: float) -> bool:
    """Return whether a mode lies within the squared Mahalanobis distance `square`."""
    return any((z := mode.q.inverse_root @ (point - mode.q.mean)) @ z < square for mode in modes)


def _approach(surface: Surface, start: Array, modes: list[Mode]) -> Array | None:
    """Climb roughly. Return None if the start is impossible, or leads to a known mode."""
    root = modes[0].q.root if modes else np.eye(len(start))
    if (at_start := surface.objective(start)[0]) == -np.inf:
        return None
    ceiling = max([at_start, *(mode.log_mass - mode.q.log_volume for mode in modes)])

    highest = at_start
    size = 1 + len(start)

    def compressed(point: Array) -> tuple[float, Array]:
        nonlocal highest
        value, gradient = surface.objective(point)
        # A line search may try a point far off, which counts only if the climb gains by it.
        if value >= highest and any(_on_slope_of(mode, point, value, gradient) for mode in modes):
            raise _Known
        highest = max(highest, value)
        # A steep wall far below would wreck the line search, so deep values are compressed.
        depth = min(ceiling - value, 1e300) / size
        if depth <= 0 or not modes:
            return -min(depth, 1e10), gradient / size
        return -np.log1p(depth), gradient / size / (1 + depth)

    try:
        return maximize(compressed, start, root, rough=True)
    except _Known:
        return None


def _on_slope_of(mode: Mode, point: Array, value: float, gradient: Array) -> bool:
    """Return whether the density at a point follows the mode's parabola, and rises towards it."""
    away = point - mode.q.mean
    square = (z := mode.q.inverse_root @ away) @ z
    depth = mode.log_mass - mode.q.log_volume - value
    rise = -gradient @ away
    return square < 1 or (
        0.25 * square < depth < square and 0.6 < rise / (2 * depth) < 1.5 and square < _FAR * len(z)
    )


def _polished(surface: Surface, point: Array) -> Gaussian:
    """Climb in the frame of the local curvature, until that frame stays put."""
    for _ in range(_ROUNDS):
        frame = _frame(surface, point)
        point, before = maximize(surface.objective, point, frame.root), point
        if np.linalg.norm(frame.whiten(point) - frame.whiten(before)) < 0.1:
            break
    return verified(surface, point, frame, "the posterior")


def _frame(surface: Surface, point: Array) -> Gaussian:
    """Return a normal at `point` whose covariance follows the local curvature."""
    matrix = surface.information(point)
    if not np.isfinite(matrix).all():
        require_inside(surface, point, 1e-6 * (1 + np.abs(point)), "the posterior")
        raise NoMode("the posterior has no finite curvature at its highest point")
    return Gaussian(point, _absolute_inverse(matrix))


def _absolute_inverse(matrix: Array) -> Array:
    """Invert a symmetric matrix after making its eigenvalues positive."""
    scale = np.sqrt(np.where((diagonal := np.abs(matrix.diagonal())) > 1e-200, diagonal, 1))
    curvatures, axes = np.linalg.eigh(matrix / np.outer(scale, scale))
    # What is this flat is rounding error, and must not be scaled up to look like a mode.
    half = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-9)) / scale[:, None]
    return half @ half.T
