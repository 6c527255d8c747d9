"""From the options as given to what the library takes."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from bayesev.cli.delivery import check_outputs, outputs_of
from bayesev.report import PERIODS
from bayesev.utils.errors import InputError

if TYPE_CHECKING:
    from bayesev.data.coverage import Blocking
    from bayesev.io.read import Record
    from bayesev.io.request import Request
    from bayesev.io.study import Covariates
    from bayesev.io.text.table import Format
    from bayesev.report.page import Options

FITTING = "Reading and fitting (a first run also compiles)"
_READING = (
    *("column", "date", "annual", "start_month", "months", "min_coverage", "duration"),
    *("statistic", "fill_gaps", "drop_codes", "historical", "thresholds", "units"),
)


def page_settings(given: dict[str, Any]) -> Options:
    from bayesev.report.page import Options

    return Options(
        given["title"], given["ci_prob"], given.get("periods") or PERIODS, given.get("at")
    )


def record_settings(given: dict[str, Any]) -> dict[str, Any]:
    from bayesev.extremes.priors import normal_prior

    keys = "prior", "xi_bounds", "minima", "censor_below", "censor_above", "floor", "suspects"
    settings = {key: given[key] for key in keys if key in given}
    if (normal := given["xi_prior"]) is None:
        return settings
    if len(normal) != 2 or given["prior"] != "reference":
        raise InputError("--xi-prior takes a mean and a standard deviation, in place of --prior")
    return settings | {"prior": normal_prior(*normal)}


def covariates_of(given: dict[str, Any], alone: bool = False) -> Covariates:
    """`alone` says that the record's own file can give none but the year."""
    from bayesev.extremes.design import PARTS
    from bayesev.io.study import read_covariates
    from bayesev.io.text.table import Format

    shared = {key: given.get(key) for key in ("date_order", "encoding")}
    form = Format(missing=list(map(str, given["missing"])), **shared)
    terms = {part: given[part] for part in PARTS}
    found = read_covariates(terms, given["covariates"], form, given["smooth"])
    if alone and (lacking := [name for name in found.others if name.lower() != "year"]):
        raise InputError(f"{lacking[0]} must come from a file of --covariates, by year")
    return found


def read_study(given: dict[str, Any], alone: bool = True) -> tuple[Record, Covariates]:
    inputs = [given[key] for key in ("file", "historical", "thresholds", "covariates")]
    check_outputs(inputs, outputs_of(given))
    from bayesev.io.read import read_record

    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    covariates = covariates_of(given, alone)
    record = read_record(
        given["file"],
        below=given["below"] | given["above"],
        covariates=covariates.others,
        **{key: given[key] for key in _READING if key in given},
        **file_settings(given),
    )
    return record, covariates


def form_of(given: dict[str, Any]) -> Format:
    from bayesev.io.text.table import Format

    return Format(**file_settings(given))


def request_of(given: dict[str, Any]) -> Request:
    from bayesev.io.request import Request

    return Request(
        given["column"], given["date"], annual=given.get("annual", False), units=given["units"]
    )


def blocking_of(given: dict[str, Any]) -> Blocking:
    from bayesev.data.coverage import Blocking
    from bayesev.results.direction import Direction

    keys = "start_month", "months", "min_coverage", "duration", "statistic", "fill_gaps"
    own = {key: given[key] for key in keys if key in given}
    return Blocking(direction=Direction.of(given.get("minima", False)), **own)


def file_settings(given: dict[str, Any]) -> dict[str, Any]:
    from bayesev.io.text.table import Format

    return {field.name: given[field.name] for field in fields(Format)}
