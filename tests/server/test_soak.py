"""A short soak, under a smaller limit. `docs/server.md` tells how to run the long one."""

import subprocess
import sys
from pathlib import Path

from tests.resident import needs_linux


@needs_linux
def test_many_clients_get_right_answers_within_the_limit_and_leave_nothing():
    sizes = ["--seconds=4", "--clients=32", "--memory-mib=384", "--rows=1000000"]
    command = [sys.executable, "-m", "tests.server.soak", *sizes]
    root = Path(__file__).parents[2]
    soak = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600)
    assert soak.returncode == 0, soak.stdout + soak.stderr
