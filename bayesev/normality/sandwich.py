"""Widen a posterior whose likelihood took dependent observations as independent.

To first order, an observation moves the posterior mean by its *influence*: the posterior covariance
of the parameters with its log-likelihood (Giordano and Broderick, 2023). The estimate's variance
holds the products of all pairs of influences in a cluster, and the posterior's only each one's
square. Adding the rest gives the sandwich covariance, with the prior's part as it was.
"""

import numpy as np
import pandas as pd

from bayesev.normality.gaussian import Gaussian
from bayesev.utils.arrays import Array

# With more parameters than clusters, some directions show no variance at all.
_LEAST_VARIANCE = 0.05


def adjusted(points: Array, terms: Array, clusters: Array, rng: np.random.Generator) -> Array:
    """Map the rows of `points` about their mean, as Shaby's open-faced sandwich (2014) does.

    `terms` is the log-likelihood over (draw, observation), and `clusters` numbers the observations.
    """
    frame = Gaussian(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
    white = frame.whiten(points)
    influences = (terms - terms.mean(axis=0)).T @ white / len(white)
    totals = pd.DataFrame(influences).groupby(clusters).sum().to_numpy()
    count = len(totals)
    # The fit uses up about two of the clusters, for a level and a trend.
    shared = (totals.T @ totals - influences.T @ influences) * count / (count - 2)
    excess, axes = np.linalg.eigh(shared)
    growth = np.sqrt(np.maximum(1 + excess, _LEAST_VARIANCE))
    # Few clusters leave that growth uncertain, which gives it the tails of a t distribution. The
    # scores of extremes have heavy tails, so each cluster counts as half a degree of freedom.
    freedom = (count - 2) / 2
    doubt = np.sqrt(freedom / rng.chisquare(freedom, (len(white), 1))) ** (growth > 1)
    return frame.mean + (white @ axes * (1 + (growth - 1) * doubt)) @ axes.T @ frame.root.T
