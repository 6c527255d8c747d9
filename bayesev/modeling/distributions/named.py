"""Hand a distribution over to its form for `pymc.dims`, if an argument has named dimensions."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def is_named(value: Any) -> bool:
    return hasattr(getattr(value, "type", None), "dims")


def or_named(method: Callable[..., Any]) -> Callable[..., Any]:
    """For `__new__` and `dist`."""

    @wraps(method)
    def choose(cls: type, *args: Any, **kwargs: Any) -> Any:
        if "core_dims" not in kwargs and not any(map(is_named, (*args, *kwargs.values()))):
            return method(cls, *args, **kwargs)
        from bayesev.modeling.distributions import dims  # importing pymc.dims changes PyMC

        named = getattr(dims, cls.__name__)
        return (named.dist if method.__name__ == "dist" else named)(*args, **kwargs)

    return choose
