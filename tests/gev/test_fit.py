import subprocess
import sys
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hard_cases import HARD, draws

import bayesev as bev

ALARMS = {
    "giant_outlier": r"1e\+20",
    "missing_code_low": "-999",
    "low_outliers": "12 at position 45",
    "many_zeros": "16 values tie",
    "xi_1.5": "far heavier tail",
}


def test_a_constant_record_is_refused():
    with pytest.raises(ValueError, match="constant"):
        bev.fit_gev(HARD["constant"])


@pytest.mark.parametrize("name", [name for name in HARD if name != "constant"])
@pytest.mark.filterwarnings("ignore:Here no value is negative")
def test_hard_cases_get_a_finite_posterior_and_only_the_warnings_due(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tree = bev.fit_gev(HARD[name], suspects="keep", random_seed=1)
    assert bool(caught) == (name in ALARMS)
    if caught:
        assert pd.Series([tree.attrs["notes"]]).str.contains(ALARMS[name]).item()
    assert np.isfinite(draws(tree)).all()
    assert not bev.return_level(tree, [2, 1000]).isnull().any()
    check = bev.check_normality(tree)
    assert (check.verdict == "undefined") == ("laplace" not in tree.children)


def test_a_prior_that_outgrows_a_short_record_is_refused():
    with pytest.raises(bev.ImproperPosteriorError, match="xi\\^3"):
        bev.fit_gev([1, 2, 4, 8, 9], lambda xi: (2 + xi) ** 3)


def test_arviz_takes_the_tree(port_pirie):
    tree = bev.fit_gev(port_pirie, log_likelihood=True, random_seed=1)
    assert az.summary(tree)["ess_bulk"].astype(float).min() > 3000
    assert 2 < az.loo(tree).p < 4


@pytest.mark.slow
def test_an_exact_fit_never_imports_pymc():
    code = (
        "import sys, bayesev as bev; bev.check_normality(bev.fit_gev([1, 2, 4, 3, 2.5, 9, 3.3]));"
        "assert not {'pymc', 'pytensor', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
