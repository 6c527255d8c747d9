"""Test whether peaks come in bunches, as independent storms would not."""

import numpy as np
from scipy.special import chdtrc

from bayesev.utils.arrays import Array

_FEWEST_YEARS = 10
_BUNCHED, _LEVEL = 1.5, 0.001  # the least dispersion that matters, and the level of its test


@np.errstate(all="ignore")
def bunching(counts: Array) -> tuple[Array, Array]:
    """For each row of yearly counts, their variance over their mean, and whether that is too high.

    A year that was not observed is NaN.
    """
    years = np.sum(~np.isnan(counts), axis=-1)
    mean = np.nansum(counts, axis=-1) / years
    chi_square = np.nansum((counts - mean[..., None]) ** 2, axis=-1) / mean
    dispersion = chi_square / (years - 1)
    is_significant = chdtrc(years - 1, chi_square) <= _LEVEL
    return dispersion, (years >= _FEWEST_YEARS) & (dispersion >= _BUNCHED) & is_significant
