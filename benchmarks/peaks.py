"""Peaks over a threshold in 50 daily years, beside SciPy's estimate and pyextremes' interval."""

import warnings

import numpy as np
import pandas as pd
from pyextremes import EVA
from scipy import stats
from timing import print_table, seconds

import bayesev as bev

DAYS = pd.date_range("1971-01-01", "2020-12-31")
RNG = np.random.default_rng(1)
RAIN = pd.Series(6 * RNG.weibull(0.75, len(DAYS)) * (RNG.random(len(DAYS)) < 0.3), DAYS, name="mm")
THRESHOLD = 32.0


def bootstrap():
    model = EVA(RAIN)
    model.get_extremes("POT", threshold=THRESHOLD, r="1D")
    model.fit_model(distribution="genpareto")
    return model.get_return_value(100, alpha=0.95)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peaks = bev.find_peaks(RAIN, THRESHOLD, "1D").to_numpy()
    pairs = {
        f"4,000 draws for {len(peaks)} peaks; SciPy's genpareto.fit": (
            lambda: bev.fit_peaks(peaks, THRESHOLD, years=50),
            lambda: stats.genpareto.fit(peaks, floc=THRESHOLD),
        ),
        "The series, with threshold and window chosen; pyextremes at one threshold": (
            lambda: bev.return_level(bev.fit_peaks(RAIN), 100),
            bootstrap,
        ),
    }
    times = {name: [seconds(each, 4) for each in pair] for name, pair in pairs.items()}
    rows = [[k, f"{1e3 * a:.1f}", f"{1e3 * b:.1f}", f"{b / a:.1f}"] for k, (a, b) in times.items()]
    print_table(["Ours; the peer", "ms", "Its ms", "Times faster"], rows)
