"""Columns that qualify a table's values: flags, periods of accumulation, variables and units."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing, plain
from bayesev.core.notes import Note, warning
from bayesev.data.record import Record
from bayesev.data.units import units_in
from bayesev.io.selection import ANY, spelled
from bayesev.io.text.table import Table

_PERIOD = re.compile(r"period (over|of)|accum\w*[\W_]*(days|period)|days[\W_]*(of|accum)", re.I)
FLAG_NAME = re.compile(
    rf"{_PERIOD.pattern}|flag|[qk][uvw]alit|qualif|approv|^period$|"
    r"(\b|_)(q[acn]|qual|codes?|cd|status|sym(bol)?|grade|valid\w*|use|suspect)(\b|_)",
    re.IGNORECASE,
)
_UNITS_NAME = re.compile(r"units?([\W_]?(of[\W_]?measure\w*|name|code))?|uom|einheit", re.I)
_VARIABLE_NAME = re.compile(
    r"(variable|param(eter)?|element|quantity)([\W_]?(name|code|id))?", re.I
)
_SITE_NAME = re.compile(r"(.*[\W_])?(station|site|gauge|gage|stn|id)([\W_]?\w*)?", re.IGNORECASE)
_BAD = re.compile(r"\b(bad|suspect|erron|error|invalid|reject|fail|spike|do not use|accum)", re.I)
_SOUND = re.compile(r"estimated?|provisional|approved|good|ok|[AP][: ]e", re.IGNORECASE)
_WORD = re.compile(r"[^\d]*[^\W\d].*|[^\w\s]+")
_SAMPLE = 5000  # rows, evenly spread, that give each flag's share
_MOST_FLAGS = 20  # distinct cells, beyond which a column is no code
_SHOWN = 5
# So many of the most extreme values are looked at; and a flag that has as many of them by a smaller
# chance than this goes with them.
_CHANCES = {1: 0.05, 3: 0.01, 10: 0.005, 30: 0.001}
_UNNAMED = 0.02  # times those chances, for digits that nothing says are flags


def qualified(record: Record, table: Table, others: Sequence[str], unnamed: bool) -> Record:
    """Return the record with what the `others` of its columns say of it, or refuse it for that.

    `unnamed` says that the table has no header, so that any column may hold flags.
    """
    if not others or not len(present := np.flatnonzero(~np.isnan(record.values))):
        return record
    values = record.values[present]
    count = min(max(_CHANCES), len(values))
    ends = [np.argpartition(side, count - 1)[:count] for side in (-values, values)]
    highest = present[ends[0][np.argsort(-values[ends[0]], kind="stable")]]
    lowest = present[ends[1][np.argsort(values[ends[1]], kind="stable")]]
    rows = np.unique(np.r_[present[:: len(present) // _SAMPLE + 1], highest, lowest])
    sample = table.take(rows)
    glance = table.take(np.r_[highest, rows[:: len(rows) // 50 + 1]])
    for name in others:
        is_named = FLAG_NAME.search(name) or _VARIABLE_NAME.fullmatch(name)
        seen = set(glance.text(name).tolist()) - {""}
        is_worded = all(map(_WORD.fullmatch, seen))
        is_coded = unnamed and all(re.fullmatch(r"\d{1,3}", cell) for cell in seen)
        if not (is_named or is_worded or is_coded or _SITE_NAME.fullmatch(name)):
            continue
        cells = pd.Series(sample.text(name).tolist(), rows, dtype=object)
        record = _of_one_kind(record, table, name, list(cells.unique()))
        says_so = is_worded and (all(len(c) == 1 for c in seen) or any(map(_BAD.search, seen)))
        may_be = (unnamed and (is_worded or is_coded)) and cells.nunique() <= _MOST_FLAGS
        if (FLAG_NAME.search(name) or says_so or may_be) and not _is_of_another(
            name, record, others
        ):
            doubt = 1.0 if FLAG_NAME.search(name) or is_worded else _UNNAMED
            record = record.adding(_flag_notes(record, name, cells, highest, lowest, doubt))
    return record


def _is_of_another(name: str, record: Record, others: Sequence[str]) -> bool:
    """Say whether flags are named for another column than the values', as tmin_flag is for tmin."""

    def is_for(column: str) -> bool:
        stem = re.escape(re.sub(r"\s*[(\[].*", "", column))
        return column != name and bool(re.search(rf"^{stem}[\W_]|[\W_]{stem}$", name, re.I))

    quantities = [other for other in others if not FLAG_NAME.search(other)]
    return not is_for(record.quantity or "") and any(map(is_for, quantities))


def _of_one_kind(record: Record, table: Table, name: str, labels: list[str]) -> Record:
    """Return the record with any units that these labels give. Refuse labels of several series."""
    labels = [label for label in labels if label]
    is_variable = _VARIABLE_NAME.fullmatch(name) or name.lower() == "analysis"
    units = labels if _UNITS_NAME.fullmatch(name) else [units_in(label) for label in labels]
    if len(labels) == 1 and (is_variable or _UNITS_NAME.fullmatch(name)):
        return record.described(units=record.units or units[0])
    in_other_units = all(units) and len(set(units)) > 1 and not FLAG_NAME.search(name)
    if len(labels) > 1 and (
        (is_variable and (len(labels) <= _MOST_FLAGS or _WORD.fullmatch(labels[0])))
        or (in_other_units and (units is labels or len(labels) <= _SHOWN))
        or _tells_series_apart(record, table, name)
    ):
        raise InputError(
            f"{record.quantity} mixes several series, as {name} has {listing(labels, _SHOWN)}: "
            f"keep one, as with {spelled(name, '=', labels[:1])}. If they are one quantity in the "
            f"same units, give {spelled(name, '=', [ANY])}"
        )
    return record


def _tells_series_apart(record: Record, table: Table, name: str) -> bool:
    """Say whether many times repeat, but hardly any under one label of this column."""
    if record.times is None or record.members is not None:
        return False
    seconds = record.times.seconds
    if (np.diff(seconds) > 0).all() or (repeats := pd.Index(seconds).duplicated().mean()) < 0.1:
        return False
    pairs = pd.DataFrame({"time": seconds, "label": table.text(name).astype(object)})
    is_long = pairs["label"].nunique() < len(pairs) / 5  # storms' names are no series
    return bool(is_long and pairs.duplicated().mean() < repeats / 100)


def _goes_with(flags: Sequence[str], extreme: Array, shares: pd.Series, doubt: float) -> bool:
    """Say whether more of the most extreme values have these flags than chance would give."""
    counts = np.cumsum(np.isin(extreme, flags))
    share = min(shares[list(flags)].sum(), 1.0)
    return any(
        bdtrc(counts[size - 1] - 1, size, share) < chance * doubt
        for size, chance in _CHANCES.items()
        if size <= len(counts) and counts[size - 1] >= min(size, 2)  # one alone only warns
    )


def _flag_notes(
    record: Record, name: str, cells: pd.Series, highest: Array, lowest: Array, doubt: float
) -> list[Note]:
    """Return a warning if an extreme value is flagged. Refuse flags that go with the largest."""
    values = record.values
    # Dry days often have a flag of their own, or none, and say nothing of the wet ones'.
    ordinary = values[cells.index] > values[lowest[0]]
    if cells.nunique() < 2 or not ordinary.any():
        return []
    shares = cells[ordinary].value_counts(normalize=True)
    highest = highest[values[highest] > values[lowest[0]]]
    top = cells[highest].to_numpy()
    unusual = [flag for flag in shares.index[1:] if not _SOUND.fullmatch(flag)]
    is_period = bool(_PERIOD.search(name))
    if is_period:
        unusual = [flag for flag in shares.index if not re.fullmatch(r"|[01](\.0*)?", flag)]
    bad = [flag for flag in dict.fromkeys(top) if _BAD.search(flag)]
    suspects = bad or [flag for flag in unusual if _goes_with([flag], top, shares, doubt)]
    if is_period and np.isin(top, unusual).any():
        suspects = sorted(unusual)
    elif not suspects and unusual and _goes_with(unusual, top, shares, doubt):
        suspects = [flag for flag in unusual if flag in top]

    def shown(rows: Array) -> str:
        return ", ".join(f"{plain(values[row])} has {cells[row]!r}" for row in rows[:_SHOWN])

    usual = f"most values have {shares.index[0]!r}"
    if suspects:
        first = highest[np.isin(top, suspects)][:1]
        rows = highest[np.isin(highest, np.r_[highest[: _SHOWN - 1], first])]
        drop = spelled(name, "!=", suspects)
        keep = spelled(name, "=", [ANY])
        advice = (
            f"A total of several steps is no value of one: leave those out with {drop}"
            if is_period
            else f"If {listing(map(repr, suspects), 10)} marks wrong values, add {drop}. If they "
            f"are true, as estimated floods are, keep them with {keep}"
        )
        raise InputError(
            f"{name} marks some of the largest values: {shown(rows)}, while {usual}. {advice}"
        )
    notes = []
    for end, rows in (("largest", highest[:3]), ("smallest", lowest[:1])):
        flagged = [row for row in rows if cells[row] != shares.index[0] and cells[row]]
        flagged = [row for row in flagged if not _SOUND.fullmatch(cells[row])]
        if flagged and (end == "largest" or 0 != values[lowest[0]] < values[lowest[-1]]):
            text = (
                f"In {name}, {usual}, but of the {end}, {shown(np.array(flagged))}. All were used; "
                f"{spelled(name, '!=', [cells[flagged[0]]])} leaves such values out."
            )
            notes.append(warning("flagged_values", text, column=name))
    return notes
