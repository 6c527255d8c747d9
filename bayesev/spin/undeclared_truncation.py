"""Counts of none or of all that are absent, as if such groups had been left out."""

from dataclasses import replace

import numpy as np

from bayesev.results.notes import Note, warning
from bayesev.spin.family import PottsFamily
from bayesev.spin.likelihood import Likelihood
from bayesev.spin.posterior import find_mle
from bayesev.spin.truncation import MAX_POTTS
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import either

_ODDS = 1e4  # for truncation, from which the user is asked


def _spelled(low: int, high: int) -> str:
    return either(f"truncated=({low}, {high})", f"--truncated {low},{high}")


def require_ends(whole: Likelihood, free: list[int], point: Array) -> None:
    """Stop if the data are far likelier with an absent end cut off."""
    model, groups = whole.model, whole.groups
    field_counts, (sizes, times) = groups.counts[:, model.field_colour], groups.by_size
    pmfs = [model.count_law(n, *point) for n in sizes]
    expected = np.array(
        [
            0 if seen.any() else times @ [pmf.get(end, 0) for pmf, end in zip(pmfs, ends)]
            for seen, ends in (
                (field_counts == 0, 0 * sizes),
                (field_counts == groups.sizes, sizes),
            )
        ]
    )
    if not (absent := expected > 1).any():
        return
    low, high = int(absent[0]), -1 if absent[1] and len(sizes) > 1 else int(sizes[-1] - absent[1])
    log_odds = expected.sum()
    # The fit has bent to explain their absence, and so expects too few.
    if not (isinstance(model, PottsFamily) and sizes[-1] > MAX_POTTS):
        cut = Likelihood(model, replace(groups, window=(low, high)))
        if (mle := find_mle(cut, free, point)[0]) is not None:
            log_odds = cut(mle, 0)[0] - whole(point, 0)[0]
    if log_odds > np.log(_ODDS):
        ends = " or ".join(word for word, lacking in zip(("none", "all"), absent) if lacking)
        raise InputError(
            f"no group has a count of {ends}, where the fit expects at least "
            f"{expected.sum():,.0f}. If "
            f"such groups were left out, give {_spelled(low, high)}; if none occurred, "
            + either("truncated=False", "--truncated no")
        )


def smaller_groups(likelihood: Likelihood) -> list[Note]:
    """Warn if a range that ends one short of the largest group may be meant for every group."""
    groups, field_counts = (
        likelihood.groups,
        likelihood.groups.counts[:, likelihood.model.field_colour],
    )
    if not groups.window or groups.window[1] != groups.sizes.max() - 1 or not np.ptp(groups.sizes):
        return []
    text = (
        f"In groups of under {groups.sizes.max()}, this range lets a count of all be seen, and "
        f"none was. If those were left out too, give {_spelled(groups.window[0], -1)}."
    )
    return [] if (field_counts == groups.sizes).any() else [warning("smaller_groups", text)]
