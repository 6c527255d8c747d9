"""Bambi decides by a family's class how to read its response and to scale its priors.

The first of each family's parameters is the one that the formula is for, and the first of each
parameter's links its default.
"""

from typing import Any, ClassVar

from bambi.families.multivariate import Multinomial
from bambi.families.univariate import BinomialBaseFamily, StudentT, UnivariateFamily

type Links = dict[str, list[str]]


class GEVFamily(StudentT):
    SUPPORTED_LINKS: ClassVar[Links] = {"mu": ["identity"], "sigma": ["log"], "xi": ["identity"]}


class GPDFamily(UnivariateFamily):
    SUPPORTED_LINKS: ClassVar[Links] = {"sigma": ["log"], "xi": ["identity"]}


class CurieWeissFamily(BinomialBaseFamily):
    SUPPORTED_LINKS: ClassVar[Links] = {"h": ["identity"], "beta": ["identity"]}


class PottsFamily(Multinomial):
    SUPPORTED_LINKS: ClassVar[Links] = {"h": ["identity"], "beta": ["identity"]}
    INVLINK_KWARGS: ClassVar[dict[str, Any]] = {}

    @staticmethod
    def transform_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
        """Bambi has given beta an axis for the colours too."""
        return kwargs | {"beta": kwargs["beta"][..., 0]}
