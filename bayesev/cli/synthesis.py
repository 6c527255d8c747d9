"""`bayesev synthesize`: a whole attribution study."""

import glob
from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.cli.settings import Given, chosen, present
from bayesev.core.errors import InputError
from bayesev.core.progress import progress
from bayesev.gev.options import BLOCKS, DEFAULTS, SYNTHESIS, refuse_given

_DRAWS = 5000


def _sources(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Path]:
    """Return the files by name: what a pattern's * stands for, or else the file's stem."""
    found: dict[str, Path] = {}
    for text in texts:
        before, star, after = text.partition("*")
        paths = sorted(glob.glob(f"{glob.escape(before)}{star}{glob.escape(after)}"))
        if not paths:
            raise click.BadParameter(
                f"no file matches {text!r}, in which one * may stand for a name"
            )
        for path in paths:
            name = path[len(before) : len(path) - len(after)] if star else ""
            if (name := name or Path(path).stem) in found:
                raise click.BadParameter(
                    f"two files give the name {name}: {found[name]} and {path}"
                )
            found[name] = Path(path)
    return found


def _files(flag: str, text: str) -> Any:
    return click.option(flag, multiple=True, required=True, callback=_sources, help=text)


@click.command(cls=Command, context_settings={"allow_extra_args": True})
@_files("--observed", "An observed series; or several, as 'observed_*.csv' in quotes.")
@_files("--covariates", "Their warming series, by year.")
@_files("--models", "A model's series; or several, as 'model_*.csv' in quotes.")
@_files("--model-covariates", "Each model's own warming series, as 'gsat_*.csv'.")
@click.option("--without", multiple=True, help="The name of a source to leave out.")
@click.option("--year", type=int, required=True, help="The present.")
@click.option(
    "--change", type=float, required=True, help="To the other climate, as in -1.2 or 0.8."
)
@click.option("--period", type=float, default=100, show_default=True, help="Of the event, now.")
@click.option(
    "--until", type=int, help="The last year to fit. [default: --year for a past climate, else all]"
)
@click.option("--passing-only", is_flag=True, help="Leave out the models that fail their check.")
@click.option(
    "--proportional/--no-proportional",
    default=None,
    help="Warming multiplies the values, or shifts them. [default: multiplies rain and flows]",
)
@click.option(
    "--smooth", type=click.IntRange(1), default=1, help="Years of a centred mean of the warming."
)
@options.column
@options.to_units
@options.of_a_fit(BLOCKS, SYNTHESIS, own=["proportional"])
@options.file
@options.page
@options.name
def synthesize(**given: Any) -> None:
    """Attribute an event from several observed series and climate models together."""
    if extra := click.get_current_context().args:
        raise InputError(f"{extra[0]} belongs to no option: put a pattern with * in quotes")
    if unknown := set(given["without"]) - {*given["observed"], *given["models"]}:
        names = ", ".join([*given["observed"], *given["models"]])
        raise InputError(f"no source is called {min(unknown)}: they are {names}")
    with progress(settings.FITTING):
        observations = _fits(given["observed"], given["covariates"], given)
        models = _fits(given["models"], given["model_covariates"], given)
        asked: Given = chosen(given, "year", "change", "period", "passing_only") | {
            "ci_prob": given["ci_prob"] or 0.95
        }
        table = bev.synthesize(observations, models, **asked)
    present(bev.build_report(table, title=given["title"]), given)


def _fits(series: dict[str, Path], warming: dict[str, Path], given: Given) -> dict[str, Any]:
    """Fit each source to its own warming series."""
    until = given["until"] or (given["year"] if given["change"] < 0 else None)
    where = [] if until is None else [f"year<={until}"]
    fits = {}
    shared = settings.options_of(given, ["proportional"], _DRAWS)
    refuse_given(DEFAULTS | shared, SYNTHESIS)
    for name, path in series.items():
        if name in given["without"]:
            continue
        try:
            covariate = bev.read_covariates(
                _own_file(name, series, warming),
                smooth=given["smooth"],
                **settings.covariate_format(given),
            )
            record = bev.read_record(
                path,
                where=where,
                **chosen(given, *settings.READING),
            )
            if given["proportional"] is None:  # the first observed series decides for all
                given["proportional"] = record.has_true_zero
            part = {"proportional" if given["proportional"] else "location": covariate}
            fit = bev.fit_gev(record, **shared | part)
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
        fits[name] = bev.with_question(fit, **chosen(given, "station", "quantity"))
    return fits


def _own_file(name: str, series: dict[str, Path], warming: dict[str, Path]) -> Path:
    """Return the warming series of the source's own name, or else the only one."""
    if name in warming:
        return warming[name]
    if len(warming) == 1 and not set(warming) & set(series):
        return next(iter(warming.values()))
    raise InputError("there is no warming series of that name: give both as patterns with a *")
