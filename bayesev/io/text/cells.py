"""A file as rows of text, each with its line number and its own count of cells."""

import csv
import io
import re
import warnings
import zipfile
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from bayesev.io.text.rows import Rows, from_cells, from_unquoted
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import either, option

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
_COMMENT = re.compile(r"\n[ \t\"]*(?:#(?![A-Z/0]+[!?]|N/A)|//|%|sep=.$).*", re.MULTILINE)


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
    if any(mark[-1] in text and mark in text for mark in ("#", "%", "//", "sep=")):  # quick first
        text = _COMMENT.sub("\n", "\n" + text)[1:]
    if not text or text.isspace():
        raise InputError("the file is empty")
    sep = SEPARATORS.get(sep, sep) if sep else _separator(text, decimal)
    if len(sep) != 1 or sep in '"\n':
        raise InputError(f"{option('sep')} is one character, or one of {listing(SEPARATORS)}")
    simple = '"' not in text and sep != " " and sep.isascii()
    words = {
        i: next(csv.reader([comment.strip("#/% \t")], delimiter=sep, skipinitialspace=True), [])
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
