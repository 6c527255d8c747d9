import pytest
from commands import run

from bayesev.cli import main


@pytest.mark.parametrize("name", main.commands)
def test_help_gives_every_option_a_job_and_every_job_an_example(name):
    jobs = run(name, "--help").stdout.split("\n\n")
    jobs = [job for job in jobs if "\n  -" in job]
    assert jobs[-1].split()[:3] == ["Other:", "-h,", "--help"]
    assert jobs[-1].count("\n  -") == 1
    assert [job.partition(":")[0] for job in jobs[:-1] if "Example: --" not in job] == []
