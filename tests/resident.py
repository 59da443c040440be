"""A process's resident memory, as Linux counts it."""

import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_mib(pid, figure="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{figure}:")[1].split()[0]) / 1024


def peak_mib(pid="self"):
    return resident_mib(pid, "VmHWM")
