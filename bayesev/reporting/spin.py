"""The report of a Curie-Weiss or Potts fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev import plots
from bayesev.core import tree as trees
from bayesev.core.arrays import quantiles, tails
from bayesev.core.formatting import chance, counted, estimate, interval, listing, number
from bayesev.core.notes import Note, noted
from bayesev.core.storage import describe
from bayesev.modeling.spin_predictive import counts_and_replicas, spin_regression
from bayesev.normality.marginals import highest_density
from bayesev.reporting import normality
from bayesev.reporting.page import Options, Picture, Section, finite, triple
from bayesev.spin import frequencies
from bayesev.spin import summary as summaries
from bayesev.spin.frequencies import of_each_colour, of_fit, rivals
from bayesev.spin.likelihood import Likelihood
from bayesev.spin.result import colour_names, from_tree, shown_colours


def compose(tree: xr.DataTree, options: Options) -> list[Section]:
    """Return the sections of a report on a spin model."""
    model, groups, beta, h = from_tree(tree)
    about = describe(tree)
    assert about.spin is not None and about.prior is not None
    spin = about.spin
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
    usual = summaries.of_fit(tree, options.ci_prob)
    colours = colour_names(tree)
    lead, usual_table = leading(usual, colours[model.field_colour], options.share)
    if total == 1:  # one realisation has no groups to vary between
        single = _one_realisation(tree, comparison(tree, title), options)
        lead = list(single.answer)
    answer = [
        *lead,
        f"{', and '.join(estimates) or 'The fields are in the table'}. "
        f"Estimates are posterior medians with {options.share} intervals, which for the "
        f"parameters are highest-density ones, from "
        f"{counted(total, 'group')} of {' to '.join(sizes)}, under the {title} "
        f"model of order {model.p}{''.join(known)}.",
    ]
    if "beta" in summary and total > 1 and not (model.field_colour and model.p % 2):
        answer.append(
            f"The chance that beta is positive, so that units agree more than under the "
            f"{baseline}, is {chance(np.mean(beta > 0))}."
        )
    if groups.window:
        # A negative end counts back from the size of the group.
        first, last = (f"n - {-end}" if end < 0 else str(end) for end in groups.window)
        answer[1] += f" Only counts from {first} to {last} could be seen."
    by_colour = {colour: of_fit(tree, colour) for colour in shown_colours(model, groups)}
    counts = None
    if model.q == 2 and groups.sizes.max() < 25:
        frequencies = by_colour[model.field_colour]
        counts = frequencies.table.map("{:,.1f}".format).set_axis(frequencies.names)
        counts["observed"] = frequencies.table["observed"].map("{:,.0f}".format).to_numpy()
    diagram = Picture(
        lambda: plots.spin.plot_phase_diagram(tree),
        "The transitions of very large groups. A small group smooths them out.",
    )
    priors = {"flat": "The prior is flat.", "own": "The prior is the user's own."}
    prior = priors.get(about.prior.name, about.prior.name)
    reason = spin.reason if check.verdict in ("rough", "far") else ""
    return [
        Section(
            "Posterior",
            [usual_table, table, _meaning(tree, h.ndim > 1)],
            answer,
            about.notes,
            _figures(total, summary, usual, options),
            title=f"A {title} model of the counts",
            table=table,
            numbers=pd.concat([pd.DataFrame(summary).T, usual]),
        ),
        replace(single, answer=())
        if total == 1
        else _fit_section(by_colour, colours, comparison(tree, title), counts),
        Section(
            "Phase transitions",
            [spin.transition, diagram] if h.ndim == 1 else [],
            spin.transition.splitlines(),
        ),
        Section("Method", [[*about.source, _INDEPENDENT, prior, *normality.method(tree)]]),
        normality.section(
            tree,
            check,
            f"{normality.sentence(check)} {reason}".strip() * (check.verdict != "close"),
        ),
    ]


def _one_realisation(tree: xr.DataTree, aic: pd.DataFrame, options: Options) -> Section:
    """Return what the theory of large systems says of one realisation."""
    model, groups, beta, h = from_tree(tree)
    spin = describe(tree).spin
    n = int(groups.sizes[0])
    observed = np.ravel(model.magnetization_of_shares(groups.counts[0] / n))
    figures: dict[str, Any] = {"magnetization": observed.tolist(), "aic": aic["aic"].to_dict()}
    answer = [f"The magnetization is {listing(f'{each:.4g}' for each in observed)}."]
    if spin is None or h.ndim > 1 or not spin.known or spin.truncated:
        return Section("", answer=answer, figures=figures)
    point = float(np.median(beta)), float(np.median(h))
    phases = model.phases(*point)
    centres = listing(
        f"{each:.4g}" for each in phases.maximizers.reshape(len(phases.weights), -1)[:, 0]
    )
    exact = tuple(
        model.confidence_interval(
            groups.counts[0], spin.known.get("beta"), spin.known.get("h"), options.ci_prob
        )
    )
    (free,) = {"beta", "h"} - set(spin.known)
    answer += [
        f"The exact {options.share} confidence interval for {free} is {interval(*exact)}.",
        f"The best estimate is a {phases.kind} point, with {counted(len(phases.weights), 'phase')} "
        f"at {centres}. There the magnetization tends to {_LIMITS[phases.kind]}.",
    ]
    figures |= {"phase": phases.kind, "confidence_interval": list(map(finite, exact))}
    caption = "The magnetization's exact distribution at the best estimate, against its limit."
    picture = Picture(lambda: plots.spin.plot_limit(model, n, *point), caption)
    return Section("The limit law", [picture], answer, figures=figures)


def _fit_section(
    by_colour: dict[int, frequencies.Frequencies],
    names: list[str],
    baselines: pd.DataFrame | None,
    counts: pd.DataFrame | None = None,
    is_regression: bool = False,
) -> Section:
    """Return the check of the fit against the counts, and against the usual distributions."""
    sentence, notes, figures = check_of_fit(by_colour, names)
    plain = "binomial" if len(names) == 2 else "multinomial"
    picture = Picture(
        lambda: plots.spin.draw_frequencies(by_colour, names, is_regression),
        f"The counts, against the fit and the {plain}{' with no covariates' * is_regression}.",
    )
    if baselines is None:
        answer = f"{sentence} {_NO_RIVALS}"
        return Section("Does the model fit?", [picture], [answer], notes, figures | {"aic": None})
    return Section(
        "Does the model fit?",
        [
            picture,
            "Each of these has the same covariates." if is_regression else None,
            baseline_table(baselines),
            None if counts is None else counts.rename_axis("count"),
        ],
        [f"{sentence} {verdict_of(baselines)}"],
        notes,
        figures | {"aic": baselines["aic"].to_dict()},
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


_LIMITS = {
    "regular": "a normal distribution, at the rate of the root of n",
    "special": "a distribution with lighter tails than the normal's, at a slower rate",
    "symmetric": "a mixture of normal distributions, one for each phase",
    "first-order": "a mixture of normal distributions, one for each phase",
}
_FAILS = 0.01
_DOUBTFUL = 0.1


def leading(table: pd.DataFrame, favoured: str, share: str) -> tuple[list[str], pd.DataFrame]:
    """Return `count_summary`'s table as sentences, and rounded for reading."""
    cells = {name: estimate(*row[["lower", "median", "upper"]]) for name, row in table.iterrows()}
    baseline = "binomial" if "share" in cells else "multinomial"
    shares = {name: cell for name, cell in cells.items() if name.startswith("share")}
    shares = {favoured if name == "share" else name[6:-1]: cell for name, cell in shares.items()}
    each = listing((f"{cell} for {name}" for name, cell in shares.items()), 6)
    sentences = [
        f"The expected share is {each}. Two units of one group have a correlation of "
        f"{cells['correlation']}, and the counts vary {cells['dispersion']} times as much as "
        f"{baseline} ones."
    ]
    labels = [f"Expected share of {name}" for name in shares]
    labels += ["Correlation between two units", f"Dispersion, over the {baseline}'s"]
    return sentences, pd.DataFrame({f"Median ({share} interval)": list(cells.values())}, labels)


def check_of_fit(
    by_colour: Mapping[int, frequencies.Frequencies], names: list[str]
) -> tuple[str, list[Note], dict[str, Any]]:
    """Return the posterior predictive check as a sentence, any warning, and its figures."""
    if next(iter(by_colour.values())).table["observed"].sum() < 10:
        return "There are too few groups to tell whether the model fits.", [], {}
    p, misses = frequencies.misfit(dict(by_colour))
    verdict = "does not fit" if p < _FAILS else "may not fit" if p < _DOUBTFUL else "fits"
    chance = "under 0.001" if p < 0.001 else f"{p:.2g}"
    named = [
        f"{miss.observed:,.0f} groups have a count of {miss.bin} for "
        f"{names[miss.colour]!r}, against {miss.fitted:,.1f} fitted"
        for miss in misses
    ]
    text = (
        f"The model {verdict} these counts: the chance that its own data would miss as much is "
        f"{chance}. At worst, {'; '.join(named)}."
    )
    doubt = "The model does not fit these counts, so its intervals are too sure."
    notes = [noted("does_not_fit", doubt, chance=p)] if p < _FAILS else []
    return text, notes, {"predictive_p": p}


def comparison(tree: xr.DataTree, name: str) -> pd.DataFrame:
    """Return the best log-likelihood and the AIC of the model, and of each baseline."""
    model, groups, beta, h = from_tree(tree)
    point = np.median(beta), np.median(h, axis=0)
    if h.ndim > 1:
        best = float(groups.weights @ model.logpmf(groups.counts, *point))
    else:
        candidates = [point, *zip(beta[:20], h[:20])]
        best = max(Likelihood(model, groups)(np.array(each), 0)[0] for each in candidates)
    fitted = best, len(trees.columns(trees.group(tree, "posterior"))[0])
    return with_aic({name: fitted} | rivals(groups, model.field_colour))


def with_aic(models: Mapping[str, tuple[float, int]]) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(models, "index", columns=["loglik", "parameters"])
    return table.assign(aic=2 * (table["parameters"] - table["loglik"]))


def verdict_of(table: pd.DataFrame) -> str:
    """Return a sentence that compares the model with each baseline."""
    gaps = table["aic"].iloc[1:] - table["aic"].iloc[0]
    parts = [
        f"about as well as the {name}"
        if abs(gap) < 2
        else f"{'better' if gap > 0 else 'worse'} than the {name}, by {number(abs(gap), 10)}"
        for name, gap in gaps.items()
    ]
    return f"By Akaike's criterion (AIC) it does {', and '.join(parts)}."


def baseline_table(table: pd.DataFrame) -> pd.DataFrame:
    """Round the comparison for reading."""
    columns = {
        "Parameters": table["parameters"],
        "Log-likelihood": table["loglik"].map("{:,.1f}".format),
        "AIC, over the best": (table["aic"] - table["aic"].min()).map("{:,.1f}".format),
    }
    return pd.DataFrame(columns).rename_axis("Distribution")


def _figures(groups: int, parameters: Any, usual: pd.DataFrame, options: Options) -> dict[str, Any]:
    ends = usual[["lower", "median", "upper"]]
    summary = {name: triple(row) for name, row in ends.iterrows()}
    return {
        "groups": groups,
        "ci_prob": options.ci_prob,
        "parameters": parameters,
        "summary": summary,
    }


_INDEPENDENT = "The groups are taken as independent."
_MOST_ELEMENTS = 20  # of one variable; more are effects or fitted values
_NO_RIVALS = (
    "It is not compared with the beta-binomial here, since it is truncated, or has too many "
    "effects for Akaike's criterion: use leave-one-out."
)


def compose_regression(
    tree: xr.DataTree, model: Any, var_name: str | None, options: Options
) -> list[Section]:
    """Return the sections of a report on a user's own model of counts."""
    fitted = spin_regression(tree, model, var_name)
    title = "Curie-Weiss" if fitted.model.field_colour else "Potts"
    names = fitted.names if title == "Potts" else ["failures", "successes"]
    usual = fitted.summary(options.ci_prob)
    lead, usual_table = leading(usual, names[1], options.share)
    basis = (
        f"These are posterior medians and {options.share} intervals over "
        f"{counted(len(fitted.counts), 'group')}, each at its own covariates, under the {title} "
        f"model of order {fitted.model.p}."
    )
    posterior = trees.group(tree, "posterior")
    small = [k for k, each in posterior.items() if each[0, 0].size <= _MOST_ELEMENTS]
    labels, draws = trees.columns(posterior[small])
    ends = quantiles(draws, tails(options.ci_prob), (0, 1)).T
    columns = {
        f"Median ({options.share} interval)": [estimate(*each) for each in ends],
        "Chance that it is positive": list(map(chance, np.mean(draws > 0, axis=(0, 1)))),
    }
    table = pd.DataFrame(columns, labels)
    parameters = dict(zip(labels, map(triple, ends)))
    by_colour = of_each_colour(*counts_and_replicas(tree, model, var_name))
    rivals = fitted.comparison(title)
    return [
        Section(
            "Posterior",
            [usual_table, table],
            [*lead, basis],
            figures=_figures(len(fitted.counts), parameters, usual, options),
            title=f"A {title} model of the counts",
            table=table,
            numbers=pd.concat([pd.DataFrame(parameters).T, usual]),
        ),
        _fit_section(by_colour, names, rivals and with_aic(rivals), is_regression=True),
        Section("Method", [[_INDEPENDENT, *normality.method(tree)]]),
        normality.section(tree, normality.run(tree, [], replace(options, at=None))),
    ]
