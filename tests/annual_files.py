"""A short record of annual maxima, and text files that hold it."""

from support import extremes_of

MAXIMA = dict(
    zip(range(1990, 1998), [1234.5, 980.25, 2100.0, 1500.75, 870.0, 3300.5, 1111.0, 990.5])
)


def values(record):
    return extremes_of(record).values


def lines(row="{},{}", header="year,flow\n", spell=str):
    return header + "".join(row.format(year, spell(value)) + "\n" for year, value in MAXIMA.items())
