"""Find a density's peak from its draws, and prove that it is one."""

from typing import Protocol

import numpy as np

from bayesev.normality.gaussian import Gaussian
from bayesev.normality.optimization import maximize
from bayesev.utils.arrays import Array

_FLAT = 1e-4  # a curvature under this makes q a hundred times wider than the draws
_SEARCHES = 5


class NoPeak(Exception):
    """The message is the reason, to follow "because"."""


class Surface(Protocol):
    @property
    def names(self) -> list[str]: ...
    def objective(self, point: Array) -> tuple[float, Array]: ...
    def information(self, point: Array) -> Array: ...


def frame_of(points: Array) -> Gaussian:
    """The draws' own mean and covariance, in which every problem is well scaled."""
    cov = np.atleast_2d(np.cov(points.T))
    cov += np.diag(cov.diagonal() == 0)  # a coordinate that never moved
    # Few draws in many dimensions leave the correlations singular.
    ridge = 1e-12 if len(points) > 2 * len(cov) else 0.1
    return Gaussian(points.mean(axis=0), cov + np.diag(ridge * cov.diagonal()))


def laplace(surface: Surface, points: Array, heights: Array, what: str) -> Gaussian:
    """The normal law at the peak above the highest draw. `what` names the surface in messages."""
    frame = frame_of(points)
    return verified(
        surface, maximize(surface.objective, points[np.argmax(heights)], frame.root), frame, what
    )


def require_inside(surface: Surface, peak: Array, steps: Array, what: str) -> None:
    for name, step in zip(surface.names, np.diag(steps)):
        if surface.objective(peak + step)[0] + surface.objective(peak - step)[0] == -np.inf:
            raise NoPeak(f"{what} is highest on a boundary of {name}")


def verified(surface: Surface, peak: Array, frame: Gaussian, what: str) -> Gaussian:
    root, gradient = frame.root, surface.objective(peak)[1]
    information = root.T @ surface.information(peak) @ root
    if not np.isfinite(information).all():
        require_inside(surface, peak, 1e-4 * frame.sd, what)
        raise NoPeak(f"{what} has no finite curvature at its highest point")
    curvatures, axes = np.linalg.eigh(information)

    def culprit(direction: Array) -> str:
        return surface.names[np.argmax(np.abs(direction) / frame.sd)]

    slope, away = axes.T @ root.T @ gradient, peak - frame.mean
    if np.linalg.norm(slope / np.sqrt(np.maximum(np.abs(curvatures), 1))) > 1e-3:
        step = root @ axes @ slope * (1e-3 / np.linalg.norm(slope))
        ends = [np.diag(1e-4 * frame.sd * np.sign(gradient)), step[None]]
        for direction in np.vstack(ends):
            if surface.objective(peak + direction)[0] == -np.inf:
                raise NoPeak(f"{what} is highest on a boundary of {culprit(direction)}")
        raise NoPeak(f"{what} has a kink, or rises without end, in {culprit(step)}")
    if curvatures[0] < -_FLAT:
        raise NoPeak(f"{what} has a saddle there, and rises along {culprit(root @ axes[:, 0])}")
    if curvatures[0] < _FLAT:
        if np.abs(away / frame.sd).max() > 8:
            raise NoPeak(f"{what} keeps rising towards a boundary of {culprit(away)}")
        raise NoPeak(f"{what} is flat in a direction that involves {culprit(root @ axes[:, 0])}")

    half = root @ axes / np.sqrt(curvatures)
    # Automatic derivatives miss kinks and jumps, so measure the curvature from values too.
    height = surface.objective(peak)[0]
    for direction in half.T[np.unique(np.linspace(0, len(half) - 1, 10).astype(int))]:
        sides = [surface.objective(peak + sign * 0.02 * direction)[0] for sign in (1, -1)]
        if min(sides) == -np.inf:
            raise NoPeak(f"{what} is highest on a boundary of {culprit(direction)}")
        if abs((2 * height - sum(sides)) / 0.02**2 - 1) > 0.25:
            raise NoPeak(f"{what} has a kink or a jump at its peak, in {culprit(direction)}")
    return Gaussian(peak, half @ half.T)


def count_modes(surface: Surface, points: Array, log_ratio: Array, q: Gaussian) -> int:
    """Climb from the draws that q explains worst, and count the peaks that they reach."""
    frame, peaks = frame_of(points), [q.mean]
    order = np.argsort(-log_ratio)
    for start in points[
        order[np.unique(np.geomspace(1, len(order) / 20 + 1, _SEARCHES).astype(int) - 1)]
    ]:
        end = maximize(surface.objective, start, q.root)
        if all(np.linalg.norm(q.whiten(end) - q.whiten(peak)) > 1 for peak in peaks):
            try:
                peaks.append(verified(surface, end, frame, "").mean)
            except (NoPeak, np.linalg.LinAlgError):
                continue
    return len(peaks)
