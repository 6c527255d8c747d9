import pandas as pd
import pytest
from annual_files import MAXIMA, lines, values

import bayesev as bev
from bayesev.io.text import cells


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_the_encoding_is_detected(encoding, read):
    maxima = values(read(lines(header="année,débit °\n"), encoding))
    assert (maxima.name, maxima.to_dict()) == ("débit °", MAXIMA)


def test_a_table_is_found_within_a_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["Floods"]}).to_excel(book, sheet_name="notes", index=False)
        pd.Series(MAXIMA, name="flow").rename_axis("year").to_excel(book, startrow=2, startcol=1)
    assert values(bev.read_record(tmp_path / "a.xlsx")).to_dict() == MAXIMA


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(cells.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 500 MB"):
        bev.read_record(tmp_path / "big.csv")
