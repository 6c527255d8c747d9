"""A pandas table's columns, as conditions and flags look at them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesev.io.request import choose
from bayesev.utils.arrays import Array, as_floats


@dataclass(frozen=True)
class Frame:
    """A DataFrame with the methods of `selection.Columns`. Named levels of its index count too."""

    data: pd.DataFrame

    def __len__(self) -> int:
        return len(self.data)

    @property
    def names(self) -> list[str]:
        levels = [name for name in self.data.index.names if name is not None]
        return list(dict.fromkeys(map(str, [*self.data.columns, *levels])))

    def find(self, name: str) -> str:
        return name if name in self.names else choose(self.names, name, "the condition")

    def _column(self, name: str) -> pd.Series:
        if name in (names := list(map(str, self.data.columns))):
            return self.data.iloc[:, names.index(name)]
        return pd.Series(self.data.index.get_level_values(name))

    def numbers(self, name: str) -> Array:
        return as_floats(self._column(name), name)

    def text(self, name: str) -> Array:
        """Return the cells as a file would have them, with blanks for the missing."""
        column = self._column(name)
        if column.dtype == object:  # its cells may be lists, which have no hash
            column = column.map(str, na_action="ignore")
        codes, distinct = pd.factorize(column)
        return np.array([*(str(cell).removesuffix(".0") for cell in distinct), ""], object)[codes]

    def take(self, rows: Array) -> "Frame":
        return Frame(self.data.iloc[rows])
