"""What a server holds, as Linux counts it."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.resident import resident_mib


class Holdings(NamedTuple):
    # Without the binary's own pages, which stay once they have been run.
    heap_mib: int
    open_files: int
    spill_files: int
    workers: int
    threads: int

    @classmethod
    def of(cls, pid, spill_folder):
        """A spill file has no name, and shows only among the open files."""
        targets = []
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(descriptor))
        unnamed = sum(target.startswith(str(spill_folder)) for target in targets)
        process = psutil.Process(pid)
        return cls(
            heap_mib=round(resident_mib(pid, "RssAnon")),
            open_files=len(targets),
            spill_files=unnamed + len(os.listdir(spill_folder)),
            workers=len(process.children(recursive=True)),
            threads=process.num_threads(),
        )

    def is_back_to(self, start, heap_slack_mib=48):
        """The history of queries and the allocator's own books take a little memory for good."""
        allowed = start._replace(heap_mib=start.heap_mib + heap_slack_mib)
        return all(now <= most for now, most in zip(self, allowed, strict=True))
