"""The step to which a record was rounded, and the ties that floating-point noise would split."""

import numpy as np

from bayesev.core.arrays import Array

_CHANCE = 1e-4  # that two values of a continuous record are taken for a tie
_TIED = 0.25  # of the distinct values, that come more than once in a rounded record
_LEAST_NOISE = 1e-11  # of the values' spread, as long running sums gather


def merge_ties(values: Array) -> Array:
    """Make equal those values along the last axis that differ by floating-point noise alone."""
    ordered = np.sort(values, axis=-1)
    is_noise = _noise_steps(ordered)
    if not is_noise.any():
        return values
    with np.errstate(invalid="ignore"):
        opens_tie = ~is_noise & (np.diff(ordered, axis=-1) != 0)
    first = np.maximum.accumulate(opens_tie * np.arange(1, values.shape[-1]), axis=-1)
    ordered[..., 1:] = np.take_along_axis(ordered, first, axis=-1)
    merged = np.empty_like(ordered)
    np.put_along_axis(merged, np.argsort(values, axis=-1), ordered, axis=-1)
    return merged


@np.errstate(invalid="ignore", over="ignore")
def _noise_steps(ordered: Array) -> Array:
    """Mask the steps between sorted values that are far too small to be met by chance."""
    steps = ordered[..., 1:] - ordered[..., :-1]
    if not steps.size:
        return steps > 0
    count = np.maximum(np.isfinite(ordered).sum(axis=-1, keepdims=True), 1)
    low, high = (np.take_along_axis(ordered, count * quarter // 4, -1) for quarter in (1, 3))
    tolerance = (high - low) * np.maximum(_CHANCE / count**2, _LEAST_NOISE)
    return (steps > 0) & (steps <= np.fmax(tolerance, 4 * np.spacing(np.abs(ordered[..., 1:]))))


def find_resolution(ordered: Array) -> float:
    """Return the step between values that tie, or 0 if too few do. The values are in order.

    A few values off the step, such as those that fill gaps, seldom tie and so do not hide it.
    """
    is_repeat = ordered[1:] == ordered[:-1]
    tied = np.unique(ordered[1:][is_repeat])
    # Ties such as those of dry days, or of round claims, do not make the rest rounded.
    is_rounded = len(tied) > 3 and len(tied) > _TIED * (len(ordered) - is_repeat.sum())
    return float(np.quantile(np.diff(tied), 0.25, method="lower")) if is_rounded else 0.0


def edge_of(threshold: float, ordered: Array, resolution: float) -> float:
    """Return the level that a true value must pass to be recorded as over the threshold.

    That lies halfway between two steps, so 95, 95.5 and 95.9 all act at 95.5 on whole degrees.
    """
    first_over = int(np.searchsorted(ordered, threshold, "right"))
    if not resolution or first_over == len(ordered):
        return threshold
    above = ordered[first_over]
    below = ordered[first_over - 1] if first_over else -np.inf
    if above - below < 1.5 * resolution:  # as with steps that are uneven after a change of units
        return float(above + below) / 2
    steps = max(np.ceil((above - threshold) / resolution - 1e-6), 1)
    return float(max(above - (steps - 0.5) * resolution, below + resolution / 2))
