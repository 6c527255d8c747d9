"""The residuals of any GEV or GPD model, and the bands within which a right model keeps them.

A value's residual is its probability under one draw of the parameters. Those of one draw are
uniform and independent. So a mean of them has a known covariance, which is that of its posterior
mean plus its posterior covariance. Subtracting the latter gives bands that allow for the fit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayesev.data.time.labels import YEAR_NAME
from bayesev.extremes import law
from bayesev.extremes.result import GEVFit
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

DRAW, ROW, POSITION = "residual_draw", "row", "position"
DRAWS = 400
LEVEL = 0.05  # the chance that a right model leaves one band, anywhere along it
_LEAST_SHARE = 0.1  # of a variance that is left after the fit, since the posterior's is noisy
_IN_A_BIN, _MOST_BINS, _SIMULATED = 10, 8, 10_000


class Band(NamedTuple):
    x: Array
    values: Array  # which a right model keeps near 0
    reach: Array  # the band's half-width
    p_value: float


def _band(x: Array, draws: Array, covariance: Array) -> Band:
    """`draws` are over (draw, x), and have this covariance over data sets for any one draw."""
    root = np.linalg.cholesky(covariance)
    fitted = np.atleast_2d(np.cov(np.linalg.solve(root, draws.T)))
    shares, axes = np.linalg.eigh(fitted)
    factor = root @ axes * np.sqrt(np.maximum(1 - shares, _LEAST_SHARE))
    sds, values = np.linalg.norm(factor, axis=1), draws.mean(axis=0)
    noise = np.random.default_rng(0).standard_normal((_SIMULATED, len(x)))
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
        """For one of bayesev's own fits of block extremes."""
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
        names = sorted(columns, key=lambda name: not (YEAR_NAME.match(name) or name == "time"))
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

    def distribution(self) -> Band:
        """Return the residuals' empirical distribution function (ECDF), less the uniform one."""
        count = self.data.sizes[ROW]
        x = np.linspace(0, 1, int(np.clip(count // 4, 3, 20)) + 1)[1:-1]
        shares = np.transpose([np.mean(self.draws("probability") <= each, axis=1) for each in x])
        return _band(x, shares - x, (np.minimum.outer(x, x) - np.outer(x, x)) / count)

    def along(self, values: Array) -> Band:
        """Return the mean residual in classes of a covariate, which keep equal values together."""
        count = int(np.clip(len(values) // _IN_A_BIN, 2, _MOST_BINS))
        is_few = len(np.unique(values)) <= count
        classes = (
            values if is_few else np.floor((pd.Series(values).rank() - 0.5) * count / len(values))
        )
        members = pd.get_dummies(classes).to_numpy(float)
        sizes = members.sum(axis=0)
        return _band(values @ members / sizes, self.scores @ members / sizes, np.diag(1 / sizes))


def anywhere_between(low: Array, high: Array) -> Array:
    """A censored or rounded value's probability is uniform between those of its bounds."""
    return low + np.random.default_rng(0).random(np.broadcast(low, high).shape) * (high - low)
