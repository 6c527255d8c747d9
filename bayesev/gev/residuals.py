"""Plotting positions, and the residuals of any GEV or GPD model with their bands."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.data.observations import Observations
from bayesev.data.time.labels import YEAR_NAME
from bayesev.gev import law
from bayesev.gev.law import Law
from bayesev.gev.result import GEVFit


def plotting_positions(record: Observations) -> tuple[Array, Array, Array]:
    """Return the rows in order of value, F at each, and a mask of those that can be drawn.

    It is the product-limit estimate for left-censored data, so a historical flood ranks among all
    the blocks that are known to have stayed under it. With no censoring it is Gringorten's rule.
    A value with no upper bound only takes its rank.
    """
    rows = np.flatnonzero(~record.under)[np.argsort(record.stand_ins[~record.under])]
    points = record.stand_ins[rows]
    if record.kind != "blocks" or not len(rows):  # the yearly rate beyond each, by Nelson and Aalen
        levels, _, time = record.weighted[:3]
        increments = 1 / np.cumsum(time)[np.searchsorted(levels, points)].clip(1)
        rates = np.cumsum(increments[::-1])[::-1] - 0.44 * increments
        return rows, np.exp(-rates.clip(0, 700)), record.upper[rows] < np.inf
    levels = np.r_[record.upper[record.under], record.thresholds.levels]
    blocks = np.r_[record.level_weights[record.under], record.thresholds.blocks]
    order = np.argsort(levels)
    under = np.r_[0, np.cumsum(blocks[order])][np.searchsorted(levels[order], points, "right")]
    rank = np.arange(1, len(points) + 1) + under
    product = np.cumprod(((rank - 0.44) / (rank + 0.56))[::-1])[::-1]
    positions = product * (rank[-1] + 0.56) / (rank[-1] + 0.12)
    return rows, positions, record.upper[rows] < np.inf


@np.errstate(invalid="ignore")
def moved_between(record: Observations, own: Law, other: Law) -> Observations:
    """Return the record with each value as rare under the other GEV as it is under its own."""

    def move(values: Array) -> Array:
        variates = own.variate(record.shown(values)).clip(-5, 50)
        return np.where(np.isinf(values), values, record.shown(other.level(variates)))

    return replace(
        record, values=move(record.values), lower=move(record.lower), upper=move(record.upper)
    )


# The residuals of any GEV or GPD model, and the bands within which a right model keeps them.
#
# A value's residual is its probability under one draw of the parameters. Those of one draw are
# uniform and independent. So a mean of them has a known covariance, which is that of its posterior
# mean plus its posterior covariance. Subtracting the latter gives bands that allow for the fit.
#
# Values of one year may depend on each other, as sites that share storms do. Where they seem to,
# the covariances of such pairs are added.

DRAW = "residual_draw"
ROW = "row"
POSITION = "position"
DRAWS = 400
LEVEL = 0.05  # the chance that a right model leaves one band, anywhere along it
_LEAST_SHARE = 0.1  # of a variance that is left after the fit, since the posterior's is noisy
_IN_A_BIN = 10
_MOST_BINS = 8
_SIMULATED = 10_000
_FEWEST_YEARS = 10  # to measure a correlation within them


class Band(NamedTuple):
    x: Array
    values: Array  # which a right model keeps near 0
    reach: Array  # the band's half-width
    p_value: float


def _band(x: Array, draws: Array, covariance: Array, shared: Array | None, years: int) -> Band:
    """`draws` are over (draw, x). Over data sets, one draw has the sum of the two covariances."""
    root = np.linalg.cholesky(covariance)
    fitted = np.atleast_2d(np.cov(np.linalg.solve(root, draws.T)))
    shares, axes = np.linalg.eigh(fitted)
    factor = root @ axes * np.sqrt(np.maximum(1 - shares, _LEAST_SHARE))
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((_SIMULATED, len(x)))
    if shared is not None:
        freedom = years / 2  # `shared` is itself an estimate, which gives a t distribution's tails
        noise *= np.sqrt(freedom / rng.chisquare(freedom, (_SIMULATED, 1)))
        white = axes.T @ np.linalg.inv(root)
        excess, directions = np.linalg.eigh(white @ shared @ white.T)
        factor = factor @ directions * np.sqrt(np.maximum(1 + excess, _LEAST_SHARE))
    sds = np.linalg.norm(factor, axis=1)
    values = draws.mean(axis=0)
    largest = np.abs(noise @ factor.T / sds).max(axis=1)
    p_value = np.mean(largest >= np.abs(values / sds).max())
    return Band(x, values, np.quantile(largest, 1 - LEVEL) * sds, float(p_value))


@dataclass(frozen=True)
class Rows:
    """Some draws for each observed value: mu, tau, xi and its `probability`, beside `y` itself.

    The covariates are the coordinates. A parameter that all rows share has no dimension for them.
    """

    data: xr.Dataset

    @classmethod
    def build(
        cls,
        name: str,
        y: Array,
        draws: dict[str, Array],
        covariates: dict[str, Array],
        is_gpd: bool,
    ) -> Self:
        """`draws` are over (draw, row)."""
        arrays = {
            key: ((DRAW, ROW), each) if np.ptp(each, axis=1).any() else (DRAW, each[:, 0])
            for key, each in draws.items()
        }
        coords = {
            f"by_{i}": (ROW, each, {"name": key})
            for i, (key, each) in enumerate(covariates.items())
        }
        attrs = {"variable": name, "distribution": "GPD" if is_gpd else "GEV"}
        return cls(xr.Dataset({**arrays, "y": (ROW, y)}, coords, attrs))

    @classmethod
    def of_fit(cls, fit: GEVFit) -> Self:
        """Return the rows of one of bayesev's own fits of block extremes."""
        if (data := fit.observations).kind != "blocks":
            raise InputError("these residuals are for one extreme a block: use plot_fit_qq")
        at = {name: xr.DataArray(values, dims=ROW) for name, values in data.covariates.items()}
        drawn = fit.with_at_most(DRAWS).law(at or None)
        drawn = drawn.map(
            lambda array: trees.flat(array)[:DRAWS].reshape(-1, array.sizes.get(ROW, 1))
        )
        low, high = (
            np.exp(data.level_weights * law.logcdf(bound, *drawn.as_maxima))
            for bound in data.intervals()
        )
        draws = dict(zip(law.PARAMETERS, drawn[:3])) | {"probability": anywhere_between(low, high)}
        years = {} if data.years is None else {"year": data.years.astype(float)}
        return cls.build("y", data.shown(data.values), draws, years | dict(data.covariates), False)

    @property
    def is_gpd(self) -> bool:
        return self.data.attrs["distribution"] == "GPD"

    @cached_property
    def covariates(self) -> dict[str, Array]:
        """Any time comes first."""
        columns = {each.attrs["name"]: each.to_numpy() for each in self.data.coords.values()}
        names = sorted(columns, key=lambda name: not _is_time(name))
        return {name: columns[name] for name in names}

    def axis(self, against: object = None) -> tuple[str, Array]:
        """Return the name and the values of a covariate. It may be given as either."""
        choices = self.covariates | {POSITION: np.arange(1.0, self.data.sizes[ROW] + 1)}
        if against is None or isinstance(against, str):
            if (name := against or next(iter(choices))) not in choices:
                raise InputError(f"there is no covariate {name!r}: choose from {listing(choices)}")
            return str(name), choices[str(name)]
        values = np.ravel(np.asarray(against, float))
        if len(values) != self.data.sizes[ROW] or not np.isfinite(values).all():
            raise InputError(
                f"give a number for each of the {self.data.sizes[ROW]:,} observed values"
            )
        return str(getattr(against, "name", None) or "covariate"), values

    def draws(self, name: str) -> Array:
        return self.data[name].broadcast_like(self.data["probability"]).transpose(DRAW, ROW).values

    @property
    def varies(self) -> bool:
        return any(ROW in self.data[name].dims for name in law.PARAMETERS)

    def levels(self, period: float) -> Array:
        """Return the level that one in so many blocks, or peaks, passes, over (draw, row)."""
        variate = np.log(period) if self.is_gpd else law.period_variate(period)
        return law.level(variate, *map(self.draws, law.PARAMETERS))

    @cached_property
    def scores(self) -> Array:
        """The residuals on the normal scale, over (draw, row)."""
        return ndtri(self.draws("probability").clip(1e-9, 1 - 1e-9))

    @cached_property
    def _years(self) -> Array:
        """Each row's year, numbered in order. Without a time, each row has its own."""
        name, values = self.axis()
        times = values if _is_time(name) else np.arange(len(values))
        return np.unique(times, return_inverse=True)[1]

    @cached_property
    def correlation(self) -> float:
        """That of two residuals in one year, or 0 if it may be chance.

        It comes from the steps between years' means, which a wrong trend hardly changes.
        """
        sizes = np.bincount(self._years)
        if len(sizes) < _FEWEST_YEARS or sizes.mean() < 1.5:
            return 0.0
        scores = self.scores.mean(axis=0)
        steps = np.diff(np.bincount(self._years, scores) / sizes)
        alone = 1 / sizes[1:] + 1 / sizes[:-1]
        ratio = np.mean(steps**2 / alone) / scores.var()
        if ratio < 1 + np.sqrt(3 / len(steps)):  # a standard error
            return 0.0
        return float(min((ratio - 1) / np.mean(2 / alone - 1), 1))

    def _sum_over_pairs(self, terms: Array) -> Array:
        """Return the sum of the outer products of two different rows of one year."""
        totals = pd.DataFrame(terms).groupby(self._years).sum().to_numpy()
        return totals.T @ totals - terms.T @ terms

    def distribution(self) -> Band:
        """Return the residuals' empirical distribution function (ECDF), less the uniform one."""
        count = self.data.sizes[ROW]
        probabilities = self.draws("probability")
        x = np.linspace(0, 1, int(np.clip(count // 4, 3, 20)) + 1)[1:-1]
        shares = np.transpose([np.mean(probabilities <= each, axis=1) for each in x])
        shared = None
        if self.correlation:
            below = np.median(probabilities, axis=0)[:, None] <= x
            shared = self._sum_over_pairs((below - below.mean(axis=0)) / count)
        covariance = (np.minimum.outer(x, x) - np.outer(x, x)) / count
        return _band(x, shares - x, covariance, shared, self._years.max() + 1)

    def along(self, values: Array) -> Band:
        """Return the mean residual in classes of a covariate, which keep equal values together."""
        count = int(np.clip(len(values) // _IN_A_BIN, 2, _MOST_BINS))
        is_few = len(np.unique(values)) <= count
        classes = (
            values if is_few else np.floor((pd.Series(values).rank() - 0.5) * count / len(values))
        )
        members = pd.get_dummies(classes).to_numpy(float)
        sizes = members.sum(axis=0)
        weights = members / sizes
        shared = self.correlation * self._sum_over_pairs(weights) if self.correlation else None
        means = self.scores @ weights
        years = self._years.max() + 1
        return _band(values @ weights, means, np.diag(1 / sizes), shared, years)


def _is_time(name: str) -> bool:
    return bool(YEAR_NAME.match(name)) or name == "time"


def anywhere_between(low: Array, high: Array) -> Array:
    """Draw a censored or rounded value's probability, uniformly between those of its bounds."""
    return low + np.random.default_rng(0).random(np.broadcast(low, high).shape) * (high - low)
