"""Whether a tree of unknown origin proves that its mu, tau and xi are the GEV of its data.

Names prove nothing: `mu` may be an intercept, `tau` a precision or a spread between sites, and
`xi` may have SciPy's sign.
"""

from itertools import combinations_with_replacement

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Description, Direction, GEVPlace
from bayesev.gev.law import PARAMETERS, Law

_MOST_DRAWS = 2000
_MOST_TERMS = 4_000_000
_SPARE_DRAWS = 20  # beyond a regression's terms, so that a perfect fit means something
# What a plainly better GEV gains in log-likelihood: chi-square(3) / 2 passes it once in 1,000.
_BETTER = 8.0
_SHORTFALL = 1.8  # of the median draw from the best; chi-square(3) / 2 has its median at 1.2
_UNEXPLAINED = 1e-3  # of a variable's variance, if it is a function of the parameters
_NOT_PRIOR = 0.02  # of the stored log density's variance; halving xi leaves 0.05


def confirm(tree: xr.DataTree) -> Description | None:
    """Return a description with the GEV's place and direction, if the tree's data confirm them."""
    posterior = trees.group(tree, "posterior")
    observed = tree.children.get("observed_data", ())
    if len(observed) != 1 or not set(PARAMETERS) <= set(posterior):
        return None
    (name,) = map(str, observed)
    y = tree["observed_data"][name]
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    rows = np.unique(
        np.linspace(0, total - 1, min(_MOST_DRAWS, _MOST_TERMS // y.size + 2), dtype=int)
    )
    parameters = [trees.flat(posterior[key])[rows] for key in PARAMETERS]
    shapes = {array.shape[1:] for array in parameters} - {()}
    dims = {posterior[key].dims[2:] for key in PARAMETERS} - {()}
    if len(dims) > 1 or any(shape != y.shape[y.ndim - len(shape) :] for shape in shapes):
        return None  # nothing says which of their elements go together
    aligned = [
        draws.reshape(len(draws), *[1] * (y.ndim + 1 - draws.ndim), *draws.shape[1:])
        for draws in parameters
    ]
    directions = [
        direction
        for direction in Direction
        if _bears_out(tree, name, Law(aligned[0], aligned[1], aligned[2], direction), rows)
    ]
    if len(directions) != 1:
        return None
    return Description(direction=directions[0], gevs=(GEVPlace(name),))


def _bears_out(tree: xr.DataTree, name: str, law: Law, rows: Array) -> bool:
    """Say whether these draws of the tree are the posterior of `law` for the variable `name`."""
    y = tree["observed_data"][name].to_numpy()
    with np.errstate(all="ignore"):
        terms = law.logpdf(y)
    if not np.isfinite(terms).all():
        return False
    if name in tree.children.get("log_likelihood", ()):
        stored = trees.flat(trees.group(tree, "log_likelihood")[name])
        if len(stored) > rows[-1] and stored.shape[1:] == terms.shape[1:]:
            return bool(np.allclose(stored[rows], terms, 1e-4, 1e-4))
    parameters = np.column_stack(
        [draws.reshape(len(draws), -1) for draws in (law.mu, np.log(law.tau), law.xi)]
    )
    loglik = terms.reshape(len(terms), -1).sum(axis=1)
    if not _nothing_else_moves(tree, parameters, rows):
        return False
    typical, best = _typical_and_best(law, y, loglik)
    if (lp := _stored_density(tree, rows)) is not None:
        return (
            _matches_density(lp, parameters, loglik, _jacobian(law, y)) and best - typical < _BETTER
        )
    # With nothing stored to go by, the likelihood alone must account for the draws.
    with np.errstate(all="ignore"):
        flipped = law._replace(xi=-law.xi).logpdf(y).reshape(len(terms), -1).sum(axis=1)
    return bool(best - np.median(loglik) < _SHORTFALL and np.median(flipped) < np.median(loglik))


def _unexplained(values: Array, columns: Array) -> Array | float:
    """Return the variance that a regression leaves of each column of `values`."""
    basis = np.column_stack([np.ones(len(columns)), columns])
    fitted, _, rank, _ = np.linalg.lstsq(basis, values, rcond=1e-10)
    spare = len(basis) - rank
    return ((values - basis @ fitted) ** 2).sum(axis=0) / spare if spare >= _SPARE_DRAWS else np.inf


def _standard(columns: Array) -> Array:
    """Standardise the columns that vary, and drop the others."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0)


def _nothing_else_moves(tree: xr.DataTree, parameters: Array, rows: Array) -> bool:
    """Say whether every other variable, which could be a slope, is a function of the three."""
    posterior = trees.group(tree, "posterior").drop_vars(PARAMETERS)
    if not posterior:
        return True
    others = _standard(trees.columns(posterior)[1].reshape(rows[-1] + 1, -1)[rows].astype(float))
    x = _standard(parameters)
    if x.shape[1] <= len(PARAMETERS):
        powers = (
            each for degree in (1, 2, 3, 4) for each in combinations_with_replacement(x.T, degree)
        )
        x = np.column_stack([np.prod(each, axis=0) for each in powers])
    return bool(np.all(_unexplained(others, x) < _UNEXPLAINED))


def _jacobian(law: Law, y: Array) -> Array:
    """Return the log Jacobian of the exact posterior's coordinates, but for its term in tau."""
    u = law.variate(y).reshape(len(law.xi), -1)
    xi = law.xi.reshape(len(law.xi), -1)[:, 0]
    return 2 * xi * u.min(axis=1) + np.log(np.ptp(u, axis=1) + 1e-300) + xi * np.ptp(u, axis=1)


def _stored_density(tree: xr.DataTree, rows: Array) -> Array | None:
    """Return the sampler's log density at these draws, if the tree has it."""
    for key in ("lp", "logp"):
        if key in tree.children.get("sample_stats", ()):
            stored = trees.flat(trees.group(tree, "sample_stats")[key])
            if len(stored) != rows[-1] + 1:
                return None
            return stored[rows].reshape(len(rows), -1)[:, 0]
    return None


def _matches_density(lp: Array, parameters: Array, loglik: Array, jacobian: Array) -> bool:
    """Say whether the sampler's log density is this likelihood times separate priors."""
    x = _standard(parameters)
    # Some samplers store its negative, and ours add their Jacobian.
    rests = np.column_stack([lp - loglik, lp + loglik, lp - loglik - jacobian])
    unexplained = _unexplained(rests, np.column_stack([x, x**2, x**3]))
    return bool(np.min(unexplained) < _NOT_PRIOR * lp.var())


def _typical_and_best(law: Law, y: Array, loglik: Array) -> tuple[float, float]:
    """Return the log-likelihood of a typical draw, and that after optimising it.

    The draw may be shifted, stretched and reshaped.
    """
    from scipy.optimize import minimize  # slow to import

    typical = law.map(lambda array: np.median(array, axis=0))
    if not np.isfinite(typical.logpdf(y)).all():
        typical = law.map(lambda array: array[np.argmax(loglik)])

    def loss(change: Array) -> float:
        mu = typical.mu + change[0] * typical.tau
        tau = typical.tau * np.exp(change[1])
        xi = np.clip(typical.xi + change[2], -1, np.max(typical.xi) + 1)
        return min(-float(Law(mu, tau, xi, law.direction).logpdf(y).sum()), 1e300)

    simplex = np.vstack([np.zeros(3), 0.1 * np.eye(3)])
    options = {"initial_simplex": simplex, "fatol": 0.05, "xatol": np.inf}
    best = minimize(loss, simplex[0], method="Nelder-Mead", options=options).fun
    return -loss(simplex[0]), -best
