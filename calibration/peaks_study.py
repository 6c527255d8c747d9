"""Coverage and error of `fit_peaks` and `fit_largest` at their defaults, beside annual maxima."""

import argparse
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import processes
from scipy import stats
from timing import print_table

import bayesev as bev

PERIODS = [2, 10, 100]


class Setting(NamedTuple):
    simulate: Callable
    recorded: Callable = lambda series, rng: series  # what a gauge makes of the true series


def rounded(step):
    return lambda series, rng: (series / step).round() * step


def monthly(series, rng):
    return series.resample("MS").max()


def gappy(series, rng):
    """A fifth of the years lack a stretch of two to nine months."""
    series, years = series.copy(), series.index.year.unique()
    for year in rng.choice(years, len(years) // 5, replace=False):
        length = rng.integers(60, 270)
        start = pd.Timestamp(year, 1, 1) + pd.Timedelta(days=rng.integers(365 - length))
        series[start : start + pd.Timedelta(days=length)] = np.nan
    return series


# Their events are a Poisson process, as the fits assume.
SOUND = {
    "Pareto, xi = 0.1, 4 a year": Setting(processes.pareto(0.1, 4)),
    "Pareto, xi = 0.1, 2 a year": Setting(processes.pareto(0.1, 2)),
    "Pareto, xi = -0.2, 4 a year": Setting(processes.pareto(-0.2, 4)),
    "Pareto, xi = 0.3, 4 a year": Setting(processes.pareto(0.3, 4)),
    "Storms of six days, xi = 0.1, 4 a year": Setting(processes.pareto(0.1, 4, processes.STORM)),
    "Storms of six days, xi = -0.2, 8 a year": Setting(processes.pareto(-0.2, 8, processes.STORM)),
    "Weibull(0.75), 100 wet days": Setting(processes.rain),
}
# The limits in `bayesev/gev/events.py` were chosen on these, and on some of those above.
TUNED = {
    "Good and bad years": Setting(processes.good_and_bad_years),
    "Lake": Setting(processes.lake),
    "Low flow": Setting(processes.low_flow),
    "Heat in whole degrees": Setting(processes.heat, rounded(1)),
    "River": Setting(processes.river),
    "Waves, with gaps": Setting(processes.waves, gappy),
    "Monthly maxima of seasonal rain": Setting(processes.seasonal_rain, monthly),
    "Market losses": Setting(processes.losses),
}
# These were written once the limits were fixed.
UNSEEN = {
    "Snowmelt": Setting(processes.snowmelt),
    "Sea level, to the centimetre": Setting(processes.sea_level, rounded(0.01)),
    "Monsoon, to the millimetre": Setting(processes.monsoon, rounded(1)),
    "Gusts, with gaps": Setting(processes.gusts, gappy),
    "Wet and dry decades": Setting(processes.wet_and_dry_decades),
    "Monthly highs of groundwater": Setting(processes.groundwater, monthly),
}
GROUPS = {"sound": SOUND, "tuned": TUNED, "unseen": UNSEEN}


def ends(tree, periods=PERIODS, **options):
    levels = bev.return_level(tree, periods, **options)
    return np.quantile(levels, [0.025, 0.5, 0.975], axis=(0, 1))


def judge(intervals, truth):
    """The coverage, the median's root mean square error, and the median width."""
    lower, median, upper = np.moveaxis(np.array(intervals), 1, 0)
    covered = np.mean((lower <= truth) & (truth <= upper), axis=0)
    return (
        covered,
        np.sqrt(np.mean((median - truth) ** 2, axis=0)),
        np.median(upper - lower, axis=0),
    )


def percentages(shares):
    return ", ".join(f"{100 * share:.0f}" for share in shares)


def records(setting, years, samples, rng):
    days = pd.date_range("1971-01-01", f"{1970 + years}-12-31")
    for _ in range(samples):
        yield setting.recorded(pd.Series(np.asarray(setting.simulate(rng, days)), days), rng)


def compare(name, setting, truth, years, samples, rng):
    options, intervals, alone = {"random_seed": rng, "suspects": "keep", "draws": 500}, [], []
    for series in records(setting, years, samples, rng):
        fits = (
            bev.fit_gev(bev.read_record(series), **options),
            bev.fit_peaks(series, **options),
            bev.fit_largest(series, 3, **options),
        )
        intervals.append([ends(fit) for fit in fits])
        alone.append(["alone, because" in fit.attrs["notes"] for fit in fits[1:]])
    annual, *events = (judge(each, truth) for each in np.moveaxis(intervals, 1, 0))
    row = [name, str(years), percentages(annual[0])]
    for (covered, error, _), share in zip(events, np.mean(alone, axis=0)):
        row += [percentages(covered), f"{error[-1] / annual[1][-1]:.2f}", f"{share:.0%}"]
    return row


def partial_years(samples, rng):
    rows, options = [], {"random_seed": rng, "suspects": "keep", "draws": 500}
    for name in ("rain", "seasonal_rain", "waves", "heat"):
        simulate, counted, dropped = getattr(processes, name), [], []
        for series in records(Setting(simulate, gappy), 30, samples, rng):
            years = bev.block_coverage(series)
            counted.append(ends(bev.fit_gev(bev.block_maxima(series), **options)))
            dropped.append(ends(bev.fit_gev(years["value"][years["used"]], **options)))
        truth = processes.annual_levels(simulate, PERIODS)
        (covered, _, width), (theirs, _, wider) = judge(counted, truth), judge(dropped, truth)
        rows.append(
            [name, percentages(covered), percentages(theirs), f"{width[-1] / wider[-1]:.2f}"]
        )
    print_table(["30 years, 6 partial", "Counted by share", "Dropped", "Width, over that"], rows)


def without_a_threshold(samples, rng):
    rarities = np.array([1, 10, 100])
    fits = (bev.fit_peaks(rng.normal(size=2000), years=20, random_seed=rng) for _ in range(samples))
    intervals = [ends(fit, 20 * rarities, recurrence=True) for fit in fits]
    covered, error, _ = judge(intervals, stats.norm.isf(1 / 2000 / rarities))
    print(f"2,000 normal values: RMSE {error.round(3)}, covered {covered.round(3)}")


def main(parts, samples, seed, only):
    rng = np.random.default_rng(seed)
    for part in (part for part in parts if part in GROUPS):
        rows = []
        for name, setting in GROUPS[part].items():
            if not only or any(word in name for word in only):
                truth = processes.annual_levels(setting.simulate, PERIODS)
                rows += [compare(name, setting, truth, years, samples, rng) for years in (20, 50)]
        events = [heading for fit in ("Peaks", "3 largest") for heading in (fit, "Error", "Alone")]
        print_table(["Process", "Years", "Annual maxima", *events], rows)
    if "partial" in parts:
        partial_years(samples, rng)
    if "normal" in parts:
        without_a_threshold(samples, rng)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*GROUPS, "partial", "normal"])
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="the processes whose names hold one of these")
    warnings.simplefilter("ignore", bev.BayesevWarning)
    main(**vars(parser.parse_args()))
