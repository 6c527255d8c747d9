"""The part of every report that compares the posterior with its Laplace approximation."""

from typing import Any

import pandas as pd
import xarray as xr

from bayesev.diagnostics import check_normality, distrust
from bayesev.digits import counted
from bayesev.normality.check import undefined
from bayesev.normality.result import CLOSE, ROUGH, NormalityCheck
from bayesev.report.page import Item, Options, Page, Picture, finite
from bayesev.results import tree as trees
from bayesev.results.notes import Note, warning
from bayesev.results.storage import describe

HEADING = "Part 2: would the normal approximation do?"
SCALE = f"A distance under {CLOSE} counts as close, and one over {ROUGH} as far."
_KINDS = {
    "given": "The approximation is the normal law that was fitted, in the sampler's parameters.",
    "draws": "Only the approximation's draws are known: the distance is of a law fitted to them.",
}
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
    if (about := describe(tree)).method == "importance":
        lines = [
            f"The posterior's {total:,} draws come from importance sampling, and are worth about "
            f"{about.effective_draws:,.0f} independent ones."
        ]
    elif evidence := about.evidence:
        lines = [
            "The posterior was integrated numerically, to a relative error of "
            f"{evidence.error:.0e}. The figures come from "
            f"{counted(total, 'independent draw')}."
        ]
    elif about.exact:
        lines = [f"The figures come from {counted(total, 'independent draw')}."]
    else:
        diverged = f", of which {count:,} diverged" if (count := trees.divergences(tree)) else ""
        lines = [f"There are {total:,} draws in {counted(sizes['chain'], 'chain')}{diverged}."]
    if "laplace" in tree.children:
        center, space = (tree["laplace"].attrs[key] for key in ("center", "space"))
        where = "maximum-likelihood estimate" if center == "mle" else "posterior mode"
        lines.append(
            _KINDS.get(center)
            or f"Laplace's approximation is the normal law at the {where}, with the exact "
            f"curvature there, in the {space} parameters."
        )
        pushed = trees.PUSHED in tree.children
        lines[-1] += f" Derived quantities use {'its own draws' if pushed else 'the delta method'}."
    return lines


def sentence(check: NormalityCheck) -> str:
    if check.comparison is None and check.verdict != "far":
        return f"The normal ({check.label}) approximation was not checked. {check.message}"
    lead = f"The posterior is {_VERDICTS[check.verdict]} its normal ({check.label}) approximation"
    if check.comparison is None:
        return f"{lead}. {check.message}"
    return f"{lead}, at a distance of {check.tv_distance:.2f}."


def figures(check: NormalityCheck) -> dict[str, Any]:
    distances = {"tv_distance": finite(check.tv_distance), "tv_mcse": finite(check.tv_mcse)}
    return distances | {"verdict": check.verdict, "message": check.message}


def section(tree: xr.DataTree, check: NormalityCheck) -> list[Item]:
    from bayesev.plots.normality import plot_contours, plot_mahalanobis, qq_panels
    from bayesev.plots.selection import worst

    if check.comparison is None:
        return [check.message]
    single = pd.DataFrame(
        check.figures(mend=not describe(tree).family), columns=["Figure", "Value", "Meaning"]
    ).set_index("Figure")
    found = check.comparison
    quantities = found.variables | found.derived
    if describe(tree).exact:  # with tens of thousands of draws the band would be too thin to see
        quantities = {name: q._replace(draws=q.draws[:, :1000]) for name, q in quantities.items()}
    hidden = len(check.summary) + len(check.derived) - len(check.table())
    items: list[Item] = [
        f"{sentence(check)} {SCALE} {check.message}",
        check.table(),
        "Shift and spread are in the approximation's standard deviations, ideally 0 and 1. Skew "
        "runs from -1 to 1. Gap is the largest difference between the two distribution functions. "
        "Below and above are the posterior's mass outside the approximation's interval."
        + (f" The table shows the worst rows, and leaves out {hidden:,}." if hidden else ""),
        Picture(
            lambda: qq_panels(found, list(worst(quantities, 9)), {check.label: quantities}),
            "The posterior's quantiles against the approximation's. A good one stays in the band.",
        ),
        Picture(
            lambda: plot_contours(tree),
            "Where the posterior lies, and where the approximation puts it.",
        ),
    ]
    if len(found.names) > 3:
        items.append(Picture(lambda: plot_mahalanobis(tree), "All parameters at once."))
    caution = (
        "The energy test asks whether the draws could be normal, and with enough of them says no "
        "for every real posterior. It does not decide the verdict."
    )
    return [*items, single, caution]


def compose(tree: xr.DataTree, options: Options) -> Page:
    """The report of any PyMC result."""
    check = distrust(tree) if trees.approximation_in(tree) else None
    check = check or check_normality(tree, ci_prob=options.ci_prob)
    answer = [sentence(check)] + ([] if check.comparison is None else [check.message])
    if describe(tree).method == "importance":
        lead = "This result holds draws of the posterior itself, so use them."
        answer[:1] = [lead, f"As for the approximation: {answer[0][0].lower()}{answer[0][1:]}"]

    def sections() -> dict[str, list[Item]]:
        details = {} if check.comparison is None else {"The evidence": section(tree, check)[1:]}
        return details | {
            "Method": [[SCALE, *(method(tree) if "posterior" in tree.children else ())]]
        }

    return Page(
        options.title or "Is the posterior normal?",
        answer,
        [],
        check.table(),
        figures(check),
        sections,
        pd.concat([check.summary, check.derived]),
    )


def compose_several(given: dict[str, xr.DataTree], options: Options) -> Page:
    """Approximations of one posterior, side by side."""
    checks = {
        label: check_normality(tree, ci_prob=options.ci_prob) for label, tree in given.items()
    }
    measured = {label: given[label] for label, check in checks.items() if check.comparison}
    numbers = pd.DataFrame({label: figures(check) for label, check in checks.items()}).T
    table = pd.DataFrame.from_dict({k: _row(check) for k, check in checks.items()}, "index")
    answer = ["None of these approximations could be given a distance."]
    if measured:
        best = min(measured, key=lambda label: checks[label].tv_distance)
        answer = [f"The nearest is {best}. {sentence(checks[best])}"]

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.normality import plot_contours, plot_qq

        pictures: list[Item] = [
            Picture(lambda: plot_qq(measured, max_panels=9), "The posterior against each of them."),
            Picture(lambda: plot_contours(measured), "Where each of them puts the posterior."),
        ]
        each: dict[str, list[Item]] = {
            f"In detail: {label}": [check.message, *([check.table()] if check.comparison else [])]
            for label, check in checks.items()
        }
        return {"Side by side": [table, SCALE, *(pictures if measured else [])]} | each

    title = options.title or "Which approximation is nearest?"
    return Page(title, answer, [], table, numbers.to_dict("index"), sections, numbers)


def _row(check: NormalityCheck) -> dict[str, str]:
    distance = "" if check.comparison is None else f"{check.tv_distance:.2f}"
    bound = f"at least {check.tv_lower_bound:.2f}" if check.tv_lower_bound > 0 else ""
    worst_row = "" if check.comparison is None else check.summary["cdf_gap"].idxmax()
    return {"Verdict": check.verdict, "Distance": distance or bound, "Worst variable": worst_row}
