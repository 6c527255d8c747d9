"""Find a density's mode from its draws, and prove that it is one."""

from typing import Protocol

import numpy as np

from bayesev.normality.gaussian import Gaussian
from bayesev.normality.optimization import maximize
from bayesev.utils.arrays import Array

_FLAT = 1e-4  # a curvature under this makes q a hundred times wider than the draws
_SEARCHES = 5


class NoMode(Exception):
    """The message is the reason, to follow "because"."""


class Surface(Protocol):
    @property
    def names(self) -> list[str]: ...
    def objective(self, point: Array) -> tuple[float, Array]: ...
    def information(self, point: Array) -> Array: ...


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
    root, gradient = frame.root, surface.objective(mode)[1]
    information = root.T @ surface.information(mode) @ root
    if not np.isfinite(information).all():
        require_inside(surface, mode, 1e-4 * frame.sd, what)
        raise NoMode(f"{what} has no finite curvature at its highest point")
    curvatures, axes = np.linalg.eigh(information)

    def culprit(direction: Array) -> str:
        return surface.names[np.argmax(np.abs(direction) / frame.sd)]

    slope, away = axes.T @ root.T @ gradient, mode - frame.mean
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


def count_modes(surface: Surface, points: Array, log_ratio: Array, q: Gaussian) -> int:
    """Climb from the draws that q explains worst, and count the modes that they reach."""
    frame, modes = frame_of(points), [q.mean]
    order = np.argsort(-log_ratio)
    for start in points[
        order[np.unique(np.geomspace(1, len(order) / 20 + 1, _SEARCHES).astype(int) - 1)]
    ]:
        end = maximize(surface.objective, start, q.root)
        if all(np.linalg.norm(q.whiten(end) - q.whiten(mode)) > 1 for mode in modes):
            try:
                modes.append(verified(surface, end, frame, "").mean)
            except (NoMode, np.linalg.LinAlgError):
                continue
    return len(modes)
