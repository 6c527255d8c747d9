"""A value that repeats at the top of a record."""

import numpy as np
import pytest
from entry_points import status
from identities import assert_has_the_density_of
from scipy import stats
from support import gev_sample

import bayesev as bev
from bayesev.gev.screening.outliers import IMPROBABLE, chance_of_repeats

CAPPED = np.minimum(gev_sample(60, 0.1, 1), 13.37)
CLAIMS = np.minimum(stats.genpareto.rvs(0.4, 10, 7, 120, random_state=1), 30)


def test_a_repeated_top_value_is_refused_whatever_its_digits():
    with pytest.raises(bev.SuspectValuesError, match=r"missing=\[13.37\].*cap=13.37"):
        bev.fit_gev(CAPPED)


def test_a_cell_with_a_repeated_top_value_has_no_numbers():
    assert status(CAPPED)[0] == "suspect_values"


@pytest.mark.parametrize("xi", [-0.6, -0.2, 0.2])
@pytest.mark.parametrize("step", [0.1, 0.5, 2])
def test_rounding_does_not_pass_for_a_cap(xi, step):
    samples = np.sort(np.round(gev_sample((500, 60), xi, 1) / step) * step)
    assert sum(chance_of_repeats(sample) < IMPROBABLE for sample in samples) <= 3


def test_capped_peaks_have_the_likelihood_of_censored_events():
    fit = bev.fit_peaks(CLAIMS, 10, years=12, cap=30, prior="flat", random_seed=1)
    mu, tau, xi = (fit.posterior[name].values[0, :20] for name in ("mu", "tau", "xi"))
    gev, exact = stats.genextreme(-xi, mu, tau), CLAIMS[CLAIMS < 30, None]
    loglik = (gev.logpdf(exact) - gev.logcdf(exact)).sum(axis=0) + 12 * gev.logcdf(10)
    loglik += np.sum(CLAIMS == 30) * np.log(-gev.logcdf(30))
    log_prior = -np.log(tau) - np.log(tau + xi * (10 - mu))
    assert np.ptp(fit.sample_stats["lp"].values[0, :20] - loglik - log_prior) < 1e-3


def test_a_capped_record_has_the_density_of_its_model():
    record = bev.read_record(CAPPED, cap=13.37)
    assert_has_the_density_of(bev.fit_gev(record, random_seed=1), bev.gev_model(record))
