"""From a comparison to a verdict."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayesev.core.formatting import listing, percent
from bayesev.normality import bridge, marginals
from bayesev.normality.comparison import (
    LAPLACE,
    NESTED,
    Comparison,
    Estimate,
    NestedComparison,
    NormalComparison,
)
from bayesev.normality.result import (
    CLOSE,
    NEVER_CLOSE,
    ROUGH,
    NormalityCheck,
    sentences,
    well_approximated,
)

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
    """The evidence over the approximation's own value for it."""
    with np.errstate(over="ignore"):
        return float(np.exp(log_evidence - comparison.log_approximate_evidence))


def _compared_size(comparison: Comparison) -> float:
    """The number of independent draws whose noise equals that in the table's errors."""
    first = next(iter(comparison.variables.values()))
    size = comparison.effective or first.draws.size / 2
    if isinstance(comparison, NestedComparison) and first.pushed is not None:
        return 1 / (1 / size + 2 / len(first.pushed))  # its own draws are random, and may be pairs
    return size
