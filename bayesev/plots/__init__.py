"""Matplotlib figures, from a result tree or a model.

The modules load on first use, so that an answer in text never waits for matplotlib.
"""

import lazy_loader

__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
