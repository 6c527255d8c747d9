import pytest


def knmi(legend="", element="RD", values=(13, 0, 25, 7)):
    rows = "".join(f"967,1951010{day},{value}\n" for day, value in enumerate(values, 1))
    return f"{legend}\n# STN,YYYYMMDD,{element}\n{rows}"


@pytest.mark.parametrize(
    ("legend", "element", "units"),
    [
        ("# RD : neerslag in tiende millimeters", "RD", "0.1 mm"),
        ("# TX = hoogste temperatuur (in 0.1 graden Celsius)", "TX", "0.1 °C"),
        ("", "FXX", "0.1 m/s"),
    ],
)
def test_the_units_need_no_english_legend(legend, element, units, read):
    assert read(knmi(legend, element)).units == units


def test_a_file_that_was_converted_is_not_divided_again(read):
    assert read(knmi(values=(1.3, 0, 2.5, 0.7)), units="mm").series.max() == 2.5


def test_a_trace_is_zero_after_pandas_has_numbered_the_rows(read):
    assert read(",STN,YYYYMMDD,RH\n0,260,20000101,-1\n1,260,20000102,5\n").series.min() == 0
