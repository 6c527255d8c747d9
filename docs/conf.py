"""Each picture is drawn by the Python above it on its page, which leaves it in `figure`."""

import contextlib
import io
import logging
import re
import shutil
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

from bayesev.core.notes import CODES

project = "bayesev"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "bayesev"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
exclude_patterns = ["_build"]

DOCS = Path(__file__).resolve().parent
STEP = re.compile(r"```python\n(.*?)```|\]\(((?:pictures|docs/images)/[\w-]+\.png)\)", re.DOTALL)


def draw_pictures(app, name, source):
    logging.getLogger().setLevel(logging.WARNING)  # the theme's imports lower it
    steps, names = STEP.findall(source[0]), {}
    while steps and not steps[-1][1]:
        steps.pop()
    (DOCS / "pictures").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        shutil.copytree(DOCS.parent / "examples" / "data", "examples/data")
        for code, picture in steps:
            exec(compile(code, name, "exec"), names)
            if picture:
                names.pop("figure").savefig(DOCS / picture.removeprefix("docs/"), dpi=110)
    plt.close("all")


def list_note_codes(app, name, source):
    rows = [f"| `{code}` | {' | '.join(CODES[code])} |" for code in sorted(CODES)]
    table = "\n".join(["| Code | Severity | Meaning |", "|---|---|---|", *rows])
    source[0] = source[0].replace("<!-- note codes -->", table)


def setup(app):
    app.connect("source-read", list_note_codes)
    plt.switch_backend("agg")
    app.connect("source-read", draw_pictures)


if __name__ == "__main__":  # the README's pictures, which are kept in the repository
    plt.switch_backend("agg")
    draw_pictures(None, "README.md", [(DOCS.parent / "README.md").read_text("utf-8")])
