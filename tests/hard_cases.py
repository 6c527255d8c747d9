"""Records that are hard to fit, and the draws of a fit as one array."""

import numpy as np
from support import reference

HARD = {case["name"]: case["values"] for case in reference("gev_hard_cases")["cases"]}


def draws(tree):
    return np.array([tree.posterior[name].values.ravel() for name in ("mu", "tau", "xi")])
