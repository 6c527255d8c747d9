"""From a comparison to a verdict; and whether draws can be trusted to give one."""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayesev.arrays import Array
from bayesev.digits import percent
from bayesev.normality import bridge, marginals, reading
from bayesev.normality.comparison import Comparison
from bayesev.normality.result import CLOSE, NEVER_CLOSE, ROUGH, NormalityCheck

MIN_EFFECTIVE, MAX_RHAT, MAX_DIVERGENT = 100, 1.05, 0.01
MAX_DIVERGENT_IF_CLOSE = 0.001  # a few divergences may be all that shows of a funnel's neck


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
    q, distance, log_evidence = comparison.q, comparison.distance, comparison.log_evidence
    if distance is None or log_evidence is None:
        found = bridge.evidence(comparison)
        distance = distance or bridge.distance(comparison, found)
        log_evidence = log_evidence or bridge.log_evidence(comparison, found)
    summary = marginals.table(comparison.variables, ci_prob, ci_kind)
    derived = marginals.table(comparison.derived, ci_prob, ci_kind)
    close = distance.value < CLOSE and distance.value + 2 * distance.error < NEVER_CLOSE
    verdict = "close" if close else "rough" if distance.value < ROUGH else "far"
    verdict = "far" if comparison.modes > 1 else verdict
    outside = float(np.mean(comparison.proposal_log_ratio == -np.inf))
    table = pd.concat([summary, derived]) if len(derived) and verdict != "close" else summary
    words = _diagnosis(comparison, verdict, distance.value, table, outside, ci_prob)
    with np.errstate(over="ignore"):
        ratio = np.exp(log_evidence.value - comparison.log_peak - q.log_volume)
    return NormalityCheck(
        verdict,
        " ".join(words if verdict == "close" else [*words, *comparison.changes, advice]).strip(),
        distance.value,
        distance.error,
        summary,
        derived,
        log_evidence.value,
        log_evidence.error,
        float(ratio) if np.isfinite(comparison.log_peak) else np.nan,
        float(np.linalg.eigvalsh(q.cov)[-1]),
        comparison.curvature,
        float(np.mean(q.squared_distance(comparison.draws) > chdtri(len(q.mean), 0.01))),
        outside,
        ci_prob,
        comparison,
        comparison.skew_distance,
        label=comparison.label,
    )


def _diagnosis(
    comparison: Comparison,
    verdict: str,
    distance: float,
    table: pd.DataFrame,
    outside: float,
    ci_prob: float,
) -> list[str]:
    if verdict == "close":
        return [
            f"No probability read off it is wrong by more than about {max(distance, 0.01):.2f}."
        ]
    words = [f"A probability read off it can be wrong by {distance:.2f}."]
    if comparison.modes > 1:
        words.insert(0, f"The posterior has {comparison.modes} modes, and a normal law has one.")
    effective = comparison.effective or comparison.log_density.size / 2
    words += reading.sentences(table, reading.fine(table, ci_prob, effective), ci_prob)
    if outside > 0.01:
        words.append(f"It puts {percent(outside)} of its mass on impossible values.")
    return words
