"""How every benchmark here measures."""

import subprocess
import sys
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


def in_new_process(statement, setup=""):
    """Seconds for the statement, and the process's peak memory in MB. Linux only."""
    script = (
        f"import time\n{setup}\nstart = time.perf_counter()\n{statement}\n"
        "peak = open('/proc/self/status').read().split('VmHWM:')[1].split()[0]\n"
        "print(time.perf_counter() - start, int(peak) / 1024)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    return [float(word) for word in output.split()[-2:]]
