"""Say which variables hold the distance, and which can be read off the approximation."""

from collections.abc import Container

import numpy as np
import pandas as pd

from bayesev.normality.labels import variable_of
from bayesev.utils.formatting import listing, percent

_MOST = 100  # a shift or a ratio of widths beyond this is past what q's draws can measure


def fine(table: pd.DataFrame, ci_prob: float, effective: float) -> np.ndarray:
    """The rows whose error is small, or within the draws' noise."""
    promised, noise = 1 - ci_prob, 1 / np.sqrt(effective)
    missed = table["mass_below"].to_numpy() + table["mass_above"].to_numpy()
    most = 1.5 * promised + 3 * np.sqrt(promised) * noise
    return (table["cdf_gap"].to_numpy() < max(0.05, min(0.015 + 1.5 * noise, 0.08))) & (
        missed < most
    )


def sentences(
    table: pd.DataFrame, good: np.ndarray, ci_prob: float, variable_names: Container[str] = ()
) -> list[str]:
    """Say which quantity is worst, and which can and cannot be read off the approximation."""
    if good.all():
        return ["Each quantity alone is fine to read off it: the error is in their joint law."]
    variables = np.array([variable_of(name, variable_names) for name in table.index])
    missed = (table["mass_below"] + table["mass_above"]).to_numpy()
    order = [i for i in np.argsort(-table["cdf_gap"].to_numpy() - missed) if not good[i]]
    wrong = list(dict.fromkeys(variables[order]))

    def counted(variable: str) -> str:
        rows = variables == variable
        if rows.sum() == 1 or not good[rows].any():
            return variable
        bad = table.index[rows & ~good]
        return listing(bad) if len(bad) < 3 else f"{variable} ({len(bad)} of {rows.sum()})"

    name = table.index[order[0]]
    lead = f"Only {name} is off: it is" if len(order) == 1 else f"The worst is {name}, which is"
    lines = [
        f"{lead} {_faults(table.iloc[order[0]])}, and {percent(missed[order[0]])} of it lies "
        f"outside the approximation's {100 * ci_prob:g}% interval."
    ]
    if len(order) > 1:
        lines.append(f"Do not read off it: {listing(map(counted, wrong), 6)}.")
    if right := [each for each in dict.fromkeys(variables) if each not in wrong]:
        lines.append(f"Fine to read off it: {listing(right, 6)}.")
    return lines


def _faults(row: pd.Series) -> str:
    """Describe how one marginal of the posterior differs from the approximation's."""
    shift, spread, skew = row["shift"], row["spread"], row["skew"]
    faults = []
    if abs(skew) > 0.05:
        faults.append(f"skewed to the {'right' if skew > 0 else 'left'}")
    if abs(shift) > 0.1:
        direction = "up" if shift > 0 else "down"
        faults.append(f"shifted {direction} by {_size(abs(shift))} standard deviations")
    if spread < np.exp(-0.12) or spread > np.exp(0.12):
        faults.append(f"{_size(spread)} times as wide")
    return ", ".join(faults) or "of another shape"


def _size(value: float) -> str:
    if value > _MOST:
        return f"over {_MOST}"
    if value < 1 / _MOST:
        return f"under {1 / _MOST:g}"
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"
