"""Which variable a label such as sigma_log__[a, b] belongs to, and its name in plain words."""

import re
from collections.abc import Container
from typing import Any, NamedTuple

_SCALES = {"log": "log", "logodds": "logit"}
_TRANSFORMS = ("log_exp_m1", "log_ordered", "cholesky_corr")  # whose names hold an underscore
# A name in which brackets come in simple pairs, and then an index that may hold anything.
_NAME_AND_INDEX = re.compile(r"([^\[]*(?:\[[^\[\]]*\][^\[\]]*)*)(\[.*\])", re.DOTALL)


class Label(NamedTuple):
    """The parts of sigma_log__[a, b] are "sigma", "log" and "[a, b]". The last two may be empty."""

    variable: str
    transform: str
    element: str

    @property
    def value_name(self) -> str:
        """PyMC's name for the variable in the sampler's space, such as sigma_log__."""
        return f"{self.variable}_{self.transform}__" if self.transform else self.variable


def split_label(label: str, variables: Container[Any] = ()) -> Label:
    """The parts of a label, for the longest of the names in `variables` that fits it.

    Names and coordinates may both hold brackets, so only `variables` can tell a scalar called
    b[1] from an element of b. If none of them fits, a last bracket is taken for an index.

    >>> split_label("b[1]", ["b[1]"]).variable, split_label("b[1]", ["b"]).variable
    ('b[1]', 'b')
    >>> split_label("a[x]_sd_log__[(0, 1]]", ["a[x]_sd"])
    Label(variable='a[x]_sd', transform='log', element='[(0, 1]]')
    """
    brackets = [i for i, letter in enumerate(label) if letter == "["] if label[-1:] == "]" else []
    for end in (len(label), *reversed(brackets)):
        name = label[:end]
        element = label[end:]
        if name in variables:
            return Label(name, "", element)
        if (parts := _without_transform(name, element)).variable in variables:
            return parts
    match = _NAME_AND_INDEX.fullmatch(label)
    return _without_transform(*match.groups()) if match else _without_transform(label, "")


def _without_transform(name: str, element: str) -> Label:
    if not name.endswith("__") or "_" not in (stem := name[:-2]):
        return Label(name, "", element)
    transform = next((t for t in _TRANSFORMS if stem.endswith(f"_{t}")), stem.rpartition("_")[2])
    return Label(stem[: -len(transform) - 1], transform, element)


def variable_of(name: str, variables: Container[Any] = ()) -> str:
    """sigma for sigma_log__[0]. Give the names of the `variables` wherever they are known."""
    return split_label(name, variables).variable


def plain_name(name: str, bare: bool = False) -> str:
    """Return a label in words, such as "log sigma[0]" for sigma_log__[0].

    `bare` leaves out "log" and "logit".
    """
    variable, transform, element = split_label(name)
    if not transform or (bare and transform in _SCALES):
        return variable + element
    return f"{_SCALES.get(transform, 'unconstrained')} {variable}{element}"


def spoken(text: str) -> str:
    """Return a text with the labels of bayesev's own quantities as a reader would say them.

    >>> spoken("return_level[100]; location_slope[year]; return_level; scale_slope")
    '1-in-100 level; location slope, year; return levels; scale slope'
    """
    text = re.sub(r"\breturn_level\[([\d.e+]+)\]", r"1-in-\1 level", text)
    text = re.sub(r"\b(location|scale|proportional)_slope\[([^]]*)\]", r"\1 slope, \2", text)
    text = re.sub(r"\b(location|scale|proportional)_slope\b", r"\1 slope", text)
    return re.sub(r"\breturn_level\b", "return levels", text)


def spoken_label(name: str) -> str:
    return spoken(plain_name(name))
