import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import bayesev as bev
from bayesev.cli import main


def test_the_command_on_daily_model_output(tmp_path, monkeypatch):
    times = xr.date_range("2100-07-01", "2121", freq="D", calendar="360_day", inclusive="left")
    values = np.random.default_rng(1).normal(size=(len(times), 3))
    values[:, 1], values[200:400, 2] = np.nan, 1e20
    data = xr.Dataset(
        {"tas": (("time", "x"), values, {"units": "K"}), "pr": (("time", "x"), values)},
        {"time": times},
    )
    data.to_netcdf(tmp_path / "in.nc", encoding={"tas": {"_FillValue": -9999.0}})
    arguments = ["grid", str(tmp_path / "in.nc"), str(tmp_path / "out.nc")]
    assert "tas, pr" in CliRunner().invoke(main, arguments).stderr
    assert CliRunner().invoke(main, [*arguments, "--variable", "tas"]).exit_code == 0
    result = xr.load_dataset(tmp_path / "out.nc")
    assert list(result["n"]) == [20, 0, 19]
    maxima = values[180:, 0].reshape(20, 360).max(axis=1)
    assert result["xi_mle"][0].item() == pytest.approx(bev.gev_mle(maxima).xi)
    np.testing.assert_array_equal(bev.block_maxima(data["tas"][:, :2])[1:, 0], maxima)

    def interrupted(self, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(xr.Dataset, "to_netcdf", interrupted)
    assert CliRunner().invoke(main, [*arguments, "--variable", "pr"]).exit_code != 0
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "out.nc"), result)
    assert len(list(tmp_path.iterdir())) == 2
