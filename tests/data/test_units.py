import pytest

import bayesev as bev


def test_the_users_units_convert_tenths_and_nothing_else(read, port_pirie, tmp_path):
    text = port_pirie.rename("level (0.1 m)").to_csv()
    record = read(text, units="m")
    assert (record.series.tolist(), record.units) == (pytest.approx(list(port_pirie / 10)), "m")
    other = read(port_pirie.to_csv(), units="mAOD")
    assert other.series.tolist() == port_pirie.tolist()
    assert [note.code for note in other.notes] == ["units_differ"]
    assert not read(port_pirie.to_csv(), units="metres").notes
    with pytest.raises(bev.InputError, match="would not convert"):
        read(text, units="ft")
    with pytest.raises(bev.InputError, match=r"in units of 0\.1 m"):
        bev.report(bev.fit_gev(read(text)), tmp_path / "page.html", units="m")
