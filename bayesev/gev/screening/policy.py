"""Screen one record: what becomes of values that cannot belong, and what the user is told."""

from functools import lru_cache

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, SuspectValuesError, either, option
from bayesev.core.formatting import counted, listing, number, odds, plain
from bayesev.core.notes import Note, noted
from bayesev.data import missing_codes
from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations, exactly, has_spread, require_spread
from bayesev.gev.law import Law
from bayesev.gev.options import Suspects
from bayesev.gev.priors import ShapePrior
from bayesev.gev.regression import require_enough, residuals
from bayesev.gev.screening.outliers import Outlier, find_outliers
from bayesev.gev.screening.ties import settle_ties
from bayesev.gev.screening.trend import find_trend


def screen_record(
    observations: Observations, prior: ShapePrior, suspects: Suspects, terms: Terms
) -> tuple[Observations, list[Note]]:
    """Return the observations that are left after screening, and all the notes on them so far."""
    if observations.kind == "largest":
        # Each block is judged by its extreme, and goes or stays whole.
        extremes, notes = screen_record(observations.block_extremes(), prior, suspects, terms)
        return observations.take(np.isin(observations.blocks_and_ranks[0], extremes.rows)), notes
    require_enough(observations, terms)
    cleaned, of_covariates = screen_covariates(observations, suspects)
    cleaned, of_values = screen_values(cleaned, terms, prior, suspects)
    if cleaned is not observations:
        require_enough(cleaned, terms)
    notes = [*observations.metadata.notes, *of_covariates, *of_values]
    notes += _implausible_threshold(cleaned)
    shifting = [name for part, names in terms.items() if part != "scale" for name in names]
    if observations.kind == "peaks" or any(_follows_time(cleaned, name) for name in shifting):
        return cleaned, notes
    return cleaned, notes + find_trend(residuals(cleaned, terms), "offset" in (terms or {}))


def _follows_time(observations: Observations, name: str) -> bool:
    """What a rough fit then leaves of a trend is its own error."""
    times = np.arange(len(observations)) if observations.years is None else observations.years
    a = times - times.mean()
    b = observations.covariates[name] - observations.covariates[name].mean()
    return bool((a @ b) ** 2 > 0.8**2 * (a @ a) * (b @ b))


def remarks(data: Observations) -> list[Note]:
    """Return notes on the values that are missing, or are not known exactly."""
    notes = []
    if count := data.missing:
        text = f"Missing and left out: {counted(count, 'value')}."
        notes.append(noted("missing", text, count=count))
    if data.kind == "peaks":
        return notes + _history_of_peaks(data)
    side, other = data.direction.pick(("under", "over"), ("over", "under"))
    is_over = data.upper == np.inf
    for relation, levels in (
        (side, data.upper[data.under & ~data.is_partial]),
        (f"at or {other}", data.lower[is_over]),
    ):
        for level, count in zip(*np.unique(data.shown(levels), return_counts=True)):
            bound = f"{relation} {plain(level)}"
            if level == data.floor:
                bound = f"no more than {plain(level)}, the least possible"
            text = f"Counted only as {bound}: {counted(count, 'value')}."
            notes.append(noted("censored", text, level=level, count=count))
    if count := (~data.exact & ~data.under & ~is_over).sum():
        text = f"Known only between two bounds: {counted(count, 'value')}."
        notes.append(noted("bounded", text, count=count))
    for level, count in zip(data.shown(data.thresholds.whole.levels), data.thresholds.whole.blocks):
        text = f"Known only to have stayed {side} {plain(level)}: {counted(count, 'year')}."
        notes.append(noted("threshold", text, level=level, count=count))
    return notes


def _history_of_peaks(data: Observations) -> list[Note]:
    floods = int((~data.under & ~data.is_peak).sum())
    years = round(data.blocks - data.years_observed, 6)
    text = f"History adds {counted(years, 'year')}, with {counted(floods, 'known flood')}."
    return [noted("threshold", text, count=years, floods=floods)] if years else []


def _implausible_threshold(observations: Observations) -> list[Note]:
    if observations.kind == "peaks":
        return []
    for level, count in zip(*observations.thresholds.whole):
        if count > len(observations) and np.mean(observations.values < level) < 0.25:
            shown = observations.shown(level)
            text = (
                f"{counted(count, 'year')} are said not to have passed {plain(shown)}, which most "
                "of the values do: check the level and the number of years."
            )
            return [noted("implausible_threshold", text, level=shown, count=count)]
    return []


_PERIOD = 100
_FEWEST_LEVELS = 10  # of a covariate; one with fewer is a count or a switch, which may jump


def require_policy(suspects: str, allowed: tuple[str, ...] = ("refuse", "keep", "drop")) -> None:
    if suspects not in allowed:
        raise InputError(f"suspects is one of {listing(map(repr, allowed))}, not {suspects!r}")


def screen_covariates(
    observations: Observations, suspects: Suspects
) -> tuple[Observations, list[Note]]:
    """They go before the values, whose residuals they would bend."""
    notes: list[Note] = []
    for name in observations.covariates:
        # Peaks, and the members of an ensemble, repeat the value of their year.
        column = observations.covariates[name]
        by_year = column if observations.years is None else np.unique(column)
        rows = np.isin(column, _suspect_values(tuple(by_year.tolist())))
        if rows.any():
            values = _named(observations, observations.covariates[name], rows)
            what = f"the covariate {name!r} has {values}"
            observations, note = _apply(
                observations, rows, f"{what}, far from its other values", suspects
            )
            notes.append(note)
    return observations, notes


def screen_values(
    observations: Observations,
    terms: Terms,
    prior: ShapePrior,
    suspects: Suspects,
    may_drop: bool = True,
) -> tuple[Observations, list[Note]]:
    """Return the observations that are left, and notes."""
    notes: list[Note] = []
    tested = residuals(observations, terms)
    outliers = find_outliers(tested, observations.values if terms else None)
    if not outliers:
        return observations, notes
    if outliers[0].is_repeated:
        observations, note = _apply_to_repeated(observations, outliers[0], suspects)
        return observations, [note]
    rows = np.any([each.rows & each.suspect for each in outliers], axis=0)
    notes += [
        _doubt(observations, tested, each, rows & (suspects == "drop"), prior)
        for each in outliers
        if not each.suspect
    ]
    if rows.any():
        finding = _finding(observations, [each for each in outliers if each.suspect], rows)
        low = not (terms or any(each.code for each in outliers))
        low = low and observations.values[rows].max() < observations.values[~rows].max()
        level = observations.shown(observations.values[~rows].min()) if low and may_drop else None
        observations, note = _apply(observations, rows, finding, suspects, level, may_drop)
        notes.append(note)
    return observations, notes


def _apply_to_repeated(
    observations: Observations, top: Outlier, suspects: Suspects
) -> tuple[Observations, Note]:
    """Refuse, drop or keep an extreme value that repeats too often, as `suspects` says."""
    value = plain(observations.shown(observations.values)[top.rows][0])
    end = observations.direction.pick("highest", "lowest")
    finding = (
        f"the {end} value, {value}, comes {top.rows.sum()} times, first "
        f"{observations.place(int(top.rows.argmax()))}. That is too often for a measurement: the "
        f"chance is {odds(top.chance)}"
    )
    if suspects != "refuse":
        return _apply(observations, top.rows, finding, suspects)
    missing = either(f"make it NaN, or read it with missing=[{value}]", f"give --missing={value}")
    raise SuspectValuesError(
        finding,
        f"If it is a code for missing data, {missing}; if it is a cap, which the true values "
        f"reached, give {either(f'cap={value}', f'--cap={value}')}; if it is real, give "
        f"{option('suspects', 'keep')}",
    )


def _named(observations: Observations, shown: Array, rows: Array) -> str:
    """Return each distinct value, with where it is."""
    parts = []
    for value in np.unique(shown[rows])[:20]:
        places = np.flatnonzero(rows & (shown == value))
        times = f" {len(places)} times, first" if len(places) > 1 else ""
        parts.append(f"{plain(value)}{times} {observations.place(places[0])}")
    return listing(parts, 6)


def _finding(observations: Observations, outliers: list[Outlier], rows: Array) -> str:
    shown = observations.shown(observations.values)
    rest = f"{plain(shown[~rows].min())} to {plain(shown[~rows].max())}"
    text = (
        f"{observations.metadata.quantity or 'the record'} has {_named(observations, shown, rows)}"
    )
    if all(each.code for each in outliers):
        return f"{text}, which looks like a code for missing data among values from {rest}"
    chance = np.fmax.reduce([each.chance for each in outliers if not each.code])
    among = (
        "the rest, given its covariates" if observations.covariates else f"the rest, from {rest}"
    )
    return f"{text}, which cannot belong with {among}: the chance is {odds(chance)}"


def _apply(
    observations: Observations,
    rows: Array,
    finding: str,
    suspects: Suspects,
    level: float | None = None,
    may_drop: bool = True,
) -> tuple[Observations, Note]:
    """`level` is one at which the rows could be censored."""
    if suspects == "refuse":
        drop = f", or leave it out with {option('suspects', 'drop')}" if may_drop else ""
        advice = f"Check its source. If it is a mistake, correct it{drop}; if it is real, give "
        if level is not None:
            name = f"censor_{observations.direction.pick('below', 'above')}"
            advice += f"{option(name)}{either('=', ' ')}{plain(level)} or "
        raise SuspectValuesError(f"{finding}. {advice}{option('suspects', 'keep')}")
    fields = {"values": observations.shown(observations.values[rows][:100]), "count": rows.sum()}
    if suspects == "keep":
        return observations, noted("suspects_kept", f"Kept, as you asked: {finding}.", **fields)
    left = observations.take(~rows).with_ties_merged()
    if has_spread(observations):
        require_spread(left)
    return left, noted("suspects_dropped", f"Left out, as you asked: {finding}.", **fields)


def _doubt(
    observations: Observations,
    tested: Observations,
    outlier: Outlier,
    gone: Array,
    prior: ShapePrior,
) -> Note:
    """Return a note on how far a value that is rare, but possible, moves the answer."""
    levels = []
    for kept in (~gone | outlier.rows, ~gone & ~outlier.rows):
        draws = settle_ties(tested.take(kept), prior)[1].draw(4000, np.random.default_rng(0))
        levels.append(np.median(Law.of_maxima(draws, observations).return_level(_PERIOD)))
    shown = observations.shown(observations.values)
    width = 3 * abs(levels[0] - levels[1])
    text = (
        f"The record has {_named(observations, shown, outlier.rows)}, far from the rest: the "
        f"chance is {odds(outlier.chance)}. In a plain fit, the {_PERIOD}-"
        f"{observations.metadata.block or 'year'} level is about {number(levels[0], width)} with "
        f"it and {number(levels[1], width)} without, so check that it is real."
    )
    fields = {"chance": outlier.chance, "level_with": levels[0], "level_without": levels[1]}
    return noted("outlying_value", text, values=shown[outlier.rows][:100], **fields)


def screen_codes(observations: Observations, suspects: Suspects) -> list[Note]:
    """Screen values that share no distribution, among which only a plain code can be told."""
    if (code := missing_codes.find_code(observations.values)) is None:
        return []
    rows = observations.values == code
    finding = _finding(observations, [Outlier(rows, np.nan, True, True)], rows)
    return [_apply(observations, rows, finding, suspects, may_drop=False)[1]]


@lru_cache(maxsize=16)  # the sites of a region and the cells of a grid share their covariates
def _suspect_values(covariate: tuple[float, ...]) -> Array:
    """Find a covariate's suspect values. Either of its tails may be heavy, so both are tested."""
    column = np.array(covariate)
    code = missing_codes.find_code(column)
    rows = np.zeros(len(column), bool) if code is None else column == code
    if len(np.unique(column)) < _FEWEST_LEVELS:
        return column[rows]
    for direction in Direction:
        values = direction.mirror(column)
        suspects = [
            e.rows for e in find_outliers(exactly(values, direction=direction)) if e.suspect
        ]
        if suspects and len(rest := values[~(is_suspect := np.any(suspects, axis=0))]):
            rows |= is_suspect & (values > rest.max() + missing_codes.FAR * np.ptp(rest))
    return column[rows]
