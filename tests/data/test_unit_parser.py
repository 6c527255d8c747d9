import subprocess
import sys

import pytest

from bayesev.data.units import COMMON, parse, parse_with_pint

SPELLINGS = {
    "mm/s": ["kg m-2 s-1", "kg m**-2 s**-1", "kg/m2/s", "kg.m^-2.s^-1", "kg m⁻² s⁻¹", "kg/(m2 s)"],
    "m3/s": ["m3 s-1", "m^3/sec", "cumec", "cubic metres per second", "1000 l/s", "86.4 Ml/d"],
    "cfs": ["ft^3/s", "cubic feet per second", "CFS", "cusecs"],
    "mm/day": ["mm d-1", "mm day-1", "millimetres per day", "mm/24h", "mm/(24 hr)"],
    "mm": ["kg m-2", "l/m²", "0.1 cm", "1e-3 m", "0.001 m of water equivalent"],
    "0.1 mm": ["0.1mm", "tenths of mm", "1/10 mm"],
    "°C": ["deg C", "degree_Celsius", "degrees_C", "ºC"],
    "°F": ["degrees_F", "Fahrenheit", "deg F"],
    "K": ["kelvin", "degK", "degrees_K"],
}


@pytest.mark.parametrize(
    ("usual", "other"), [(usual, each) for usual, others in SPELLINGS.items() for each in others]
)
def test_spellings_of_the_same_units_agree(usual, other):
    assert parse(other).equals(parse(usual))


@pytest.mark.parametrize("spelling", COMMON)
def test_the_common_units_are_as_pint_has_them(spelling):
    assert parse_with_pint(spelling).equals(COMMON[spelling])


@pytest.mark.parametrize(
    "text", ["mAOD", "mm Hg", "m (", "$", "m/0", "9**9**9**9", "m, s", "", "-"]
)
def test_other_text_is_not_parsed(text):
    assert parse(text) is None


def test_common_units_do_not_import_pint():
    code = "import sys, bayesev.data.units as u; u.parse('0.1 mm'); print('pint' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
