"""A cell's status, which is the gravest of the notes that a fit of that cell alone would give."""

import numpy as np

from bayesev.utils.arrays import Array

# By their numbers, which files hold and so must stay. The names are the codes of `fit_gev`'s notes.
STATUSES = (
    *("good", "empty", "constant", "too_few_distinct_values", "infinite_value", "irregular"),
    *("does_not_fit", "suspect_values", "ties_censored", "no_mle", "trend", "outlying_value"),
    *("suspects_kept", "suspects_dropped", "at_prior_bound", "under_zero"),
    *("under_threshold", "reaches_floor", "bunched_peaks", "fewer_events"),
)
TOO_SHORT = ("empty", "constant", "too_few_distinct_values")
# Both lists have the gravest first.
WITHOUT_RESULTS = (
    *TOO_SHORT,
    "infinite_value",
    "suspect_values",
    "irregular",
    "does_not_fit",
    "reaches_floor",
)
_CAVEATS = (
    *("suspects_kept", "suspects_dropped", "outlying_value", "at_prior_bound", "under_zero"),
    *("under_threshold", "trend", "bunched_peaks", "fewer_events", "ties_censored", "no_mle"),
)


class Flags(dict[str, Array]):
    """For each status, a mask of the cells of a batch to which it applies."""

    def __init__(self, cells: int) -> None:
        super().__init__({name: np.zeros(cells, bool) for name in STATUSES})

    @property
    def without_results(self) -> Array:
        return np.any([self[name] for name in WITHOUT_RESULTS], axis=0)

    def gravest(self) -> Array:
        ranked = (*WITHOUT_RESULTS, *_CAVEATS)
        return np.select([self[name] for name in ranked], list(map(STATUSES.index, ranked)))
