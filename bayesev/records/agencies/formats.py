"""Hand a table to the reader that knows it."""

from bayesev.errors import InputError
from bayesev.records import plain
from bayesev.records.agencies import ecad, ghcn, knmi, usgs
from bayesev.records.reading import Reading, Request
from bayesev.records.text.table import Table
from bayesev.spelling import option


def read_table_of(table: Table, legend: str, request: Request) -> Reading:
    """`legend` is the top of the file, in which an agency describes it."""
    for agency in (usgs, ghcn, ecad, knmi):
        spelled = table.respelled(str.lower if agency is usgs else str.upper)
        if found := agency.read(spelled, legend, request):
            return found
    if request.drop_codes:
        raise InputError(f"{option('drop_codes')} is for USGS peak files, and this is none")
    return plain.read(table, request)
