"""Reference values, example data, and Monte Carlo tolerances."""

import json
import warnings
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import stats

from bayesev import BayesevWarning
from bayesev.core.storage import describe
from bayesev.data.blocks import annual_extremes
from bayesev.data.extraction import observe_blocks
from bayesev.data.history import join_history
from bayesev.data.observations import Observations
from bayesev.gev.options import DEFAULTS
from bayesev.gev.posterior import covariates_in
from bayesev.gev.prepare import record_for

ROOT = Path(__file__).parents[1]
DATA = ROOT / "examples" / "data"
TAILS = np.array([0.025, 0.5, 0.975])
# Standard errors allowed. A sound comparison fails once in 150,000 seeds.
Z = 4.5
# For comparisons with a plain likelihood: every value is exact, and the years are independent.
PLAIN = {"persistence": False, "censor_below": -np.inf}


def reference(name):
    return json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


def column(file, name):
    return pd.read_csv(DATA / file, index_col=0)[name]


def gev_sample(n, xi, seed, mu=10.0, tau=2.0):
    return stats.genextreme.rvs(-xi, mu, tau, size=n, random_state=np.random.default_rng(seed))


def assert_quantiles(draws, expected, size=None, slack=0.0, probabilities=TAILS):
    """Each expected quantile, give or take `slack`, has its share of the draws under it."""
    draws = np.sort(np.ravel(draws))
    error = Z * np.sqrt(probabilities * (1 - probabilities) / (size or len(draws)))
    low = np.searchsorted(draws, np.subtract(expected, slack)) / len(draws)
    high = np.searchsorted(draws, np.add(expected, slack), "right") / len(draws)  # as at a floor
    assert np.all((low - error <= probabilities) & (probabilities <= high + error)), (low, high)


def assert_frequencies(observed, probabilities):
    """A chi-square test, with neighbouring outcomes pooled into at most 100 bins."""
    bins = np.unique(np.floor(np.cumsum(probabilities) * 99.9), return_inverse=True)[1]
    seen, expected = (
        np.bincount(bins, observed),
        np.sum(observed) * np.bincount(bins, probabilities),
    )
    statistic = np.sum((seen - expected) ** 2 / np.maximum(expected, 10))
    assert stats.chi2.sf(statistic, len(expected) - 1) > 1e-5


def gev_logpdf(y, mu, tau, xi):
    return stats.genextreme.logpdf(y, -xi, mu, tau)


@contextmanager
def no_warnings():
    with warnings.catch_warnings(action="ignore", category=BayesevWarning):
        yield


def codes_of(tree):
    return [note.code for note in describe(tree).notes]


def extremes_of(record):
    """What a fit takes from a record, before it asks whether there are enough values."""
    annual = annual_extremes(record)[0]
    blocks, censored = join_history(Observations.of(annual, record.direction), annual.history)
    blocks = blocks.take(blocks.present)
    return SimpleNamespace(
        values=pd.Series(blocks.values, blocks.years, name=blocks.metadata.quantity),
        bounds=np.array([blocks.lower, blocks.upper]),
        notes=blocks.metadata.notes,
        censored_years=censored,
    )


def read_observations(y, **options):
    """The observations of a record's block extremes, before they are screened."""
    options = DEFAULTS | options
    record = record_for(y, options)
    censor = options["censor_above" if options["minima"] else "censor_below"]
    return observe_blocks(
        record, covariates_in(options), censor, options["floor"], options["resolution"]
    )
