"""Series that break the assumptions of a fit to peaks, as real ones do. Each is of maxima."""

import numpy as np
import pandas as pd
from scipy import signal, stats

STORM = [0.55, 0.85, 1.0, 0.9, 0.7, 0.5]  # its course over six days


def season(days, peak_day):
    return np.cos(2 * np.pi * (days.dayofyear - peak_day) / 365.25)


def persistent(rng, size, correlation):
    """A first-order autoregression of unit variance."""
    shocks = rng.normal(size=size) * np.sqrt(1 - correlation**2)
    shocks[0] = rng.normal()
    return signal.lfilter([1], [1, -correlation], shocks)


def by_year(rng, days):
    """One standard normal value for all the days of each year."""
    return rng.normal(size=days.year[-1] - days.year[0] + 1)[days.year - days.year[0]]


def pareto(xi, over, course=(1.0,)):
    """Of 30 storms a year, `over` are Pareto beyond 1 and the rest uniform under it."""

    def simulate(rng, days):
        kind = rng.random(len(days)) * 365.25
        tail = stats.genpareto.rvs(xi, 1, 0.5, len(days), random_state=rng)
        storms = np.where(kind < over, tail, rng.uniform(0, 1, len(days)) * (kind < 30))
        return np.max([share * np.roll(storms, i) for i, share in enumerate(course)], axis=0)

    return simulate


def rain(rng, days):
    return rng.weibull(0.75, len(days)) * (rng.random(len(days)) < 100 / 365.25)


def seasonal_rain(rng, days):
    return rain(rng, days) * (1 + 0.6 * season(days, 200))


def good_and_bad_years(rng, days):
    return rain(rng, days) * np.exp(0.25 * by_year(rng, days))


def lake(rng, days):
    return persistent(rng, len(days), 0.995) + 0.7 * season(days, 150)


def low_flow(rng, days):
    return -np.exp(0.6 * persistent(rng, len(days), 0.97) - 0.6 * season(days, 200))


def heat(rng, days):
    return 60 + 22 * season(days, 200) + 6 * persistent(rng, len(days), 0.7)


def river(rng, days):
    return signal.lfilter([1], [1, -0.9], seasonal_rain(rng, days)) ** 1.5


def waves(rng, days):
    return np.exp(0.35 * persistent(rng, len(days), 0.75) + 0.3 * season(days, 180))


def snowmelt(rng, days):
    """One broad flood a year, with showers on it."""
    pulse = np.exp(6 * (season(days, 160) - 1)) * np.exp(0.3 * by_year(rng, days))
    return 10 * pulse + signal.lfilter([1], [1, -0.7], 0.3 * rain(rng, days))


def sea_level(rng, days):
    """High waters with their spring tides, and surges that are larger in winter."""
    tide = 0.4 * np.cos(2 * np.pi * np.arange(len(days)) / 14.77)
    surge = 0.15 * np.exp(0.6 * persistent(rng, len(days), 0.6) + 0.3 * season(days, 180))
    return 3 + tide + surge


def monsoon(rng, days):
    """Wet spells of several days, nearly all in one season."""
    is_wet = persistent(rng, len(days), 0.8) > 1.2 - 1.5 * season(days, 210)
    return is_wet * rng.gamma(0.7, 18, len(days))


def gusts(rng, days):
    speeds = stats.weibull_min.isf(stats.norm.sf(persistent(rng, len(days), 0.5)), 2, scale=22)
    return speeds * (1 + 0.2 * season(days, 180))


def wet_and_dry_decades(rng, days):
    """The number of storms varies from year to year, and slowly."""
    years = persistent(rng, days.year[-1] - days.year[0] + 1, 0.4)[days.year - days.year[0]]
    return (rng.random(len(days)) < 0.1 * np.exp(0.5 * years)) * rng.lognormal(2, 0.7, len(days))


def groundwater(rng, days):
    return signal.lfilter([1], [1, -0.98], seasonal_rain(rng, days))


def losses(rng, days):
    """Calm and turbulent markets, each lasting months."""
    return rng.standard_t(6, len(days)) * np.exp(0.35 * persistent(rng, len(days), 0.985))


def annual_levels(simulate, periods, years=40_000):
    """The true return levels, from a long simulation with years of 365 days."""
    steps = np.arange(365 * 5000)
    days = pd.DataFrame({"dayofyear": steps % 365 + 1, "year": steps // 365}).to_records()
    rng = np.random.default_rng(0)
    annual = [simulate(rng, days).reshape(-1, 365).max(axis=1) for _ in range(years // 5000)]
    return np.quantile(annual, 1 - 1 / np.asarray(periods))
