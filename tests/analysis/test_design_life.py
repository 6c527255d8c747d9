import numpy as np
import pytest

from bayesev.analysis import levels as life
from bayesev.data.observations import exactly


def test_time_is_known_by_its_values_and_not_its_name():
    years = np.r_[1950:1960, 1963:1990].astype(float)
    covariates = {"t": (years - 1970) / 10, "square": (years - 1970) ** 2, "year": np.sin(years)}
    for labels in (years, None):
        clocks = life.clocks(exactly(np.zeros(len(years)), years=labels, covariates=covariates))
        assert list(clocks) == ["t", "square"]
        assert clocks["square"]((clocks["t"] - 3).roots()) == pytest.approx(900)
