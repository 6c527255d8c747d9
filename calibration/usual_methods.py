"""The usual methods of frequency analysis. Each gives the levels of some periods, for maxima."""

import numpy as np
from scipy import special, stats

from bayesev.gev import law


def l_moments(values):
    """Return the first two L-moments and the L-skewness (Hosking and Wallis, 1997)."""
    return tuple(stats.lmoment(values, [1, 2, 3]))


def gev_of(moments, periods):
    mean, spread, skew = moments
    c = 2 / (3 + skew) - np.log(2) / np.log(3)
    xi = -7.859 * c - 2.9554 * c * c
    gamma = special.gamma(1 - xi)
    tau = spread * xi / ((2**xi - 1) * gamma)
    return law.level(law.period_variate(periods), mean - tau * (gamma - 1) / xi, tau, xi)


def gev(values, periods):
    return gev_of(l_moments(values), periods)


def generalized_logistic(values, periods):
    mean, spread, skew = l_moments(values)
    skew = skew or 1e-9
    scale = spread * np.sinc(skew)
    return law.level(np.log(periods - 1), mean - (spread - scale) / skew, scale, skew)


def gumbel(values, periods):
    mean, spread, _ = l_moments(values)
    return mean + spread / np.log(2) * (law.period_variate(periods) - np.euler_gamma)


def log_pearson3(values, periods):
    """By the moments of the logarithms, with zeros as a mass of their own. Minima are negated."""
    is_minima = values.max() <= 0
    logs = np.log(np.abs(values[values != 0]))
    zeros = 1 - len(logs) / len(values)
    under = (1 / periods if is_minima else 1 - 1 / periods) - zeros
    fitted = stats.pearson3(stats.skew(logs, bias=False), logs.mean(), logs.std(ddof=1))
    levels = np.where(under > 0, np.exp(fitted.ppf(under.clip(1e-9) / (1 - zeros))), 0)
    return -levels if is_minima else levels


def scipy_fit(values, periods):
    return stats.genextreme.isf(1 / periods, *stats.genextreme.fit(values))


def fitdistcp(values, periods):
    from fitdistcp import genextreme

    return genextreme.ppf(values, 1 - 1 / periods)["cp_quantiles"]


def regional(records, periods):
    """The index-flood method: each site keeps its mean, and all share their L-moment ratios."""
    means, spreads, skews = np.transpose([l_moments(values) for values in records])
    ratio = np.mean(spreads / means)
    return [gev_of((mean, ratio * mean, skews.mean()), periods) for mean in means]
