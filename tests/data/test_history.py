import pytest
from support import extremes_of
from usgs_files import GAUGED, USGS, censored_years


def test_each_year_counts_once_and_a_dropped_one_not_at_all(read, tmp_path):
    (periods := tmp_path / "periods.csv").write_text("from,to,level\n1900,1952,5000\n")
    extremes = extremes_of(read(USGS, thresholds=periods))
    assert extremes.values.to_dict() == {1913: 9000} | GAUGED
    assert censored_years(extremes) == {
        5000: 53 - 6 - 2
    }  # 1901 and 1951 say nothing; 1930 was under the level
    assert censored_years(
        extremes_of(read(USGS.replace("\t400\t", "\t6000\t"), thresholds=periods))
    ) == {5000: 44}


@pytest.fixture
def floods(tmp_path):
    (path := tmp_path / "floods.csv").write_text("year,flow\n1880,5000\n")
    return path


def test_historical_floods_need_perception_thresholds(read, floods):
    with pytest.raises(ValueError, match="needs thresholds"):
        extremes_of(read(USGS, historical=floods))


def test_a_historical_flood_outside_every_period_is_refused(read, floods, tmp_path):
    (periods := tmp_path / "periods.csv").write_text("a,b,c\n1900,1950,10\n")
    with pytest.raises(ValueError, match=r"no threshold covers .* 1880"):
        extremes_of(read(USGS, historical=floods, thresholds=periods))


def test_a_historical_flood_under_its_perception_threshold_is_noted(read, floods, tmp_path):
    (periods := tmp_path / "periods.csv").write_text("a,b,c\n1850,1950,6000\n")
    assert (
        "1880 do not pass"
        in extremes_of(read(USGS, historical=floods, thresholds=periods)).notes[-1].text
    )
