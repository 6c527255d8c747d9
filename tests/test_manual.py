"""The manual's code runs, in a folder that has only the example data."""

import re
import shlex
import shutil

import pytest
from click.testing import CliRunner
from support import DATA, ROOT

import bayesev as bev
from bayesev.cli import main

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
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
    assert names["bev"] is bev


def test_the_api_page_lists_every_public_name():
    listed = re.findall(
        r":: bayesev\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE
    )
    assert sorted(listed) == bev.__all__
