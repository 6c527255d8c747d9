"""Counts that are absent where the fit expects many, as if such groups had been left out.

The fit is compared, by the likelihood ratio, with fits truncated to the range that was seen. That
range is chosen from the data, so it always gains a little: without truncation, each end adds at
most about a standard exponential variable to the log ratio. The thresholds allow for that.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either
from bayesev.core.notes import Note, noted
from bayesev.spin.counts import Window
from bayesev.spin.family import PottsFamily
from bayesev.spin.likelihood import Likelihood
from bayesev.spin.posterior import find_mle
from bayesev.spin.truncation import MAX_POTTS, count_probabilities

# Likelihood ratios in favour of truncation.
_STOP_ODDS = 1e4
_WARNING_ODDS = 50.0
_SECOND_END = 2.0  # what cutting both ends must add to the log ratio of cutting one
_WORTH_REFITTING = 1.0  # the log ratio before refitting, which about doubles it
_MOST_POTTS_WORK = 250_000  # the sum of the squared sizes, beyond which refitting is too slow


@dataclass(frozen=True)
class _Expected:
    """How many groups a fit expects with each size and each count of the field's colour."""

    sizes: Array
    counts: Array
    groups: Array

    @classmethod
    def at(cls, likelihood: Likelihood, point: Array) -> "_Expected":
        columns = []
        for size, weight in zip(*likelihood.groups.by_size):
            counts, probabilities = count_probabilities(
                likelihood.model, size, point, likelihood.groups.ends(size)
            )
            columns.append((np.full(len(counts), size), counts, weight * probabilities))
        return cls(*map(np.concatenate, zip(*columns)))


@dataclass(frozen=True)
class _Cut:
    """A narrower range of counts, and the evidence for it."""

    window: Window
    absent: str  # the counts that it leaves out, in words
    expected: float  # groups with those counts
    log_odds: float


def _spelled(low: int, high: int) -> str:
    return either(f"truncated=({low}, {high})", f"--truncated {low},{high}")


def _field_counts(likelihood: Likelihood) -> Array:
    return likelihood.groups.counts[:, likelihood.model.field_colour]


def _fitted_window(likelihood: Likelihood) -> Window:
    return likelihood.groups.window or (0, int(likelihood.groups.sizes.max()))


def _narrower_windows(likelihood: Likelihood) -> list[Window]:
    """Return the ranges that end, on one side or both, at the most extreme count that was seen.

    If the groups differ in size, the upper end may also count back from the size.
    """
    groups = likelihood.groups
    seen = _field_counts(likelihood)
    low, high = fitted = _fitted_window(likelihood)
    highs = {high, int(seen.max())}
    if np.ptp(groups.sizes) and (shortfall := int((groups.sizes - seen).min())):
        highs.add(-shortfall)
    return [
        window
        for window in sorted(product({low, int(seen.min())}, highs))
        if window != fitted
        and window[0] < replace(groups, window=window).ends(groups.sizes.max())[1]
    ]


def _absent_in_words(window: Window, fitted: Window, largest: int) -> str:
    low, high = window
    parts = []
    if low != fitted[0]:
        parts.append("none" if low == 1 else f"less than {low}")
    if high != fitted[1]:
        limit = f"n - {-high}" if high < 0 else str(high)
        parts.append("all" if high in (-1, largest - 1) else f"more than {limit}")
    return " or ".join(parts)


def _cut_to(
    window: Window, likelihood: Likelihood, free: list[int], mle: Array, expected: _Expected
) -> _Cut:
    """Compare the fit with one truncated to `window`."""
    groups = replace(likelihood.groups, window=window)
    sizes, weights = groups.by_size
    low, high = groups.ends(expected.sizes)
    is_outside = (expected.counts < low) | (expected.counts > high)
    outside = np.bincount(np.searchsorted(sizes, expected.sizes), expected.groups * is_outside)
    log_odds = float(-weights @ np.log(np.maximum(1 - outside / weights, 1e-15)))

    # The fit has bent to explain the absent counts, so that is only a lower bound.
    is_slow = isinstance(likelihood.model, PottsFamily) and sizes @ sizes > _MOST_POTTS_WORK
    if log_odds > _WORTH_REFITTING and not is_slow:
        truncated = Likelihood(likelihood.model, groups)
        if (refitted := find_mle(truncated, free, mle)[0]) is not None:
            log_odds = truncated(refitted, 0)[0] - likelihood(mle, 0)[0]
    # The group that set the end is no evidence for it: any one count is likeliest by itself.
    log_odds *= max(1 - 1 / weights.sum(), 0)

    fitted = _fitted_window(likelihood)
    if window[0] != fitted[0] and window[1] != fitted[1]:
        log_odds -= _SECOND_END
    return _Cut(window, _absent_in_words(window, fitted, sizes[-1]), outside.sum(), log_odds)


def _advice(cut: _Cut, likelihood: Likelihood) -> tuple[str, str]:
    """Return what is absent, and a sentence on what to do. Neither has a full stop."""
    is_potts = isinstance(likelihood.model, PottsFamily)
    remedy = f"give {_spelled(*cut.window)}"
    if is_potts and likelihood.groups.sizes.max() > MAX_POTTS:
        remedy = f"restore them, since truncated Potts groups are limited to {MAX_POTTS:,} units"
    elif cut.window[0] > 1 or "more than" in cut.absent:
        remedy += " (or the true limits, if they were wider)"
    return (
        f"no group has a count of {cut.absent}{' for the first colour' if is_potts else ''}, where "
        f"the fit expects at least {cut.expected:,.0f}",
        f"If such groups were left out, {remedy}",
    )


def _holes(likelihood: Likelihood, expected: _Expected) -> list[Note]:
    """Warn of the least likely run of absent counts between two that were seen."""
    seen = np.unique(_field_counts(likelihood))
    absent = ~np.isin(expected.counts, seen)
    below = np.searchsorted(seen, expected.counts[absent])
    runs = np.bincount(below, expected.groups[absent], minlength=len(seen) + 1)[1:-1]
    # A run is empty with a chance under exp(-expected), and any of them could have been.
    if not len(runs) or runs.max() < np.log(_STOP_ODDS * len(runs)):
        return []
    first = seen[runs.argmax()] + 1
    last = seen[runs.argmax() + 1] - 1
    text = (
        f"No group has a count of {first if first == last else f'{first} to {last}'}, where the "
        f"fit expects {runs.max():,.0f}. If such groups were left out, the estimates are biased: "
        "restore them. If none occurred, the model does not fit."
    )
    return [noted("absent_counts", text, first=first, last=last, expected=runs.max())]


def check_absent_counts(likelihood: Likelihood, free: list[int], mle: Array | None) -> list[Note]:
    """Stop if the data are far likelier with their range cut, and warn of lesser signs of that.

    A range that the user gave draws only a warning, since there would be no way to insist on it.
    """
    reminders = _smaller_groups(likelihood)
    if mle is None:  # in some limit the model gives only such counts as were seen
        return reminders
    expected = _Expected.at(likelihood, mle)
    is_declared = likelihood.groups.window is not None
    cuts = [
        _cut_to(each, likelihood, free, mle, expected) for each in _narrower_windows(likelihood)
    ]
    cut = max(cuts, key=lambda each: each.log_odds, default=None)
    notes = _holes(likelihood, expected)
    if cut is None or cut.log_odds < np.log(_WARNING_ODDS):
        return notes + reminders
    absent, advice = _advice(cut, likelihood)
    if cut.log_odds > np.log(_STOP_ODDS) and not is_declared:
        raise InputError(
            f"{absent}. {advice}; if none occurred, {either('truncated=False', '--truncated no')}"
        )
    if reminders and cut.window == (_fitted_window(likelihood)[0], -1):
        return notes + reminders  # they give the same advice
    doubt = "The range given may be too wide" if is_declared else "The counts may be truncated"
    text = f"{doubt}, which would bias the estimates: {absent}."
    return [
        noted("narrower_range", text, f"{advice}.", truncated=cut.window, expected=cut.expected),
        *notes,
    ]


def _smaller_groups(likelihood: Likelihood) -> list[Note]:
    """Warn if a range that ends one short of the largest group may be meant for every group."""
    groups = likelihood.groups
    if not groups.window or groups.window[1] != groups.sizes.max() - 1 or not np.ptp(groups.sizes):
        return []
    if (_field_counts(likelihood) == groups.sizes).any():
        return []
    text = (
        f"In groups of under {groups.sizes.max()}, this range lets a count of all be seen, and "
        "none was."
    )
    advice = f"If those were left out too, give {_spelled(groups.window[0], -1)}."
    return [noted("smaller_groups", text, advice)]
