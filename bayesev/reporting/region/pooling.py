"""What a page says of pooling: its gain, its effect on each site, and its method."""

from collections.abc import Mapping
from typing import Any

from bayesev import plots
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.formatting import estimate, number, percent
from bayesev.gev.result import NETWORK
from bayesev.region.pooling import VALIDATION
from bayesev.region.prediction import can_predict
from bayesev.reporting.page import Item, Picture, Section, triple, with_units
from bayesev.reporting.region.subject import MOST_ROWS, Subject


def _shape(subject: Subject) -> dict[str, Array]:
    posterior = trees.group(subject.fit.tree, "posterior")
    probabilities = subject.options.ci_prob
    return {
        k: quantiles(posterior[k].values, tails(probabilities)) for k in ("xi_mean", "xi_spread")
    }


def gain(subject: Subject) -> str:
    if (region := subject.fit.about.region) is None:
        is_curve = subject.is_of_durations
        return f"They come from {'the fitted curve' if is_curve else 'a fit to other sites'}."
    rows = subject.rows
    key = subject.main_level
    pooled, alone = (
        rows[f"{key}_{k}_upper"] - rows[f"{key}_{k}_lower"] for k in ("pooled", "alone")
    )
    return (
        f"An interval is typically {percent((pooled / alone).median())} as wide as that of its "
        f"{region.dim} alone. As their extremes come together, the {region.dim}s are worth "
        f"{region.independent_sites:.1f} independent records."
    )


def figures(subject: Subject) -> dict[str, Any]:
    checked = {"validation": dict(scores)} if (scores := validation_scores(subject)) else {}
    if (region := subject.fit.about.region) is None:
        return checked
    return {
        "dependence": region.dependence,
        "independent_sites": region.independent_sites,
        **{name: triple(ends) for name, ends in _shape(subject).items()},
        **checked,
    }


def sections(subject: Subject) -> list[Section]:
    """Return the sections on what pooling changes, and on its method."""
    method = Section("Method", [[*subject.fit.about.source, *_method(subject)]])
    if not subject.is_gauged:
        return [method]
    shape = _shape(subject)
    noun = subject.noun
    options = subject.options
    beside = subject.table(
        {
            "Years": subject.rows["years"].to_numpy()[:MOST_ROWS],
            f"{options.main_period:g} years, pooled": subject.estimates(
                f"{subject.main_level}_pooled"
            ),
            "Alone": subject.estimates(f"{subject.main_level}_alone"),
            "Shape xi, pooled": subject.estimates("xi_pooled"),
        }
    )
    changes: list[Item] = [
        f"The shape xi, which steers the rare levels, has a mean of "
        f"{estimate(*shape['xi_mean'])} and a spread of {estimate(*shape['xi_spread'])}.",
        Picture(
            lambda: plots.region.draw_shapes(subject.rows),
            f"Each {noun}'s shape with its {options.share} interval, alone and pooled.",
        ),
        *subject.on_the_page(beside),
    ]
    notes = [f"{name}: {text}" for name, text in subject.numbers["notes"].items() if text]
    return [
        Section("What pooling changes", changes),
        Section(f"Notes by {noun}", [notes[:MOST_ROWS]] if notes else []),
        method,
    ]


def _method(subject: Subject) -> list[str]:
    """List the assumptions of pooling."""
    noun = subject.noun
    region = subject.fit.about.region
    if region and not can_predict(subject.fit):
        model = "Each has its own location. The shapes, any trends and the scales are pooled."
        if "field" not in subject.fit.tree["posterior"].dims:  # as in formats 2 and 3
            model = "Each has its own location and scale. The shapes, and any trends, are pooled."
    elif subject.is_of_durations:
        model = "Its location and scale follow a power of the duration, with smooth departures."
    else:
        model = (
            "Each of its parameters is a regression on any descriptors, plus a smooth surface, "
            "plus a part that is the site's own."
        )
    lines = [
        f"Each {noun}'s annual extremes follow a generalized extreme value (GEV) distribution. "
        f"{model} The shapes' spread has a half-normal prior.",
    ]
    if region is None:
        return lines
    return [
        *lines,
        f"The errors in the shape at two {noun}s have a mean correlation of "
        f"{region.dependence:.2f}. That part of the error does not average out, and stays in "
        "every interval.",
        f"The fits alone take the {region.prior_alone} prior.",
    ]


def validation_scores(subject: Subject) -> Mapping[str, Any]:
    """Return the check's figures. Trees of format 2 have none."""
    group = subject.fit.tree.children.get(VALIDATION if subject.is_gauged else NETWORK)
    return {} if group is None else {str(k): float(v) for k, v in group.attrs.items()}


def sentences(subject: Subject) -> list[str]:
    found = validation_scores(subject)
    if "median_rmse" not in found:
        return []
    if "factorial_error" in found and subject.fit.has_a_zero:
        error = f"a factor of {found['factorial_error']:.2f}"
    else:
        error = with_units(number(found["median_rmse"]), subject.fit.about.units)
    return [
        f"When each gauge is left out and predicted from the rest, its median extreme is typically "
        f"missed by {error}. The 95% intervals hold for {percent(found['coverage_2'])} of the "
        f"gauges' medians, and for {percent(found['coverage_100'])} of their 100-year levels."
    ]


def section(subject: Subject) -> list[Item]:
    """Return the items that show how well each site is predicted from the rest."""
    rows = subject.rows
    items = list[Item]()
    if "stand_in_distance" not in rows:
        return items
    if "own_median" in rows:
        apart = plots.region.sites_apart(subject.fit)
        units = subject.fit.about.units
        caption = "Each site's median extreme, which is its 2-year level."
        caption += " Those in orange do not belong." if apart else ""
        items.append(Picture(lambda: plots.region.draw_left_out(rows, apart, units), caption))
    else:
        items.append(
            "When each site's shape is predicted from the rest, the 95% interval of its 100-year "
            f"level holds for {percent(validation_scores(subject)['coverage_100'])} of the sites."
        )
    distances = rows["stand_in_distance"].to_numpy()
    items.append(
        "The sites learn from each other through normal approximations of their likelihoods. The "
        "total variation distance, from 0 to 1, says how far off those are: it is "
        f"{rows['stand_in_distance'].median():.2f} at the median site, and at most "
        f"{distances.max():.2f}, at {subject.names[distances.argmax()]}. Each site's own levels "
        "then come from its exact likelihood."
    )
    return items
