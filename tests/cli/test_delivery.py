import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from commands import refusal, run
from support import DATA


def test_the_input_is_never_overwritten(tmp_path):
    file = shutil.copy(DATA / "potomac.csv", tmp_path)
    (tmp_path / "link.html").symlink_to(file)
    assert "it is the input" in refusal("gev", file, "--out", tmp_path / "link.html")
    assert "it is the input" in refusal("gev", file, "--save", file)


def test_a_failed_report_leaves_the_old_one(tmp_path, monkeypatch):
    (page := tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(
        "pathlib.Path.replace", lambda *_: (_ for _ in ()).throw(OSError("disk full"))
    )
    assert "disk full" in refusal("counts", DATA / "saxony.csv", "--out", page)
    assert (page.read_text(), list(tmp_path.iterdir())) == ("old", [page])


def test_a_file_name_in_another_encoding(tmp_path):
    file, saved = (tmp_path / os.fsdecode(b"caf\xe9" + end) for end in (b".csv", b".nc"))
    shutil.copy(DATA / "port_pirie.csv", file)
    fitted = run("gev", file, "--json", "--save", saved, "--out", file.with_suffix(".html"))
    assert run("report", saved, "--json").stdout == fitted.stdout


@pytest.mark.slow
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
        figures["return_levels"]["100"]
        | {"annual_chance": 0.01, "units": "m", "predictive": figures["predictive_levels"]["100"]}
    )
    assert pd.read_csv(draws)["xi"].median() == pytest.approx(
        figures["parameters"]["xi"]["median"], abs=1e-4
    )
