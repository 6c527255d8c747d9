"""Find a value that repeats at the top of a record, as a cap or a code for missing data does."""

import numpy as np

from bayesev.utils.arrays import Array

IMPROBABLE = 1e-4
_NEIGHBOURS = 15  # the next values down, which show how often ties happen by themselves


def chance_of_repeats(ordered: Array) -> float:
    """Return the chance that the highest of these sorted values comes as often as it does."""
    if len(ordered) < 3 or ordered[-3] < ordered[-1]:
        return 1.0
    others = ordered[ordered < ordered[-1]]
    steps = np.diff(others)
    if np.count_nonzero(steps) < 3:
        return 1.0
    near = steps[-_NEIGHBOURS:]
    # Rounded values tie about as often as their step is to their spacing.
    by_rounding = steps[steps > 0].min() / max(np.median(near), steps[steps > 0].min())
    tie = min(max(np.mean(near == 0), by_rounding), 1.0)
    return float(tie ** (len(ordered) - len(others) - 1))
