"""A page names no option and no internal label."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from commands import run
from support import DATA, gev_sample
from warming import PHOENIX


def words_of(tmp_path, *arguments):
    assert run(*arguments, "--out", tmp_path / "page.html").exit_code == 0
    body = (tmp_path / "page.html").read_text("utf-8").partition("<body>")[2]
    return html.unescape(re.sub("<[^>]*>", " ", body)).replace("\xa0", " ")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ("gev", DATA / "phoenix_summer.csv", "--column", "tmax_f"),
        ("attribute", *PHOENIX, "--event-year", 1990, "--change=-1.5"),
    ],
)
def test_no_option_or_label(tmp_path, arguments):
    text = words_of(tmp_path, *arguments)
    assert not re.search(r"--[a-z]|return_level|_slope|infinite|per cent", text)


def test_the_terminal_keeps_the_advice():
    assert "--location year" in " ".join(run("gev", *PHOENIX[:3]).stdout.split())


@pytest.mark.slow
def test_a_nameless_covariate_takes_its_files_name(tmp_path):
    years = np.arange(1950, 2020)
    np.savetxt(tmp_path / "gmst.dat", np.c_[years, (years - 1950) / 60], "%g")
    pd.Series(gev_sample(70, -0.4, 1) + (years - 1950) / 12, years).to_csv(
        tmp_path / "y.csv", header=False
    )
    asked = "attribute", tmp_path / "y.csv", "--covariates", tmp_path / "gmst.dat"
    text = words_of(tmp_path, *asked, "--event-period", 10, "--change=-0.4")
    assert "gmst = " in text and "column2" not in text and "at least" in text
