import json

from commands import refusal, run
from support import DATA


def test_a_saved_fit_reports_the_same(tmp_path):
    fitted = run("gev", DATA / "potomac.csv", "--json", "--save", tmp_path / "fit.nc")
    assert run("report", tmp_path / "fit.nc", "--json").stdout == fitted.stdout


def test_a_file_that_is_no_saved_fit_is_refused():
    assert "as a saved result" in refusal("report", DATA / "potomac.csv")


def test_a_saved_trend_is_reported_at_the_year_asked_for(trend, tmp_path):
    trend.to_netcdf(tmp_path / "fit.nc")
    result = run(
        "report", tmp_path / "fit.nc", "--at", "year=1950", "--json", "--out", tmp_path / "a.html"
    )
    figures = json.loads(result.stdout)
    assert figures["at"] == {"year": 1950}
    assert (
        figures["location_slope"]["year"]["lower"] < 0 < figures["location_slope"]["year"]["upper"]
    )
