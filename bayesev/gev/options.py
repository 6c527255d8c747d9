"""The options that the fits share: the type, default and help of each, and which fits refuse it.

The command makes its own options from these declarations, so this module loads nothing heavy.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Protocol, TypedDict, cast

from bayesev.core.errors import InputError, option

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike
    from pytensor.tensor import TensorVariable

    from bayesev.data.record import Record
    from bayesev.gev.priors import ShapePrior


class HasDensity(Protocol):
    """A distribution of SciPy or PreliZ."""

    @property
    def logpdf(self) -> Callable[..., object]: ...


type RecordLike = Record | pd.Series | pd.DataFrame | xr.Dataset | ArrayLike | str | Path
type DistributionLike = HasDensity | TensorVariable
type PriorLike = (
    str | ShapePrior | Callable[[float], float] | DistributionLike | Mapping[str, "PriorLike"]
)
type Bounds = tuple[float | None, float | None]
type CovariatesLike = (
    str | Sequence[str] | Mapping[str, ArrayLike | None] | pd.Series | pd.DataFrame
)
type YearsByLevel = Mapping[float, int | Sequence[int]]
type Duration = str | timedelta
# For a region, a value for each site that is named.
type BySite = Mapping[Hashable, Any] | pd.Series
type Seed = int | np.random.Generator
type Suspects = Literal["refuse", "keep", "drop"]


class Option(NamedTuple):
    """The command shows the first sentence of `help`, and a docstring shows all of it."""

    help: str
    default: Any = None


class DataOptions(TypedDict, total=False):
    """What the values are, and which of them are fitted."""

    minima: Annotated[
        bool,
        Option(
            "Fit the lowest values. Results stay in their units and direction, and xi > 0 is a "
            "heavy lower tail.",
            False,
        ),
    ]
    start_month: Annotated[
        int | None, Option("The first month of each year of a dated series, by default January.")
    ]
    months: Annotated[
        Sequence[int] | None, Option("A season of a dated series, in order, as in 12,1,2.")
    ]
    min_coverage: Annotated[
        float | None,
        Option("A year with data for less of its time, by default 0.9, counts by its share."),
    ]
    duration: Annotated[
        Duration | None, Option("Fit a running sum or mean over this time, as in 7D.")
    ]
    statistic: Annotated[
        Literal["sum", "mean"] | None, Option("Whether that is a running sum or a running mean.")
    ]
    fill_gaps: Annotated[
        bool,
        Option("Within a duration, give each short gap the milder of its two neighbours.", False),
    ]
    block: Annotated[
        str | None,
        Option("What each undated value is the extreme of; or month, for a dated series."),
    ]
    threshold: Annotated[
        float | BySite | None,
        Option(
            "Fit the peaks over this level. It stays the same in all years. On rounded values it "
            "acts halfway between two steps."
        ),
    ]
    per_year: Annotated[
        float | BySite | None,
        Option(
            "Fit so many peaks a year, on average. Their threshold follows the covariates and the "
            "offset."
        ),
    ]
    years: Annotated[
        float | BySite | None, Option("For a list of events, the time that was observed.")
    ]
    largest: Annotated[
        int | BySite | None, Option("Fit so many of the largest events of each year.")
    ]
    window: Annotated[
        Duration | BySite | None,
        Option(
            "The run length, after which a storm has ended, as in 3D. By default the extremal "
            "index of the record chooses it."
        ),
    ]
    historical: Annotated[
        RecordLike | None,
        Option(
            "Floods from before the gauge, by year, exact or with lower and upper bounds. Each is "
            "the largest of its year. For peaks, a list that has a year twice is taken to hold "
            "every flood over the perception thresholds."
        ),
    ]
    below: Annotated[
        YearsByLevel | None,
        Option(
            "Further years that stayed under a level, besides those of the historical floods. "
            "Give ``{level: years}``, with the years counted or, for covariates, listed. The "
            "floods that passed the level belong among the values, or in `historical`."
        ),
    ]
    above: Annotated[
        YearsByLevel | None, Option("For minima, further years that stayed over a level.")
    ]
    censor_below: Annotated[
        float | Literal["auto"] | BySite | None,
        Option(
            "Values under this level count only as being under it. By default the lowest quarter "
            "or half do, if they would steer the upper tail. -inf keeps all values exact, and auto "
            "takes the level from the multiple Grubbs-Beck test."
        ),
    ]
    censor_above: Annotated[
        float | BySite | None,
        Option(
            "For minima, values over this level count only as being over it. inf keeps them all."
        ),
    ]
    cap: Annotated[
        float | BySite | None,
        Option("A value that reaches this limit counts only as having reached it."),
    ]
    floor: Annotated[
        float | BySite | None,
        Option(
            "The least possible value, or -inf for none. By default it is 0 for flows and rain "
            "that are known by their units, and for minima that tie at 0."
        ),
    ]
    resolution: Annotated[float | None, Option("The step to which the values were rounded.")]
    leave_out: Annotated[
        int | Sequence[int] | None,
        Option("Years not to fit, such as that of an event to attribute."),
    ]


class ModelOptions(TypedDict, total=False):
    """What is assumed of the distribution."""

    prior: Annotated[
        PriorLike,
        Option(
            "The prior on the shape: typical, rain, temperature, reference or another. See "
            "`shape_prior`.",
            "typical",
        ),
    ]
    xi_bounds: Annotated[Bounds | None, Option("Narrow the shape's range, as in -0.5,inf.")]
    level_prior: Annotated[
        Mapping[float, DistributionLike] | None,
        Option(
            "A prior on the return level of a period. Give ``{period: distribution}``, with a "
            "distribution of SciPy, PreliZ or PyMC. It holds at any covariates' means."
        ),
    ]
    location: Annotated[
        CovariatesLike | None,
        Option(
            'Covariates that shift the values. A name is "year" or a column of the record. Values '
            "have a row for each block, or are a Series that is joined to the record by its "
            "labels or by year. `mu` and `tau` hold at the covariates' means."
        ),
    ]
    scale: Annotated[CovariatesLike | None, Option("Covariates that change log tau alone.")]
    proportional: Annotated[
        CovariatesLike | None, Option("Covariates that multiply the values, as for rain.")
    ]
    offset: Annotated[
        CovariatesLike | None,
        Option(
            "Covariates that shift the values with a slope of 1, as mean sea level does. They "
            "are converted to the units of the values, if both are known."
        ),
    ]
    persistence: Annotated[
        bool,
        Option(
            "Widen the intervals if each year of a dated record remembers the last. Without this, "
            "the years are taken as independent.",
            True,
        ),
    ]


class PolicyOptions(TypedDict, total=False):
    """What becomes of doubtful data."""

    suspects: Annotated[
        Suspects, Option("What becomes of a few implausible values, such as 9999.", "refuse")
    ]
    check_events: Annotated[
        bool, Option("Use no more events than the annual extremes support.", True)
    ]


class SamplingOptions(TypedDict, total=False):
    """How many draws are taken, and what is kept of them."""

    draws: Annotated[int, Option("The number of draws in each chain.", 1000)]
    chains: Annotated[
        int,
        Option("The draws are independent, so chains only give them the shape ArviZ expects.", 4),
    ]
    random_seed: Annotated[Seed | None, Option("The seed of the draws.")]
    log_likelihood: Annotated[
        bool,
        Option(
            "Keep the pointwise log-likelihood and the log prior, for ArviZ. "
            "`psense_summary` needs them.",
            False,
        ),
    ]
    posterior_predictive: Annotated[
        bool,
        Option(
            "Keep those and a replica of the recorded values for each draw. `arviz.plot_ppc_dist` "
            "and `plot_loo_pit` need them.",
            False,
        ),
    ]


class FitOptions(DataOptions, ModelOptions, PolicyOptions, SamplingOptions, total=False):
    """All the options. Within the package, each has its value or its default."""


TYPES = {name: each.__origin__ for name, each in FitOptions.__annotations__.items()}
DECLARED: dict[str, Option] = {
    name: each.__metadata__[0] for name, each in FitOptions.__annotations__.items()
}
DEFAULTS = cast(FitOptions, {name: each.default for name, each in DECLARED.items()})

BLOCKING = "start_month", "months", "min_coverage", "duration", "statistic", "fill_gaps"
BY_SITE = (
    *("threshold", "per_year", "years", "largest", "window"),
    *("censor_below", "censor_above", "cap", "floor"),
)
COVARIATES = "location", "scale", "proportional", "offset"
_PEAKS = "threshold", "per_year", "years"
_EVENTS = *_PEAKS, "largest", "window", "check_events"
_HISTORY = "historical", "below", "above"
_POINTWISE = "log_likelihood", "posterior_predictive"
_DRAWS = "draws", "chains", *_POINTWISE

_OF_EVENTS = {
    ("censor_below", "censor_above"): "the smaller events are left out anyway: take fewer a year",
    ("resolution",): "rounding is allowed for when the events are chosen",
    ("block",): "events are counted by the year",
    _POINTWISE: "the terms of one year's events are not independent",
}
_OF_MANY_PLACES = {
    (*_HISTORY, "level_prior"): "history and known levels belong to one place",
    ("block",): "the places are compared year by year",
}
_POOLED = _OF_MANY_PLACES | {
    ("prior", "xi_bounds"): "pooling learns the distribution of the shape from the records",
    _POINTWISE: "records that share their storms have no independent terms",
}

# For each kind of fit, the options that it refuses, and why. It takes all the others.
REFUSALS: dict[str, dict[tuple[str, ...], str]] = {
    "a fit to one extreme a block": {
        _EVENTS: "it has no events to choose: fit the peaks or the largest events instead",
    },
    "a fit to peaks": _OF_EVENTS
    | {
        ("largest",): "it takes all the events over a threshold",
        ("min_coverage",): "each year counts by the time that was observed",
        (
            "duration",
            "statistic",
            "fill_gaps",
        ): "running totals overlap, and are no separate events",
    },
    "a fit to the largest events": _OF_EVENTS
    | {_PEAKS: "it takes a number of events from each year, whatever their size"},
    "a PyMC model": {(*_DRAWS, "random_seed"): "it is sampled later, by PyMC"},
    "the maximum-likelihood estimate": {
        ("prior", "xi_bounds", "level_prior", "persistence"): "it is of the likelihood alone",
        (*_DRAWS, "random_seed"): "it has no draws",
        COVARIATES: "it is of one GEV: the group laplace of fit_gev holds that of a regression",
    },
    "a region": _POOLED,
    "a site's likelihood": _POOLED | {("draws", "chains"): "it has no draws"},
    "an IDF curve": _POOLED
    | {
        ("minima", "censor_above", "floor"): "it is of the greatest depths, whose floor is 0",
        ("duration", "statistic"): "it is of the sums over each of its durations",
        ("cap",): "a sum of capped values has no one cap",
        ("location", "scale", "offset"): "depths of all durations can change only in proportion",
        _EVENTS: "running totals overlap, and are no separate events",
    },
    "a grid": _OF_MANY_PLACES
    | {
        ("threshold", "years"): "each cell has a threshold of its own: give the peaks per year",
        (*_DRAWS, "random_seed"): "its quantiles come from fixed points, and not from draws",
    },
    "a synthesis": {
        (*_HISTORY, "level_prior", "censor_below", "censor_above", "cap", "resolution"): (
            "a level in one source means another in the next"
        ),
        ("location", "scale", "offset"): "each source has its own warming as its one covariate",
        ("block",): "the sources are compared year by year",
        _POINTWISE: "it keeps no draws",
    },
}
BLOCKS, PEAKS, LARGEST, MODEL, MLE, REGION, LIKELIHOODS, IDF, GRID, SYNTHESIS = REFUSALS


def refusals_of(*fits: str) -> dict[str, str]:
    """Return the message for each option that one of these kinds of fit refuses."""
    return {
        name: f"{fit} takes no {option(name)}, because {reason}"
        for fit in fits
        for names, reason in REFUSALS[fit].items()
        for name in names
    }


def is_given(options: Mapping[str, Any], name: str) -> bool:
    """Say whether an option has a value other than its default."""
    value = options[name]
    default = DECLARED[name].default
    if default is None or value is None:
        return value is not None
    return bool(value != default)


def refuse_given(options: Mapping[str, Any], *fits: str) -> None:
    """Raise an error if an option is given that one of these kinds of fit refuses."""
    for fit in fits:
        for name in (name for names in REFUSALS[fit] for name in names):
            if is_given(options, name):
                raise InputError(refusals_of(fit)[name])


def picked(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return those of the named options that are given."""
    return {name: options[name] for name in names if is_given(options, name)}


def without(options: FitOptions, names: Sequence[str]) -> FitOptions:
    """Return the options with the named ones at their defaults, as when they have been applied."""
    return cast(FitOptions, options | {name: DECLARED[name].default for name in names})


def takes_options[F: Callable[..., Any]](*fits: str, by_position: str = "") -> Callable[[F], F]:
    """Give a function that ends in ``**options`` all the options that its kinds of fit take.

    The function receives every option, with the defaults filled in, and its signature and docstring
    list them. `by_position` names those that may follow its own positional arguments.
    """

    def decorate(function: F) -> F:
        taken = [name for name in DECLARED if name not in refusals_of(*fits)]
        signature = _signature(function, taken, by_position.split())
        known = {*signature.parameters, *DECLARED}

        @wraps(function)
        def with_options(*arguments: Any, **keywords: Any) -> Any:
            if unknown := keywords.keys() - known:
                raise TypeError(f"{function.__name__}() has no argument {min(unknown)!r}")
            positional = signature.bind_partial(*arguments).arguments
            options = DEFAULTS | dict(**positional, **keywords)
            refuse_given(options, *fits)
            return function(**options)

        with_options.__signature__ = signature  # type: ignore[attr-defined]
        with_options.__doc__ = _documented(inspect.cleandoc(function.__doc__ or ""), taken)
        return cast(F, with_options)

    return decorate


def _signature(
    function: Callable[..., Any], taken: list[str], by_position: list[str]
) -> inspect.Signature:
    """Return the function's own parameters, with the options among them."""
    own = inspect.signature(function)
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [each for each in own.parameters.values() if each.kind in (positional, keyword)]
    for name in dict.fromkeys([*by_position, *taken]):
        kind = positional if name in by_position else keyword
        default = DECLARED[name].default
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=TYPES[name]))
    return own.replace(parameters=sorted(parameters, key=lambda each: each.kind))


def _documented(docstring: str, taken: list[str]) -> str:
    """Return the docstring with the options' help, which goes before its See Also or Examples."""
    lines = ["Other Parameters", "----------------"]
    for name in taken:
        lines.append(name)
        lines.append(textwrap.indent(textwrap.fill(DECLARED[name].help, 96), "    "))
    before, *after = re.split(r"(?=^(?:See Also|Examples)$)", docstring, flags=re.MULTILINE)
    return "".join([before, "\n".join(lines), "\n\n", *after])
