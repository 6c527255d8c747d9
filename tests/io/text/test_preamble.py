import numpy as np
import pytest
from annual_files import MAXIMA, lines, values


@pytest.mark.parametrize(
    "text",
    [
        lines(header="year,flow\n,[m3/s]\n"),
        lines("{} {}", "#YY flow\n#yr m3/s\n"),
        lines("{} {}", "The weir\nyyyy  flow\n      m3/s\n"),
        lines(header="year,flow\nTS,m3/s\n,Max\n"),
        lines("{};{}", "Einheit: ;m3/s\nWerte:\n"),
        lines("{} {}", "# COLUMN 1 Year\n# COLUMN 2 Peak flow (m3/s)\n"),
    ],
)
def test_units_are_taken_from_above_the_table(text, read):
    record = read(text)
    assert (record.units, values(record).to_dict()) == ("m3/s", MAXIMA)


@pytest.mark.parametrize("line", ["# NULL VALUE -7.5", "Missing values:,-7.5", "-7.5 = no data"])
def test_a_declared_code_is_a_gap(line, read):
    assert np.isnan(read(f"{line}\n{lines()}1998,-7.5\n").values[-1])


def test_a_count_of_gaps_is_no_code(read):
    assert values(read("# Missing days: 870\n" + lines())).to_dict() == MAXIMA


@pytest.mark.parametrize(
    "top",
    ["45.06\n318.00\n", "id,height\n52230,2.0\n\n", "".join(f"key {i},{i}\n" for i in range(6))],
)
def test_numbers_above_the_table_are_not_its_rows(top, read):
    assert values(read(top + lines())).to_dict() == MAXIMA


def test_remarks_beside_the_table_are_not_its_columns(read):
    text = lines(header="year,flow,,Notes\n").replace("980.25", "980.25,,12 km,5")
    assert values(read(text)).to_dict() == MAXIMA


def test_rows_that_a_second_header_cuts_off_are_reported(read):
    record = read("year,flow\n1980,5.5\n" + lines())
    assert "as on line 2, were not read" in record.notes[0].text


def test_rows_with_worded_labels_are_not_a_preamble_to_those_with_numbered_ones(read):
    text = lines("7,{},{}", "gauge,year,flow\n").replace("7,199", "weir,199", 3)
    assert values(read(text, column="flow")).to_dict() == MAXIMA


def test_units_in_brackets_after_a_name_are_read(read):
    rows = "".join(f"{year} {30 + year % 7}\n" for year in range(1990, 2020))
    assert read("# tmax [degC] of April\n# year tmax\n" + rows).metadata.units == "degC"
    assert read("# see [1] for details\n# year tmax\n" + rows).metadata.units is None
