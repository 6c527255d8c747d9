"""Find a density's peaks without any draws, from dispersed starts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesev.normality import mode
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.mode import NoPeak, Surface
from bayesev.normality.optimization import maximize
from bayesev.utils.arrays import Array

_STARTS = 6  # for each peak, that must find no new one before the search ends
_ROUNDS = 8
_FAR = 30  # squared deviations for each parameter; beyond, a likeness to the parabola is chance
_NEGLIGIBLE, _NOTICED = 1e-4, 0.01  # of the heaviest peak's mass


class _Known(Exception):
    """Ends a climb that can only reach a known peak."""


class Peak(NamedTuple):
    q: Gaussian
    log_mass: float  # by Laplace's rule


class Peaks(NamedTuple):
    found: list[Peak]  # the heaviest first
    others: list[Array]  # high points elsewhere that are no smooth peak, as on an edge
    complete: bool = True  # else new peaks were still turning up when the starts ran out
    reason: str = ""  # why there is none

    @property
    def modes(self) -> int:
        return sum(each.log_mass > self.found[0].log_mass + np.log(_NOTICED) for each in self.found)


def find_peaks(surface: Surface, starts: Iterable[Array]) -> Peaks:
    peaks: list[Peak] = []
    reasons, others, last, complete = [], [], 0, False
    for i, start in enumerate(starts):
        if complete := i > last + _STARTS * max(len(_heavy(peaks)), 1):
            break
        if (near := _approach(surface, start, peaks)) is None:
            continue
        try:
            if not _within((q := _polished(surface, near)).mean, peaks, 1.0):
                peaks.append(Peak(q, surface.objective(q.mean)[0] + q.log_volume))
                last = i if _heavy(peaks)[-1] is peaks[-1] else last
        except (NoPeak, np.linalg.LinAlgError) as error:
            reasons.append(
                error
                if isinstance(error, NoPeak)
                else NoPeak("the posterior is flat along a ridge")
            )
            others.append(near)
    if not peaks:
        raise reasons[0] if reasons else NoPeak("the data are impossible at every start tried")
    peaks = sorted(_heavy(peaks), key=lambda peak: -peak.log_mass)
    least = peaks[0].log_mass + np.log(_NEGLIGIBLE) - peaks[0].q.log_volume
    return Peaks(peaks, [x for x in others if surface.objective(x)[0] > least], complete)


def _heavy(peaks: list[Peak]) -> list[Peak]:
    least = max((peak.log_mass for peak in peaks), default=0) + np.log(_NEGLIGIBLE)
    return [peak for peak in peaks if peak.log_mass > least]


def _within(point: Array, peaks: list[Peak], square: float) -> bool:
    return any((z := peak.q.inverse_root @ (point - peak.q.mean)) @ z < square for peak in peaks)


def _approach(surface: Surface, start: Array, peaks: list[Peak]) -> Array | None:
    """None if the start is impossible, or leads to a known peak."""
    root = peaks[0].q.root if peaks else np.eye(len(start))
    if (height := surface.objective(start)[0]) == -np.inf:
        return None
    ceiling = max([height, *(peak.log_mass - peak.q.log_volume for peak in peaks)])

    size = 1 + len(start)

    def compressed(point: Array) -> tuple[float, Array]:
        value, gradient = surface.objective(point)
        if any(_on_slope_of(peak, point, value, gradient) for peak in peaks):
            raise _Known
        # A steep wall far below would wreck the line search, so deep values are compressed.
        depth = min(ceiling - value, 1e300) / size
        if depth <= 0 or not peaks:
            return -min(depth, 1e10), gradient / size
        return -np.log1p(depth), gradient / size / (1 + depth)

    try:
        return maximize(compressed, start, root, rough=True)
    except _Known:
        return None


def _on_slope_of(peak: Peak, point: Array, value: float, gradient: Array) -> bool:
    """The density there is roughly the peak's own parabola, and rises towards the peak."""
    away = point - peak.q.mean
    square = (z := peak.q.inverse_root @ away) @ z
    depth, rise = peak.log_mass - peak.q.log_volume - value, -gradient @ away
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
    return mode.verified(surface, point, frame, "the posterior")


def _frame(surface: Surface, point: Array) -> Gaussian:
    matrix = surface.information(point)
    if not np.isfinite(matrix).all():
        mode.require_inside(surface, point, 1e-6 * (1 + np.abs(point)), "the posterior")
        raise NoPeak("the posterior has no finite curvature at its highest point")
    return Gaussian(point, _absolute_inverse(matrix))


def _absolute_inverse(matrix: Array) -> Array:
    scale = np.sqrt(np.where((own := np.abs(matrix.diagonal())) > 1e-200, own, 1))
    curvatures, axes = np.linalg.eigh(matrix / np.outer(scale, scale))
    # What is this flat is rounding error, and must not be scaled up to look like a peak.
    half = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-9)) / scale[:, None]
    return half @ half.T
