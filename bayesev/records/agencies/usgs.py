"""Annual peak-flow files of the US Geological Survey."""

from collections.abc import Sequence

import pandas as pd

from bayesev.digits import counted, listing
from bayesev.errors import InputError
from bayesev.records.text.table import Table
from bayesev.results.notes import Note, info, warning

HISTORIC = {"7", "O"}  # recorded because they were large, not as a year of the gauge
UNDER = "4"
_DAM_FAILURE = "3"
_CAUTIONS = {
    "8": "really greater than given, yet taken as exact, which understates the floods",
    "6": "affected by regulation or diversion, so not natural floods",
    "5": "affected to an unknown degree by regulation or diversion",
    "C": "affected by urbanisation or other changes to the basin",
    "1": "daily means, which lie under the true peaks",
}


def is_usgs(table: Table) -> bool:
    return {"peak_dt", "peak_va"} <= set(table.names)


def water_years(table: Table) -> pd.Series:
    """A peak from October on belongs to the next year; with month 00, the year stands."""
    if "site_no" in table.names and len(sites := table.cells["site_no"].unique()) > 1:
        raise InputError(f"the file holds several sites, {listing(sites)}: keep the lines of one")
    parts = table.cells["peak_dt"].str.extract(r"^(\d{4})(?:-(\d\d))?(?:-\d\d)?$").astype(float)
    if parts[0].isna().any():
        raise InputError(
            f"peak_dt on line {parts[0].isna().idxmax()} is not a date like 1947-03-21"
        )
    return (parts[0] + (parts[1] >= 10)).astype(int)


def sort_peaks(
    table: Table, peaks: pd.Series, drop: Sequence[str]
) -> tuple[pd.Series, pd.Series, pd.Series, list[Note]]:
    """The gauge record, the historic peaks, the peaks that are only upper limits, and notes."""
    text = table.cells.get("peak_cd", pd.Series("", table.cells.index))
    codes = [set(cell.replace(" ", "").split(",")) for cell in text]

    def having(wanted: set[str]) -> pd.Series:
        return pd.Series([bool(own & wanted) for own in codes], peaks.index) & peaks.notna()

    def described(chosen: pd.Series) -> str:
        return f"{counted(chosen.sum(), 'peak')} ({listing(peaks.index[chosen], 5)})"

    notes, dropped = [], having({_DAM_FAILURE, *drop})
    if dropped.any():
        notes.append(
            info(
                "codes_dropped",
                f"Left out for their codes, {listing([*drop, '3 (dam failure)'])}: "
                f"{described(dropped)}.",
            )
        )
    for code, caution in _CAUTIONS.items():
        if (chosen := having({code}) & ~dropped).any():
            notes.append(
                warning(
                    "usgs_code",
                    f"Code {code}, {caution}: {described(chosen)}. "
                    f"--drop-codes {code} leaves them out.",
                )
            )
    historic = having(HISTORIC) & ~dropped
    under = having({UNDER}) & ~dropped & ~historic
    return peaks[~(dropped | historic | under)], peaks[historic], peaks[under], notes
