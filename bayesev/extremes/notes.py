"""What a user must be told about a fit, in sentences."""

import numpy as np

from bayesev.arrays import Array
from bayesev.digits import counted, listing, percent, plain
from bayesev.extremes.codes import find_code, may_hold_code
from bayesev.extremes.exact.posterior import Posterior
from bayesev.extremes.observations import Record
from bayesev.extremes.priors import ShapePrior

STRAY = 1000  # even at xi = 1, only one record in a thousand has so wide a gap


def bound_margin(prior: ShapePrior) -> float:
    """With half of its mass this near a bound on xi, a posterior is pressing against it."""
    return min(0.1, (prior.upper - prior.lower) / 10)


def alarms(given: Record, posterior: Posterior) -> list[str]:
    """Things that change or discredit the answer. They are raised as warnings too."""
    found = [
        censored_ties(given, posterior.record),
        _against_a_bound(posterior) or _stray_extreme(posterior.record) or code(given),
        _implausible_threshold(given),
    ]
    return [note for note in found if note]


def remarks(record: Record) -> list[str]:
    """How the record was used."""
    notes, side = [], "under" if record.sign > 0 else "over"
    if record.missing:
        notes.append(f"Missing and left out: {counted(record.missing, 'value')}.")
    for level, count in zip(*np.unique(record.censored_at[~record.exact], return_counts=True)):
        notes.append(
            f"Counted only as {side} {plain(record.sign * level)}: {counted(count, 'value')}."
        )
    for level, count in zip(record.sign * record.levels, record.blocks):
        notes.append(f"Known only to have stayed {side} {plain(level)}: {counted(count, 'block')}.")
    return notes


def censored_ties(given: Record, fitted: Record) -> str | None:
    tied = given.exact & ~fitted.exact
    if not tied.any():
        return None
    value, level = (given.sign * array[tied][0] for array in (given.values, fitted.censored_at))
    end, side = ("lowest", "under") if given.sign > 0 else ("highest", "over")
    note = (
        f"{tied.sum()} values tie at the {end}, {plain(value + 0)}. Taken as exact they make the "
        f"posterior improper, so they count only as being {side} {plain(level)}, halfway to the "
        "next value."
    )
    if value == 0 and given.sign > 0:
        note += (
            " For floods, a higher censoring level is usual, so that small floods do not steer "
            "the upper tail as well: set censor_below."
        )
    return note


def _against_a_bound(posterior: Posterior) -> str | None:
    prior, record = posterior.prior, posterior.record
    reach = bound_margin(prior)
    low, high = posterior.xi_cdf(prior.lower + reach), 1 - posterior.xi_cdf(prior.upper - reach)
    if max(low, high) <= 0.5:
        return None
    bound = prior.lower if low > high else prior.upper
    where = f"{percent(max(low, high))} of the posterior lies within {reach:g} of xi = {bound:g}"
    if bound > -1:
        return (
            f"The prior's bound decides the answer: {where}. Check the values, or widen the bound."
        )
    values = record.values[record.exact]
    first, third = np.quantile(values, [0.25, 0.75])
    far, top = values[values < first - 3 * (third - first)], values.max()
    causes = []
    if len(far):
        causes.append(
            f"{_named(record, far)} far from the rest, as a code for missing data would be"
        )
    if (values == top).sum() > 1:
        count = (values == top).sum()
        causes.append(f"{count} values at {plain(record.sign * top)}, as from a saturated gauge")
    cause = "; and ".join(causes) or f"values crowding against {plain(record.sign * top)}"
    return f"The GEV does not fit these data: {where}. The record has {cause}."


def _stray_extreme(record: Record) -> str | None:
    values, as_point, _ = record.weighted
    points = values[as_point > 0]
    reach = points[1:] - points[0]
    gaps = np.flatnonzero(reach[1:] > STRAY * reach[:-1])
    gaps = gaps[gaps + 2 > len(points) / 2]
    if not len(gaps):
        return None
    return (
        f"The record has {_named(record, points[gaps[0] + 2 :])} over 1,000 times further out than "
        "the rest. If that is a code for missing data, remove it: it decides the answer."
    )


def code(record: Record) -> str | None:
    values = record.sign * record.values
    if not may_hold_code(values.min(), values.max()) or (found := find_code(values)) is None:
        return None
    return f"The record has {plain(found)}, which looks like a code for missing data: make it NaN."


def _implausible_threshold(record: Record) -> str | None:
    for level, count in zip(record.levels, record.blocks):
        if count > len(record.values) and np.mean(record.values < level) < 0.25:
            return (
                f"{counted(count, 'block')} are said not to have passed "
                f"{plain(record.sign * level)}, "
                "which most of the values do: check the level and the number of blocks."
            )
    return None


def _named(record: Record, values: Array) -> str:
    return listing(plain(value) for value in record.sign * np.unique(values))
