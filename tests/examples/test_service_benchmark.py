"""benchmarks/service.py, at a small size."""

import os
import subprocess
import sys

import pytest

from support import ROOT


@pytest.fixture
def service(postgres):
    def service(*options):
        size = ["--conversations=10", "--workers=2", "--kills=1"]
        script, url = ROOT / "benchmarks" / "service.py", postgres.new_database()
        paths = os.pathsep.join(str(ROOT / each) for each in ("generated", "examples"))
        ran = subprocess.run(
            [sys.executable, script, *size, *options, url],
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
            timeout=180,
        )
        rows = [line.strip("| ").split(" | ") for line in ran.stdout.splitlines()[2:]]
        assert rows, ran.stderr
        return ran.returncode, dict(rows)

    return service


def test_a_killed_worker_repeats_and_loses_no_refund(service):
    status, figures = service()
    assert (status, figures["Repeated effects"], figures["Lost effects"]) == (0, "0", "0")
    assert int(figures["In doubt, found paid by `reconcile`"]) > 0
    assert (figures["Left in doubt"], figures["Left in the inbox"]) == ("0", "0")
    assert "p99" in figures["Added to a refund, which is claimed"]


def test_a_store_that_forgets_fails_the_check(service):
    status, figures = service("--forgets")
    assert status == 1
    assert int(figures["Repeated effects"]) > 0
