import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
def test_a_users_type_checker_sees_the_signatures(tmp_path):
    (tmp_path / "user.py").write_text(
        "import bayesev as bev\nbev.fit_gev([1.0], 'flat', draws='9')\n"
    )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        "--no-site-packages",
        "user.py",
    ]
    found = subprocess.run(command, cwd=tmp_path, env={"MYPYPATH": str(ROOT)}, capture_output=True)
    assert found.stdout.count(b"error:") == 1
    assert (
        b'Argument "draws" to "fit_gev" has incompatible type "str"; expected "int"' in found.stdout
    )
