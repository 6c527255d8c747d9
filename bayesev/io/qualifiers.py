"""Columns that qualify a table's values: flags, periods of accumulation, variables and units."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, listing, plain
from bayesev.core.notes import Note, noted
from bayesev.data.record import Record
from bayesev.data.time.timeline import DAY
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
    r"(variable|param(eter)?|element|quantity)([\W_]?(name|code|id))?|expver|time_series_id|"
    r"(vertical|gau?ge)?[\W_]?datum([\W_]?(name|code|cd))?",
    re.IGNORECASE,
)
_SITE_NAME = re.compile(r"(.*[\W_])?(station|site|gauge|gage|stn|id)([\W_]?\w*)?", re.IGNORECASE)
_BAD = re.compile(r"\b(bad|suspect|erron|error|invalid|reject|fail|spike|do not use|accum)", re.I)
_SOUND = re.compile(r"estimated?|provisional|approved|good|ok|[AP][: ]e", re.IGNORECASE)
_WORD = re.compile(r"[^\d]*[^\W\d].*|[^\w\s]+")
_SAMPLE = 5000  # rows, evenly spread, that give each flag's share
_MOST_FLAGS = 20  # distinct cells, beyond which a column is no code
_SHOWN = 5
# So many of the largest values are looked at. A flag goes with them if it has as many of them by a
# smaller chance than this, over the number of flags.
_TOPS = np.array([3, 10, 30])
_CHANCE = 1e-3
_UNNAMED = 0.01  # times that chance, for digits that nothing says are flags


def qualified(record: Record, table: Table, others: Sequence[str], unnamed: bool) -> Record:
    """Return the record with what the `others` of its columns say of it, or refuse it for that.

    `unnamed` says that the table has no header, so that any column may hold flags.
    """
    if not others or not len(present := np.flatnonzero(~np.isnan(record.values))):
        return record
    values = pd.Series(record.values[present], present)
    # One storm has many large values and one flag, so each month gives only its largest.
    months = present if record.times is None else record.times.months[present]
    is_series = record.times is not None and record.times.grain == "time"
    highest = values[values.groupby(months if is_series else present).idxmax()].nlargest(_TOPS[-1])
    rows = np.unique(np.r_[present[:: len(present) // _SAMPLE + 1], highest.index, values.idxmin()])
    sample = table.take(rows)
    glance = table.take(np.r_[highest.index, rows[:: len(rows) // 50 + 1]])
    for name in others:
        is_named = FLAG_NAME.search(name) or _VARIABLE_NAME.fullmatch(name)
        seen = set(glance.text(name).tolist()) - {""}
        is_worded = all(map(_WORD.fullmatch, seen))
        is_coded = unnamed and all(re.fullmatch(r"\d{1,3}", cell) for cell in seen)
        if not (is_named or is_worded or is_coded or _SITE_NAME.fullmatch(name)):
            continue
        cells = pd.Series(sample.text(name).tolist(), rows, dtype=object)
        record = require_one_series(record, table, name, list(cells.value_counts().index))
        says_so = is_worded and (all(len(c) == 1 for c in seen) or any(map(_BAD.search, seen)))
        may_be = (unnamed and (is_worded or is_coded)) and cells.nunique() <= _MOST_FLAGS
        if _is_of_another(name, record, others):
            continue
        if _PERIOD.search(name) and name in table.numeric:
            record = with_totals(record, table.numbers(name))
        elif FLAG_NAME.search(name) or says_so or may_be:
            chance = _CHANCE * (1 if FLAG_NAME.search(name) or is_worded else _UNNAMED)
            record = record.adding(_flag_notes(record.values, name, cells, highest.index, chance))
    return record


def _is_of_another(name: str, record: Record, others: Sequence[str]) -> bool:
    """Say whether flags are named for another column than the values', as tmin_flag is for tmin."""

    def is_for(column: str) -> bool:
        stem = re.escape(re.sub(r"\s*[(\[].*", "", column))
        return column != name and bool(re.search(rf"^{stem}[\W_]|[\W_]{stem}$", name, re.I))

    quantities = [other for other in others if not FLAG_NAME.search(other)]
    return not is_for(record.quantity or "") and any(map(is_for, quantities))


def require_one_series(record: Record, table: Table, name: str, labels: list[str]) -> Record:
    """Return the record with any units that these labels give. Refuse labels of several series."""
    labels = [label for label in labels if label]
    # In German a Datum is a date.
    is_variable = (
        _VARIABLE_NAME.fullmatch(name) and not table.is_dated(name)
    ) or name.lower() == "analysis"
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
            f"fit one, as with {spelled(name, '=', labels[:1])}. If they are one quantity in the "
            f"same units and from the same zero, give {spelled(name, '=', [ANY])}"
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


def with_totals(record: Record, steps: Array) -> Record:
    """Return the series with bounds in place of each total over several `steps`.

    Its largest step lies between its mean and its whole. A NaN in `steps` is one step, and inf an
    unknown number. The highest temperature of several days is no total, and stands.
    """
    is_total = (steps > 1) & (record.values > 0)
    if record.metadata.measure.is_temperature or not is_total.any():
        return record
    means = np.where(is_total, record.values / np.fmax(steps, 1), record.values)
    row = int(np.where(is_total, record.values, 0).argmax())
    text = (
        f"The series has {counted(is_total.sum(), 'total')} of several steps, of which the largest "
        f"is {plain(record.values[row])}. Each says only that its wettest step lies between its "
        "mean and its whole. Running sums take the mean."
    )
    bounds = np.array([means, record.values])
    if record.times is not None:  # the blank days before a total are those that it covers
        ends = pd.Series(np.flatnonzero(is_total), np.flatnonzero(is_total))
        ends = ends.reindex(range(len(record)), method="bfill", fill_value=0).to_numpy()
        days = (record.times.seconds[ends] - record.times.seconds) / DAY
        is_covered = np.isnan(means) & is_total[ends] & (days > 0) & (days < steps[ends])
        bounds = np.where(is_covered & np.isfinite(steps[ends]), bounds[:, ends], bounds)
    bounded = replace(record, values=bounds[0], bounds=bounds)
    return bounded.adding([noted("multiday_totals", text, count=is_total.sum())])


def _flag_notes(
    values: Array, name: str, cells: pd.Series, highest: Any, chance: float
) -> list[Note]:
    """Return a warning if an extreme value is flagged. Refuse flags that go with the largest."""
    lowest = cells.index[values[cells.index].argmin()]
    # Dry days often have a flag of their own, or none, and say nothing of the wet ones'.
    ordinary = values[cells.index] > values[lowest]
    if cells.nunique() < 2 or not ordinary.any():
        return []
    shares = cells[ordinary].value_counts(normalize=True)
    top = cells[highest[values[highest] > values[lowest]]]
    unusual = [flag for flag in shares.index[1:] if not _SOUND.fullmatch(flag)]

    def goes_with_the_top(flags: list[str]) -> bool:
        sizes = np.minimum(_TOPS, len(top))
        counts = top.isin(flags).cumsum().to_numpy()[sizes - 1]
        chances = bdtrc(counts - 1, sizes, min(shares[flags].sum(), 1.0))
        return bool(((counts > 1) & (chances < chance / len(unusual))).any())  # one only warns

    def shown(flags: pd.Series) -> str:
        return ", ".join(f"{plain(values[row])} has {flag!r}" for row, flag in flags.items())

    usual = f"most values have {shares.index[0]!r}"
    bad = [flag for flag in top.unique() if _BAD.search(flag)]
    suspects = bad or [flag for flag in unusual if goes_with_the_top([flag])]
    if not suspects and unusual and goes_with_the_top(unusual):
        suspects = [flag for flag in unusual if flag in top.values]
    if suspects:
        # Only a flag that calls its value bad makes it safe to advise leaving that out first.
        keep, drop = spelled(name, "=", [ANY]), spelled(name, "!=", suspects)
        remedies = (
            f"If they are true, as estimated floods are, keep them with {keep}",
            f"If {listing(map(repr, suspects), 10)} marks wrong values, add {drop}",
        )
        raise InputError(
            f"{name} marks some of the largest values: {shown(top[top.isin(suspects)][:_SHOWN])}, "
            f"while {usual}. {'. '.join(remedies[::-1] if bad else remedies)}"
        )
    is_lone = values[lowest] != 0 and np.sum(values == values[lowest]) < _TOPS[-1]
    notes = []
    for end, flags in (("largest", top[:3]), ("smallest", cells[[lowest] * bool(is_lone)])):
        odd = [flag not in (shares.index[0], "") and not _SOUND.fullmatch(flag) for flag in flags]
        if any(odd):
            text = (
                f"In {name}, {usual}, but of the {end}, {shown(flags[odd])}. All were used; "
                f"{spelled(name, '!=', flags[odd].tolist()[:1])} leaves such values out."
            )
            notes.append(noted("flagged_values", text, column=name))
    return notes
