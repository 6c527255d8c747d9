"""Hand a distribution over to its form for `pymc.dims`, if an argument has named dimensions."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from bayesev.modeling.tensors import is_named


def or_named(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `__new__` or `dist`, so that it hands such arguments over."""

    @wraps(method)
    def choose(cls: type, *args: Any, **kwargs: Any) -> Any:
        if "core_dims" not in kwargs and not any(map(is_named, (*args, *kwargs.values()))):
            return method(cls, *args, **kwargs)
        # Importing pymc.dims changes PyMC's rewrites, so only its own users may be given it.
        from bayesev.modeling.distributions import dims

        named = getattr(dims, cls.__name__)
        return (named.dist if method.__name__ == "dist" else named)(*args, **kwargs)

    return choose
