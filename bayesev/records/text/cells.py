"""A file as a grid of text, indexed by line number."""

import csv
import io
import re
import zipfile
from pathlib import Path

import charset_normalizer
import clevercsv
import pandas as pd

from bayesev.digits import listing
from bayesev.errors import InputError

MAX_BYTES = 500_000_000  # 10 million dated rows, or ten centuries of hourly data, take half
MAX_SHEET_BYTES = 200_000_000  # unpacked
HEAD = 1000  # lines within which the table must start
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}

# An open choice takes short Western texts for Asian ones, whose characters swallow digits.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_COMMENT = re.compile(r"^[ \t]*(?:#(?![A-Z/0]+[!?]|N/A)|//|%|sep=.$).*", re.MULTILINE)


def read_cells(
    path: Path, sep: str | None, decimal: str | None, encoding: str | None, sheet: str | None
) -> tuple[pd.DataFrame, str]:
    """The cells, and the separator; "sheet" for a workbook."""
    with path.open("rb") as file:
        data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
    if max(path.stat().st_size, len(data)) > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB")
    if data.startswith(b"PK\x03\x04"):
        return _sheet(io.BytesIO(data), sheet), "sheet"
    if data.startswith((b"\x89HDF", b"CDF\x01", b"CDF\x02")):
        raise InputError(f"{path.name} is NetCDF: use bayesev grid, or bayesev report for a result")
    match = charset_normalizer.from_bytes(
        data, threshold=1, cp_isolation=[encoding] if encoding else _ENCODINGS
    ).best()
    del data
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path.name} is not text or .xlsx: save it as CSV, or give --encoding")
    del match
    text = io.StringIO(text, newline=None).read()
    comments = {
        text.count("\n", 0, found.start()): found[0] for found in _COMMENT.finditer(text[:20_000])
    }
    text = _COMMENT.sub("", text)
    if not text.strip():
        raise InputError(f"{path.name} is empty")
    sep = SEPARATORS.get(sep, sep) if sep else _separator(text, decimal)
    if len(sep) != 1:
        raise InputError(f"--sep is one character, or one of {listing(SEPARATORS)}")
    cells = _split(text, sep)
    cells.attrs["comments"] = {
        line + 1: _fields(words.lstrip("#/% \t"), sep) for line, words in comments.items()
    }
    return cells, sep


def _separator(text: str, decimal: str | None) -> str:
    """From the last lines, which hold data and no title. A lone column gets one that it lacks."""
    lines = [line.strip(" ") for line in text[-60_000:].split("\n")[-100:] if line.strip()]
    sample = re.sub(" +", " ", "\n".join(lines[len(text) > 60_000 :]))
    # Tabs and semicolons are never part of a number or a date, as commas and spaces can be.
    common = [sep for sep in "\t;|" if sample.count(sep) >= len(lines) / 2]
    choices = common or [sep for sep in ", " if sep != decimal]
    dialect = clevercsv.Detector().detect(sample, delimiters=choices)
    return (dialect and dialect.delimiter) or (common or ["\x1f"])[0]


def _fields(line: str, sep: str) -> list[str]:
    return next(csv.reader([line.strip(" ")[:100_000]], delimiter=sep, skipinitialspace=True), [])


def _split(text: str, sep: str) -> pd.DataFrame:
    head = text[:5_000_000].split("\n", HEAD)[:HEAD]
    widths = pd.Series([len(_fields(line, sep)) for line in head])
    width = max(widths.max(), 1)
    if width * text.count("\n") > MAX_BYTES / 2:
        raise InputError(
            f"line {widths.argmax() + 1} has {width} cells, too many for so long a file"
        )
    try:
        cells = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if sep == " " else sep,
            header=None,
            names=range(width),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"the rows do not form a table: {str(error).split('error:')[-1].strip()}"
        ) from error
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _sheet(file: io.BytesIO, name: str | None) -> pd.DataFrame:
    try:
        if sum(item.file_size for item in zipfile.ZipFile(file).infolist()) > MAX_SHEET_BYTES:
            raise InputError(f"the workbook unpacks to over {MAX_SHEET_BYTES // 10**6} MB: use CSV")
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
        raise InputError(f"choose a sheet of numbers with --sheet: there are {listing(sheets)}")
    return sheets[name].fillna("#ERROR!").set_axis(pd.RangeIndex(1, len(sheets[name]) + 1))
