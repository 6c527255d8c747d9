"""From the options as they were typed to the arguments of the public functions."""

from typing import Any

import bayesev as bev
from bayesev.utils.errors import InputError

type Given = dict[str, Any]

DRAWS = 10_000  # for each of four chains: the ends of an interval then hold to about 1% of it
FITTING = "Reading and fitting (a first run also compiles)"
FORMAT = "sep", "decimal", "date_order", "missing", "encoding", "header", "sheet"
BLOCKS = "start_month", "months", "min_coverage", "duration", "statistic", "fill_gaps"
_RECORD = (
    *("column", "date", "annual", "block", "member", "absent", "gaps", "cap", "drop_codes"),
    *("historical", "thresholds", "units", "where"),
)
_PARTS = "location", "scale", "proportional", "offset"


def chosen(given: Given, *names: str) -> Given:
    """Those of these options that the subcommand has."""
    return {name: given[name] for name in names if name in given}


def model(given: Given) -> Given:
    """The prior, and what is to become of doubtful values."""
    names = "prior", "xi_bounds", "minima", "censor_below", "censor_above", "floor", "suspects"
    if (normal := given["xi_prior"]) is None:
        return chosen(given, *names)
    if len(normal) != 2 or given["prior"] != "reference":
        raise InputError("--xi-prior takes a mean and a standard deviation, in place of --prior")
    return chosen(given, *names) | {"prior": bev.normal_prior(*normal)}


def covariate_format(given: Given) -> Given:
    return {"missing": list(map(str, given["missing"]))} | chosen(given, "date_order", "encoding")


def covariates(given: Given) -> Given:
    """For each part, its covariates by name. Those that no file of --covariates has are None."""
    parts = {part: given[part] for part in _PARTS if given.get(part)}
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
    parts = parts or {next(part for part in _PARTS if part in given): list(table)}
    return {part: {name: table.get(name) for name in names} for part, names in parts.items()}


def record_and_options(given: Given, ranked: bool = False) -> tuple[Any, Given]:
    """The record of one site, and the arguments that all its fits share."""
    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    parts = covariates(given)
    record = bev.read_record(
        given["file"],
        below=given["below"] | given["above"] or None,
        covariates=[name for part in parts.values() for name in part if part[name] is None],
        ranked=ranked,
        **chosen(given, *_RECORD, *BLOCKS, *FORMAT),
    )
    sampling = {"draws": DRAWS, "random_seed": given["seed"]}
    return record, parts | model(given) | sampling | chosen(given, "level_prior", "leave_out")
