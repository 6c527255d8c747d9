"""Find values that cannot belong, by the chance that the rest of the record gives them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.data import missing_codes
from bayesev.data.observations import Observations, has_spread
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.gev.priors import NAMED
from bayesev.gev.screening.scans import ABOVE, BELOW, mark_gaps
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
    """For rows in order: after each value, on which side of the gap there, if any, to test."""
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
    """All that lies beyond a wide gap is set aside, so that no outlier hides another.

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
    """From the inside out."""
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
