"""One quantity at a time against its normal approximation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayesev.arrays import Array, quantiles, tails
from bayesev.normality.comparison import Quantity

COLUMNS = [
    *("median", "lower", "upper", "laplace", "laplace_lower", "laplace_upper"),
    *("shift", "spread", "skew", "cdf_gap", "mass_below", "mass_above"),
]


def standardized(quantity: Quantity) -> Array:
    """The draws in order, in q's standard deviations from q's mean."""
    with np.errstate(all="ignore"):
        return (np.sort(quantity.draws, axis=None) - quantity.mean) / quantity.sd


def cdf_gap(z: Array) -> float:
    """The Kolmogorov distance of ordered values from the standard normal."""
    return float(np.abs(ndtr(z) - (np.arange(len(z)) + 0.5) / len(z)).max() + 0.5 / len(z))


def highest_density(draws: Array, probability: float) -> tuple[float, float]:
    """The shortest interval that holds this share of the draws."""
    ordered = np.sort(draws, axis=None)
    held = min(int(np.ceil(probability * len(ordered))), len(ordered) - 1)
    start = np.argmin(ordered[held:] - ordered[: len(ordered) - held])
    return float(ordered[start]), float(ordered[start + held])


def table(quantities: Mapping[str, Quantity], ci_prob: float, ci_kind: str) -> pd.DataFrame:
    """Built on quantiles throughout, since a return level has no moments."""
    probabilities = np.r_[tails(ci_prob), ndtr(-1), ndtr(1)]
    reach, rows = ndtri(probabilities[2]), []
    for quantity in quantities.values():
        draws, mean, sd = quantity
        z = standardized(quantity)
        lower, median, upper, left, right = quantiles(draws, probabilities)
        ends = highest_density(draws, ci_prob) if ci_kind == "hdi" else (lower, upper)
        with np.errstate(all="ignore"):
            skew = (upper + lower - 2 * median) / (upper - lower)
            shape = (median - mean) / sd, (right - left) / (2 * sd), skew
        laplace = mean, mean - reach * sd, mean + reach * sd
        outside = np.mean(z < -reach), np.mean(z > reach)
        rows.append([median, *ends, *laplace, *shape, cdf_gap(z), *outside])
    return pd.DataFrame(rows, index=list(quantities), columns=COLUMNS, dtype=float)
