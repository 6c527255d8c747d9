"""The vector maths as compiled for this processor, and for a generic one with no FMA or AVX."""

import os
import subprocess
import sys
import tempfile

import numba
import numpy as np
from timing import print_table, seconds

import bayesev as bev
from bayesev.core import simd

RNG = np.random.default_rng(1)
POWERS = RNG.uniform(-1, 1, 200_000) * 10 ** RNG.uniform(-8, 2.8, 200_000)


@numba.njit(error_model="numpy", fastmath={"reassoc"})
def ours(x, w, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = simd.exp(x[i]), simd.expm1(x[i]), simd.log(w[i], w[i] - 1)


@numba.njit(error_model="numpy")
def library(x, w, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = np.exp(x[i]), np.expm1(x[i]), np.log(w[i])


def measure():
    w, out, exact = np.exp(POWERS), np.empty((3, len(POWERS))), POWERS.astype(np.longdouble)
    peer, own = (seconds(lambda f=f: f(POWERS, w, out), 1) for f in (library, ours))
    truth = np.array([np.exp(exact), np.expm1(exact), np.log(w.astype(np.longdouble))])
    error = (np.abs(out - truth) / np.spacing(np.abs(truth.astype(float)))).max()
    y = RNG.gumbel(size=65)
    fit, evidence = seconds(lambda: bev.fit_gev(y)), bev.fit_gev(y).log_evidence
    print(f"{error:.1f}", f"{peer / own:.1f}", f"{1e3 * fit:.1f}", f"{evidence:.9f}")


if __name__ == "__main__" and sys.argv[1:]:
    measure()
elif __name__ == "__main__":
    rows = []
    for name, flags in {"This": {}, "Generic": {"NUMBA_CPU_NAME": "generic"}}.items():
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | flags | {"NUMBA_CACHE_DIR": cache}
            rows.append(
                [
                    name,
                    *subprocess.check_output(
                        [sys.executable, __file__, "one"], env=env, text=True
                    ).split(),
                ]
            )
    header = ["Largest error (ulp)", "Times faster than libm", "fit_gev (ms)", "Its log evidence"]
    print_table(["Processor", *header], rows)
