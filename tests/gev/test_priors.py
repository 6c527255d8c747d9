import math

import numpy as np
import pytest
from scipy import stats
from support import reference

import bayesev as bev
from bayesev.gev import priors

CASES = reference("gev_priors")["cases"]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("reference", "g_xi_first"),
        ("reference-mu-xi-tau", "g_mu_xi_tau"),
        ("reference-tau-xi-mu", "g_tau_xi_mu"),
    ],
)
def test_the_reference_priors_match_independent_values(name, key):
    density = bev.shape_prior(name)([case["xi"] for case in CASES])
    np.testing.assert_allclose(density, [case[key] for case in CASES], rtol=1e-10)


def test_reference_prior_joins_at_minus_one_half():
    density = bev.shape_prior("reference")([-0.8, -0.5, -0.5 + 1e-9])
    np.testing.assert_allclose(density, np.pi / np.sqrt(6) / np.array([0.8, 0.5, 0.5]), rtol=1e-7)


XI = np.array([-0.45, 0.0, 0.3, 2.0])


def test_the_beta_priors_match_scipy():
    np.testing.assert_allclose(bev.shape_prior("beta")(XI), stats.beta.pdf(XI + 0.5, 9, 5))
    np.testing.assert_allclose(bev.beta_prior(2, 3)(XI), stats.beta.pdf(XI + 0.5, 2, 3))


def test_the_mdi_prior_matches_its_formula():
    np.testing.assert_allclose(bev.shape_prior("mdi")(XI), np.exp(-np.euler_gamma * (1 + XI) - 1))


def test_the_jeffreys_prior_is_the_root_of_the_informations_determinant():
    root = np.sqrt(np.linalg.det(bev.fisher_information(XI)))
    np.testing.assert_allclose(bev.shape_prior("jeffreys", (None, 3))(XI), root, rtol=1e-9)


@pytest.mark.parametrize("name", priors.NAMED)
def test_the_table_follows_the_formula(name):
    prior, xi = priors.NAMED[name], np.linspace(-0.45, 0.45, 997)
    eta = priors.to_eta(xi)
    density = np.interp(eta, *prior.table) - eta - np.log(2)
    np.testing.assert_allclose(density, prior.log_g(xi), atol=1e-3)


@pytest.mark.parametrize(
    ("prior", "bounds", "cause"),
    [
        ("jeffreys", None, "faster than any power"),
        ("reference-xi-last", None, "faster than any power"),
        (math.exp, None, "faster than any power"),
        (lambda xi: math.exp(abs(xi) ** 0.3), None, "faster than any power"),
        (lambda xi: 1 / abs(xi - 0.123), None, "unbounded near xi = 0.123"),
        (lambda xi: 1 / (xi + 1), None, "unbounded near xi = -1"),
        (lambda xi: -(xi**2), None, "not its logarithm"),
        (lambda xi: 0.0, None, "zero"),
        ("refrence", None, "choose typical, rain, temperature, reference"),
        ("beta", (0.6, 1), "leaves nothing"),
        ("flat", (1, 0), "lower < upper"),
        ("flat", (-2, 0), "under -1"),
    ],
)
def test_an_unusable_prior_is_refused_by_its_cause(prior, bounds, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.shape_prior(prior, bounds)


@pytest.mark.parametrize(
    ("g", "index"),
    [
        (lambda xi: 2 + xi, 1),
        (lambda xi: 1.0, 0),
        (lambda xi: math.exp(-xi), -np.inf),
        (lambda xi: float(abs(xi) < 0.3), -np.inf),
    ],
)
def test_a_users_prior_that_meets_condition_1_gets_its_tail_index(g, index):
    assert bev.shape_prior(g).tail_index == pytest.approx(index, abs=1e-3)
