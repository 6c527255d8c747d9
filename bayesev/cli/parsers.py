"""The text of options, as numbers, lists and laws."""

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


def assignments(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, float]:
    try:
        pairs = [part.rpartition("=")[::2] for part in text.split(",")] if text else []
        return {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise click.BadParameter(f"expected name=number, commas between, not {text!r}") from None


def month_list(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[int] | None:
    names = name_list(context, option, text)
    if not all(name.isdecimal() for name in names):
        raise click.BadParameter(f"list each month by number, as in 11,12,1, not {text!r}")
    return [int(name) for name in names] or None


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
