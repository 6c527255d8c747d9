"""Maxima or minima."""

from enum import StrEnum
from typing import Any


class Direction(StrEnum):
    """Minima are fitted as the maxima of their negatives."""

    MAXIMA = "maxima"
    MINIMA = "minima"

    @classmethod
    def of(cls, minima: bool) -> "Direction":
        return cls.MINIMA if minima else cls.MAXIMA

    def mirror(self, values: Any) -> Any:
        """From the user's direction to that of maxima, or back."""
        return values if self is Direction.MAXIMA else -values

    def pick[T](self, for_maxima: T, for_minima: T) -> T:
        return for_maxima if self is Direction.MAXIMA else for_minima
