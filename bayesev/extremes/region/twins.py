"""Find one gauge that is listed twice. Arrays are (year, site), with NaN for a gap."""

import numpy as np

from bayesev.extremes.region.storms import plotting_positions
from bayesev.utils.arrays import Array

_TWIN, _FEWEST_SHARED = 0.99, 15  # the rank correlation of one gauge listed twice, and its years
_AT_ONCE = 256  # sites that are compared with all the others


def find_twins(values: Array) -> dict[int, int]:
    """Map each site whose ranks all but repeat an earlier site's to the first such site."""
    is_known = (~np.isnan(values)).astype("float32")
    ranks = np.nan_to_num(plotting_positions(values) - 0.5).astype("float32")
    earlier = {}
    for start in range(0, values.shape[1], _AT_ONCE):
        ours, ours_known = (
            ranks[:, start : start + _AT_ONCE].T,
            is_known[:, start : start + _AT_ONCE].T,
        )
        with np.errstate(all="ignore"):
            shared = ours_known @ is_known
            our_sums, their_sums = ours @ is_known, ours_known @ ranks
            covariance = ours @ ranks - our_sums * their_sums / shared
            variances = (ours**2 @ is_known - our_sums**2 / shared) * (
                ours_known @ ranks**2 - their_sums**2 / shared
            )
            is_twin = (
                (covariance > _TWIN * np.sqrt(variances))
                & (shared >= _FEWEST_SHARED)
                & (variances > 0)
            )
        for site, other in np.argwhere(np.tril(is_twin, start - 1))[::-1]:
            earlier[int(start + site)] = int(other)
    return dict(sorted(earlier.items()))
