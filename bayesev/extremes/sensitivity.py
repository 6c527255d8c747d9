"""How much an exact fit's answer owes to its prior."""

import numpy as np
import pandas as pd

from bayesev.arrays import quantiles, tails
from bayesev.errors import InputError
from bayesev.extremes import law, risk
from bayesev.extremes.priors import NAMED
from bayesev.extremes.result import GEVFit
from bayesev.extremes.screening.ties import settle_ties

_DRAWS = 40_000  # the ends of an interval then hold to about 1% of it
ENDS = ("lower", "median", "upper")


def compare_priors(fit: GEVFit, period: float, ci_prob: float) -> pd.DataFrame:
    used, data, probabilities = fit.about.prior, fit.observations, tails(ci_prob)
    if not fit.about.exact or used is None:
        raise InputError("priors can be compared only for the result of fit_gev")
    draws = {f"{used.name} (used here)": [risk.return_level(fit, period), fit.law().xi]}
    for name, prior in NAMED.items():
        try:
            posterior = settle_ties(data, prior)[1]
            if name == used.name and np.allclose([prior.lower, posterior.xi_upper], used[1:]):
                continue
            mu, tau, xi, _ = posterior.draw(_DRAWS, np.random.default_rng(0))
            draws[name] = [data.shown(law.level(law.period_variate(period), mu, tau, xi)), xi]
        except InputError:
            draws[name] = [np.nan, np.nan]
    rows = [
        np.ravel([quantiles(np.ravel(d), probabilities) for d in pair]) for pair in draws.values()
    ]
    columns = pd.MultiIndex.from_product([["return_level", "xi"], ENDS])
    return pd.DataFrame(rows, pd.Index(list(draws), name="prior"), columns)
