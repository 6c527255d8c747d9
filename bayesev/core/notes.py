"""What a user must know about a result."""

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from bayesev.core.errors import BayesevWarning
from bayesev.core.formatting import listing
from bayesev.core.note_codes import CODES

_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Note:
    """A "warning" changes or discredits the answer; "info" says how the data were used.

    `fields` holds the facts of `text` for programs, in JSON's types. `advice` is the end of
    `text` that tells the analyst which option to give, and that a client's page leaves out.
    """

    code: str
    severity: Literal["info", "warning"]
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    advice: str = ""

    @property
    def finding(self) -> str:
        return self.text.removesuffix(self.advice).rstrip()

    def followed_by(self, sentence: str, **fields: Any) -> "Note":
        """With a further sentence before its advice, and further fields."""
        text = f"{self.finding} {sentence} {self.advice}".rstrip()
        return replace(self, text=text, fields={**self.fields, **fields})

    def __str__(self) -> str:
        return self.text


def noted(code: str, text: str, advice: str = "", is_grave: bool = False, **fields: Any) -> Note:
    """Make a note. If the severity of its kind varies, it is a warning when it `is_grave`."""
    is_warning = is_grave if CODES[code][0] == "varies" else CODES[code][0] == "warning"
    facts = json.dumps(fields, default=lambda array: array.tolist())
    fields = json.loads(facts, parse_constant=lambda _: None)
    text = f"{text} {advice}".rstrip()
    return Note(code, "warning" if is_warning else "info", text, fields, advice)


def warn(notes: Iterable[Note]) -> None:
    """Raise the warnings among the notes, at the user's own line."""
    for note in notes:
        if note.severity == "warning":
            warnings.warn(note.text, BayesevWarning, skip_file_prefixes=(_PACKAGE,))


def about_site(name: Any, note: Note) -> Note:
    return replace(note, fields={**note.fields, "site": name})


def site_left_out(name: Any, cause: str) -> Note:
    return about_site(name, noted("site_left_out", f"Left out: {cause}.", cause=cause))


def gathered(notes: Iterable[Note]) -> list[Note]:
    """With those of one kind at many sites made one, which names the sites and quotes the first."""
    merged = list[Note]()
    kinds = dict[str, list[Note]]()
    for note in notes:
        (kinds.setdefault(note.code, []) if "site" in note.fields else merged).append(note)
    for first, *rest in kinds.values():
        sites = list(dict.fromkeys(note.fields["site"] for note in rest))
        others = f" There are notes of this kind on {listing(sites)} too." if rest else ""
        text = f"At {first.fields['site']}: {first.finding}{others}"
        if first.code == "trend" and rest:
            rising = sum(note.fields["correlation"] > 0 for note in (first, *rest))
            text = (
                f"There is a trend (p < 0.01) at {listing([first.fields['site'], *sites])}: "
                f"{rising} rise and {len(rest) + 1 - rising} fall. This fit assumes no such "
                "change."
            )

        sites = [first.fields["site"], *sites]
        merged.append(
            noted(first.code, text, first.advice, first.severity == "warning", sites=sites)
        )
    return merged
