"""The subcommands that fit or report on one input."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.cli.options import climate, count_range, file_or_names, name_list, number_list
from bayesev.cli.settings import (
    DRAWS,
    FITTING,
    FORMAT,
    READING,
    Given,
    announce,
    chosen,
    deliver,
    inputs_of,
    outputs_of,
)
from bayesev.core.errors import BayesevWarning, InputError
from bayesev.core.progress import progress
from bayesev.gev.options import (
    BLOCKING,
    BLOCKS,
    COVARIATES,
    GRID,
    IDF,
    LARGEST,
    PEAKS,
    REGION,
    picked,
)


@click.command(cls=Command)
@options.of_a_fit(BLOCKS)
@options.annual
@options.drop_codes
@options.one_site
def gev(**given: Any) -> None:
    """Return levels from a FILE of annual extremes, a dated series, or an agency's format."""
    deliver(_by_season(bev.fit_gev, given), given)


@click.command(cls=Command)
@options.of_a_fit(PEAKS)
@options.drop_codes
@options.one_site
def peaks(**given: Any) -> None:
    """Return levels from the peaks over a threshold in a FILE: a series, or a list of storms."""
    deliver(_by_season(bev.fit_peaks, given), given)


@click.command(cls=Command)
@options.of_a_fit(LARGEST)
@options.drop_codes
@options.one_site
def largest(**given: Any) -> None:
    """Return levels from several of each year's largest events.

    FILE is a series, a list of those events, or a table with a row for each year.
    """
    deliver(_by_season(bev.fit_largest, given), given)


@click.command(cls=Command)
@options.event
@click.option(
    "--include-event/--exclude-event", default=True, show_default=True, help="In the fit."
)
@click.option(
    "--peaks", is_flag=True, help="Fit the peaks over a threshold, as bayesev peaks does."
)
@options.of_a_fit()
@options.annual
@options.drop_codes
@options.one_site
def attribute(**given: Any) -> None:
    """How much likelier, and more intense, an event in FILE is than in another climate."""
    if given["versus"] is None:
        raise InputError("give the other climate with --versus, as in year=1900, or with --change")
    if not any(chosen(given, "covariates", *COVARIATES).values()):
        raise InputError(
            "an attribution needs a covariate: give --covariates FILE, or --location year"
        )
    if not given["include_event"]:
        if given["event_year"] is None:
            raise InputError(
                "to leave the event out, give its year in the record with --event-year"
            )
        given["leave_out"] = [*given["leave_out"], given["event_year"]]
    deliver(_by_season(_chosen_fit(given), given), given)


def _by_season(fit: Callable[..., Any], given: Given) -> Any:
    """Return one fit or, with --season, the combination of one for each season."""
    if not given["seasons"]:
        return _fitted(fit, given)
    if any(chosen(given, "historical", "thresholds", "below", "above", "level_prior").values()):
        raise InputError(
            "history and priors on levels would count in every --season: in Python, give each to "
            "its own fit, and use combine_populations"
        )
    fits = {}
    for name, months in _every_season(given["seasons"], given["months"] or range(1, 13)).items():
        try:
            fits[name] = _fitted(fit, given | {"months": months})
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
    return bev.combine_populations(fits, given["random_seed"])


def _every_season(seasons: dict[str, list[int]], year: Sequence[int]) -> dict[str, list[int]]:
    """Return the seasons, with any months that they lack as one more, so that no event is lost."""
    named = [month for months in seasons.values() for month in months]
    if twice := sorted({month for month in named if named.count(month) > 1}):
        raise InputError(f"month {twice[0]} is in two seasons, so its events would count twice")
    if outside := sorted(set(named) - set(year)):
        raise InputError(f"month {outside[0]} of a --season is not one of {list(year)}")
    rest = sorted(set(year) - set(named), key=lambda month: (month - named[-1]) % 12)
    return seasons | ({"other months": rest} if rest else {})


def _chosen_fit(given: Given) -> Callable[..., Any]:
    if given["peaks"] or picked(given, ("threshold", "per_year", "years")):
        return bev.fit_peaks
    return bev.fit_gev if given["largest"] is None else bev.fit_largest


@progress(settings.FITTING)
def _fitted(fit: Callable[..., Any], given: Given) -> Any:
    record, chosen_options = settings.record_and_options(given, ranked=fit is bev.fit_largest)
    return fit(record, **chosen_options)


@click.command(cls=Command)
@click.argument("file", type=options.INPUT)
@click.option(
    "--columns",
    "--column",
    callback=name_list,
    help="The categories' columns, as in yes,no.",
)
@click.option(
    "--n", "size", help="The size of the groups, or its column, for one column of counts."
)
@click.option("--weights", help="The column that says how often each row was seen.")
@click.option(
    "--truncated",
    callback=count_range,
    help="Only these counts could be seen, as in 1,8; or no.",
)
@click.option("--p", default=2, show_default=True, help="The order of the interaction.")
@click.option("--beta", type=float, help="Take beta as known.")
@click.option("--h", type=float, help="Take the first category's field as known.")
@click.option("--beta-bounds", callback=number_list, help="Bound beta's flat prior, as in 0,2.")
@click.option("--h-bounds", callback=number_list, help="Bound h's flat prior.")
@click.option(
    "--fields",
    type=click.Choice(["each", "first"]),
    help="With three or more categories: a field on each, or only on the first. "
    "[default: each, unless --h or bounds are given]",
)
@options.file
@options.result
@options.seed
def counts(**given: Any) -> None:
    """Fit a Curie-Weiss or Potts model to a FILE of counts.

    Each row is a group. The file may have a column for each category, a column of counts with one
    of sizes or frequencies, or a column of 0 and 1 for each unit.
    """
    bounds = {key: given[f"{key}_bounds"] for key in ("beta", "h") if given[f"{key}_bounds"]}
    with progress(FITTING):
        table = bev.read_counts(
            given["file"],
            n=given["size"],
            truncated=bool(given["truncated"]),
            **chosen(given, "columns", "weights", *FORMAT),
        )
        fit = bev.fit_counts(
            table,
            bounds=bounds,
            draws=DRAWS,
            random_seed=given["random_seed"],
            **chosen(given, "fields", "truncated", "h", "p", "beta"),
        )
    settings.deliver(fit, given)


_MOST_DRAWS = 60_000  # in each chain, over all the sites


@click.command(cls=Command)
@click.argument("file", metavar="FILE_OR_FOLDER", type=click.Path(exists=True, path_type=Path))
@click.option("--site", help="In a long table, the column of stations.")
@click.option(
    "--coordinates", type=options.INPUT, help="A file of station, and lon and lat or x and y."
)
@click.option(
    "--descriptors",
    callback=file_or_names,
    help="Its columns on which the extremes depend, as in elevation; or a file of such numbers.",
)
@click.option(
    "--ignore-coordinates", is_flag=True, help="Pool only the shapes and the slopes, with no map."
)
@click.option(
    "--predict",
    type=options.INPUT,
    help="Answer for these places with no gauge: a table, or a NetCDF grid.",
)
@options.column
@options.date
@options.where
@options.absent
@options.to_units
@options.of_a_fit(REGION)
@options.covariate_file
@options.level
@options.event
@options.file
@options.result
@options.name
def region(**given: Any) -> None:
    """Return levels, trends and attribution at many stations, and at places between them.

    The input is a table with a column for each station, a table with a row for each station and
    time, a NetCDF file, or a folder with a file for each. The values are annual or a series.
    """
    path = given["file"]
    if given["ignore_coordinates"] and given["coordinates"]:
        raise InputError("give either --coordinates or --ignore-coordinates")
    if any(out.exists() and out.resolve().parent == path.resolve() for out in outputs_of(given)):
        raise InputError(f"will not replace a file in {path.name}, which may be a station's")
    stations = bev.read_stations(
        path,
        ignore=inputs_of(given),
        **chosen(given, "site", "quantity", *READING, *BLOCKING),
    )
    draws = max(min(DRAWS, _MOST_DRAWS // max(len(stations), 1)), 1000)
    has_a_zero = 2 * sum(record.has_true_zero for record in stations.values()) > len(stations)
    fit = bev.fit_gev_region(
        stations,
        False if given["ignore_coordinates"] else given["coordinates"],
        given["descriptors"],
        skip_bad_sites=True,
        **settings.options_of(given, BLOCKING, draws) | settings.covariates(given, has_a_zero),
    )
    _deliver(fit, given)


@click.command(cls=Command)
@options.one_file
@click.option(
    "--durations",
    callback=name_list,
    help="As in 1h,6h,1D. [default: the table's, or by the series' step]",
)
@click.option(
    "--sliding",
    is_flag=False,
    flag_value="yes",
    metavar="[STEP]",
    help="Raise totals over whole steps to sliding ones, or say no. [default: for a series]",
)
@click.option("--rate", default=0.0, help="A known change for each degree, as 0.07. See --at.")
@click.option("--predict", callback=name_list, help="Answer for other durations, as in 45min,8h.")
@options.of_a_fit(IDF)
@options.covariate_file
@options.level
@options.event
@options.file
@options.result
@options.name
def durations(**given: Any) -> None:
    """Intensity-duration-frequency (IDF) curves of rain.

    FILE is a series, or a table of annual maxima with columns such as 5min and 1h.
    """
    of_reader = "start_month", "months", "min_coverage"
    fit = bev.fit_durations(
        bev.read_durations(given["file"], **chosen(given, "member", "gaps", *of_reader, *READING)),
        given["durations"] or None,
        sliding={"yes": True, "no": False}.get(given["sliding"], given["sliding"]),
        rate=given["rate"],
        **settings.options_of(given, of_reader) | settings.covariates(given, True),
    )
    _deliver(fit, given)


def _deliver(fit: Any, given: Given) -> None:
    if given["predict"]:
        fit = bev.predict_sites(fit, given["predict"], random_seed=given["random_seed"])
    deliver(fit, given)


_TOO_SHORT = 1, 2, 3  # the statuses of cells that are empty, constant or have too few values


@click.command(cls=Command)
@click.argument(
    "sources",
    metavar="IN.nc...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.argument("target", metavar="OUT.nc", type=options.OUTPUT)
@click.option("--variable", "--var", help="The variable to fit, if there is a choice.")
@click.option("--dim", help="The dimension of years or time, if it is not found.")
@click.option("--member", help="The dimension of an ensemble's members, to pool them in each cell.")
@click.option(
    "--periods",
    callback=number_list,
    default="100",
    show_default=True,
    help="Return periods.",
)
@click.option(
    "--quantiles",
    callback=number_list,
    default="0.025,0.5,0.975",
    show_default=True,
    help="Of the posterior.",
)
@click.option(
    "--missing", type=float, multiple=True, help="A fill value that the file does not declare."
)
@click.option("--threads", type=click.IntRange(1), help="[default: one for each core]")
@options.of_a_fit(GRID)
@options.annual
@options.to_units
@options.covariate_file
@click.option(
    "--at",
    callback=climate,
    help="The climate of the levels. [default: the event's year, or the last]",
)
@click.option("--versus", callback=climate, help="A climate to compare with, as in year=1900.")
@click.option("--event-year", type=int, help="Attribute each cell's extreme of this year.")
@click.option("--out", type=options.OUTPUT, help="Write a page of maps too.")
@click.option("--title", help="That page's title.")
def grid(**given: Any) -> None:
    """Fit every cell of a grid of annual extremes, or of a series.

    The input is one or more NetCDF files or Zarr stores. An output named .csv is a table.
    """
    reading = chosen(given, "variable", "dim", "annual", "missing", "to_units")
    has_a_zero = False
    if given["covariates"] and not any(chosen(given, *COVARIATES).values()):
        has_a_zero = _has_true_zero(bev.read_grid(given["sources"][0], **reading))
    shared = settings.options_of(given, draws=None) | settings.covariates(given, has_a_zero)
    asked = "periods", "quantiles", "at", "versus", "event_year", "threads"
    with warnings.catch_warnings(record=True, action="always", category=BayesevWarning) as caught:
        result = bev.fit_gev_grid(
            given["sources"], **chosen(given, "member", *asked), **reading, **shared
        )
    _require_not_an_input(given["target"], result.attrs["variable"])
    if result["status"].isin(_TOO_SHORT).all():
        raise InputError(
            f"no cell of {result.attrs['variable']} has four distinct annual values: check --dim, "
            "--variable, --months and --min-coverage"
        )
    bev.save(result, given["target"], like=given["sources"][0])
    _print_statuses(result, "peaks" if given["per_year"] else "years")
    if "trend_p" in result and result["status"].ndim in (1, 2):
        click.echo(" ".join(bev.build_report(result).answer[:2]))
    for warning in (each for each in caught if each.category is BayesevWarning):
        click.echo(f"Warning: {warning.message}")
    if given["out"]:
        bev.report(result, given["out"], title=given["title"])
    announce(given)


def _has_true_zero(extremes: Any) -> bool:
    """Judge a grid by the record of its fullest cell."""
    cells = extremes.transpose(..., extremes.dims[0]).stack(cell=extremes.dims[1:])
    return bev.read_record(
        cells.isel(cell=cells.count(extremes.dims[0]).argmax("cell"), drop=True)
    ).has_true_zero


def _require_not_an_input(target: Path, name: Any) -> None:
    """Refuse an output that is an input, as the last file of `grid *.nc` would be."""
    import xarray as xr

    is_an_input = False
    with suppress(OSError, ValueError), xr.open_dataset(target, decode_cf=False) as data:
        is_an_input = name in data and "bayesev_format" not in data.attrs
    if is_an_input:
        raise InputError(f"will not write to {target}, which holds {name}: name an output last")


def _print_statuses(result: Any, unit: str) -> None:
    status = result["status"]
    click.echo(f"{status.size:,} cells of up to {int(result['n'].max())} {unit}. By status:")
    for code, meaning in enumerate(status.attrs["flag_meanings"].split()):
        if count := int((status == code).sum()):
            click.echo(f"{count:>12,}  {code} {meaning}")


@click.command(cls=Command)
@click.argument("file", type=options.INPUT)
@options.level
@options.event
@options.page
@options.name
def report(**given: Any) -> None:
    """Report on a result that was saved as a NetCDF FILE, by default for the same question."""
    with progress("Checking and reporting"):
        page = bev.build_report(bev.load(given["file"]), **settings.question(given))
    settings.present(page, given)
