import pytest

import bayesev as bev


@pytest.fixture(scope="module")
def tenths(port_pirie):
    return port_pirie.rename("level (0.1 m)").to_csv()


def test_tenths_are_converted_to_the_users_units(read, tenths, port_pirie):
    record = read(tenths, units="m")
    assert (record.series.tolist(), record.units) == (pytest.approx(list(port_pirie / 10)), "m")


def test_other_units_relabel_the_values_with_a_note(read, port_pirie):
    other = read(port_pirie.to_csv(), units="mAOD")
    assert other.series.tolist() == port_pirie.tolist()
    assert [note.code for note in other.notes] == ["units_differ"]


def test_another_spelling_of_the_units_needs_no_note(read, port_pirie):
    assert not read(port_pirie.to_csv(), units="metres").notes


def test_tenths_are_not_converted_to_other_units(read, tenths):
    with pytest.raises(bev.InputError, match="would not convert"):
        read(tenths, units="ft")


def test_a_report_does_not_relabel_tenths(read, tenths, tmp_path):
    with pytest.raises(bev.InputError, match=r"are in 0\.1 m"):
        bev.report(bev.fit_gev(read(tenths)), tmp_path / "page.html", units="m")


@pytest.mark.parametrize("units", ["mAOD", "m/s"])
def test_tenths_are_never_relabelled(read, tenths, units):
    with pytest.raises(bev.InputError, match="cannot be converted"):
        read(tenths, units=units)


def test_tenths_are_converted_however_they_are_spelt(read, port_pirie):
    record = read(port_pirie.rename("tx (tenths of degrees C)").to_csv(), units="degC")
    assert record.series.tolist() == pytest.approx(list(port_pirie / 10))


def test_a_header_in_degrees_is_a_temperature(read, port_pirie):
    assert read(port_pirie.rename("tx [degC]").to_csv()).metadata.measure.is_temperature


def test_a_long_remark_in_brackets_is_no_unit(read, port_pirie):
    assert read(port_pirie.rename("level (at the old harbour)").to_csv()).units is None
