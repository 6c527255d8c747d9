"""The part of every report that compares the posterior with its Laplace approximation."""

from typing import Any

import pandas as pd
import xarray as xr

from bayesev.diagnostics import check_normality, distrust
from bayesev.digits import counted
from bayesev.normality.check import CLOSE, ROUGH, NormalityCheck, undefined
from bayesev.plots.normality import plot_contours, plot_mahalanobis, qq_panels
from bayesev.plots.selection import worst
from bayesev.report.page import Item, Options, Page, Picture, finite
from bayesev.results import tree as trees
from bayesev.results.notes import Note, warning
from bayesev.results.storage import describe

HEADING = "Is the posterior normal?"
SCALE = f"A distance under {CLOSE} counts as close, and one over {ROUGH} as far."
_VERDICTS = {"close": "close to", "rough": "only roughly like", "far": "far from"}


def run(tree: xr.DataTree, periods: list[float], options: Options) -> NormalityCheck:
    """The check; but a PyMC result without `compute_laplace` still gets the rest of its report."""
    if "laplace" in tree.children or describe(tree).no_laplace:
        return check_normality(tree, periods, options.ci_prob, options.at)
    return distrust(tree) or undefined("compute_laplace was not called on this result")


def warnings(check: NormalityCheck) -> list[Note]:
    if check.verdict != "unreliable":
        return []
    return [warning("unreliable", f"Do not rely on these figures. {check.message}")]


def method(tree: xr.DataTree) -> list[str]:
    sizes = trees.group(tree, "posterior").sizes
    total = sizes["chain"] * sizes["draw"]
    if evidence := describe(tree).evidence:
        lines = [
            "The posterior was integrated numerically, to a relative error of "
            f"{evidence.error:.0e}. The figures come from "
            f"{counted(total, 'independent draw')}."
        ]
    else:
        diverged = f", of which {count:,} diverged" if (count := trees.divergences(tree)) else ""
        lines = [f"There are {total:,} draws in {counted(sizes['chain'], 'chain')}{diverged}."]
    if "laplace" in tree.children:
        center, space = (tree["laplace"].attrs[key] for key in ("center", "space"))
        where = "maximum-likelihood estimate" if center == "mle" else "posterior mode"
        lines.append(
            f"Laplace's approximation is the normal law at the {where}, with the exact curvature "
            f"there, in the {space} parameters. Derived quantities use the delta method."
        )
    return lines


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


def section(tree: xr.DataTree, check: NormalityCheck) -> list[Item]:
    if check.comparison is None:
        return [check.message]
    single = pd.DataFrame(check.figures(), columns=["Figure", "Value", "Meaning"]).set_index(
        "Figure"
    )
    found = check.comparison
    quantities = found.parameters | found.derived
    if found.exact:  # with tens of thousands of draws the band would be too thin to see
        quantities = {name: q._replace(draws=q.draws[:, :1000]) for name, q in quantities.items()}
    hidden = len(check.summary) + len(check.derived) - len(check.table())
    items: list[Item] = [
        f"{sentence(check)} {SCALE} {check.message}",
        check.table(),
        "Shift and spread are in Laplace's standard deviations, ideally 0 and 1. Skew runs from -1 "
        "to 1. Gap is the largest difference between the two distribution functions. Below and "
        "above are the posterior's mass outside Laplace's interval."
        + (f" The table shows the worst rows, and leaves out {hidden:,}." if hidden else ""),
        Picture(
            lambda: qq_panels(found, worst(quantities, 9)),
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


def compose(tree: xr.DataTree, options: Options) -> Page:
    """The report of any PyMC result."""
    check = check_normality(tree, ci_prob=options.ci_prob)
    answer = [sentence(check)] + ([] if check.comparison is None else [check.message])

    def sections() -> dict[str, list[Item]]:
        details = {} if check.comparison is None else {"The evidence": section(tree, check)[1:]}
        return details | {"Method": [[SCALE, *method(tree)]]}

    return Page(
        options.title or HEADING,
        answer,
        [],
        check.table(),
        figures(check),
        sections,
        pd.concat([check.summary, check.derived]),
    )
