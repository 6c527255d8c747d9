"""Agencies store tenths as whole numbers, so decimals show that someone has converted a file."""

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import option
from bayesev.core.notes import noted
from bayesev.data.record import Record
from bayesev.io.request import Request


def are_multiples(values: Array, step: float) -> bool:
    """Say whether all the values that are present are whole multiples of the step."""
    steps = values[~np.isnan(values)] / step
    return bool(np.allclose(steps, steps.round(), 0, 1e-3))


def with_unknown_units(record: Record, reason: str, request: Request) -> Record:
    """Return the record without units, and with a warning unless the user names them."""
    record = record.described(units=None)
    if request.units:
        return record
    text = f"The units of {record.quantity} are unknown: {reason}."
    return record.adding([noted("units_unknown", text, f"Give {option('units')}.")])


def with_checked_tenths(record: Record, request: Request) -> Record:
    """Return the record, without its units if they are tenths and its values have decimals."""
    if not (record.units or "").startswith("0.1 ") or are_multiples(record.values, 1):
        return record
    reason = f"the agency gives whole numbers of {record.units}, and these have decimals"
    return with_unknown_units(record, reason, request)
