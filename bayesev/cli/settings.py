"""From the options as they were typed to the public functions, and from results to files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.core.errors import InputError
from bayesev.core.files import require_writable
from bayesev.core.progress import progress
from bayesev.gev.options import COVARIATES, DECLARED, is_given

type Given = dict[str, Any]

DRAWS = 10_000  # for each of four chains: the ends of an interval then hold to about 1% of it
FITTING = "Reading and fitting (a first run also compiles)"
FORMAT = "sep", "decimal", "date_order", "missing", "encoding", "header", "sheet"
READING = "column", "date", "where", "absent", "units", "to_units", *FORMAT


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


def covariates(given: Given, has_a_zero: bool = False) -> Given:
    """Return each part's covariates by name. Those that no file of --covariates has are None.

    One with no stated role multiplies values that have a true zero, and shifts any others.
    """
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
    is_amount = has_a_zero if given["floor"] is None else given["floor"] == 0
    parts = parts or {"proportional" if is_amount else "location": list(table)}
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
        **chosen(given, "historical", "start_month", "months", "thresholds", "drop_codes"),
        **chosen(given, "annual", "member", "gaps", "events_where", *READING),
    )
    return record, options_of(given, of_reader) | covariates(given, record.has_true_zero)


_INPUTS = (
    *("file", "historical", "thresholds", "covariates", "gaps"),
    *("coordinates", "descriptors", "predict"),
)
_PATTERNS = "observed", "covariates", "models", "model_covariates"
_QUESTION = "at", "versus", "event", "event_period", "event_year", "periods", "ci_prob", "title"
_NAMES = "station", "quantity", "units"


def outputs_of(given: Given) -> list[Path]:
    return [given[key] for key in ("target", "out", "save", "csv") if given.get(key)]


def inputs_of(given: Given) -> list[Path]:
    files = [given[key] for key in _INPUTS if isinstance(given.get(key), Path)]
    by_name = [each for key in _PATTERNS if isinstance(each := given.get(key), dict)]
    return [
        *given.get("sources", ()),
        *files,
        *(path for each in by_name for path in each.values()),
    ]


def check_outputs(given: Given) -> None:
    """Before any work is done, so that none is lost."""
    inputs = inputs_of(given)
    taken = list(inputs)
    for path in outputs_of(given):
        require_writable(path)
        for other in taken:
            is_linked = path.exists() and other.exists() and path.samefile(other)
            if is_linked or path.resolve() == other.resolve():
                role = "the input" if other in inputs else "another output"
                raise InputError(f"will not write to {path}: it is {role}")
        taken.append(path)


def deliver(fit: Any, given: Given) -> None:
    with progress("Checking and reporting"):
        fit = bev.with_question(fit, **question(given))
        if given["save"]:  # first, so that no failure of the report loses the fit
            bev.save(fit, given["save"])
        page = bev.build_report(fit)
    present(page, given)


def question(given: Given) -> Given:
    """Return what is asked of a result. Units that a file was read in do not label it again."""
    return chosen(given, *_QUESTION, *_NAMES) | ({"units": None} if "to_units" in given else {})


def present(page: Any, given: Given) -> None:
    command = click.get_current_context().command
    shown = [each for each in command.params if not getattr(each, "hidden", False)]
    if command.name != "report":  # whose notes advise on the command that made the fit
        page = page.advising_only(
            flag for each in shown for flag in each.opts + each.secondary_opts
        )
    if given["out"]:
        page.write(given["out"])
    if given["csv"]:
        page.write_numbers(given["csv"])
    click.echo(page.to_json() if given["as_json"] else str(page))
    announce(given)


def announce(given: Given) -> None:
    for path in outputs_of(given):
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
