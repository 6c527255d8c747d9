"""Write a file whole or not at all."""

import tempfile
from pathlib import Path

from bayesev.core.errors import InputError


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
