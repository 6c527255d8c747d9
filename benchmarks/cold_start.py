"""`refine` beside nutpie with nothing yet compiled, in processor time."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import print_table

MODELS = {
    "Poisson, 200 groups": "hierarchies.CASES['poisson-200']()",
    "Poisson, 2,000 groups": "hierarchies.CASES['poisson-2000']()",
    "Logistic, 2,000 groups": "hierarchies.CASES['logistic-2000']()",
    "Logistic regression, 5 by 10,000": "laplace.regression('logistic', 5, 10_000)",
    "Logistic regression, 50 by 10,000": "laplace.regression('logistic', 50, 10_000)",
}
OURS = "print(bev.refine(model=model, random_seed=1).attrs.get('method', 'importance'))"
PEER = "pm.sample(model=model, **laplace.SAMPLE)"


def in_cold_process(model, statement):
    """Return the processor seconds of a new process and its compilers, and what it prints."""
    script = (
        "import hierarchies, laplace, pymc as pm, bayesev as bev\n"
        f"hierarchies.quieten()\nmodel = {model}\n{statement}"
    )
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], cwd=Path(__file__).parent, env=environment, text=True
        )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, printed.strip()


def compare(name, model):
    """The time to import and to build the model is taken off both."""
    setup = in_cold_process(model, "")[0]
    ours, method = in_cold_process(model, OURS)
    ours -= setup
    peer = in_cold_process(model, PEER)[0] - setup
    return [name, method, f"{ours:.1f}", f"{peer:.1f}", f"{ours / peer:.2f}"]


if __name__ == "__main__":
    rows = [compare(name, model) for name, model in MODELS.items()]
    print_table(["Model", "Method", "refine (s)", "nutpie (s)", "Ratio"], rows)
