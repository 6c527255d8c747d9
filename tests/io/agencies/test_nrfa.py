import numpy as np
from support import extremes_of


def test_nrfa_annual_maxima(read):
    text = """[STATION NUMBER]\n99001\n[END]\n[AM Details]\nYear Type,Water Year,Oct\n[End]
[AM Rejected]\n1971,1971\n[END]\n[AM Values]\n12 Jan 1969,  35.5,  1.040\n01 Oct 1970,  29.0,   .970
01 Dec 1970,  40.0,  1.100\n03 Feb 1972,  28.0,   .960\n03 Feb 1973, -9999.000,   .960\n[END]\n"""
    record = read(text)
    assert extremes_of(record).values.dropna().to_dict() == {1969: 35.5, 1970: 29.0, 1971: 40.0}
    assert (record.station, record.units, "1972" in record.notes[0].text) == (
        "NRFA 99001",
        "m³/s",
        True,
    )
    assert read(text, column="stage").series[1970] == 0.97


def test_nrfa_peaks(read):
    text = """[STATION NUMBER]\n99001\n[END]\n[POT Details]\nRecord Period,01 Oct 1970,30 Sep 1975
Threshold,    8.400\n[End]\n[POT Gaps]\n01 Nov 1972,30 Apr 1973\n[End]\n[POT Values]
16 Dec 1970,  9.9,  1.0
20 Feb 1971, 12.5,  1.2
20 Oct 1972, 9.0,  1.0\n2 Feb 1974, 15, 1\n2 Feb 1975, 11, 1\n[End]\n"""
    found = extremes_of(read(text))
    assert found.values.to_dict() == {1971: 12.5, 1972: 8.4, 1974: 15, 1975: 11}
    assert list(found.bounds[0] == -np.inf) == [False, True, False, False]
