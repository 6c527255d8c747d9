"""The model of `fit_gev_region` with coordinates and independent sites, written in PyMC."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.spatial.distance import cdist

import bayesev as bev


def correlations(points):
    """Return the matrix of each range and nugget, and its prior weight."""
    distances = cdist(points, points)
    outermost = points[distances[0].argmax()]
    ranges = np.linalg.norm(points - outermost, axis=1).max() * 2.5 ** np.arange(-4, 1)
    matrices = [np.eye(len(points))]
    for reach, nugget in product(ranges, (0.01, 0.08, 0.3, 0.65)):
        scaled = np.sqrt(3) * distances / reach
        matrices.append((1 - nugget) * (1 + scaled) * np.exp(-scaled) + nugget * matrices[0])
    return np.array(matrices), np.r_[len(ranges), np.ones(len(matrices) - 1)]


def spatial_model(table, places):
    """The ranges and nuggets are summed out, since NUTS cannot sample what is discrete."""
    matrices, weights = correlations(places[["x", "y"]].to_numpy())
    whiteners = np.linalg.inv(np.linalg.cholesky(matrices))
    log_weights = np.log(weights) - np.linalg.slogdet(matrices)[1] / 2
    sites = bev.site_likelihoods(table, places, suspects="keep", random_seed=1)
    means, variances = sites["mean"].values, np.einsum("sff->sf", sites["cov"].values)
    scales = np.sqrt(means.var(axis=0) + np.median(variances, axis=0))
    years, site = np.nonzero(table.notna().to_numpy())
    with pm.Model() as model:
        fields = {}
        for name, start, scale in zip(("mu", "log_tau", "xi"), means.T, (*scales[:2], 0.14)):
            spread = pm.HalfNormal(f"{name}_spread", scale)
            intercept = pm.Flat(f"{name}_intercept", initval=start.mean() if name != "xi" else 0)
            if name == "xi":  # which the data fix so loosely that it is better not centred
                standard = pm.Flat("xi_standard", shape=len(start))
                fields[name] = pm.Deterministic(name, intercept + spread * standard)
            else:
                fields[name] = pm.Flat(name, shape=len(start), initval=start)
                standard = (fields[name] - intercept) / spread
                pm.Potential(f"{name}_scaling", -len(start) * pt.log(spread))
            white = pt.dot(whiteners.reshape(-1, len(start)), standard).reshape((len(weights), -1))
            pm.Potential(f"{name}_field", pt.logsumexp(log_weights - (white**2).sum(axis=1) / 2))
        mu, tau, xi = fields["mu"], pm.Deterministic("tau", pt.exp(fields["log_tau"])), fields["xi"]
        bev.GEV("y", mu=mu[site], tau=tau[site], xi=xi[site], observed=table.values[years, site])
    return model
