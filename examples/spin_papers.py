"""The figures of the two spin papers, and where the posterior is close to its Laplace law."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesev as bev

rng = np.random.default_rng(0)

figure, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
models = [
    bev.CurieWeissModel(4),
    bev.CurieWeissModel(5),
    bev.PottsModel(7, 5),
    bev.PottsModel(4, 2),
]
for model, ax in zip(models, axes.flat):
    bev.plot_phase_diagram(model, ax=ax)
axes[0, 0].legend()
figure.savefig("spin_diagrams.png")

potts = bev.PottsModel(4, 3)
points = {
    "regular": (0.616, 0.67),
    "critical": (0.95, potts.first_order_curve(0.95)),
    "special": potts.special_points[0][:2],
}
for name, (beta, h) in points.items():
    figure = bev.plot_limit(potts, 1000, beta, h)
    figure.suptitle(f"Potts (4, 3) at a {name} point, ({beta:.3f}, {h:.3f})")
    figure.savefig(f"spin_magnetization_{name}.png")

spins = bev.CurieWeissModel(3)
samples = spins.rvs(10_000, 0.5, 0.2, size=100, random_seed=rng)
figure, axes = plt.subplots(2, sharex=True, sharey=True, figsize=(8, 5), layout="constrained")
for method, ax in zip(("wald", "exact"), axes):
    lower, upper = np.transpose(
        [tuple(spins.confidence_interval(c, h=0.2, method=method)) for c in samples]
    )
    covers = (lower <= 0.5) & (upper >= 0.5)
    ax.vlines(range(100), lower, upper, colors=np.where(covers, "C0", "C3"))
    ax.axhline(0.5, color="black", linewidth=1)
    ax.set(title=f"{method}: {covers.sum()} of 100 cover the truth", ylabel="beta")
figure.savefig("spin_intervals.png")

# (p, beta, h, the parameter to estimate)
cases = {
    "regular": (3, 0.5, 0.2, "h"),
    "special": (3, *spins.special_points[0][:2], "h"),
    "first-order": (3, 0.55, spins.first_order_curve(0.55), "h"),
    "symmetric, h": (2, 0.7, 0.0, "h"),
    "symmetric, beta": (2, 0.7, 0.0, "beta"),
    "uniform phase, beta": (3, 0.3, 0.0, "beta"),
}
rows = []
for name, (p, beta, h, unknown) in cases.items():
    known = {"beta": beta} if unknown == "h" else {"h": h}
    for n in (1000, 10_000, 100_000):
        for _, k in bev.CurieWeissModel(p).rvs(n, beta, h, size=15, random_seed=rng):
            idata = bev.fit_curie_weiss(k, n, p, **known, random_seed=rng)
            rows.append([name, n, bev.check_normality(idata).tv_distance])
table = pd.DataFrame(rows, columns=["point", "n", "distance"])
medians = table.pivot_table("distance", "n", "point", "median", sort=False)
print(medians.T.round(3))
print(
    "The distance goes to 0 at regular points, and for beta at symmetric coexistence, where all\n"
    "phases share one statistic. Elsewhere it stays: the posterior is skewed, cut off or flat."
)
ax = medians.plot(loglog=True, marker="o", ylabel="median distance from Laplace")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
ax.figure.savefig("spin_distance.png", bbox_inches="tight")
