"""From the options as they were typed to the arguments of the public functions."""

from collections.abc import Sequence
from typing import Any

import bayesev as bev
from bayesev.extremes.options import COVARIATES, DECLARED, is_given
from bayesev.utils.errors import InputError

type Given = dict[str, Any]

DRAWS = 10_000  # for each of four chains: the ends of an interval then hold to about 1% of it
FITTING = "Reading and fitting (a first run also compiles)"
FORMAT = "sep", "decimal", "date_order", "missing", "encoding", "header", "sheet"


def chosen(given: Given, *names: str) -> Given:
    """Those of these options that the subcommand has."""
    return {name: given[name] for name in names if name in given}


def covariate_format(given: Given) -> Given:
    return {"missing": list(map(str, given["missing"]))} | chosen(given, "date_order", "encoding")


def options_of(given: Given, of_reader: Sequence[str] = (), draws: int | None = DRAWS) -> Given:
    """Return the options for a fit, without those that its reader was given."""
    typed = chosen(given, *(name for name in DECLARED if name not in of_reader))
    options = {name: value for name, value in typed.items() if value not in (None, [], {})}
    if (normal := given["xi_prior"]) is not None:
        if len(normal) != 2 or is_given(given, "prior"):
            raise InputError(
                "--xi-prior takes a mean and a standard deviation, in place of --prior"
            )
        options["prior"] = bev.normal_prior(*normal)
    return ({"draws": draws} if draws else {}) | options


def covariates(given: Given, by_default: str = "location") -> Given:
    """Return each part's covariates by name. Those that no file of --covariates has are None."""
    parts = {part: given[part] for part in COVARIATES if given[part]}
    if given["covariates"] is None:
        if given["smooth"] > 1:
            raise InputError("--smooth is for the file of --covariates")
        return {part: dict.fromkeys(names) for part, names in parts.items()}
    table = bev.read_covariates(
        given["covariates"],
        [name for names in parts.values() for name in names],
        given["smooth"],
        **covariate_format(given),
    )
    parts = parts or {by_default: list(table)}
    return {part: {name: table.get(name) for name in names} for part, names in parts.items()}


def record_and_options(given: Given, ranked: bool = False) -> tuple[Any, Given]:
    """Return the record of one site, and the options of its fit."""
    parts = covariates(given)
    # Historical floods are read with the record, since they share the format of its file.
    of_reader = "historical", "below", "above", "start_month", "months"
    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    record = bev.read_record(
        given["file"],
        below=given["below"] | given["above"] or None,
        covariates=[name for part in parts.values() for name in part if part[name] is None],
        ranked=ranked,
        **chosen(given, "historical", "start_month", "months", "thresholds", "drop_codes", "units"),
        **chosen(given, "column", "date", "annual", "member", "absent", "gaps", "where", *FORMAT),
    )
    return record, options_of(given, of_reader) | parts
