import codecs
import io

import pandas as pd
import pytest

from bayesev.core.files import csv_bytes


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "+A1", "-A1", "\t=1"])
def test_text_is_no_formula_in_a_cell_an_index_or_a_header(name):
    table = pd.DataFrame({name: [name]}, pd.Index([name], name=name))
    cells = pd.read_csv(io.BytesIO(csv_bytes(table)), header=None)
    assert set(cells.to_numpy().ravel()) == {f"'{name}"}


def test_negative_numbers_stay_numbers():
    table = pd.DataFrame({"a": [-1.5], "b": ["-2e3"]}, [-3])
    assert csv_bytes(table).splitlines() == [b",a,b", b"-3,-1.5,-2e3"]


@pytest.fixture
def flows():
    return pd.DataFrame({"year": range(1990, 2000), "flow (ft³/s)": range(10, 20)})


def test_text_beyond_ascii_is_marked_as_utf_8(flows):
    assert csv_bytes(flows).startswith(codecs.BOM_UTF8)


def test_pandas_reads_a_marked_file(flows):
    assert pd.read_csv(io.BytesIO(csv_bytes(flows, index=False))).equals(flows)


def test_bayesev_reads_a_marked_file(flows, read):
    record = read(csv_bytes(flows, index=False).decode())
    assert (record.units, record.series.index[0]) == ("ft³/s", 1990)
