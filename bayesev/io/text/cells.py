"""A file as rows of text with their line numbers, and their cells as numbers."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import listing
from bayesev.data.time.text import Complain, is_date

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
                # Blank the bytes past each cell's end, which NumPy then reads as padding.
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


MAX_BYTES = 500_000_000  # 10 million dated rows, or ten centuries of hourly data, take half
MAX_SHEET_BYTES = 200_000_000  # unpacked
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
_CHUNK = 500  # rows; with few lists alive at a time, the garbage collector stays idle

# An open choice takes short Western texts for Asian ones, whose characters swallow digits.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_PLAIN = re.compile(
    r"[-+]?[\d.]+([-/:T ][\d.:]+){2,}|[-+]?(\d{1,3}(,\d{3})*(\.\d+)?|\d*[.,]?\d+)([eE][-+]?\d+)?"
)
_SPACED = re.compile(r"(^|\t)\d+( \d\d?)+\t", re.MULTILINE)  # several numbers between two tabs
_COMMENT = re.compile(r"\n[ \t\"]*(?:#(?![A-Z/0]+[!?]|N/A)|//|%|!|sep=.$).*", re.MULTILINE)


def read_content(path: Path, encoding: str | None) -> str | bytes:
    """Return a file's text, or its bytes if it is a workbook."""
    with path.open("rb") as file:
        data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
    if max(path.stat().st_size, len(data)) > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB")
    if data.startswith(b"PK\x03\x04"):
        return data
    if data.startswith((b"\x89HDF", b"CDF\x01", b"CDF\x02")):
        advice = either("open it with xarray", "use bayesev grid, or bayesev report for a result")
        raise InputError(f"{path.name} is NetCDF: {advice}")
    match = charset_normalizer.from_bytes(
        data, threshold=1, cp_isolation=[encoding] if encoding else _ENCODINGS
    ).best()
    if match is None or "\0" in (text := str(match)):
        advice = f"save it as CSV, or give {option('encoding')}"
        raise InputError(f"{path.name} is not text or .xlsx: {advice}")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_text(text: str, sep: str | None, decimal: str | None) -> Rows:
    """Split text into rows of cells, setting comments aside."""
    top = ("\n" + text[:20_000]).split("\n")
    comments = {i: line for i, line in enumerate(top) if _COMMENT.match("\n" + line)}
    if any(
        mark[-1] in text and mark in text for mark in ("#", "%", "!", "//", "sep=")
    ):  # quick first
        text = _COMMENT.sub("\n", "\n" + text)[1:]
    if not text or text.isspace():
        raise InputError("the file is empty")
    sep = SEPARATORS.get(sep, sep) if sep else _separator(text, decimal)
    if len(sep) != 1 or sep in '"\n':
        raise InputError(f"{option('sep')} is one character, or one of {listing(SEPARATORS)}")
    simple = '"' not in text and sep != " " and sep.isascii()
    words = {
        i: next(csv.reader([comment.strip("#/%! \t")], delimiter=sep, skipinitialspace=True), [])
        for i, comment in comments.items()
    }
    return replace(from_unquoted(text, sep) if simple else _with_quotes(text, sep), comments=words)


def _with_quotes(text: str, sep: str) -> Rows:
    """Split text by the csv module, which is slower but knows quotes."""
    if sep == " ":
        text = re.sub(" +$", "", text.replace("\t", " "), flags=re.MULTILINE)
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8"), delimiter=sep, skipinitialspace=True
    )
    cells = []
    widths = []
    lines = []
    line = 0
    try:
        while rows := list(islice(reader, _CHUNK)):
            cells.append("\0".join([*chain.from_iterable(rows), ""]))
            widths.append(np.fromiter(map(len, rows), int, len(rows)))
            plain = reader.line_num - line == len(rows)
            lines.append(line + (np.arange(1, len(rows) + 1) if plain else _lines(rows, line, sep)))
            line = reader.line_num
    except csv.Error:
        raise InputError(
            f"a quote mark soon after line {line} is never closed: remove it"
        ) from None
    return from_cells(cells, np.concatenate(widths), np.concatenate(lines), sep)


def _lines(rows: list[list[str]], before: int, sep: str) -> Array:
    """Return the line on which each row starts.

    A quoted remark may run over several lines, but must not swallow rows of data.
    """
    mark = re.escape(sep)
    # A line with a number as its first or second cell.
    swallowed = re.compile(rf"\n([^\n{mark}]*{mark})? *[-+]?\d[-\d./:]*({mark}|\n)")
    lines = np.cumsum([1] + [1 + sum(cell.count("\n") for cell in row) for row in rows[:-1]])
    for line, row in zip(lines, rows):
        if any(map(swallowed.search, row)):
            raise InputError(
                f"a quote mark on line {before + line} swallows the next lines: remove it"
            )
    return lines


def _separator(text: str, decimal: str | None) -> str:
    """Choose the separator from the last lines, which hold data and no title.

    A lone column gets a separator that it lacks.
    """
    lines = [
        line.strip(" ") for line in text[-60_000:].split("\n")[-100:] if re.search(r"\d", line)
    ]
    sample = re.sub(" +", " ", "\n".join(lines[len(text) > 60_000 :]))
    if len(_SPACED.findall(sample)) > len(lines) / 2:
        return " "
    # Tabs and semicolons are never part of a number or a date, as commas and spaces can be.
    common = [sep for sep in "\t;|" if sample.count(sep) >= len(lines) / 2]
    choices = common or [
        sep for sep in ", " if sep != decimal and sample.count(sep) >= len(lines) / 2
    ]

    def numbers(sep: str) -> float:
        cells = re.split(f"[{sep}\n]", sample.replace('"', ""))
        return sum(bool(_PLAIN.fullmatch(cell.strip())) for cell in cells if cell)

    return max(choices, key=numbers, default="\x1f")


def split_sheet(data: bytes, name: str | None) -> Rows:
    """Return the rows of the named sheet, or of the only sheet that holds numbers."""
    file = io.BytesIO(data)
    try:
        if sum(item.file_size for item in zipfile.ZipFile(file).infolist()) > MAX_SHEET_BYTES:
            raise InputError(f"the workbook unpacks to over {MAX_SHEET_BYTES // 10**6} MB: use CSV")
        with warnings.catch_warnings(action="ignore"):  # openpyxl's, of styles that it skips
            sheets = pd.read_excel(
                file, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise InputError("the file is an archive, but not an .xlsx workbook") from error
    tables = [
        key for key, cells in sheets.items() if cells.stack().astype(str).str.match(r"-?\d").any()
    ]
    if name is None and len(tables) == 1:
        name = tables[0]
    if name not in sheets:
        raise InputError(f"choose one with {option('sheet')}: the sheets are {listing(sheets)}")
    grid = sheets[name].fillna("#ERROR!").to_numpy(object)
    widths = np.full(len(grid), grid.shape[1])
    lines = np.arange(1, len(grid) + 1)
    return from_cells((f"{cell}\0" for cell in grid.flat), widths, lines, "sheet")


_WORDS = (
    "- -- --- \u2013 \u2014 . .. ? m na n/a n.a. #n/a <na> nan nat nd n.d. null none missing nodata"
)
MISSING = {"", "no data", "***", "****", "*****", "lücke", *_WORDS.split()}
STARTS_AS_NUMBER = re.compile(r"[-+\u2212\u2013(<>~]?\s?[.,]?\d")
NUMBER = re.compile(r"[-+\u2212\u2013]?[\d.,'\u2019\s]*\d\.?([eE][-+]?\d+)?")
RULE = re.compile(r"[-=_*+:|\s]{3,}|\d+[sdn]")  # a ruled line, or the formats in a USGS file


def valued(cell: str) -> bool:
    """Say whether a cell looks like a number or a date."""
    return bool(STARTS_AS_NUMBER.match(cell) or is_date(cell)) and not RULE.fullmatch(cell)


def _pattern(decimal: str) -> str:
    """Return the pattern of a number with this decimal mark, and any thousands separators."""
    point = re.escape(decimal)
    group = "[ '\u2019" + ",."[decimal == ","] + "]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+"
    return rf"[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def _distinct(cells: Array) -> tuple[Array, Array]:
    """Return each cell's index among the distinct texts, and those texts."""
    if cells.dtype.kind != "S":
        return pd.factorize(cells.astype(object))
    if cells.itemsize > 8:
        return pd.factorize(cells.astype(str).astype(object))
    codes, words = pd.factorize(cells.astype("S8").view(np.uint64))
    return codes, words.view("S8").astype(str)


def parse_numbers(
    cells: Array, decimal: str | None, missing: Sequence[str], sep: str, blame: Complain
) -> Array:
    """Read cells as numbers, with NaN for the missing.

    Each distinct text is read once, which makes long records quick.
    """
    if (values := _unrounded(cells, decimal)) is not None:
        return without_codes(values, missing)
    codes, texts = _distinct(cells)
    texts = (
        pd.Series(texts, dtype=str)
        .str.normalize("NFKC")
        .str.replace("[\u2212\u2013]", "-", regex=True)
    )
    absent = texts.str.lower().isin(MISSING | {word.lower() for word in missing})
    present = texts[~absent]

    def complain(index: int, problem: str) -> Exception:
        return blame(int(np.argmax(codes == index)), problem)

    fits = {mark: present.str.fullmatch(_pattern(mark)) for mark in decimal or ".,"}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        best = max(fits.values(), key=np.sum)
        raise complain(
            best.idxmin(),
            f"is not a number like the others: correct it, or name it with {option('missing')}",
        )
    marked = present[present.str.contains("[.,]")]
    if len(marks) == 2 and len(marked):
        # Points mark decimals, unless the file or whole numbers of three digits suggest otherwise.
        plain_points = (
            "." in marked.iloc[0] and sep != ";" and not present.str.fullmatch(r"-?\d{3}").any()
        )
        if not plain_points and not (sep == "sheet" and "." in marked.iloc[0]):
            raise complain(
                marked.index[0],
                f"could have a decimal mark or a thousands separator: give {option('decimal')}",
            )
    digits = present.str.replace(rf"[^-+\deE{marks[0]}]", "", regex=True).str.replace(",", ".")
    values = digits.astype(float).reindex(texts.index)
    if np.isinf(values).any():
        raise complain(np.isinf(values).idxmax(), "is too large")
    return without_codes(values.to_numpy(), missing)[codes]


def _unrounded(cells: Array, decimal: str | None) -> Array | None:
    """Read a program's own long numbers directly, or return None for any other cells.

    Few such texts repeat, and a point before many digits is decimal.
    """
    if cells.dtype.kind != "S" or cells.itemsize <= 8 or decimal == ",":
        return None
    if cells.tobytes().translate(None, b"0123456789.-+eE\0"):
        return None
    try:
        values = np.where(cells == b"", b"nan", cells).astype(float)
    except ValueError:
        return None
    return None if np.isinf(values).any() else values


def without_codes(values: Array, missing: Sequence[str]) -> Array:
    """Replace the numbers that `missing` names by NaN."""
    named = [
        float(word.replace(",", "."))
        for word in missing
        if re.fullmatch(_pattern("."), word.strip().replace(",", "."))
    ]
    return (
        np.where(np.isclose(values[:, None], named, 1e-6, 0).any(axis=1), np.nan, values)
        if named
        else values.copy()
    )
