"""PyMC's names for transformed variables, in plain words."""

_SCALES = {"log": "log", "logodds": "logit"}
_TRANSFORMS = ("log_exp_m1", "log_ordered", "cholesky_corr")  # whose names hold an underscore


def _parts(name: str) -> tuple[str, str, str]:
    head, bracket, labels = name.partition("[")
    if not head.endswith("__") or "_" not in (head := head[:-2]):
        return name.partition("[")[0], "", bracket + labels
    transform = next((t for t in _TRANSFORMS if head.endswith(f"_{t}")), head.rpartition("_")[2])
    return head[: -len(transform) - 1], transform, bracket + labels


def variable_of(name: str) -> str:
    """sigma for sigma_log__[0]."""
    return _parts(name)[0]


def plain_name(name: str, bare: bool = False) -> str:
    """`bare` leaves out a scale that takes each element by itself."""
    variable, transform, labels = _parts(name)
    if not transform or (bare and transform in _SCALES):
        return variable + labels
    return f"{_SCALES.get(transform, 'unconstrained')} {variable}{labels}"
