"""Everything that needs PyMC or PyTensor."""

import os
import sys
import tempfile

# PyTensor compiles into the home folder unless told otherwise, and a container may have none.
_FLAGS = os.environ.get("PYTENSOR_FLAGS", "")
_HOME = os.path.expanduser("~")
_HAS_A_PLACE = (
    os.access(_HOME, os.W_OK)
    or "compiledir" in _FLAGS
    or os.path.exists(os.environ.get("PYTENSORRC", f"{_HOME}/.pytensorrc"))
)
if "pytensor" not in sys.modules and not _HAS_A_PLACE:
    _SCRATCH = tempfile.TemporaryDirectory(prefix="bayesev-")
    os.environ["PYTENSOR_FLAGS"] = f"{_FLAGS},base_compiledir={_SCRATCH.name}".lstrip(",")
