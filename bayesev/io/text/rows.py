"""Rows of cells, kept as places in one buffer: a million Python strings take too long to make."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesev.utils.arrays import Array

TEXT = np.dtypes.StringDType()
_PIECE = 1 << 18
_LONGEST = 48  # bytes of a number or a date


@dataclass(frozen=True)
class Rows:
    data: Array  # UTF-8
    begins: Array  # of the cells of all rows, one after the other
    ends: Array
    widths: Array
    lines: Array
    sep: str  # "sheet" for a workbook
    comments: dict[int, list[str]] = field(default_factory=dict)  # near the top, by line

    @cached_property
    def starts(self) -> Array:
        """Return the index of each row's first cell."""
        return np.cumsum(self.widths, dtype=np.int32) - self.widths.astype(np.int32, copy=False)

    @property
    def filled(self) -> Array:
        """Return the rows that hold anything."""
        count = np.zeros(len(self.ends) + 1, np.int32)
        np.cumsum(self.ends > self.begins, out=count[1:])
        return np.flatnonzero(count[self.starts + self.widths] > count[self.starts])

    def _cells(self, begins: Array, ends: Array) -> list[str]:
        data = self.data.data
        return [str(data[a:b], "utf-8").strip() for a, b in zip(begins.tolist(), ends.tolist())]

    def _places(self, j: int, rows: Array) -> tuple[Array, Array]:
        """Return where cell j of each row begins and ends in the buffer."""
        places = self.starts[rows] + j
        begins, ends = (each.take(places, mode="clip") for each in (self.begins, self.ends))
        return begins, np.where(self.widths[rows] > j, ends, begins)

    def row(self, i: int) -> list[str]:
        cells = slice(self.starts[i], self.starts[i] + self.widths[i])
        return self._cells(self.begins[cells], self.ends[cells])

    def column(self, j: int, rows: Array) -> Array:
        """Return column j as text, which is empty where a row is too short."""
        cells = self.compact(j, rows)
        return np.strings.strip(cells.astype(TEXT)) if cells.dtype.kind == "S" else cells

    def compact(self, j: int, rows: Array) -> Array:
        """Return column j as bytes if its cells are short and ASCII, or else as text."""
        begins, ends = self._places(j, rows)
        lengths = ends - begins
        if (width := lengths.max(initial=1)) <= _LONGEST:
            characters = sliding_window_view(self.data, width)[begins]
            if lengths.min(initial=width) < width:
                characters *= np.tri(width + 1, width, -1, np.uint8).take(lengths, axis=0)
            if characters.max(initial=0) < 128:
                return characters.view(f"S{width}").ravel()
        return np.array(self._cells(begins, ends), TEXT)


def _buffer(text: str) -> Array:
    """Encode the text, with room for the last cell's window."""
    return np.frombuffer(text.encode() + b" " * _LONGEST, np.uint8)


def _find(data: Array, one: int, other: int) -> Array:
    """Return the positions of either of two bytes.

    It works piece by piece, and in int32, as fresh memory costs more than the search.
    """
    pieces = ((i, data[i : i + _PIECE]) for i in range(0, len(data), _PIECE))
    positions = [
        np.flatnonzero((piece == one) | (piece == other)).astype(np.int32) + i
        for i, piece in pieces
    ]
    return np.concatenate(positions)


def _stripped(data: Array, ends: Array) -> tuple[Array, Array]:
    """Return the bounds of the cells that end at these separators, without outer blanks."""
    begins = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=begins[1:])
    for edge, offset, step in ((begins, 0, 1), (ends, -1, -1)):
        moving = np.flatnonzero(data[edge + offset] <= ord(" "))
        while len(moving := moving[begins[moving] < ends[moving]]):
            edge[moving] += step
            moving = moving[data[edge[moving] + offset] <= ord(" ")]
    return begins, ends


def from_cells(chunks: Iterable[str], widths: Array, lines: Array, sep: str) -> Rows:
    """Make rows from chunks of text in which each cell ends with a NUL."""
    data = _buffer("".join(chunks))
    return Rows(data, *_stripped(data, _find(data, 0, 0)), widths, lines, sep)


def from_unquoted(text: str, sep: str) -> Rows:
    """Split text that has no quotes, without making a string of each cell."""
    data = _buffer(text if text.endswith("\n") else text + "\n")
    ends = _find(data, ord(sep), ord("\n"))
    widths = np.diff(_find(data[ends], ord("\n"), ord("\n")), prepend=np.int32(-1))
    return Rows(
        data, *_stripped(data, ends), widths, np.arange(1, len(widths) + 1, dtype=np.int32), sep
    )
