"""How results leave: to files that are safe to write, and to the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesev.utils.errors import InputError
from bayesev.utils.files import require_writable
from bayesev.utils.progress import progress

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.report.page import Options, Page
    from bayesev.results.notes import Note


def names_of(given: dict[str, Any]) -> dict[str, Any]:
    return {key: given[key] for key in ("station", "quantity", "units") if given.get(key)}


def with_reading(
    tree: xr.DataTree, source: Sequence[str], notes: Sequence[Note] = ()
) -> xr.DataTree:
    """The fit, with what was read and what the reader had to say."""
    from bayesev.results import storage

    about = storage.describe(tree)
    return storage.amend(tree, source=(*about.source, *source), notes=(*about.notes, *notes))


def outputs_of(given: dict[str, Any]) -> list[Path | None]:
    return [given.get(key) for key in ("out", "save", "csv")]


def check_outputs(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """Before any work is done, so that none is lost."""
    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        require_writable(path)
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                role = "the input" if other in inputs else "another output"
                raise InputError(f"will not write to {path}: it is {role}")
        taken.append(path)


def deliver(tree: xr.DataTree, settings: Options, given: dict[str, Any]) -> None:
    from bayesev.report import compose
    from bayesev.results import storage

    with progress("Checking and reporting"):
        storage.rename(tree, **names_of(given))
        if save := given.get("save"):  # first, so that no failure of the report loses the fit
            storage.save_any(tree, save)
        page = compose(tree, settings)
    present(page, given)


def present(page: Page, given: dict[str, Any]) -> None:
    if given["out"]:
        page.write(given["out"])
    if given["csv"]:
        page.write_numbers(given["csv"])
    click.echo(page.to_json() if given["as_json"] else str(page))
    for path in filter(None, outputs_of(given)):
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
