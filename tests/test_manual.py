"""The manual's code runs, in a folder that has only the example data."""

import re
import shlex
import shutil

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from support import DATA, ROOT

import bayesev as bev
from bayesev.cli import main

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]
KNOWN_WARNING = pytest.mark.filterwarnings(
    "ignore:Estimated shape parameter",
    "ignore:.*The values (rise|fall) over time",
    "ignore:There is a trend",
    "ignore:Left out for too little",
    "ignore:At G36",  # a simulated gauge has one great storm
    "ignore:The sites of y are dependent",
    "ignore:The intervals are adjusted",
    "ignore:.*far from the rest",
    "ignore:Some of the higher",
    "ignore:The extremes cluster",
    "ignore:One GEV may be hiding",  # Big Bear's largest storms come in winter
)


@pytest.mark.manual
@KNOWN_WARNING
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(DATA, tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(
        r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall("^bayesev (.*)", code, re.MULTILINE):
            result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            print(result.stdout)
        for name in re.findall(r"[\w/]+\.html", re.sub("#.*", "", code)):
            assert '<div class="answer">' in (tmp_path / name).read_text("utf-8")
    fits = [value for value in names.values() if isinstance(value, xr.DataTree)]
    assert fits or "fit_gev_grid" in page.read_text("utf-8")
    posteriors = [fit["posterior"] for fit in fits if "prior" not in fit.children]
    assert all(np.isfinite(draws).all() for each in posteriors for draws in each.values())
    assert "Do not rely" not in capsys.readouterr().out


def test_the_readme_quotes_what_the_command_prints():
    printed = CliRunner().invoke(main, ["gev", str(DATA / "port_pirie.csv")]).stdout
    for page in (ROOT / "README.md", ROOT / "docs" / "first-lesson.md"):
        assert re.search(r"level (?:of|is) (\S+ \(.*?\) m)", page.read_text("utf-8"))[1] in printed


def test_the_api_page_lists_every_public_name():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    listed = re.findall(r":: bayesev\.(\w+)$", text, re.MULTILINE)
    assert sorted(listed) == sorted(bev.__all__)
