"""What a user must know about a result."""

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from bayesev.utils.errors import BayesevWarning
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option

_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Note:
    """A "warning" changes or discredits the answer; "info" says how the data were used.

    `fields` holds the facts of `text` for programs, in JSON's types.
    """

    code: str
    severity: Literal["info", "warning"]
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text


def _for_json(fields: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(fields, default=lambda array: array.tolist())
    return json.loads(text, parse_constant=lambda _: None)


def info(code: str, text: str, **fields: Any) -> Note:
    return Note(code, "info", text, _for_json(fields))


def warning(code: str, text: str, **fields: Any) -> Note:
    return Note(code, "warning", text, _for_json(fields))


def warn(notes: Iterable[Note]) -> None:
    """Raise the warnings among the notes, at the user's own line."""
    for note in notes:
        if note.severity == "warning":
            warnings.warn(note.text, BayesevWarning, skip_file_prefixes=(_PACKAGE,))


def about_site(name: Any, note: Note) -> Note:
    return replace(note, fields={**note.fields, "site": name})


def site_left_out(name: Any, cause: str) -> Note:
    return about_site(name, warning("site_left_out", f"Left out: {cause}.", cause=cause))


def gathered(notes: Iterable[Note]) -> list[Note]:
    """With those of one kind at many sites made one, which names the sites and quotes the first."""
    merged, kinds = list[Note](), dict[str, list[Note]]()
    for note in notes:
        (kinds.setdefault(note.code, []) if "site" in note.fields else merged).append(note)
    for first, *rest in kinds.values():
        sites = list(dict.fromkeys(note.fields["site"] for note in rest))
        others = f" There are notes of this kind on {listing(sites)} too." if rest else ""
        text = f"At {first.fields['site']}: {first.text}{others}"
        if first.code == "trend" and rest:
            rising = sum(note.fields["correlation"] > 0 for note in (first, *rest))
            text = (
                f"There is a trend (p < 0.01) at {listing([first.fields['site'], *sites])}: "
                f"{rising} rise and {len(rest) + 1 - rising} fall. This fit assumes no such "
                f"change: give the region a trend, as with {option('location', 'year')}."
            )
        merged.append(
            Note(first.code, first.severity, text, {"sites": [first.fields["site"], *sites]})
        )
    return merged
