import numpy as np
import pytest

from bayesev.core import formatting as digits


@pytest.mark.parametrize(
    ("value", "width", "text"),
    [(0.0, 1.0, "0.00"), (-0.0004, 0.3, "0.000"), (4.1e-8, 1e-8, "4.10e-08"), (np.inf, 1, "∞")],
)
def test_a_number_is_rounded_to_suit_its_interval(value, width, text):
    assert digits.number(value, width) == text
