"""Distances from a posterior to its approximations, and to those that would be closer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesev.core.arrays import Array
from bayesev.core.formatting import listing
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance.mixture import shrunk_moments
from bayesev.inference.importance.weighted import Weighted
from bayesev.inference.optimization import newton
from bayesev.normality.comparison import Estimate, plain_name, split_label
from bayesev.normality.verdict import CLOSE

type LogDensity = Callable[[Array], Array]

# Standard errors of a distance.
AIM = 0.004
TOLERATED = 0.007
ENOUGH = 600  # effective pairs, for the table
NESTED_DRAWS = 8000  # of a nested approximation, for its side of the table


def distance(sample: Weighted, q: Gaussian) -> Estimate:
    """Return the total variation distance, the integral of max(0, p - q), and its error."""
    p = np.exp(sample.log_densities - sample.log_evidence[0] - sample.log_proposal)
    with np.errstate(over="ignore"):
        excess = np.maximum(p - np.exp(q.logpdf(sample.points) - sample.log_proposal), 0)
    # The same draws gave the evidence, so the two errors are combined draw by draw.
    error = sample.mean(excess - p * np.mean(p * (excess > 0)))[1]
    return Estimate(float(np.clip(sample.mean(excess)[0], 0, 1)), error)


def shortfall(sample: Weighted, q: Gaussian | None, effective: float) -> float:
    """Return by what factor the sample falls short of `effective` draws, or of q's distance."""
    error = 0 if q is None else distance(sample, q).error
    return max(effective / sample.effective, (error / AIM) ** 2)


def least_distance(log_ratio: Array, least_log_evidence: float) -> float:
    """Return a lower bound on the distance.

    From log(p/q) at q's draws. The overlap of p and q only shrinks as the evidence grows.
    """
    if least_log_evidence == -np.inf:
        return 0.0
    overlap = np.exp(np.minimum(log_ratio - least_log_evidence, 0))
    return float(max(1 - overlap.mean() - 3 * overlap.std() / np.sqrt(len(overlap) / 2), 0))


def skew_distance(log_ratio: Array, log_evidence: float) -> float:
    """Return the distance left once skew is corrected. q's draws must be mirrored pairs.

    The corrected approximation is skew-symmetric: it keeps one point of each pair in proportion to
    p. Its distance is that of q from p averaged over the pair.
    """
    pairs = np.logaddexp(*log_ratio.reshape(2, -1)) - np.log(2)
    return float(1 - np.exp(np.minimum(pairs - log_evidence, 0)).mean())


@dataclass(frozen=True)
class Posterior:
    """A posterior p as weighted points, with its normalised log density."""

    points: Array
    weights: Array  # which sum to 1
    log_p: Array  # normalised
    log_density: LogDensity  # the same, anywhere

    @classmethod
    def of(
        cls,
        points: Array,
        log_densities: Array,
        weights: Array,
        log_evidence: float,
        target: LogDensity,
    ) -> Self:
        kept = weights.ravel() > 0
        return cls(
            points.reshape(len(kept), -1)[kept],
            weights.ravel()[kept] / weights.sum(),
            log_densities.ravel()[kept] - log_evidence,
            lambda x: target(x) - log_evidence,
        )

    @cached_property
    def effective(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def distance(self, q: Gaussian) -> float:
        """Return the total variation distance from q, as 1 - E min(1, q / p)."""
        return float(1 - self.weights @ np.exp(np.minimum(q.logpdf(self.points) - self.log_p, 0)))

    def some(self, count: int) -> Array:
        """Return `count` row numbers, each repeated in proportion to its weight."""
        return np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)

    def fitted(self, near: Gaussian | None = None) -> Gaussian:
        """Return the normal with its moments. `near` stands in for what the draws cannot tell."""
        if near is None:
            mean = self.weights @ self.points
            near = Gaussian(mean, np.diag(self.weights @ (self.points - mean) ** 2))
        return _moved(near, self.points, self.weights, 1.0)


def _moved(near: Gaussian, points: Array, weights: Array, power: float) -> Gaussian:
    """Return the normal with the points' weighted moments, shrunk towards `near`."""
    shift, cov = shrunk_moments(near.whiten(points), weights, power=power)
    return Gaussian(near.mean + near.root @ shift, near.root @ cov @ near.root.T)


def distance_of_draws(
    draws: Array, posterior: Posterior, normal: Gaussian, rng: np.random.Generator
) -> tuple[Gaussian, Estimate]:
    """Return a normal distribution like an approximation's draws, and their distance.

    Pathfinder's draws have been moved part of the way to p. So their density is taken to be that
    normal times (p / `normal`) to the power that explains them best, `normal` having p's moments.
    """
    size, k = draws.shape
    q = _moved(normal, draws, np.ones(size), 0.5)  # takes the draws' noise out of the distance
    rows = posterior.some(2000)
    q_draws = q.draw(2000, rng)
    points = np.vstack([posterior.points[rows], q_draws])
    log_p = np.r_[posterior.log_p[rows], posterior.log_density(q_draws)]
    log_q = q.logpdf(points)
    # The pooled points are an importance sample from an equal mixture of p and q.
    log_both = np.logaddexp(log_p, log_q) + np.log(len(q_draws))
    tilt = np.maximum(log_p - normal.logpdf(points), -1e6)
    log_densities = posterior.log_density(draws)
    mean_tilt = np.maximum(log_densities - normal.logpdf(draws), -1e6).mean()
    # The maximum-likelihood power, on a grid. The second term normalises the tilted normal.
    power = max(
        np.linspace(0, 1, 21), key=lambda a: a * mean_tilt - logsumexp(log_q + a * tilt - log_both)
    )
    masses = [
        each - logsumexp(each) for each in (log_p - log_both, log_q + power * tilt - log_both)
    ]
    value = float(np.abs(np.exp(masses[0]) - np.exp(masses[1])).sum() / 2)
    tilted_fit = (
        q.logpdf(draws).mean() + power * mean_tilt - logsumexp(log_q + power * tilt - log_both)
    )
    if (
        log_densities.mean() - logsumexp(log_p - log_both) >= tilted_fit
    ):  # p itself explains them better
        value = 0.0
    unseen = 0.4 * np.sqrt(np.sqrt(k * (k + 3)) / size)  # a distance that so few draws would hide
    return q, Estimate(value, float(np.hypot(unseen**2 / max(value, unseen) / 2, 0.4 / size**0.5)))


MORE_DATA = "times the data"
_WORTHWHILE = 0.75  # of the distance; a change that leaves more is not told
# For integrating one parameter out.
_ROWS = 120
_NODES = np.linspace(-4, 4, 8)
_FEW = 60  # parameters, for a mode to be found from values alone


def worthwhile(left: float, distance: float) -> bool:
    return left < _WORTHWHILE * distance


def of_skew(distance: float, left: float, shrinks: bool) -> Iterator[str]:
    """Say what correcting the skew, or more data, would achieve.

    `shrinks` says that more data would inform every parameter.
    """
    if distance >= CLOSE and worthwhile(left, distance):
        yield f"Correcting its skew would leave a distance of {left:.2f}."
        if shrinks and left < distance / 2:
            times = max((distance / CLOSE) ** 2, 1.1)
            yield f"It would be close with about {float(f'{times:.2g}'):g} {MORE_DATA}."


def of_normals(
    posterior: Posterior, distance: float, at_mode: Gaussian | None, best: Gaussian
) -> Iterator[str]:
    """Say what Laplace's approximation, or the best normal one, would achieve."""
    laplace_distance = np.inf if at_mode is None else posterior.distance(at_mode)
    if worthwhile(laplace_distance, distance):
        yield (
            "The Laplace approximation of check_normality(model) would leave a distance of "
            f"{laplace_distance:.2f}."
        )
    if worthwhile(left := posterior.distance(best), distance):
        yield (
            "A normal with the posterior's own mean and correlations, for which full-rank ADVI "
            f"aims, would leave a distance of {left:.2f}."
        )


def of_logarithms(
    posterior: Posterior, names: list[str], distance: float, is_laplace: bool
) -> Iterator[str]:
    """Say what distance would be left by taking logarithms of the right-skewed parameters."""
    low, middle, high = np.quantile(posterior.points[posterior.some(1000)], [0.025, 0.5, 0.975], 0)
    skewed = (posterior.points.min(axis=0) > 0) & (high - middle > 1.2 * (middle - low))
    columns = [i for i in np.flatnonzero(skewed) if plain_name(names[i]) == names[i]]
    if not columns:
        return

    def log_density(logged: Array) -> Array:
        points = logged.copy()
        with np.errstate(over="ignore"):
            points[:, columns] = np.exp(logged[:, columns])
        return posterior.log_density(points) + logged[:, columns].sum(axis=1)

    logged = posterior.points.copy()
    logged[:, columns] = np.log(logged[:, columns])
    moved = replace(
        posterior, points=logged, log_p=posterior.log_p + logged[:, columns].sum(axis=1)
    )
    best = moved.fitted()
    at_mode = newton(log_density, best) if is_laplace and len(names) <= _FEW else None
    left = moved.distance(best)
    laplace_distance = np.inf if at_mode is None else moved.distance(at_mode)
    advice = f"Working with the logarithm of {listing([names[i] for i in columns], 4)}"
    if laplace_distance < 1.5 * left + 0.03 and worthwhile(laplace_distance, distance):
        yield f"{advice} would leave a distance of {laplace_distance:.2f}."
    elif worthwhile(left, distance):
        instead = "" if at_mode is None else f", and Laplace's {laplace_distance:.2f}"
        yield f"{advice} would leave a fitted normal a distance of {left:.2f}{instead}."


def of_one_parameter(
    posterior: Posterior, q: Gaussian, best: Gaussian, names: list[str], distance: float
) -> Iterator[str]:
    """Say what distance would be left with the worst parameter integrated out, if it is a scale.

    The integral is a sum over nodes along that parameter, through each of some posterior draws.
    """
    if len(names) < 3:
        return
    scores = ndtri([0.1, 0.5, 0.9])
    quantiles = np.quantile(posterior.points[posterior.some(1000)], [0.1, 0.5, 0.9], axis=0)
    worst = int(np.abs((quantiles - q.mean) / q.sd - scores[:, None]).sum(axis=0).argmax())
    if split_label(names[worst]).transform != "log":
        return
    points = posterior.points[posterior.some(_ROWS)]
    precision = np.linalg.inv(best.cov)[worst]
    sd = precision[worst] ** -0.5
    lines = np.repeat(points[:, None], len(_NODES), axis=1)
    # Centre the nodes on the parameter's conditional mean under `best`.
    lines[..., worst] += sd * _NODES - ((points - best.mean) @ precision)[:, None] * sd**2
    log_densities = posterior.log_density(lines.reshape(-1, len(names))).reshape(_ROWS, -1)
    total = logsumexp(log_densities, axis=1)
    with np.errstate(invalid="ignore"):
        shares = np.exp(log_densities - total[:, None])
    # The nodes must hold each line's mass, and resolve it.
    if not np.mean((shares[:, [0, -1]].max(axis=1) < 0.03) & (shares.max(axis=1) < 0.7)) > 0.95:
        return
    rest = np.arange(len(names)) != worst
    log_q = Gaussian(q.mean[rest], q.cov[np.ix_(rest, rest)]).logpdf(points[:, rest])
    ratio = np.exp(np.minimum(log_q - total - np.log(sd * (_NODES[1] - _NODES[0])), 0))
    if worthwhile(left := 1 - ratio.mean(), distance):
        name = plain_name(names[worst], bare=True)
        yield f"With {name} integrated out, the other parameters together are at about {left:.2f}."
