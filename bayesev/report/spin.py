"""The report of a Curie-Weiss or Potts fit."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.normality.marginals import highest_density
from bayesev.report import counts, normality
from bayesev.report.page import Item, Options, Page, Picture
from bayesev.results import tree as trees
from bayesev.results.storage import describe
from bayesev.spin import summary as summaries
from bayesev.spin.frequencies import of_fit
from bayesev.spin.result import colour_names, from_tree, shown_colours
from bayesev.utils.formatting import chance, counted, estimate, interval, number


def compose(tree: xr.DataTree, options: Options) -> Page:
    """Make the page of a spin model."""
    model, groups, beta, h = from_tree(tree)
    about = describe(tree)
    assert about.spin is not None and about.prior is not None
    spin = about.spin
    prior_name = about.prior.name
    check = normality.run(tree, [], options)
    names, draws = trees.columns(trees.group(tree, "posterior"))
    summary = {}
    for i, name in enumerate(names):
        lower, upper = highest_density(draws[..., i], options.ci_prob)
        summary[name] = {"lower": lower, "median": float(np.median(draws[..., i])), "upper": upper}
    rows = {
        name: [
            number(row["median"], row["upper"] - row["lower"]),
            interval(row["lower"], row["upper"]),
        ]
        for name, row in summary.items()
    }
    table = pd.DataFrame.from_dict(
        rows, "index", columns=["Median", f"{options.share} highest-density interval"]
    )

    title = "Curie-Weiss" if model.field_colour else "Potts"
    baseline = "binomial" if model.q == 2 else "multinomial"
    total = int(groups.weights.sum())
    sizes = sorted({f"{groups.sizes.min():,}": 0, f"{groups.sizes.max():,}": 0}, key=len)
    known = [f" with {name} = {value:g}" for name, value in spin.known.items()]
    estimates = [
        f"{name} is {estimate(*summary[name].values())}"
        for name in ("beta", "h")
        if name in summary
    ]
    usual, colours = summaries.of_fit(tree, options.ci_prob), colour_names(tree)
    lead, usual_table = counts.leading(usual, colours[model.field_colour], options.share)
    answer = [
        *lead,
        f"{', and '.join(estimates) or 'The fields are in the table'}. "
        f"Estimates are posterior medians with {options.share} intervals, which for the "
        f"parameters are highest-density ones, from "
        f"{counted(total, 'group')} of {' to '.join(sizes)}, under the {title} "
        f"model of order {model.p}{''.join(known)}.",
    ]
    if "beta" in summary and not (model.field_colour and model.p % 2):
        answer.append(
            f"The chance that beta is positive, so that units agree more than under the "
            f"{baseline}, is {chance(np.mean(beta > 0))}."
        )
    if groups.window:
        # A negative end counts back from the size of the group.
        first, last = (f"n - {-end}" if end < 0 else str(end) for end in groups.window)
        answer[1] += f" Only counts from {first} to {last} could be seen."
    by_colour = {colour: of_fit(tree, colour) for colour in shown_colours(model, groups)}
    fit_sentence, fit_warnings, predictive = counts.check(by_colour, colours)
    baselines = counts.comparison(tree, title)
    answer += [
        f"{fit_sentence} {counts.verdict_of(baselines)}",
        *spin.transition.splitlines(),
        normality.sentence(check),
    ]
    if check.verdict in ("rough", "far") and spin.reason:
        answer[-1] += f" {spin.reason}"
    notes = [*normality.warnings(check), *about.notes, *fit_warnings]

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.spin import draw_frequencies, plot_phase_diagram

        caption = f"The counts, against the fit and the {baseline}."
        parts: dict[str, list[Item]] = {
            "Posterior": [usual_table, table, _meaning(tree, h.ndim > 1)],
            "Does the model fit?": [
                Picture(lambda: draw_frequencies(by_colour, colours), caption),
                counts.shown(baselines),
            ],
        }
        if model.q == 2 and groups.sizes.max() < 25:
            frequencies = by_colour[model.field_colour]
            shown = frequencies.table.map("{:,.1f}".format)
            shown["observed"] = frequencies.table["observed"].map("{:,.0f}".format)
            parts["Does the model fit?"].append(
                shown.set_axis(frequencies.names).rename_axis("count")
            )
        if h.ndim == 1:
            caption = "The transitions of very large groups. A small group smooths them out."
            parts["Phase transitions"] = [
                spin.transition,
                Picture(lambda: plot_phase_diagram(tree), caption),
            ]
        prior = {"flat": "The prior is flat.", "own": "The prior is the user's own."}.get(
            prior_name, prior_name
        )
        method = [
            *about.source,
            "The groups are taken as independent.",
            prior,
            *normality.method(tree),
        ]
        return parts | {"Method": [method], normality.HEADING: normality.section(tree, check)}

    figures = {
        "groups": total,
        "ci_prob": options.ci_prob,
        "parameters": summary,
        **counts.figures(usual),
        **predictive,
        "aic": baselines["aic"].to_dict(),
        **normality.figures(check),
    }
    return Page(
        title=options.title or f"A {title} model of the counts",
        answer=answer,
        notes=notes,
        table=table,
        figures=figures,
        sections=sections,
        numbers=pd.concat([pd.DataFrame(summary).T, usual]),
    )


def _meaning(tree: xr.DataTree, each: bool) -> str:
    """Say in words what beta and h mean. `each` says that every colour has a field."""
    names = colour_names(tree)
    if each:
        return (
            f"beta is the units' pull on each other. Each h favours its category over {names[-1]}."
        )
    favoured = names[describe(tree).family == "curie_weiss"]
    return f"beta is the units' pull on each other, and h the outside pull towards {favoured}."
