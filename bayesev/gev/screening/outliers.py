"""Find values that cannot belong, by the chance that the rest of the record gives them."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.compilation import inner, kernel
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.data import missing_codes
from bayesev.data.observations import Observations, has_spread
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.gev.priors import NAMED
from bayesev.gev.screening.ties import settle_ties

# Chances of so extreme a value in a record so long.
IMPOSSIBLE = 1e-6
DOUBTFUL = 1e-3
# Whatever the fit's prior: an informative one would make suspects of honest heavy tails.
_PRIOR = NAMED["reference"]
_FEW = 0.1  # of the values
_MOST_GAPS = 12  # on each side, the outermost; each costs a table


class Outlier(NamedTuple):
    """Values beyond one gap, and short of the next."""

    rows: Array  # a mask
    chance: float  # NaN if the rest is too short to judge by
    code: bool  # one of them is a well-known code for missing data
    suspect: bool
    is_repeated: bool = False  # it is the top value, and comes too often


def wide_gaps(ordered: Array, counts: Array, direction: Direction, step: float = 0.0) -> Array:
    """Return, after each value of the sorted rows, on which side of a wide gap to test, if any."""
    wide = np.zeros(ordered.shape, np.int8)
    mark_gaps(ordered, counts, step, wide)
    if not ordered.size:
        return wide
    ends = np.column_stack([ordered[:, 0], ordered[np.arange(len(counts)), counts - 1]])
    for i, upper in np.argwhere(missing_codes.is_code(direction.mirror(ends))):
        # A code needs no gap, and nor does another behind it.
        others = np.flatnonzero(~missing_codes.is_code(direction.mirror(ordered[i, : counts[i]])))
        wide[i, others[-1:] if upper else others[:1] - 1] = ABOVE if upper else BELOW
    return wide


def find_outliers(observations: Observations, recorded: Array | None = None) -> list[Outlier]:
    """Those that are suspect or doubtful. For residuals, `recorded` holds the values as given."""
    if (repeated := _repeated_top(observations, recorded)) is not None:
        return [repeated]
    outliers = _beyond_gaps(observations, recorded)
    # No gap shows a code among residuals, or one that censoring would count as a low year.
    if (unseen := ~observations.exact | (recorded is not None)).any():
        shown = observations.shown(observations.values if recorded is None else recorded)
        if (rows := unseen & (shown == missing_codes.find_code(shown))).any():
            outliers.append(Outlier(rows, np.nan, True, True))
    return outliers


def _repeated_top(observations: Observations, recorded: Array | None) -> Outlier | None:
    values = observations.values if recorded is None else recorded
    ordered = observations.points if recorded is None else np.sort(values[observations.exact])
    if (chance := chance_of_repeats(ordered)) >= IMPROBABLE:
        return None
    if observations.direction is Direction.MINIMA and ordered[-1] == 0:  # a river that runs dry
        return None
    return Outlier(observations.exact & (values == ordered[-1]), chance, False, True, True)


def _beyond_gaps(observations: Observations, recorded: Array | None) -> list[Outlier]:
    """Judge all the values beyond a wide gap together, so that no outlier hides another.

    Group by group, the likeliest is then judged and let back in, until only suspects are left.
    """
    if not len(points := observations.points):
        return []
    step = observations.resolution if recorded is None else _blur(observations, recorded)
    (marks,) = wide_gaps(points[None], np.array([len(points)]), observations.direction, step)
    if not marks.any():
        return []
    lows, highs = (np.flatnonzero(marks == side) for side in (BELOW, ABOVE))
    lows = lows[:_MOST_GAPS]
    highs = highs[-_MOST_GAPS:]
    # The edges of each side's groups, from the outside in. Censored values have no low outliers.
    open_below = (
        not (observations.under & ~observations.is_partial).any() and observations.kind == "blocks"
    )
    sides = {
        False: [-np.inf, *(points[lows + 1] if open_below else ())],
        True: [np.inf, *points[highs[::-1]]],
    }
    shown = observations.shown(observations.values if recorded is None else recorded)
    outliers: list[Outlier] = []
    while waiting := [upper for upper, edges in sides.items() if len(edges) > 1]:
        values = observations.values
        inside = ~observations.exact | ((values >= sides[False][-1]) & (values <= sides[True][-1]))
        if not inside.any():
            return outliers
        posterior = _posterior(observations.take(inside))
        groups = {
            upper: [
                _judge(observations, rows, upper, posterior, shown[rows], shown[inside])
                for rows in _groups(observations, sides[upper], upper)
            ]
            for upper in waiting
        }
        honest = [upper for upper in waiting if not groups[upper][0].suspect]
        if not honest:
            return outliers + [
                each._replace(suspect=True) for side in groups.values() for each in side
            ]
        likeliest = max(honest, key=lambda upper: groups[upper][0].chance)
        # Many values are part of the distribution, whose rest only seems to lie apart without them.
        is_few = groups[likeliest][0].rows.sum() <= max(2, _FEW * len(points))
        if is_few and groups[likeliest][0].chance < DOUBTFUL:
            outliers.append(groups[likeliest][0])
        sides[likeliest].pop()
    return outliers


def _blur(residuals: Observations, recorded: Array) -> float:
    """Gaps that the rough fit makes by itself: by its error, and from rounded values."""
    points = residuals.points
    spread = points[3 * len(points) // 4] - points[len(points) // 4]
    error = spread * np.sqrt(len(residuals.covariates) / len(residuals))
    steps = np.diff(np.sort(recorded))
    return float(max(error, steps[steps > 0].min()))


def _groups(observations: Observations, edges: list[float], upper: bool) -> list[Array]:
    """Return the groups of values between wide gaps, from the inside out."""
    outward = 1 if upper else -1
    values = outward * observations.values
    steps = outward * np.array(edges[::-1])
    return [observations.exact & (values > a) & (values <= b) for a, b in pairwise(steps)]


def _posterior(rest: Observations) -> ExactPosterior | None:
    try:
        return settle_ties(rest, _PRIOR)[1] if has_spread(rest) else None
    except InputError:
        return None


def _judge(
    observations: Observations,
    rows: Array,
    upper: bool,
    posterior: ExactPosterior | None,
    own: Array,
    others: Array,
) -> Outlier:
    """Return the chance of a group of values so far out, given the rest of the record."""
    nearest = observations.values[rows].min() if upper else observations.values[rows].max()
    tail = np.nan if posterior is None else posterior.predictive_tail(nearest, upper)
    with np.errstate(divide="ignore"):
        chance = float(-np.expm1(observations.blocks * np.log1p(-min(tail, 1.0))))
    code = bool(missing_codes.is_code(own).all())
    # A short record rules out little, and -999 is no great way from the flow of a large river.
    plain = code and missing_codes.stands_apart(own[0], others.min(), others.max())
    return Outlier(rows, chance, code, plain or chance < (DOUBTFUL if code else IMPOSSIBLE))


IMPROBABLE = 1e-4
_NEIGHBOURS = 15  # the next values down, which show how often ties happen by themselves


def chance_of_repeats(ordered: Array) -> float:
    """Return the chance that the highest of these sorted values comes as often as it does."""
    if len(ordered) < 3 or ordered[-3] < ordered[-1]:
        return 1.0
    others = ordered[ordered < ordered[-1]]
    steps = np.diff(others)
    if np.count_nonzero(steps) < 3:
        return 1.0
    near = steps[-_NEIGHBOURS:]
    # Rounded values tie about as often as their step is to their spacing.
    by_rounding = steps[steps > 0].min() / max(np.median(near), steps[steps > 0].min())
    tie = min(max(np.mean(near == 0), by_rounding), 1.0)
    return float(tie ** (len(ordered) - len(others) - 1))


BELOW = -1
ABOVE = 1

# A gap is measured against the spread of this many neighbours on its inner side. Under the two
# ratios, a value's chance is nearly always far above any limit, so no table need be made for it.
_GAP_NEIGHBOURS = 10
_WIDE_ABOVE = 1.5
_WIDE_BELOW = 1.0
# Distinct values beyond a gap; a long record has many fair gaps.
_FEW_VALUES = 10
_WIDE_IF_MANY = 10.0
_STEPS = 3  # of rounding, the least that a spread counts as
# A sixth of the posterior lies beyond one standard error of xi, which is about _XI_ERROR over
# sqrt(n). A value with this chance there has a predictive chance of over twice any limit.
_ORDINARY = 0.015
_XI_ERROR = 0.8
_HEAVY = 0.3  # from this xi on, L-moments say too little about the lower tail


@inner
def _ordinary(values: Array, first: int, last: int, n: int) -> bool:
    """Return whether the GEV with the L-moments of values[first:last + 1] expects those beyond
    them.

    The fit is that of Hosking, Wallis and Wood (1985), with their k = -xi.
    """
    size = last - first + 1
    b0 = 0.0
    b1 = 0.0
    b2 = 0.0
    for j in range(size):
        x = (values[first + j] - values[first]) / size
        b0 = b0 + x
        b1 = b1 + x * j / (size - 1)
        b2 += x * j * (j - 1) / ((size - 1) * (size - 2))
    c = (2 * b1 - b0) / (3 * b2 - b0) - math.log(2) / math.log(3)
    k = 7.859 * c + 2.9554 * c * c + 1e-9
    gamma = math.exp(math.lgamma(1 + k))
    tau = (2 * b1 - b0) * k / (gamma * -math.expm1(-k * math.log(2)))
    mu = values[first] + b0 + tau * (gamma - 1) / k
    # -log F at the two ends; NaN, which fails both tests, beyond an end point.
    more = k + _XI_ERROR / math.sqrt(size)
    less = k - _XI_ERROR / math.sqrt(size)
    low = math.exp(math.log1p(-more * (values[0] - mu) / tau) / more)
    high = math.exp(math.log1p(-less * (values[n - 1] - mu) / tau) / less)
    low_is_ordinary = first == 0 or (k > -_HEAVY and n * math.exp(-low) > _ORDINARY)
    return low_is_ordinary and (last == n - 1 or n * high > _ORDINARY)


@kernel
def mark_gaps(ordered: Array, counts: Array, least_step: float, wide: Array) -> None:
    """Where a gap after ordered[i, j] cuts off odd values, set wide[i, j] to their side."""
    for i in range(len(ordered)):
        values = ordered[i]
        n = counts[i]
        step = np.inf
        for j in range(n - 1):
            gap = values[j + 1] - values[j]
            step = gap if 0 < gap < step else step
        step = step if step > least_step else least_step
        # Of the values inside all wide gaps.
        first = 0
        last = n - 1
        for upper in range(2):
            beyond = 0
            for outer in range((n - 1) // 2):
                j = n - 2 - outer if upper else outer
                gap = values[j + 1] - values[j]
                beyond += gap > 0
                if upper:
                    spread = values[j] - values[j - _GAP_NEIGHBOURS if j > _GAP_NEIGHBOURS else 0]
                else:
                    # In a short record, all ten would reach into the heavy tail.
                    end = j + 2 + (n // 3 if n < 3 * (_GAP_NEIGHBOURS - 1) else _GAP_NEIGHBOURS - 1)
                    spread = values[end if end < n else n - 1] - values[j + 1]
                ratio = (
                    _WIDE_IF_MANY if beyond > _FEW_VALUES else _WIDE_ABOVE if upper else _WIDE_BELOW
                )
                if gap > ratio * spread and gap > ratio * _STEPS * step:
                    wide[i, j] = ABOVE if upper else BELOW
                    first, last = (first, j) if upper else (j + 1, last)
        if 3 < last - first < n - 1 and _ordinary(values, first, last, n):
            for j in range(n):
                wide[i, j] = 0
