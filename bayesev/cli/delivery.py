"""How results leave: to files that are safe to write, and to the terminal."""

from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.cli.settings import Given, chosen
from bayesev.utils.errors import InputError
from bayesev.utils.files import require_writable
from bayesev.utils.progress import progress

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
    return chosen(given, *_QUESTION, *_NAMES)


def present(page: Any, given: Given) -> None:
    if given["out"]:
        page.write(given["out"])
    if given["csv"]:
        page.write_numbers(given["csv"])
    click.echo(page.to_json() if given["as_json"] else str(page))
    announce(given)


def announce(given: Given) -> None:
    for path in outputs_of(given):
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
