"""Fixtures for the tests, and the names that the docstrings' examples take as given."""

import gc
import zlib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytensor
import pytest
from pymc.sampling import mcmc

import bayesev as bev

plt.switch_backend("agg")
# nutpie takes twice as long to compile, so only the tests that ask for it get it.
mcmc.NUTPIE_INSTALLED = False
gc.set_threshold(200_000)  # compiling makes millions of small objects
COMPILED = pytensor.config.mode
DATA = Path(__file__).parent / "examples" / "data"


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        is_example_of_pymc = isinstance(item, pytest.DoctestItem) and ".modeling." in item.name
        if is_example_of_pymc or any(map(item.get_closest_marker, ("compiled", "manual"))):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _seeded(request, monkeypatch):
    """Draws that a test leaves unseeded come from its name, so that every run is the same."""
    seeds = np.random.SeedSequence(zlib.crc32(request.node.nodeid.encode()))
    make = np.random.default_rng
    monkeypatch.setattr(
        np.random,
        "default_rng",
        lambda seed=None: make(seeds.spawn(1)[0] if seed is None else seed),
    )


@pytest.fixture(scope="session")
def port_pirie():
    return pd.read_csv(DATA / "port_pirie.csv", index_col="year")["sea_level_m"]


@pytest.fixture(scope="session")
def idata(port_pirie):
    return bev.fit_gev(port_pirie, random_seed=1)


@pytest.fixture(scope="session")
def trend(port_pirie):
    return bev.fit_gev(port_pirie, location={"year": port_pirie.index}, random_seed=1)


@pytest.fixture(scope="session")
def stations():
    """Six made-up gauges, for the docstrings."""
    values = 30 + 8 * np.random.default_rng(1).gumbel(size=(40, 6))
    return pd.DataFrame(values, pd.RangeIndex(1981, 2021, name="year"), list("ABCDEF"))


@pytest.fixture(scope="session")
def saxony():
    table = pd.read_csv(DATA / "saxony.csv")
    return bev.fit_curie_weiss(table["boys"], 12, weights=table["families"], random_seed=1)


@pytest.fixture(scope="session")
def daily():
    days = pd.date_range("2000-01-01", "2010-01-17")
    return pd.Series(
        np.random.default_rng(1).exponential(size=len(days)).round(2), days, name="rain"
    )


@pytest.fixture
def read(tmp_path):
    """`read_record` of a text."""

    def read(text, encoding_used="utf-8", **options):
        (tmp_path / "file.csv").write_bytes(text.encode(encoding_used))
        return bev.read_record(tmp_path / "file.csv", **options)

    return read


@pytest.fixture
def nutpie(monkeypatch):
    monkeypatch.setattr(mcmc, "NUTPIE_INSTALLED", True)


@pytest.fixture(autouse=True)
def _uncompiled(request):
    """Compiling a model takes longer than most tests take to evaluate it without."""
    doctest = isinstance(request.node, pytest.DoctestItem)
    marked = any(request.node.get_closest_marker(name) for name in ("compiled", "manual"))
    with pytensor.config.change_flags(**{} if doctest or marked else {"mode": "FAST_COMPILE"}):
        yield


@pytest.fixture(autouse=True)
def _example_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        source = "".join(example.source for example in request.node.dtest.examples)
        names = [
            name
            for name in ("port_pirie", "idata", "trend", "saxony", "daily", "stations", "tmp_path")
            if name in source
        ]
        doctest_namespace.update({name: request.getfixturevalue(name) for name in names}, bev=bev)
    yield
    plt.close("all")
