import numpy as np
import pytest
from support import read_observations
from trending_record import W, Y

import bayesev as bev
from bayesev.gev.regression import rough_fit
from bayesev.gev.sampled.target import Target


def test_the_coordinates_reach_where_every_value_lies_on_one_side_of_mu():
    data = read_observations(Y, scale={"w": W})
    target = Target(data, rough_fit(data, {"scale": ["w"]}).designs, bev.shape_prior(), np.inf)
    for start in ([0.1, 1.0, 0.4, 0.05], [0.1, 1.0, -3.2, 0.05], [-0.3, 1.5, -1.2, 0.4]):
        steps = 1e-6 * np.vstack([np.zeros(4), np.eye(4)])
        _, theta, jacobian = target.weigh((start + steps).T)
        assert jacobian[0] == pytest.approx(
            np.linalg.slogdet((theta[:, 1:] - theta[:, :1]) / 1e-6)[1], abs=1e-4
        )
