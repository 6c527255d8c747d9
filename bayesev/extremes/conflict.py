"""Whether a posterior that leans on a prior still agrees with its own record.

A value far in the upper tail pulls only gently on the GEV's location. So a firm prior can hold the
posterior under the whole of a short record, and the two distributions look compatible.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import gammainc

from bayesev.data.observations import Observations
from bayesev.extremes.design import Design, law_at
from bayesev.utils.arrays import Array

DRAWS = 64  # which are enough to tell a tiny chance


def chance_of_record(data: Observations, designs: Mapping[str, Design], draws: Array) -> float:
    """Return the posterior predictive chance of a record that lies so high, or so low.

    `draws` has rows of mu, tau, xi and the slopes. The expected number of events beyond all the
    levels that were watched has a Gamma distribution, whose shape is the number of exact values.
    """
    data, draws = data.simplified(), draws[:, :DRAWS]
    law = law_at(draws, data, designs, {part: each.centred for part, each in designs.items()})
    law = law._replace(floor=-np.inf)
    rates = -law.log_within(data.shown(data.upper))
    expected = np.minimum(rates, 1e6) @ data.level_weights
    if len(data.thresholds.levels):  # which no fit with covariates has
        expected -= law.log_within(data.shown(data.thresholds.levels)) @ data.thresholds.blocks
    under = gammainc(data.exact.sum(), expected).mean()
    return float(2 * min(under, 1 - under))
