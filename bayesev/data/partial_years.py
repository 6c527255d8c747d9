"""Years that were only partly observed.

If a share w of a year was observed, its extreme has the distribution F^w. That holds in the tail
only, so a partial year keeps its value if that reaches the median of the annual extremes. Any other
counts only as a share w of a year that stayed under the median.
"""

from dataclasses import replace

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.formatting import counted, listing, plain, spans
from bayesev.core.notes import Note, noted
from bayesev.data.observations import Observations, Thresholds
from bayesev.data.record import PartialYear


def usual_extreme(values: Array, shares: Array) -> Array:
    """Return the median annual extreme of each record along the last axis.

    It is the value that as many years reach as their shares lead one to expect, so the values of
    the partial years that lie under it are not needed, and may be NaN. So may those of no year.
    """
    is_known = ~np.isnan(values)
    expected = np.sum(np.where(is_known | (shares < 1), 1 - 0.5**shares, 0), axis=-1, keepdims=True)
    rank = np.minimum(np.round(expected), is_known.sum(axis=-1, keepdims=True)).astype(int)
    return -np.take_along_axis(np.sort(-values, axis=-1), np.maximum(rank - 1, 0), axis=-1)


def without_mild(values: Array, shares: Array) -> Array:
    """Put NaN for each partial year whose extreme lies under the median. Values are maxima."""
    if (shares == 1).all():
        return values
    return np.where((shares == 1) | (values >= usual_extreme(values, shares)), values, np.nan)


def with_mild_years(
    blocks: Observations, level: float, mild: tuple[PartialYear, ...]
) -> Observations:
    """Add the partial years that stayed under a level to the thresholds."""
    years, shares = (np.array(column) for column in zip(*mild))
    levels = np.r_[blocks.thresholds.levels, np.full(len(mild), level)]
    thresholds = Thresholds(levels, np.r_[blocks.thresholds.blocks, shares])
    return replace(blocks, thresholds=thresholds, mild_years=years)


def account_of(
    labels: Array, values: Array, shares: Array, block: str, for_fit: bool
) -> list[Note]:
    """Tell what became of the blocks that are not whole. `values` is NaN where one is not kept."""
    notes = []
    if (is_empty := shares == 0).any():
        text = f"Without data: {spans(labels[is_empty])}."
        notes.append(noted("empty_blocks", text, years=labels[is_empty]))
    if not (is_partial := (shares > 0) & (shares < 1)).any():
        return notes
    percents = np.maximum(np.floor(100 * shares + 1e-6), 1)
    named = np.array([f"{label} (only {p:.0f}% covered)" for label, p in zip(labels, percents)])
    text = (
        f"Partly observed, and counted by the share of the {block}'s extremes that had data: "
        f"{listing(named[is_partial]) if is_partial.sum() < 9 else spans(labels[is_partial])}."
    )
    if len(kept := np.flatnonzero(is_partial & ~np.isnan(values))):
        records = listing(f"{plain(float(f'{values[i]:.6g}'))} in {labels[i]}" for i in kept)
        text += (
            f" Of those, {counted(len(kept), 'extreme')} beyond the median stayed in: {records}."
        )
    if not for_fit:
        text += " The others are not listed. bayesev's fits read the shares from the attrs."
    return [
        *notes,
        noted("incomplete_blocks", text, is_grave=not for_fit, years=labels[is_partial]),
    ]
