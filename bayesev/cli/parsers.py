"""The text of options, as numbers, lists and distributions."""

from pathlib import Path
from typing import Any

import click


def number_list(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"expected numbers with commas between, not {text!r}") from None


def count_range(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return False if text == "no" else number_list(context, option, text)


def name_list(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def file_or_names(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text and Path(text).is_file():
        return Path(text)
    return name_list(context, option, text) or None


def climate(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """From year=2050,2100,soi=0, each name's number or list. Bare numbers are the only one's."""
    if not text:
        return None
    lists: dict[str, list[float]] = {}
    name = ""
    for part in text.split(","):
        label, equals, number = part.rpartition("=")
        if equals and (name := label.strip()) in lists:
            raise click.BadParameter(f"{name} comes twice: list its values, as in {name}=1,2")
        try:
            lists.setdefault(name, []).append(float(number))
        except ValueError:
            raise click.BadParameter(
                f"expected name=number, commas between, not {text!r}"
            ) from None
    values = {name: numbers if len(numbers) > 1 else numbers[0] for name, numbers in lists.items()}
    if "" in values and len(values) > 1:
        raise click.BadParameter(
            f"give each value its covariate's name, as in year=2050, not {text!r}"
        )
    return values.get("", values)


def probability(_: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise click.BadParameter(f"a probability must lie between 0 and 1, not {value:g}")
    return value


def year_list(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    return [click.INT(name) for name in name_list(context, option, text)]


def month_list(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[int] | None:
    months: list[int] = []
    for name in name_list(context, option, text):
        ends = name.split("-")
        if len(ends) > 2 or not all(end.strip().isdecimal() for end in ends):
            raise click.BadParameter(f"list months by number, as in 11,12,1 or 11-1, not {text!r}")
        first, last = int(ends[0]), int(ends[-1])
        months += (
            range(first, last + 1) if first <= last else [*range(first, 13), *range(1, last + 1)]
        )
    return months or None


def seasons(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for text in texts:
        name, _, listed = text.rpartition("=")
        if not (months := month_list(context, option, listed)):
            raise click.BadParameter(f"expected a name and months, as in rain=9-11, not {text!r}")
        if (name := name.strip() or f"months {listed}") in found:
            raise click.BadParameter(f"two seasons are called {name}")
        found[name] = months
    return found


def thresholds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[float, int]:
    found: dict[float, int] = {}
    for part in (part for text in texts for part in text.split(",")):
        try:
            level, years = part.replace("=", ":").split(":")
            found[float(level)] = found.get(float(level), 0) + click.IntRange(0)(years)
        except (ValueError, click.BadParameter):
            raise click.BadParameter(
                f"expected a level and a count of years, as in 7250:127, not {part!r}. For the "
                "years themselves, give --thresholds"
            ) from None
    return found


def censoring(_: click.Context, __: click.Parameter, text: str | None) -> float | str | None:
    return text if text is None or text == "auto" else click.FLOAT(text)


def level_priors(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[float, Any]:
    found = {}
    for text in texts:
        from scipy import stats  # slow to import

        try:
            period, mean, sd = map(float, text.replace("=", ",").replace(":", ",").split(","))
        except ValueError:
            raise click.BadParameter(
                f"expected PERIOD:MEAN,SD, as in 500:5.0,0.2, not {text!r}"
            ) from None
        found[period] = stats.norm(mean, sd)
    return found
