"""The page of a user's own spin model, such as a regression in PyMC or Bambi."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.modeling.spin_predictive import counts_and_replicas, spin_regression
from bayesev.report import counts, normality
from bayesev.report.page import Item, Options, Page, Picture, triple
from bayesev.results import tree as trees
from bayesev.spin.frequencies import of_each_colour
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.formatting import chance, counted, estimate

_MOST_ELEMENTS = 20  # of one variable; more are effects or fitted values
_NO_RIVALS = (
    "It is not compared with the beta-binomial here, since it is truncated, or has too many "
    "effects for Akaike's criterion: use leave-one-out."
)


def compose_regression(
    tree: xr.DataTree, model: Any, var_name: str | None, options: Options
) -> Page:
    fitted, check = (
        spin_regression(tree, model, var_name),
        normality.run(tree, [], replace(options, at=None)),
    )
    title = "Curie-Weiss" if fitted.model.field_colour else "Potts"
    names = fitted.names if title == "Potts" else ["failures", "successes"]
    usual, rivals = fitted.summary(options.ci_prob), fitted.comparison(title)
    lead, usual_table = counts.leading(usual, names[1], options.share)
    by_colour = of_each_colour(*counts_and_replicas(tree, model, var_name))
    fit_sentence, fit_warnings, predictive = counts.check(by_colour, names)
    baselines = None if rivals is None else counts.with_aic(rivals)
    answer = [
        *lead,
        f"These are posterior medians and {options.share} intervals over "
        f"{counted(len(fitted.counts), 'group')}, each at its own covariates, under the {title} "
        f"model of order {fitted.model.p}.",
        f"{fit_sentence} {_NO_RIVALS if baselines is None else counts.verdict_of(baselines)}",
    ]
    posterior = trees.group(tree, "posterior")
    small = [k for k, each in posterior.items() if each[0, 0].size <= _MOST_ELEMENTS]
    labels, draws = trees.columns(posterior[small])
    ends = dict(zip(labels, quantiles(draws, tails(options.ci_prob), (0, 1)).T))
    columns = {
        f"Median ({options.share} interval)": [estimate(*each) for each in ends.values()],
        "Chance that it is positive": list(map(chance, np.mean(draws > 0, axis=(0, 1)))),
    }
    table = pd.DataFrame(columns, labels)

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.spin import draw_frequencies

        caption = "The counts, against the fit and against one distribution with no covariates."
        checks: list[Item] = [Picture(lambda: draw_frequencies(by_colour, names, True), caption)]
        if baselines is not None:
            checks += ["Each of these has the same covariates.", counts.shown(baselines)]
        return {
            "Posterior": [usual_table, table],
            "Does the model fit?": checks,
            "Method": [["The groups are taken as independent.", *normality.method(tree)]],
        } | normality.last_part(tree, check)

    figures = {
        "groups": len(fitted.counts),
        "ci_prob": options.ci_prob,
        "parameters": {name: triple(each) for name, each in ends.items()},
        **counts.figures(usual),
        **predictive,
        "aic": None if baselines is None else baselines["aic"].to_dict(),
        **normality.figures(check),
    }
    notes = [*normality.warnings(check), *fit_warnings]
    numbers = pd.concat([pd.DataFrame(figures["parameters"]).T, usual])
    heading = options.title or f"A {title} model of the counts"
    return Page(heading, answer, notes, table, figures, sections, numbers)
