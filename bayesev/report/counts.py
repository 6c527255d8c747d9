"""The part of a spin model's page that says whether it fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.report.page import triple
from bayesev.results import tree as trees
from bayesev.results.notes import Note, warning
from bayesev.spin import frequencies
from bayesev.spin.baselines import rivals
from bayesev.spin.likelihood import Likelihood
from bayesev.spin.result import from_tree
from bayesev.utils.formatting import estimate, listing, number

_FAILS, _DOUBTFUL = 0.01, 0.1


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


def check(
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
    notes = [warning("does_not_fit", doubt, chance=p)] if p < _FAILS else []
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


def shown(table: pd.DataFrame) -> pd.DataFrame:
    """Round the comparison for reading."""
    columns = {
        "Parameters": table["parameters"],
        "Log-likelihood": table["loglik"].map("{:,.1f}".format),
        "AIC, over the best": (table["aic"] - table["aic"].min()).map("{:,.1f}".format),
    }
    return pd.DataFrame(columns).rename_axis("Distribution")


def figures(summary: pd.DataFrame) -> dict[str, Any]:
    ends = summary[["lower", "median", "upper"]]
    return {"summary": {name: triple(row) for name, row in ends.iterrows()}}
