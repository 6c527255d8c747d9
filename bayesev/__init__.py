"""Exact Bayesian inference for extremes and mean-field spin models, and a Laplace check.

The names are in `__init__.pyi`, where editors see them too. They load on first use,
so that an exact fit never waits for PyMC.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
