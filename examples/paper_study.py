"""The simulation study of Zhang and Shaby, and the distance from normality over many samples.

The paper reports one sample for each setting. Here the figures use the first of 60 samples, and the
table uses all of them.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import bayesev as bev

MU, TAU, SAMPLES = 10.0, 2.0, 60
SIZES = [50, 100, 500, 1000]
SETTINGS = [(0.2, n, "reference") for n in SIZES]
SETTINGS += [(xi, 500, "reference") for xi in (0.0, -0.2)]
SETTINGS += [(0.2, 500, p) for p in ("reference-mu-xi-tau", "reference-tau-xi-mu", "mdi", "beta")]

warnings.simplefilter("ignore", bev.BayesevWarning)  # one sample in 100 seems to trend
rng, rows = np.random.default_rng(0), []
for xi, n, prior in SETTINGS:
    for sample in range(SAMPLES):
        y = stats.genextreme.rvs(-xi, MU, TAU, size=n, random_state=rng)
        idata = bev.fit_gev(
            y, prior, xi_bounds=(-0.5, np.inf), censor_below=-np.inf, random_seed=rng
        )
        check = bev.check_normality(idata)
        figures = check.tv_distance, check.evidence_ratio, check.energy_any_normal.p_value
        rows.append([xi, n, prior, *figures, check.skew_corrected_distance])
        if sample:
            continue
        plots = {"contours": bev.plot_contours(idata)}
        if prior == "reference":
            truth = {"mu": MU, "tau": TAU, "xi": xi}
            information = n * bev.fisher_information(xi, TAU)
            plots["qq_mle"] = bev.plot_qq(idata)
            plots["qq_truth"] = bev.plot_qq(idata, truth=truth, information=information)
        for name, figure in plots.items():
            figure.suptitle(f"xi = {xi}, n = {n}, {prior} prior")
            figure.savefig(f"study_{name}_{xi}_{n}_{prior}.png")
            plt.close(figure)

results = pd.DataFrame(rows, columns=["xi", "n", "prior", "distance", "ratio", "p", "corrected"])
summary = results.groupby(["xi", "n", "prior"], sort=False).agg(
    median_distance=("distance", "median"),
    skew_corrected=("corrected", "median"),
    median_evidence_ratio=("ratio", "median"),
    first_energy_p=("p", "first"),
    share_rejected=("p", lambda p: np.mean(p <= 0.05)),
)
print(summary.round(3).to_string())

main = results.query("xi == 0.2 and prior == 'reference'")
figure, ax = plt.subplots(layout="constrained")
ax.loglog(main["n"], main["distance"], "o", alpha=0.2, label="one sample")
ax.plot(SIZES, 1.17 / np.sqrt(SIZES), label="1.17 / sqrt(n)")
ax.loglog(main["n"], main["corrected"], "s", alpha=0.2, label="with its skew corrected")
ax.set(xlabel="sample size n", ylabel="distance from the Laplace approximation")
ax.legend()
figure.savefig("study_distance.png")
