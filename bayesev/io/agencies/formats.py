"""Hand a table to the reader that knows it."""

from bayesev.data.record import Record
from bayesev.io import tables as plain
from bayesev.io.agencies import ecad, ghcn, knmi, usgs, usgs_api, usgs_daily
from bayesev.io.request import Request
from bayesev.io.text.table import Table
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option


def read_table_of(table: Table, legend: str, request: Request) -> Record:
    """Read a table by its agency's reader, or else as a plain one.

    `legend` is the top of the file, in which an agency describes it.
    """
    for agency in (usgs, usgs_api, usgs_daily):
        if (record := agency.read(table.respelled(str.lower), legend, request)) is not None:
            return record
    if request.drop_codes:
        raise InputError(f"{option('drop_codes')} is for USGS files, and this is none")
    for agency in (ghcn, ecad, knmi):
        if (record := agency.read(table.respelled(str.upper), legend, request)) is not None:
            return record
    return plain.read(table, request)
