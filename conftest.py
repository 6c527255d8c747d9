"""Fixtures for the tests, and the names that the docstrings' examples take as given."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import bayesev as bev

plt.switch_backend("agg")
DATA = Path(__file__).parent / "examples" / "data"


@pytest.fixture(scope="session")
def port_pirie():
    return pd.read_csv(DATA / "port_pirie.csv", index_col="year")["sea_level_m"]


@pytest.fixture(scope="session")
def idata(port_pirie):
    return bev.fit_gev(port_pirie, random_seed=1)


@pytest.fixture(autouse=True)
def _example_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        names = ("port_pirie", "idata", "tmp_path")
        doctest_namespace.update({name: request.getfixturevalue(name) for name in names}, bev=bev)
    yield
    plt.close("all")
