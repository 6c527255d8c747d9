"""The spin models' sums beside the obvious ways to do them."""

import io

import matplotlib.pyplot as plt
import numpy as np
from scipy import special
from timing import in_new_process, print_table, seconds

import bayesev as bev


def full_sum(n, p, beta, h):
    k = np.arange(n + 1)
    m = 2 * k / n - 1
    power = np.prod([m] * p, axis=0)
    logs = n * (beta * power + h * m) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    weights = np.exp(logs - logs.max())
    return logs.max() + np.log(weights.sum()), n * np.array(
        [weights @ power, weights @ m]
    ) / weights.sum()


def convolution(n, p, q, beta, h):
    """In the log domain, by repeated squaring."""

    def convolve(a, b):
        terms = (a[: total + 1] + b[total::-1] for total in range(n + 1))
        return np.array([(top := t.max()) + np.log(np.exp(t - top).sum()) for t in terms])

    k = np.arange(n + 1)
    one = n * beta * (k / n) ** p - special.gammaln(k + 1)
    rest = one
    for bit in f"{q - 1:b}"[1:]:
        rest = convolve(rest, rest)
        rest = convolve(rest, one) if bit == "1" else rest
    return special.logsumexp(one + h * k + rest[::-1]) + special.gammaln(n + 1)


def kinds(model, regular, beta):
    on_curve = (beta, float(model.first_order_curve(beta)))
    return {"regular": regular, "first-order": on_curve, "special": model.special_points[0][:2]}


def hessian_megabytes(point):
    call = f"bev.PottsModel(2, 10).log_partition_hessian(10**6, *{tuple(map(float, point))})"
    return in_new_process(f"import bayesev as bev; {call}")[1]


def compare(spins, potts, kind):
    point, other = kinds(spins, (0.5, 0.2), 0.55)[kind], kinds(potts, (1.0, 0.3), 2.1)[kind]
    sums = [seconds(lambda n=n: spins.log_partition_gradient(n, *point), 1) for n in (10**5, 10**6)]
    times = [seconds(lambda n=n: potts.log_partition(n, *other), 1) for n in (20_000, 10**5, 10**6)]
    counts = spins.rvs(10**6, *point, random_seed=1)
    interval = seconds(lambda: spins.confidence_interval(counts, beta=point[0]), 1)
    return [
        kind,
        f"{seconds(lambda: full_sum(10**6, 3, *point), 1) / sums[1]:.0f}",
        f"{seconds(lambda: convolution(20_000, 2, 10, *other), 0.1) / times[0]:.0f}",
        f"{sums[1] / sums[0]:.1f}, {times[2] / times[1]:.1f}",
        f"{hessian_megabytes(other):.0f}",
        f"{interval / seconds(lambda: spins.log_partition(10**6, *point), 1):.0f}",
    ]


def draw(model):
    figure = bev.plot_phase_diagram(model)
    figure.savefig(io.BytesIO())
    plt.close(figure)


header = [
    "Point",
    "Curie-Weiss, N = 1e6: times faster than the full sum",
    "Potts, N = 20,000, q = 10: times faster than convolution",
    "Growth from N = 1e5 to 1e6 (Curie-Weiss, Potts)",
    "Potts Hessian at N = 1e6: peak MB",
    "An interval at N = 1e6, in evaluations of log Z",
]
print_table(
    header,
    [
        compare(bev.CurieWeissModel(3), bev.PottsModel(2, 10), kind)
        for kind in ("regular", "first-order", "special")
    ],
)
print()
rows = []
for model in (
    bev.CurieWeissModel(4),
    bev.CurieWeissModel(5),
    bev.PottsModel(7, 5),
    bev.PottsModel(2, 3),
):
    curves, whole = (
        seconds(lambda m=model: m.phase_diagram(), 1),
        seconds(lambda m=model: draw(m), 1),
    )
    rows.append([model, f"{1e3 * curves:.0f}", f"{curves / (whole - curves):.2f}"])
print_table(["Phase diagram", "Computing (ms)", "Over drawing"], rows)
