"""What would bring an approximation closer, each with the distance that it would leave."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesev.normality.gaussian import Gaussian
from bayesev.normality.labels import plain_name, split_label
from bayesev.normality.optimization import newton
from bayesev.normality.result import CLOSE
from bayesev.normality.total_variation import Posterior
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import listing

_WORTHWHILE = 0.75  # of the distance; a change that leaves more is not told
_ROWS, _NODES = 120, np.linspace(-4, 4, 8)  # for integrating one parameter out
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
            yield f"It would be close with about {float(f'{times:.2g}'):g} times the data."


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
    left, laplace_distance = (
        moved.distance(best),
        np.inf if at_mode is None else moved.distance(at_mode),
    )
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
    points, precision = posterior.points[posterior.some(_ROWS)], np.linalg.inv(best.cov)[worst]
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
