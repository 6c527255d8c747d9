"""The GEV in (tau, beta, xi), where beta = mu - tau / xi is its end point."""

from dataclasses import replace

import numpy as np

from bayesev.normality.comparison import NormalComparison
from bayesev.normality.gaussian import Gaussian
from bayesev.results.direction import Direction
from bayesev.utils.errors import InputError

NAMES = ["tau", "beta", "xi"]


def with_end_point(compared: NormalComparison, direction: Direction) -> NormalComparison:
    """Put beta in the place of mu. The Jacobian is 1, so the mode and the densities carry over."""
    if compared.names[:3] != ["mu", "tau", "xi"]:
        raise InputError("beta needs an approximation in mu, tau and xi, such as that of fit_gev")

    def convert(points: np.ndarray) -> np.ndarray:
        mu, tau, xi = np.moveaxis(points[..., :3], -1, 0)
        parts = np.stack([tau, mu - direction.mirror(tau / xi), xi], axis=-1)
        return np.concatenate([parts, points[..., 3:]], axis=-1)

    (_, tau, xi), jacobian = compared.q.mean[:3], np.eye(len(compared.names))
    jacobian[:2, :3] = [[0, 1, 0], [1, -direction.mirror(1 / xi), direction.mirror(tau / xi**2)]]
    q = Gaussian(convert(compared.q.mean), jacobian @ compared.q.cov @ jacobian.T)
    names = [*NAMES, *compared.names[3:]]
    return replace(compared, names=names, draws=convert(compared.draws), q=q, named=None)
