"""How far the sites' errors in xi go together, from the years that they share.

Arrays are (year, site), with NaN for a gap. Sums over each year's sites stand in for the pairs of
sites, so time and memory are linear in them. Only the search for twins compares each pair.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesev.extremes import law
from bayesev.utils.arrays import Array

MOST = 0.9  # beyond it nothing is left to tell the sites apart by
_TWIN, _FEWEST_SHARED = 0.99, 15  # the rank correlation of one gauge listed twice, and its years
_AT_ONCE = 256  # sites that are compared with all the others


def _standard(scores: Array) -> Array:
    """Standardise each site's scores, with 0 in its gaps."""
    centred = scores - np.nanmean(scores, axis=0)
    return np.nan_to_num(centred / np.sqrt(np.nanmean(centred**2, axis=0)).clip(1e-12))


def correlation(scores: Array) -> float:
    """Return the mean correlation of two sites, counting 0 for years that they do not share."""
    standard = _standard(scores)
    pairs = standard.sum(axis=1) ** 2 - (standard**2).sum(axis=1)
    return float(pairs.sum() / ((~np.isnan(scores)).sum() * (scores.shape[1] - 1)))


def _efficient_score(shares: Array, xi: float) -> Array:
    """Return the score for xi at these probabilities, less what mu and tau can take up."""

    def scores(p: Array) -> Array:
        at = np.array([0, 1, xi])
        y = law.level(-np.log(-np.log(p)), 0, 1, xi)
        steps = 1e-6 * np.eye(3)
        return np.array([law.logpdf(y, *at + h) - law.logpdf(y, *at - h) for h in steps])

    even = scores((np.arange(200) + 0.5) / 200)
    slopes = np.linalg.lstsq(even[:2].T, even[2])[0]
    return np.tensordot(np.r_[-slopes, 1], scores(shares), 1)


def _shares(values: Array) -> Array:
    """Return each site's Gringorten plotting positions."""
    return (pd.DataFrame(values).rank().to_numpy() - 0.44) / ((~np.isnan(values)).sum(0) + 0.12)


def of_values(values: Array) -> float:
    """Return the mean correlation of two sites' normal scores."""
    return correlation(ndtri(_shares(values)))


def of_errors(values: Array, xi: float) -> float:
    """Return the mean correlation of two sites' estimates of xi.

    The scores for xi measure it directly, but rest on a few years, and are too low just when the
    record lacks its great storm. So half the weight goes to what max-stable dependence would make
    of the values' own correlation, a curve from simulations of the logistic model.
    """
    shared = (~np.isnan(values)).sum(axis=1)
    overlap = shared @ (shared - 1) / (shared.sum() * (values.shape[1] - 1))
    if (r := of_values(values)) <= 0:
        return 0.0
    implied = r * (0.5 + 0.45 * min(r / overlap, 1) ** 2)
    direct = correlation(_efficient_score(_shares(values), float(np.clip(xi, -0.3, 0.5))))
    return float(min((implied + np.clip(direct, 0, r)) / 2, MOST))


def independent_sites(sites: int, rho: float) -> float:
    """Return how many independent records so many correlated ones are worth."""
    return sites / (1 + (sites - 1) * rho)


def twins(values: Array) -> dict[int, int]:
    """Map each site whose ranks all but repeat an earlier site's to the first such site."""
    is_known = (~np.isnan(values)).astype("float32")
    ranks = np.nan_to_num(_shares(values) - 0.5).astype("float32")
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


def with_twins(values: Array, xi: float, copies: list[int]) -> float:
    """As `of_errors`, but so that the sites are worth what those that are no copies are."""
    if not copies:
        return of_errors(values, xi)
    distinct = np.delete(values, copies, axis=1)
    count = distinct.shape[1]
    worth = independent_sites(count, of_errors(distinct, xi)) if count > 1 else 1.0
    return min((values.shape[1] / worth - 1) / (values.shape[1] - 1), MOST)
