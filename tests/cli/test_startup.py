import subprocess
import sys

import pytest
from support import DATA


@pytest.mark.parametrize("more", [[], ["--location", "year"]])
def test_a_text_answer_loads_no_plots_and_no_pymc(more):
    code = (
        "import sys; from bayesev.cli import main; main(standalone_mode=False); print(*sys.modules)"
    )
    words = [sys.executable, "-c", code, "gev", DATA / "port_pirie.csv", *more]
    loaded = set(subprocess.check_output(words, text=True).splitlines()[-1].split())
    assert "bayesev.reporting.gev" in loaded
    assert not loaded & {"matplotlib", "pymc", "arviz", "bayesev.spin", "scipy.stats"}


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = (
        "import sys; from bayesev.cli import main\n"
        "for words in [[], *([name] for name in main.commands)]:\n"
        "    main([*words, '--help'], standalone_mode=False)\n"
        "assert not {'pymc', 'numba', 'matplotlib', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
