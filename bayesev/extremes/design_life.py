"""The covariates of the years of a design life."""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from bayesev.data.observations import Observations
from bayesev.extremes.result import At, GEVFit
from bayesev.utils.arrays import Array

_MOST_DEGREE = 3
_EXACT = 1e-6  # of a covariate's range; float32 keeps that much


def clocks(data: Observations) -> dict[str, Polynomial]:
    """Return the covariates that are polynomials in time, such as the year, as polynomials."""
    curves: dict[str, Polynomial] = {}
    if (times := _times(data)) is None:
        return curves
    for name, column in data.covariates.items():
        for degree in range(1, min(_MOST_DEGREE, len(np.unique(times)) - 3) + 1):
            curve = Polynomial.fit(times, column, degree)
            if np.abs(curve(times) - column).max() < _EXACT * np.ptp(column):
                curves[name] = curve
                break
    return curves


def _times(data: Observations) -> Array | None:
    """Return the years or, for undated values, the count of blocks that some covariate keeps."""
    if data.years is not None:
        return data.years
    for column in data.covariates.values():
        steps = np.diff(column)
        if np.all(steps > 0) or np.all(steps < 0):
            blocks = np.abs(steps / np.median(steps))
            if np.allclose(blocks, np.round(blocks), 0, 1e-3):
                # Blocks come in order of time, unless the covariate counts years backwards.
                backwards = np.isclose(np.median(steps), -1)
                return np.r_[0, np.cumsum(np.round(blocks))] * (-1 if backwards else 1)
    return None


def covariates_ahead(fit: GEVFit, blocks: int, at: At = None) -> dict[str, Any]:
    """Return the covariates of the blocks that follow `at`.

    Functions of time run on, and the rest stay as in `at`.
    """
    now = fit.latest(at)
    if not now or not (running := clocks(fit.observations)):
        return now
    times = _times(fit.observations)
    assert times is not None
    start = float(times.max())
    lines = [name for name, curve in running.items() if curve.degree() == 1]
    if name := next((name for name in lines if name in fit.stated(at)), None):
        (start,) = (running[name] - now[name]).roots()
    ahead = start + np.arange(1, blocks + 1)
    return now | {name: curve(ahead) for name, curve in running.items()}
