"""The `bayesev` command. It calls only public functions, which load when they are first used."""

import warnings
from typing import Any

import click

from bayesev import __version__
from bayesev.cli.commands import (
    attribute,
    counts,
    durations,
    gev,
    grid,
    largest,
    peaks,
    region,
    report,
)
from bayesev.cli.synthesis import synthesize
from bayesev.core.errors import BayesevWarning, InputError, on_command_line


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Turn a user's mistake into one line."""
        try:
            # The summary repeats these warnings as notes.
            with (
                on_command_line(),
                warnings.catch_warnings(action="ignore", category=BayesevWarning),
            ):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (click.UsageError, InputError, OSError) as error:
            text = error.format_message() if isinstance(error, click.UsageError) else str(error)
            line = "".join(c if c.isprintable() else " " for c in text)
            raise click.ClickException(line) from error


@click.group(
    cls=_Commands,
    commands=[gev, peaks, largest, attribute, synthesize, region, durations, counts, grid, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Exact Bayesian fits of extremes and counts, with a check of the normal approximation."""
