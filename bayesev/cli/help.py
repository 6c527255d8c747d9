"""What all subcommands share: help that groups their options by job, and a check of outputs."""

from typing import Any

import click

from bayesev.cli import options, settings

_JOBS = {
    "The sources": "observed models model_covariates until without passing_only",
    "The event": "event_year event event_period include_event versus year change period",
    "Peaks and events": "peaks threshold window years largest per_year check_events",
    "Stations": "site coordinates descriptors ignore_coordinates",
    "Choosing the data": (
        "column columns date where events_where member variable dim size weights annual block "
        "minima drop_codes leave_out to_units"
    ),
    "A dated series": (
        "absent gaps start_month months seasons min_coverage duration statistic durations "
        "sliding fill_gaps"
    ),
    "History": "historical thresholds below above",
    "Low or doubtful values": "censor_below censor_above cap floor suspects resolution truncated",
    "Trends": "covariates smooth location scale proportional offset rate at",
    "The model": "prior xi_prior xi_bounds level_prior persistence p beta h beta_bounds h_bounds "
    "fields",
    "Results": "predict periods quantiles ci_prob out csv as_json save threads",
    "Draws": "draws chains random_seed log_likelihood posterior_predictive",
    "Names on the page": "title station quantity units",
    "A file that is not read right": "sep decimal date_order missing encoding header sheet",
}
# A job's example is the first of these whose options the command has.
_EXAMPLES = [
    "--event-year 2023 --versus year=1900",
    "--models 'model_*.csv' --model-covariates 'gsat_*.csv'",
    "--year 2024 --change=-1.2",
    "--threshold 30 --window 3D",
    "--largest 5",
    "--peaks-per-year 3",
    "--coordinates places.csv --descriptors elevation",
    "--column flow --minima",
    "--column rain",
    "--columns yes,no",
    "--variable tasmax",
    "--start-month 4 --duration 7D --statistic mean",
    "--durations 1h,6h,1D",
    "--start-month 10",
    "--historical floods.csv --thresholds periods.csv",
    "--censor-below auto --suspects drop",
    "--truncated 1,8",
    "--suspects drop",
    "--covariates gistemp.csv --smooth 4 --at year=2020",
    "--at year=2030",
    "--covariates gistemp.csv --smooth 4",
    "--xi-prior 0.1,0.08",
    "--no-persistence",
    "--p 3 --h 0",
    "--periods 10,100 --out page.html --csv levels.csv",
    "--out page.html",
    "--draws 2000 --seed 1",
    "--seed 1",
    '--station "Point of Rocks" --units cfs',
    '--title "Our study"',
    "--sep semicolon --decimal ,",
    "--missing=-999",
]
_LISTS = (
    options.climate,
    options.name_list,
    options.year_list,
    options.number_list,
    options.file_or_names,
)


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a list that comes in two parts, of which click would keep only the last."""
        seen = self.make_parser(ctx).parse_args(list(args))[2]
        for option in seen:
            if option.callback in _LISTS and not option.multiple and seen.count(option) > 1:
                raise click.UsageError(f"give {option.opts[0]} once, with commas between its parts")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        settings.check_outputs(ctx.params)
        if ctx.params.get("change") is not None and "versus" in ctx.params:
            if ctx.params["versus"] is not None:
                raise click.UsageError("give the other climate by --versus or --change, not both")
            ctx.params["versus"] = {"change": ctx.params["change"]}
        import xarray as xr  # here, so that --help need not wait for it

        # Where numbagg is installed, xarray would spend up to ten seconds compiling each reduction.
        with xr.set_options(use_numbagg=False):
            return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: Any) -> None:
        left = {
            p.name: p for p in self.get_params(ctx) if isinstance(p, click.Option) and not p.hidden
        }
        for job, names in [*_JOBS.items(), ("Other", None)]:
            own = [
                left.pop(name) for name in (names.split() if names else list(left)) if name in left
            ]
            if not own:
                continue
            flags = {flag for option in own for flag in option.opts + option.secondary_opts}
            with formatter.section(job):
                formatter.write_dl([option.get_help_record(ctx) for option in own])
                for example in _EXAMPLES:
                    if {
                        word.split("=")[0] for word in example.split() if word[:2] == "--"
                    } <= flags:
                        formatter.write(f"{'':>{formatter.current_indent}}Example: {example}\n")
                        break
