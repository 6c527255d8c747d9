"""Write a file whole or not at all, and a CSV file so that a spreadsheet opens it rightly."""

import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesev.core.errors import InputError

if TYPE_CHECKING:  # the command's help must not wait for pandas
    import pandas as pd


def readable(text: str) -> str:
    """Replace what UTF-8 cannot hold, as in a file name from another encoding."""
    return text.encode(errors="replace").decode()


def require_writable(path: str | Path) -> Path:
    """Return the resolved path, or refuse one that cannot become an ordinary file."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    return target


def write_whole(path: str | Path, content: bytes) -> None:
    """Write a file through a temporary one, so that a failure leaves the old file intact."""
    target = require_writable(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayesev-") as folder:
            scratch = Path(folder) / target.name
            scratch.write_bytes(content)
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def csv_bytes(table: "pd.DataFrame", index: bool = True, float_format: str | None = None) -> bytes:
    """Return a table as UTF-8, in which no text can be taken for a formula."""
    table = table.rename(index=_as_text if index else None, columns=_as_text)
    table = table.rename_axis(index=[_as_text(name) for name in table.index.names])
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "fiub":
            table.isetitem(position, table.iloc[:, position].map(_as_text).to_numpy())
    text = table.to_csv(index=index, float_format=float_format)
    # Excel reads UTF-8 only after a byte order mark. ASCII is spared one, for plainer readers.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def _as_text(cell: Any) -> Any:
    """Return a cell with an apostrophe before any text that starts as a formula does."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if not isinstance(cell, str):
        return cell
    cell = re.sub(r"\r\n?", "\n", cell)  # a bare return is not always quoted, and would end the row
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
