"""The Bayesian synthesis: the real change is one more draw from the models' population.

Each model's change is normal about a common mean, with an unknown spread, and is measured with the
error of its own fit. The predictive distribution of a further member is the prior of the observed
change. The fits' own prior on it is flat, or nearly, so their draws need only be reweighted.
"""

import numpy as np
from scipy.special import softmax

from bayesev.utils.arrays import Array

_SPREADS = 200  # quantiles of the spread's prior, over which it is integrated
_KNOTS = 400


def log_predictive(changes: Array, estimates: Array, errors: Array, scale: float) -> Array:
    """Return the log density of a further member's change, up to a constant.

    The mean has a flat prior, and the spread a half-Cauchy one with this scale.
    """
    # The nodes crowd towards 0, where models that agree closely put the spread.
    shares = ((np.arange(_SPREADS) + 0.5) / _SPREADS) ** 2
    spreads = scale * np.tan(np.pi / 2 * shares)[:, None]
    precisions = 1 / (errors**2 + spreads**2)
    total = precisions.sum(axis=1, keepdims=True)
    means = precisions @ estimates[:, None] / total
    misfit = (precisions * (estimates - means) ** 2 - np.log(precisions)).sum(axis=1, keepdims=True)
    variances = spreads**2 + 1 / total
    log_weights = np.log(shares[:, None] / total / variances) / 2 - misfit / 2
    return np.logaddexp.reduce(log_weights - (changes - means) ** 2 / variances / 2, axis=0)


def weights(observed: list[Array], modelled: list[Array]) -> Array:
    """Return the weights of the observed series' draws of the change, laid end to end.

    The series are rival accounts of the same weather, so their posteriors are mixed.
    """
    low, estimates, high = np.transpose(
        [np.quantile(draws, [0.1587, 0.5, 0.8413]) for draws in modelled]
    )
    changes, sizes = np.concatenate(observed), list(map(len, observed))
    scale = float(np.ptp(np.quantile(changes, [0.1587, 0.8413]))) / 2
    knots = np.quantile(changes, np.linspace(0, 1, _KNOTS))
    log_prior = np.interp(changes, knots, log_predictive(knots, estimates, (high - low) / 2, scale))
    return softmax(log_prior - np.log(np.repeat(sizes, sizes)))
