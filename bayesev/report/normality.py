"""The part of every report that compares the posterior with its Laplace approximation."""

from typing import Any

import pandas as pd
import xarray as xr

from bayesev import tree as trees
from bayesev.normality.check import CLOSE, ROUGH, NormalityCheck
from bayesev.plots.normality import plot_contours, plot_mahalanobis, plot_qq
from bayesev.report.page import Item, Picture, finite

HEADING = "Is the posterior normal?"
_VERDICTS = {"close": "close to", "rough": "only roughly like", "far": "far from"}


def sentence(check: NormalityCheck) -> str:
    if check.comparison is None:
        return f"The normal (Laplace) approximation was not checked. {check.message}"
    return (
        f"The posterior is {_VERDICTS[check.verdict]} its normal (Laplace) approximation, at a "
        f"distance of {check.tv_distance:.2f}."
    )


def figures(check: NormalityCheck) -> dict[str, Any]:
    distances = {"tv_distance": finite(check.tv_distance), "tv_mcse": finite(check.tv_mcse)}
    return distances | {"verdict": check.verdict, "message": check.message}


def section(
    tree: xr.DataTree, check: NormalityCheck, var_names: list[str] | None = None
) -> list[Item]:
    if check.comparison is None:
        return [check.message]
    single = pd.DataFrame(check.figures(), columns=["Figure", "Value", "Meaning"]).set_index(
        "Figure"
    )
    # With tens of thousands of draws the band would be too thin to see.
    some = tree.isel(draw=slice(1000)) if trees.is_exact(tree) else tree
    hidden = len(check.summary) + len(check.derived) - len(check.table())
    items: list[Item] = [
        f"{sentence(check)} Under {CLOSE} is close, and over {ROUGH} as far. {check.message}",
        check.table(),
        "Shift and spread are in Laplace's standard deviations, ideally 0 and 1. Skew runs from -1 "
        "to 1. Gap is the largest difference between the two distribution functions. Below and "
        "above are the posterior's mass outside Laplace's interval."
        + (f" The table shows the worst rows, and leaves out {hidden:,}." if hidden else ""),
        Picture(
            lambda: plot_qq(some, var_names, max_panels=9),
            "The posterior's quantiles against Laplace's. A normal one would stay in the band.",
        ),
        Picture(
            lambda: plot_contours(tree), "Where the posterior lies, and where Laplace puts it."
        ),
    ]
    if len(check.summary) > 3:
        items.append(Picture(lambda: plot_mahalanobis(tree), "All parameters at once."))
    caution = (
        "The energy test rejects every real posterior, given enough draws, and the evidence ratio "
        "is near 1 even for poor approximations. Neither decides the verdict."
    )
    return [*items, single, caution]
