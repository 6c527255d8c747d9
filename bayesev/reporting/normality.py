"""The part of every report that compares the posterior with its Laplace approximation."""

from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.analysis.check import check_normality, distrust, has_comparison
from bayesev.core import tree as trees
from bayesev.core.formatting import counted, listing
from bayesev.core.notes import noted
from bayesev.core.storage import describe
from bayesev.normality.comparison import NESTED, NestedComparison, spoken
from bayesev.normality.verdict import CLOSE, ROUGH, NormalityCheck, undefined
from bayesev.reporting.page import Item, Options, Picture, Section, finite

HEADING = "Part 2: would the normal approximation do?"
SCALE = f"A distance under {CLOSE} counts as close, and one over {ROUGH} as far."
_KINDS = {
    "given": "The approximation is the fitted normal distribution, in the sampler's parameters.",
    "draws": "Only the approximation's draws are known: the distance is of a distribution fitted "
    "to them.",
}
_VERDICTS = {"close": "close to", "rough": "only roughly like", "far": "far from"}


def run(tree: xr.DataTree, periods: list[float], options: Options) -> NormalityCheck:
    """Return the normality check, or one that says why the draws or the approximation will not do.

    A result that has no approximation thus still gets the rest of its report.
    """
    if has_comparison(tree):
        return check_normality(tree, periods, options.ci_prob, options.at)
    return distrust(tree) or undefined("compute_laplace was not called on this result")


def method(tree: xr.DataTree) -> list[str]:
    """Return sentences on how the draws and their approximation were made."""
    sizes = trees.group(tree, "posterior").sizes
    total = sizes["chain"] * sizes["draw"]
    if (about := describe(tree)).method == "importance":
        lines = [
            f"The posterior's {total:,} draws come from importance sampling, and are worth about "
            f"{about.effective_draws:,.0f} independent ones."
        ]
    elif about.method == "nuts":
        lines = [
            f"Importance sampling could not be confirmed, so the posterior's {total:,} draws come "
            f"from NUTS. For the slowest parameter they are worth about "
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
            or f"Laplace's approximation is the normal distribution at the {where}, with the exact "
            f"curvature there, in the {space} parameters."
        )
        pushed = trees.PUSHED in tree.children
        lines[-1] += f" Derived quantities use {'its own draws' if pushed else 'the delta method'}."
    if trees.NESTED in tree.children:
        outer = listing(NestedComparison.load(trees.group(tree, trees.NESTED)).outer, 6)
        lines.append(
            f"The nested Laplace approximation holds {outer} fixed, and takes all other variables "
            "as normal at their mode. Laplace's method then gives the distribution of the fixed "
            "ones. INLA, TMB and lme4 make this approximation, and the last two go on to keep only "
            "the mode of that distribution."
        )
    return lines


def sentence(check: NormalityCheck, subject: str = "The posterior") -> str:
    """State the verdict. A hierarchy's leads with the nested approximation, which says more."""
    if check.nested is not None:
        joint = f"It has no single normal ({check.label}) approximation."
        if check.comparison is not None:
            joint = sentence(replace(check, nested=None), "It")
        return f"{sentence(check.nested)} {joint}"
    name = check.label if check.label == NESTED else f"normal ({check.label})"
    if check.comparison is None and check.verdict != "far":
        return f"The {name} approximation was not checked. {check.message}"
    lead = f"{subject} is {_VERDICTS[check.verdict]} its {name} approximation"
    if check.comparison is None:
        return f"{lead}. {check.message}"
    return f"{lead}, at a distance of {check.tv_distance:.2f}."


def figures(check: NormalityCheck) -> dict[str, Any]:
    """Return what the check adds to the JSON."""
    distances = {"tv_distance": finite(check.tv_distance), "tv_mcse": finite(check.tv_mcse)}
    nested = {} if check.nested is None else {"nested": figures(check.nested)}
    return distances | {"verdict": check.verdict, "message": check.message} | nested


def section(tree: xr.DataTree, check: NormalityCheck, *answer: str) -> Section:
    """Return the verdict and its evidence, for a page whose main subject is something else."""

    def items() -> list[Item]:
        if check.comparison is None and check.nested is None:
            return [check.message] if describe(tree).family or has_comparison(tree) else []
        verdict = f"{sentence(check)} {SCALE} {spoken(check.message)}"
        if check.nested is None:
            return [verdict, *_evidence(tree, check)]
        return [verdict, _safe_table(check), *_evidence(check.nested.idata, check.nested)]

    doubt = noted("unreliable", f"Do not rely on these figures. {check.message}")
    notes = [doubt] if check.verdict == "unreliable" else []
    return Section(HEADING, items, answer, notes, figures(check))


def _safe_table(check: NormalityCheck) -> pd.DataFrame:
    """Tabulate which variables are safe to read from each approximation."""
    table = check.safe.replace({True: "yes", False: "no"})
    return table.add_prefix("Safe to read from ").rename_axis("Variable")


def _evidence(tree: Any, check: NormalityCheck) -> list[Item]:
    """Return the tables and pictures behind a verdict."""
    assert check.comparison is not None
    single = pd.DataFrame(
        check.figures(pareto_k=not describe(tree).family), columns=["Figure", "Value", "Meaning"]
    ).set_index("Figure")
    compared = check.comparison
    quantities = compared.variables | compared.derived
    if describe(tree).exact:  # with tens of thousands of draws the band would be too thin to see
        quantities = {name: q._replace(draws=q.draws[:, :1000]) for name, q in quantities.items()}
    hidden = len(check.summary) + len(check.derived) - len(check.table())
    items: list[Item] = [
        check.table().rename(index=spoken),
        "Shift and spread are in the approximation's standard deviations, ideally 0 and 1. Skew "
        "runs from -1 to 1. Gap is the largest difference between the two distribution functions. "
        "Below and above are the posterior's mass outside the approximation's interval."
        + (f" The table shows the worst rows, and leaves out {hidden:,}." if hidden else ""),
        Picture(
            lambda: plots.normality.qq_panels(
                compared, list(plots.style.worst(quantities, 9)), {check.label: quantities}
            ),
            "The posterior's quantiles against the approximation's. A good one stays in the band.",
        ),
        Picture(
            lambda: plots.normality.plot_contours(tree),
            "Where the posterior lies, and where the approximation puts it.",
        ),
    ]
    if isinstance(compared, NestedComparison):
        caption = "All the inner parameters at once, given the outer ones."
        return [*items, Picture(lambda: plots.normality.plot_mahalanobis(tree), caption), single]
    if compared.squared_distances[1] > 3:
        items.append(
            Picture(lambda: plots.normality.plot_mahalanobis(tree), "All parameters at once.")
        )
    caution = (
        "The energy test asks whether the draws could be normal, and with enough of them says no "
        "for every real posterior. It does not decide the verdict."
    )
    return [*items, single, caution]


def compose(tree: xr.DataTree, options: Options) -> list[Section]:
    """Return the sections of a report on any PyMC result."""
    # An approximation's own draws cannot be checked as a posterior, and `distrust` says so.
    check = distrust(tree) if trees.approximation_in(tree) else None
    check = check or check_normality(tree, ci_prob=options.ci_prob)
    shown = check if check.comparison is not None else check.nested or check
    answer = [sentence(check)] + ([] if shown.comparison is None else [check.message])
    if describe(tree).method in ("importance", "nuts"):
        answer.append("Whatever the verdict, the draws in this result are of the posterior itself.")

    sections = []
    if (nested := check.nested) is not None:
        sections = [
            Section("Which variables are safe to read", [_safe_table(check)]),
            Section(
                "The nested Laplace approximation",
                lambda: [nested.message, *_evidence(nested.idata, nested)],
            ),
        ]
    if check.comparison is not None:
        heading = "The evidence" if nested is None else f"The {check.label} approximation"
        sections.append(Section(heading, lambda: _evidence(tree, check)))
    first, *others = [
        *sections,
        Section("Method", [[SCALE, *(method(tree) if "posterior" in tree.children else ())]]),
    ]
    lead = replace(
        first,
        title="Is the posterior normal?",
        answer=answer,
        figures=figures(check),
        table=shown.table(),
        numbers=pd.concat([shown.summary, shown.derived]),
    )
    return [lead, *others]


def compose_several(fits: dict[str, xr.DataTree], options: Options) -> list[Section]:
    """Return sections that set approximations of one posterior side by side."""
    checks = {label: check_normality(tree, ci_prob=options.ci_prob) for label, tree in fits.items()}
    # A funnel has no joint approximation, and its label is already that of its nested one.
    checks = {k: c.nested if c.nested and not c.comparison else c for k, c in checks.items()}
    measured = {label: check.idata for label, check in checks.items() if check.comparison}
    numbers = pd.DataFrame({label: figures(check) for label, check in checks.items()}).T
    table = pd.DataFrame.from_dict({k: _row(check) for k, check in checks.items()}, "index")
    answer = ["None of these approximations could be given a distance."]
    if measured:
        best = min(measured, key=lambda label: checks[label].tv_distance)
        answer = [f"The nearest is {best}. {sentence(checks[best])}"]

    pictures: list[Item] = [
        Picture(
            lambda: plots.normality.plot_qq(measured, max_panels=9),
            "The posterior against each of them.",
        ),
        Picture(
            lambda: plots.normality.plot_contours(measured),
            "Where each of them puts the posterior.",
        ),
    ]
    return [
        Section(
            "Side by side",
            [table, SCALE, *(pictures if measured else [])],
            answer,
            figures=numbers.to_dict("index"),
            title="Which approximation is nearest?",
            table=table,
            numbers=numbers,
        ),
        *(
            Section(f"In detail: {label}", [each.message, each.comparison and each.table()])
            for label, each in checks.items()
        ),
    ]


def _row(check: NormalityCheck) -> dict[str, str]:
    """Return one approximation's row of the side-by-side table."""
    distance = "" if check.comparison is None else f"{check.tv_distance:.2f}"
    bound = f"at least {check.tv_lower_bound:.2f}" if check.tv_lower_bound > 0 else ""
    worst_row = "" if check.comparison is None else check.summary["cdf_gap"].idxmax()
    return {"Verdict": check.verdict, "Distance": distance or bound, "Worst variable": worst_row}
