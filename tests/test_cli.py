import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from support import DATA

import bayesev as bev
from bayesev.cli import main


def run(*arguments):
    return CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False
    )


def refusal(*arguments):
    result = run(*arguments)
    assert result.exit_code != 0
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    return result.stderr


def test_port_pirie(tmp_path):
    result = run("gev", DATA / "port_pirie.csv", "--json", "--out", tmp_path / "page.html")
    figures = json.loads(result.stdout)
    expected = {"lower": 4.510, "median": 4.714, "upper": 5.301}
    assert figures["return_levels"]["100"] == pytest.approx(expected, abs=0.03)
    assert (figures["n"], figures["verdict"]) == (65, "far")
    assert "The 100-year level is 4.71" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert run("gev", DATA / "port_pirie.csv", "--json").stdout == result.stdout


def test_mistakes_are_one_line(tmp_path):
    assert "tmax_f, tmin_f" in refusal("gev", DATA / "phoenix_summer.csv")
    assert "does not exist" in refusal("gev", tmp_path / "absent.csv")
    assert "faster than any power" in refusal("gev", DATA / "potomac.csv", "--prior", "jeffreys")
    assert "between 0 and 1" in refusal("gev", DATA / "potomac.csv", "--ci-prob", 95)
    assert "folder" in refusal("gev", DATA / "potomac.csv", "--out", tmp_path / "no" / "page.html")


def test_the_input_is_never_overwritten(tmp_path):
    file = shutil.copy(DATA / "potomac.csv", tmp_path)
    (tmp_path / "link.html").symlink_to(file)
    assert "it is the input" in refusal("gev", file, "--out", tmp_path / "link.html")
    assert "it is the input" in refusal("gev", file, "--save", file)


def test_a_saved_fit_reports_the_same(tmp_path):
    fitted = run("gev", DATA / "potomac.csv", "--json", "--save", tmp_path / "fit.nc")
    assert run("report", tmp_path / "fit.nc", "--json").stdout == fitted.stdout
    assert "as a saved result" in refusal("report", DATA / "potomac.csv")


def test_a_trend(trend, tmp_path):
    trend.to_netcdf(tmp_path / "fit.nc")
    result = run(
        "report", tmp_path / "fit.nc", "--at", "year=1950", "--json", "--out", tmp_path / "a.html"
    )
    figures = json.loads(result.stdout)
    assert figures["at"] == {"year": 1950}
    assert (
        figures["location_slope"]["year"]["lower"] < 0 < figures["location_slope"]["year"]["upper"]
    )
    assert "soi" in refusal("gev", DATA / "port_pirie.csv", "--scale", "soi")


def test_a_daily_series_of_minima(daily, tmp_path):
    (-daily).to_csv(tmp_path / "daily.csv")
    result = run("gev", tmp_path / "daily.csv", "--minima", "--start-month", 7, "--json")
    figures = json.loads(result.stdout)
    assert figures["n"] == 9
    assert figures["return_levels"]["100"]["median"] < figures["return_levels"]["2"]["median"] < 0
    assert "2000 (only 50% covered)" in " ".join(figures["notes"])
    assert "--censor-above" in refusal(
        "gev", tmp_path / "daily.csv", "--minima", "--censor-below", 1
    )


def test_a_failed_report_leaves_the_old_one(tmp_path, monkeypatch):
    (page := tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(
        "pathlib.Path.replace", lambda *_: (_ for _ in ()).throw(OSError("disk full"))
    )
    assert "disk full" in refusal("counts", DATA / "saxony.csv", "--out", page)
    assert (page.read_text(), list(tmp_path.iterdir())) == ("old", [page])


def test_saxony(tmp_path):
    result = run("counts", DATA / "saxony.csv", "--json", "--save", tmp_path / "fit.nc")
    assert json.loads(result.stdout)["parameters"]["beta"]["median"] == pytest.approx(
        0.0784, abs=3e-4
    )
    assert run("report", tmp_path / "fit.nc", "--json").stdout == result.stdout


@pytest.mark.compiled
def test_a_field_for_each_category(tmp_path):
    counts = bev.PottsModel(2, 3).rvs(20, 0.6, [0.5, -0.3, 0.0], size=300, random_seed=1)
    pd.DataFrame(counts, columns=["a", "b", "c"]).to_csv(tmp_path / "counts.csv", index=False)
    result = run(
        "counts",
        tmp_path / "counts.csv",
        "--json",
        "--ci-prob",
        0.999,
        "--out",
        tmp_path / "a.html",
    )
    found = json.loads(result.stdout)["parameters"]
    for name, truth in {"beta": 0.6, "h[a]": 0.5, "h[b]": -0.3}.items():
        assert found[name]["lower"] < truth < found[name]["upper"]


@pytest.mark.parametrize("code", ["-999", "1e20", "9999"])
def test_a_code_stops_the_fit_and_every_remedy_works(code, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        (DATA / "port_pirie.csv").read_text() + f"1988,{code}\n"
    )
    assert all(words in refusal("gev", file) for words in ("in 1988", "--suspects drop"))
    clean = json.loads(run("gev", DATA / "port_pirie.csv", "--json").stdout)["return_levels"]
    for remedy in (f"--missing={code}", "--suspects=drop"):
        assert json.loads(run("gev", file, remedy, "--json").stdout)["return_levels"] == clean
    kept = json.loads(run("gev", file, "--suspects", "keep", "--json").stdout)
    assert (kept["n"], kept["note_details"][0]["fields"]["values"]) == (66, [float(code)])


def test_a_file_name_in_another_encoding(tmp_path):
    file, saved = (tmp_path / os.fsdecode(b"caf\xe9" + end) for end in (b".csv", b".nc"))
    shutil.copy(DATA / "port_pirie.csv", file)
    fitted = run("gev", file, "--json", "--save", saved, "--out", file.with_suffix(".html"))
    assert run("report", saved, "--json").stdout == fitted.stdout


def test_a_full_disk_is_one_line_and_loses_nothing(tmp_path):
    (saved := tmp_path / "fit.nc").write_text("old")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))"
    words = ["gev", DATA / "port_pirie.csv", "--save", saved]
    code = f"{limit}; from bayesev.cli import main; main()"
    run(*words[:2])  # so that the kernels are on the disk by now
    result = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write" in result.stderr
    assert (saved.read_text(), list(tmp_path.iterdir())) == ("old", [saved])


def test_an_output_named_csv_is_one(tmp_path):
    draws, levels = tmp_path / "draws.csv", tmp_path / "levels.CSV"
    result = run("gev", DATA / "port_pirie.csv", "--json", "--save", draws, "--out", levels)
    figures = json.loads(result.stdout)
    assert pd.read_csv(levels, index_col=0).loc[100].to_dict() == pytest.approx(
        figures["return_levels"]["100"] | {"annual_chance": 0.01, "units": "m"}
    )
    assert pd.read_csv(draws)["xi"].median() == pytest.approx(
        figures["parameters"]["xi"]["median"], abs=1e-4
    )


@pytest.mark.parametrize("name", main.commands)
def test_help_gives_every_option_a_job_and_every_job_an_example(name):
    jobs = run(name, "--help").stdout.split("\n\n")
    jobs = [job for job in jobs if "\n  -" in job]
    assert jobs[-1].split()[:3] == ["Other:", "-h,", "--help"]
    assert jobs[-1].count("\n  -") == 1
    assert [job.partition(":")[0] for job in jobs[:-1] if "Example: --" not in job] == []


@pytest.mark.parametrize("more", [[], ["--location", "year"]])
def test_a_text_answer_loads_no_plots_and_no_pymc(more):
    code = (
        "import sys; from bayesev.cli import main; main(standalone_mode=False); print(*sys.modules)"
    )
    words = [sys.executable, "-c", code, "gev", DATA / "port_pirie.csv", *more]
    loaded = set(subprocess.check_output(words, text=True).splitlines()[-1].split())
    assert "bayesev.report.gev" in loaded
    assert not loaded & {"matplotlib", "pymc", "arviz", "bayesev.spin", "scipy.stats"}
