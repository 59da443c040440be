"""A process's resident memory, open files and processor time, as Linux counts them."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_mib(pid, figure="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{figure}:")[1].split()[0]) / 1024


def peak_mib(pid="self"):
    return resident_mib(pid, "VmHWM")


def open_file_sizes(pid, prefix):
    """Of those whose paths begin so. A spill file has no name, and shows nowhere else."""
    sizes = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(descriptor).startswith(str(prefix)):
                sizes.append(descriptor.stat().st_size)
    return sizes


def cpu_ticks(pid):
    """In hundredths of a second."""
    figures = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, figures[11:13]))
