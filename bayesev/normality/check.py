"""The normality check and its result."""

import html
import textwrap
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayesev.arrays import Array
from bayesev.digits import estimate, number, percent
from bayesev.normality import bridge, energy, marginals
from bayesev.normality.comparison import Comparison
from bayesev.normality.energy import EnergyTest

CLOSE, ROUGH = 0.07, 0.14
MIN_EFFECTIVE, MAX_RHAT, MAX_DIVERGENT = 100, 1.05, 0.01
MAX_DIVERGENT_IF_CLOSE = 0.001  # a few divergences may be all that shows of a funnel's neck
_NO_TEST = EnergyTest(np.nan, np.nan, 0)


def _no_table() -> pd.DataFrame:
    return pd.DataFrame(columns=marginals.COLUMNS, dtype=float)


@dataclass(frozen=True, repr=False, eq=False)
class NormalityCheck:
    """How far a posterior p is from its Laplace approximation q.

    Attributes
    ----------
    verdict : str
        "close", "rough" or "far"; "unreliable" if the draws cannot be trusted; "undefined" if q
        does not exist. With the last two, every number is NaN.
    message : str
        What is wrong and what to try.
    tv_distance, tv_mcse : float
        The total variation distance, and its Monte Carlo error. No probability that is read off q
        is wrong by more.
    summary, derived : pandas.DataFrame
        A row for each parameter, and for each derived quantity.
    log_evidence, log_evidence_mcse, evidence_ratio : float
        log C_n, its error, and C_n over its Laplace value B_n.
    largest_variance, curvature_range, mass_outside_ellipsoid
        Chen's three conditions.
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

    @cached_property
    def _independent(self) -> Array | None:
        if (comparison := self.comparison) is None:
            return None
        size = float(comparison.log_density.size)
        if not comparison.exact:
            # NUTS can be better than independent for means, while worse for spreads.
            centered = comparison.draws - np.median(comparison.draws, axis=(0, 1))
            sizes = comparison.effective_size(np.dstack([centered, np.abs(centered)]))
            size = min(size, sizes.min())
        return comparison.q.whiten(energy.thinned(comparison.draws, size))

    @cached_property
    def energy_any_normal(self) -> EnergyTest:
        return (
            _NO_TEST if self._independent is None else energy.energy_test(self._independent, True)
        )

    @cached_property
    def energy_laplace(self) -> EnergyTest:
        return (
            _NO_TEST if self._independent is None else energy.energy_test(self._independent, False)
        )

    @cached_property
    def pareto_k(self) -> float:
        if self.comparison is None:
            return np.nan
        from arviz_stats.base import array_stats

        ratios = self.comparison.proposal_log_ratio
        ratios = ratios[np.isfinite(ratios)]
        if len(ratios) < MIN_EFFECTIVE:
            return np.nan
        if np.ptp(np.sort(ratios)[-len(ratios) // 20 :]) < 1e-6:
            return -np.inf  # equal weights have no tail
        with np.errstate(all="ignore"):
            return float(array_stats.psislw(-ratios)[1])  # psislw negates its input

    def figures(self) -> list[tuple[str, str, str]]:
        """The single figures as (name, value, meaning), in words."""
        if self.comparison is None:
            return []
        low, high = self.curvature_range
        error = f" ± {self.log_evidence_mcse:.3f}" if self.log_evidence_mcse > 0 else ""
        rows = [
            ("Distance", f"{self.tv_distance:.3f} ± {self.tv_mcse:.3f}", "total variation, 0 to 1"),
            ("Log evidence", f"{self.log_evidence:.3f}{error}", "log C_n"),
            ("Evidence over Laplace's", number(self.evidence_ratio), "C_n/B_n, tends to 1"),
            ("Largest variance", number(self.largest_variance), "Chen 1, tends to 0"),
            ("Curvature 1 sd out", f"{low:.2f} to {high:.2f}", "Chen 2, tends to 1"),
            (
                "Mass off the 99% ellipsoid",
                percent(self.mass_outside_ellipsoid),
                "Chen 3, tends to 1%",
            ),
            (
                "Laplace mass off the support",
                percent(self.mass_outside_support),
                "impossible values",
            ),
            ("Pareto k", f"{self.pareto_k:.2f}", "weights can mend it if under 0.7"),
        ]
        for name, test in (
            ("any normal", self.energy_any_normal),
            ("Laplace", self.energy_laplace),
        ):
            if np.isfinite(test.statistic):
                relation = "≤" if test.p_value <= 0.01 else "="  # the simulation can say no less
                value = f"{test.statistic:.2f}, p {relation} {test.p_value:.2g}"
                rows.append((f"Energy test, {name}", value, f"on {test.draws:,} draws"))
        return [(name, value.replace("nan", "n/a"), meaning) for name, value, meaning in rows]

    def table(self, most: int = 12) -> pd.DataFrame:
        """`summary` and `derived` in words; if there are more than `most`, the worst of each."""
        parts = [
            t if len(t) <= most else t.nlargest(most, "cdf_gap")
            for t in (self.summary, self.derived)
        ]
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
        columns = [f"posterior ({share})", f"Laplace ({share})", "shift", "spread", "skew", "gap"]
        return pd.DataFrame.from_dict(rows, "index", columns=[*columns, "below", "above"])

    def __repr__(self) -> str:
        text = textwrap.fill(f"Laplace approximation: {self.verdict}. {self.message}", 100)
        if self.comparison is None:
            return text
        lines = [f"{name:<29}{value:<22}{meaning}" for name, value, meaning in self.figures()]
        return "\n\n".join([text, self.table().to_string(), "\n".join(lines)])

    def _repr_html_(self) -> str:
        text = f"<p><b>Laplace approximation: {self.verdict}.</b> {html.escape(self.message)}</p>"
        if self.comparison is None:
            return text
        figures = pd.DataFrame(self.figures()).to_html(header=False, index=False)
        return text + self.table().to_html() + figures


def undefined(reason: str) -> NormalityCheck:
    return NormalityCheck("undefined", f"There is nothing to compare with, because {reason}.")


def doubts(names: list[str], draws: Array, divergences: int, independent: bool) -> str | None:
    """Why draws over (chain, draw, parameter) cannot be trusted, if they cannot."""
    total = draws.shape[0] * draws.shape[1]
    if total < MIN_EFFECTIVE or (draws.shape[1] < 8 and not independent):
        return f"There are too few draws, {total}: take at least 1,000."
    if not names:
        return "The chains never moved: check that the start is valid."
    if independent:
        return None
    from arviz_stats.base import array_stats

    # A lone chain is compared with itself.
    chains = draws if len(draws) > 1 else draws[0, total % 2 :].reshape(2, total // 2, -1)
    with np.errstate(all="ignore"):
        rhat = np.nan_to_num(array_stats.rhat(chains, chain_axis=0, draw_axis=1), nan=np.inf)
        sizes = array_stats.ess(chains, chain_axis=0, draw_axis=1)
    if rhat.max() > MAX_RHAT:
        return (
            f"The chains disagree about {names[rhat.argmax()]} (R-hat {rhat.max():.3g}): they may "
            "sit in different modes, or need to run longer."
        )
    if sizes.min() < MIN_EFFECTIVE:
        return (
            f"There are too few effective draws, {sizes.min():.0f} for {names[sizes.argmin()]}: "
            "sample for longer."
        )
    return diverged(divergences, total, MAX_DIVERGENT)


def diverged(divergences: int, total: int, limit: float) -> str | None:
    if divergences <= limit * total:
        return None
    return (
        f"{divergences} of {total} draws diverged, so part of the posterior was missed, as in a "
        "funnel: reparametrise, or raise target_accept."
    )


def check(comparison: Comparison, ci_prob: float, ci_kind: str, advice: str) -> NormalityCheck:
    """`advice` is the family's own, and is given unless the verdict is "close"."""
    q, found = comparison.q, bridge.evidence(comparison)
    distance, error = bridge.distance(comparison, found)
    log_evidence, evidence_error = bridge.log_evidence(comparison, found)
    summary = marginals.table(comparison.parameters, ci_prob, ci_kind)
    derived = marginals.table(comparison.derived, ci_prob, ci_kind)
    verdict = "close" if distance < CLOSE else "rough" if distance < ROUGH else "far"
    outside = float(np.mean(comparison.proposal_log_ratio == -np.inf))
    message = _diagnosis(verdict, distance, pd.concat([summary, derived]), outside, ci_prob)
    if comparison.modes > 1:
        verdict = "far"
        message = f"The draws visit {comparison.modes} modes, and a normal law has one. {message}"
    with np.errstate(over="ignore"):
        ratio = np.exp(log_evidence - comparison.log_peak - q.log_volume)
    return NormalityCheck(
        verdict,
        message if verdict == "close" else f"{message} {advice}",
        distance,
        error,
        summary,
        derived,
        log_evidence,
        evidence_error,
        float(ratio) if np.isfinite(comparison.log_peak) else np.nan,
        float(np.linalg.eigvalsh(q.cov)[-1]),
        comparison.curvature,
        float(np.mean(q.squared_distance(comparison.draws) > chdtri(len(q.mean), 0.01))),
        outside,
        ci_prob,
        comparison,
    )


def _diagnosis(
    verdict: str, distance: float, table: pd.DataFrame, outside: float, ci_prob: float
) -> str:
    if verdict == "close":
        return f"No probability read off it is wrong by more than about {max(distance, 0.01):.2f}."
    text = f"A probability read off it can be wrong by {distance:.2f}."
    missed = (table["mass_below"] + table["mass_above"]).to_numpy()
    if table["cdf_gap"].max() < 0.04 and missed.max() < 1.5 * (1 - ci_prob):
        return f"{text} Each quantity alone is nearly normal: the error is in their joint law."
    worst = np.argmax(table["cdf_gap"].to_numpy() + missed)
    row = table.iloc[worst]
    faults = {
        f"skewed to the {'right' if row['skew'] > 0 else 'left'}": 2 * abs(row["skew"]),
        f"shifted by {row['shift']:.2g} standard deviations": abs(row["shift"]),
        f"{row['spread']:.2g} times as wide": abs(np.log(max(row["spread"], 1e-300))),
        "of another shape": 0.1,
    }
    text += (
        f" The worst is {table.index[worst]}, which is {max(faults, key=faults.__getitem__)}: "
        f"{percent(missed[worst])} of it lies outside Laplace's {100 * ci_prob:g}% interval."
    )
    if outside > 0.01:
        text += f" Laplace puts {percent(outside)} of its mass on impossible values."
    return text
