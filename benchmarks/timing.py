"""How every benchmark here measures."""

import timeit
from pathlib import Path

DATA = Path(__file__).parents[1] / "examples" / "data"


def seconds(function, budget=2.0):
    """The median time of a call, after one to warm caches, over about `budget` seconds."""
    first = timeit.timeit(function, number=1)
    once = timeit.timeit(function, number=1) if first < 10 * budget else first
    times = sorted([once, *timeit.repeat(function, number=1, repeat=min(int(budget / once), 500))])
    return times[len(times) // 2]


def print_table(header, rows):
    """As Markdown, the form that the manual quotes."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def peak_megabytes():
    """Of this process. Unlike `getrusage`, it does not inherit its parent's peak. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
