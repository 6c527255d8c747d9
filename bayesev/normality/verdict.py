"""From a comparison to a verdict, and how that is put into words."""

import html
import textwrap
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtri

from bayesev.core.arrays import Array
from bayesev.core.formatting import estimate, listing, number, percent
from bayesev.inference.importance.weighted import pareto_k
from bayesev.normality import bridge, marginals
from bayesev.normality.comparison import (
    LAPLACE,
    NESTED,
    Comparison,
    Estimate,
    NestedComparison,
    NormalComparison,
    variable_of,
)
from bayesev.normality.marginals import EnergyTest

_MOST = 100  # a shift or a ratio of widths beyond this is past what q's draws can measure


def well_approximated(table: pd.DataFrame, ci_prob: float, effective: float) -> np.ndarray:
    """Return the rows whose error is small, or within the draws' noise."""
    promised = 1 - ci_prob
    noise = 1 / np.sqrt(effective)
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
    shift = row["shift"]
    spread = row["spread"]
    skew = row["skew"]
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


CLOSE = 0.07
ROUGH = 0.14
NEVER_CLOSE = 0.1  # a distance that its error lets pass this is not called close
_OF_ONE = 3  # rows of one variable in a long table
_NO_TEST = EnergyTest(np.nan, np.nan, 0)


def _no_table() -> pd.DataFrame:
    return pd.DataFrame(columns=marginals.COLUMNS, dtype=float)


@dataclass(frozen=True, repr=False, eq=False)
class NormalityCheck:
    """How far a posterior p is from an approximation q.

    Attributes
    ----------
    verdict : str
        "close", "rough" or "far"; "unreliable" if the draws cannot be trusted; "undefined" if q
        does not exist. With the last two, every number is NaN.
    message : str
        What is wrong, where, and what would correct it.
    tv_distance, tv_mcse : float
        The total variation distance, and its Monte Carlo error. No probability that is read off q
        is wrong by more.
    tv_lower_bound : float
        Where importance sampling could give no distance, one that it is sure to exceed.
    skew_corrected_distance : float
        What is left once q's skew is corrected.
    summary, derived : pandas.DataFrame
        A row for each of the model's variables, and for each derived quantity.
    nested : NormalityCheck or None
        For a hierarchy, the check of its nested Laplace approximation.
    safe : pandas.DataFrame
        For each variable, whether it is safe to read from this approximation and the nested one.
    idata : xarray.DataTree
        For the plots and `report`. Its draws are of the posterior, never of q.
    log_evidence, log_evidence_mcse, evidence_ratio : float
        The log evidence, its error, and the evidence over Laplace's value for it.
    largest_variance, curvature_range, mass_outside_ellipsoid
        The three conditions under which a posterior becomes normal.
    mass_outside_support : float
        The share of q on parameter values that are impossible.
    energy_any_normal, energy_laplace : EnergyTest
        With the fields `statistic`, `p_value` and `draws`. Computed on first use.
    pareto_k : float
        Of p/q under q. Computed on first use.
    """

    verdict: str
    message: str
    tv_distance: float = np.nan
    tv_mcse: float = np.nan
    summary: pd.DataFrame = field(default_factory=_no_table)
    derived: pd.DataFrame = field(default_factory=_no_table)
    log_evidence: float = np.nan
    log_evidence_mcse: float = np.nan
    evidence_ratio: float = np.nan
    largest_variance: float = np.nan
    curvature_range: tuple[float, float] = (np.nan, np.nan)
    mass_outside_ellipsoid: float = np.nan
    mass_outside_support: float = np.nan
    ci_prob: float = 0.95
    comparison: Comparison | None = None
    skew_corrected_distance: float = np.nan
    tv_lower_bound: float = np.nan
    label: str = LAPLACE
    idata: xr.DataTree | None = None
    nested: "NormalityCheck | None" = None
    fine_rows: Array | None = None  # of `summary` and `derived`

    def _variable_of(self, label: str) -> str:
        return variable_of(label, self.comparison.variable_names if self.comparison else ())

    @cached_property
    def safe(self) -> pd.DataFrame:
        columns = {}
        for check in filter(None, [self, self.nested]):
            if check.fine_rows is not None:
                variables = list(
                    map(check._variable_of, [*check.summary.index, *check.derived.index])
                )
                rows = pd.Series(check.fine_rows, variables)
                columns[check.label] = rows.groupby(level=0, sort=False).all()
        return pd.concat(columns, axis=1).eq(True) if columns else pd.DataFrame()

    @cached_property
    def _independent(self) -> Array | None:
        """The draws, thinned to near independence and whitened by q, for the energy tests."""
        if not isinstance(comparison := self.comparison, NormalComparison):
            return None
        size = float(comparison.log_density.size)
        if comparison.effective is not None:
            size = min(size, comparison.effective)
        else:
            # NUTS can be better than independent for means, while worse for spreads.
            centered = comparison.draws - np.median(comparison.draws, axis=(0, 1))
            sizes = comparison.effective_size(np.dstack([centered, np.abs(centered)]))
            size = min(size, sizes.min())
        thinned = marginals.thinned(comparison.draws, size)
        # Resampling repeats some draws, which the test would hold against them.
        return comparison.q.whiten(thinned[np.sort(np.unique(thinned, True, axis=0)[1])])

    @cached_property
    def energy_any_normal(self) -> EnergyTest:
        return (
            _NO_TEST
            if self._independent is None
            else marginals.energy_test(self._independent, True)
        )

    @cached_property
    def energy_laplace(self) -> EnergyTest:
        return (
            _NO_TEST
            if self._independent is None
            else marginals.energy_test(self._independent, False)
        )

    @cached_property
    def pareto_k(self) -> float:
        return np.nan if self.comparison is None else pareto_k(self.comparison.proposal_log_ratio)

    def figures(self, pareto_k: bool = True) -> list[tuple[str, str, str]]:
        """Return the single figures as (name, value, meaning).

        Pareto k is slow, so may be left out.
        """
        if self.comparison is None:
            return []
        low, high = self.curvature_range
        error = f" ± {self.log_evidence_mcse:.3f}" if self.log_evidence_mcse > 0 else ""
        distance = f"{self.tv_distance:.3f} ± {self.tv_mcse:.3f}"
        rows = [("Distance", distance, "total variation, 0 to 1"), *self._nested_figure()]
        if not np.isnan(left := self.skew_corrected_distance):
            rows.append(("With its skew corrected", f"{left:.3f}", "the distance left"))
        if not np.isnan(self.log_evidence):
            rows.append(("Log evidence", f"{self.log_evidence:.3f}{error}", "for comparing models"))
        if not np.isnan(self.evidence_ratio):
            rows.append(("Evidence over Laplace's", number(self.evidence_ratio), "ideally 1"))
        if not np.isnan(variance := self.largest_variance):
            rows.append(("Largest variance", number(variance), "falls as the data grow"))
        if not np.isnan([low, high]).any():
            curvature = f"{low:.2f} to {high:.2f}"
            rows.append(("Curvature 1 sd out", curvature, "over the normal's, ideally 1"))
        rows += [
            ("Mass off the 99% region", percent(self.mass_outside_ellipsoid), "ideally 1%"),
            ("Mass on impossible values", percent(self.mass_outside_support), "ideally 0%"),
        ]
        if pareto_k and not np.isnan(self.pareto_k):
            rows.append(("Pareto k", f"{self.pareto_k:.2f}", "over 0.7, mere reweighting fails"))
        for name, test in (
            ("any normal", self.energy_any_normal),
            ("this normal", self.energy_laplace),
        ):
            if np.isfinite(test.statistic):
                relation = "≤" if test.p_value <= 0.01 else "="  # the simulation can say no less
                value = f"{test.statistic:.2f}, p {relation} {test.p_value:.2g}"
                rows.append((f"Energy test, {name}", value, f"on {test.draws:,} draws"))
        return rows

    def _nested_figure(self) -> list[tuple[str, str, str]]:
        if self.nested is None:
            return []
        value = f"{self.nested.tv_distance:.3f} ± {self.nested.tv_mcse:.3f}"
        return [("Nested distance", value, "the same, for nested Laplace")]

    def table(self, most: int = 12) -> pd.DataFrame:
        """`summary` and `derived` in words; if there are more than `most`, the worst of each."""
        room = max(most - len(self.summary), _OF_ONE)
        parts = [self._shortened(self.summary, most), self._shortened(self.derived, room)]
        rows = {
            name: [
                estimate(row["lower"], row["median"], row["upper"]),
                estimate(row["laplace_lower"], row["laplace"], row["laplace_upper"]),
                *(f"{row[column]:.2f}" for column in ("shift", "spread", "skew", "cdf_gap")),
                percent(row["mass_below"]),
                percent(row["mass_above"]),
            ]
            for part in parts
            for name, row in part.iterrows()
        }
        share = f"{100 * self.ci_prob:g}%"
        columns = [
            f"posterior ({share})",
            f"{self.label} ({share})",
            "shift",
            "spread",
            "skew",
            "gap",
        ]
        return pd.DataFrame.from_dict(rows, "index", columns=[*columns, "below", "above"])

    @property
    def title(self) -> str:
        return f"{'' if self.label[0].isupper() else 'The '}{self.label} approximation"

    def __repr__(self) -> str:
        text = textwrap.fill(f"{self.title}: {self.verdict}. {self.message}", 100)
        if self.comparison is None:
            return text
        lines = [f"{name:<29}{value:<22}{meaning}" for name, value, meaning in self.figures()]
        return "\n\n".join([text, self.table().to_string(), "\n".join(lines)])

    def _repr_html_(self) -> str:
        text = f"<p><b>{self.title}: {self.verdict}.</b> {html.escape(self.message)}</p>"
        if self.comparison is None:
            return text
        figures = pd.DataFrame(self.figures()).to_html(header=False, index=False)
        return text + self.table().to_html() + figures

    def _shortened(self, table: pd.DataFrame, most: int) -> pd.DataFrame:
        """Return the worst rows in their own order, with few enough of each variable that others
        show.
        """
        if len(table) <= most:
            return table
        worst = table.sort_values("cdf_gap", ascending=False).groupby(self._variable_of)
        each = max(_OF_ONE, most // worst.ngroups)
        return table[table.index.isin(worst.head(each).index[:most])]


_GAP_NOISE = 2.5  # over the root of the draws' number: the largest of many gaps, by chance


def undefined(reason: str, label: str = LAPLACE) -> NormalityCheck:
    message = f"There is nothing to compare with, because {reason}."
    return NormalityCheck("undefined", message, label=label)


def check(
    comparison: Comparison,
    ci_prob: float,
    ci_kind: str,
    advice: str,
    nested: NormalityCheck | None = None,
) -> NormalityCheck:
    """Measure the distance, tabulate the marginals, and give a verdict in words.

    `advice` is given unless the verdict is "close". `nested` is a hierarchy's second check.
    """
    distance, log_evidence = _distance_and_evidence(comparison)
    summary = marginals.table(comparison.variables, ci_prob, ci_kind)
    # No marginal can be further off than the whole. If one is, the estimates missed some mass.
    noise = _GAP_NOISE / np.sqrt(_compared_size(comparison))
    if (gap := summary["cdf_gap"].max()) > distance.value + 3 * distance.error + noise:
        distance = Estimate(gap, noise / _GAP_NOISE)
        log_evidence = Estimate(np.nan, np.nan)
    summary["cdf_gap"] = summary["cdf_gap"].clip(upper=distance.value + 2 * distance.error)
    normal = comparison if isinstance(comparison, NormalComparison) else None
    modes = normal.modes if normal else 1
    close = distance.value < CLOSE and distance.value + 2 * distance.error < NEVER_CLOSE
    verdict = (
        "far" if modes > 1 else "close" if close else "rough" if distance.value < ROUGH else "far"
    )
    derived = marginals.table(comparison.derived, ci_prob, ci_kind)
    table = pd.concat([summary, derived]) if len(derived) else summary
    fine = well_approximated(table, ci_prob, _compared_size(comparison)) | (verdict == "close")
    squares, freedom = comparison.squared_distances
    outside = float(np.mean(comparison.proposal_log_ratio == -np.inf))

    words = [
        f"No probability read off it is wrong by more than about {max(distance.value, 0.01):.2f}."
    ]
    if verdict != "close":
        words = (
            [f"The posterior has {modes} modes, and a normal distribution has one."]
            if modes > 1
            else []
        )
        words.append(f"A probability read off it can be wrong by {distance.value:.2f}.")
        # For a hierarchy, the lists of variables come later, for both approximations together.
        words += sentences(table, fine, ci_prob, comparison.variable_names)[: 1 if nested else None]
        if outside > 0.01:
            words.append(f"It puts {percent(outside)} of its mass on impossible values.")
        words += normal.changes if normal else ()
    if isinstance(comparison, NestedComparison):
        words.insert(0, f"It takes all else as normal, given {listing(comparison.outer, 6)}.")
    result = NormalityCheck(
        verdict=verdict,
        message=" ".join(words),
        tv_distance=distance.value,
        tv_mcse=distance.error,
        summary=summary,
        derived=derived,
        log_evidence=log_evidence.value,
        log_evidence_mcse=log_evidence.error,
        evidence_ratio=_evidence_ratio(comparison, log_evidence.value),
        largest_variance=float(np.linalg.eigvalsh(normal.q.cov)[-1]) if normal else np.nan,
        curvature_range=normal.curvature if normal else (np.nan, np.nan),
        mass_outside_ellipsoid=float(np.mean(squares > chdtri(freedom, 0.01))),
        mass_outside_support=outside,
        ci_prob=ci_prob,
        comparison=comparison,
        skew_corrected_distance=normal.skew_distance if normal else np.nan,
        label=comparison.label,
        fine_rows=fine,
    )
    result = beside_nested(result, nested)
    return (
        result
        if verdict == "close"
        else replace(result, message=f"{result.message} {advice}".strip())
    )


def beside_nested(result: NormalityCheck, nested: NormalityCheck | None) -> NormalityCheck:
    """Add a hierarchy's nested check, and say which variables are safe to read from which."""
    if nested is None:
        return result
    result = replace(result, nested=nested)
    safe = result.safe
    in_nested = safe[NESTED]
    in_joint = safe[result.label] if result.label in safe else pd.Series(False, safe.index)
    groups = {
        "Safe to read from either": in_joint & in_nested,
        "Safe to read only from the nested one": in_nested & ~in_joint,
        f"Safe to read only from the {result.label} one": in_joint & ~in_nested,
        "Safe to read from neither": ~in_joint & ~in_nested,
    }
    words = [
        result.message,
        f"The nested Laplace approximation, which INLA, TMB and lme4 use, is {nested.verdict}, "
        f"at a distance of {nested.tv_distance:.2f}.",
        *(
            f"{text}: {listing(safe.index[rows], 8)}."
            for text, rows in groups.items()
            if rows.any()
        ),
    ]
    return replace(result, message=" ".join(words))


def _distance_and_evidence(comparison: Comparison) -> tuple[Estimate, Estimate]:
    """Return the distance and the log evidence, by bridge sampling unless they are known."""
    distance = comparison.distance
    log_evidence = comparison.log_evidence
    if distance is not None and log_evidence is not None:
        return distance, log_evidence
    assert isinstance(comparison, NormalComparison)
    evidence = bridge.evidence(comparison)
    return (
        distance or bridge.distance(comparison.log_ratio, evidence, comparison.effective_size),
        log_evidence or bridge.log_evidence(evidence, comparison.effective_size),
    )


def _evidence_ratio(comparison: Comparison, log_evidence: float) -> float:
    """Return the evidence over the approximation's own value for it."""
    with np.errstate(over="ignore"):
        return float(np.exp(log_evidence - comparison.log_approximate_evidence))


def _compared_size(comparison: Comparison) -> float:
    """Return the number of independent draws whose noise equals that in the table's errors."""
    first = next(iter(comparison.variables.values()))
    size = comparison.effective or first.draws.size / 2
    if isinstance(comparison, NestedComparison) and first.pushed is not None:
        return 1 / (1 / size + 2 / len(first.pushed))  # its own draws are random, and may be pairs
    return size
