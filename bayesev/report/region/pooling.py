"""What a page says of pooling: its gain, its effect on each site, and its method."""

from typing import Any

from bayesev.extremes.region.fields import XI_SPREAD
from bayesev.extremes.region.prediction import can_predict
from bayesev.report.page import Item, Picture, triple
from bayesev.report.region import checks
from bayesev.report.region.subject import MOST_ROWS, Subject
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.formatting import estimate, percent


def _shape(subject: Subject) -> dict[str, Array]:
    posterior, probabilities = trees.group(subject.fit.tree, "posterior"), subject.options.ci_prob
    return {
        k: quantiles(posterior[k].values, tails(probabilities)) for k in ("xi_mean", "xi_spread")
    }


def gain(subject: Subject) -> str:
    if (region := subject.fit.about.region) is None:
        is_curve = subject.is_of_durations
        return f"They come from {'the fitted curve' if is_curve else 'a fit to other sites'}."
    rows, key = subject.rows, subject.main_level
    pooled, alone = (
        rows[f"{key}_{k}_upper"] - rows[f"{key}_{k}_lower"] for k in ("pooled", "alone")
    )
    return (
        f"An interval is typically {percent((pooled / alone).median())} as wide as that of its "
        f"{region.dim} alone. As their extremes come together, the {region.dim}s are worth "
        f"{region.independent_sites:.1f} independent records."
    )


def figures(subject: Subject) -> dict[str, Any]:
    checked = {"validation": dict(scores)} if (scores := checks.scores(subject)) else {}
    if (region := subject.fit.about.region) is None:
        return checked
    return {
        "dependence": region.dependence,
        "independent_sites": region.independent_sites,
        **{name: triple(ends) for name, ends in _shape(subject).items()},
        **checked,
    }


def sections(subject: Subject) -> dict[str, list[Item]]:
    method: dict[str, list[Item]] = {"Method": [[*subject.fit.about.source, *_method(subject)]]}
    if not subject.is_gauged:
        return method
    from bayesev.plots.region import draw_shapes

    shape, noun, options = _shape(subject), subject.noun, subject.options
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
    parts: dict[str, list[Item]] = {
        "What pooling changes": [
            f"The shape xi, which steers the rare levels, has a mean of "
            f"{estimate(*shape['xi_mean'])} and a spread of {estimate(*shape['xi_spread'])}.",
            Picture(
                lambda: draw_shapes(subject.rows),
                f"Each {noun}'s shape with its {options.share} interval, alone and pooled.",
            ),
            *subject.on_the_page(beside),
        ]
    }
    notes = subject.numbers["notes"]
    if len(notes := notes[notes != ""].head(MOST_ROWS)):
        parts[f"Notes by {noun}"] = [[f"{name}: {text}" for name, text in notes.items()]]
    return parts | method


def _method(subject: Subject) -> list[str]:
    """List the assumptions of pooling."""
    noun, region = subject.noun, subject.fit.about.region
    if region and not can_predict(subject.fit):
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
        f"{model} The prior of the shapes' spread is half-normal({XI_SPREAD}).",
    ]
    if region is None:
        return lines
    return [
        *lines,
        f"The errors in the shape at two {noun}s have a mean correlation of "
        f"{region.dependence:.2f}. That part of the error does not average out, and stays in "
        "every interval.",
        "The fits alone take the reference prior.",
    ]
