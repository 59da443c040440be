"""What a server holds, as Linux counts it."""

import os
from typing import NamedTuple

import psutil

from tests.resident import open_file_sizes, resident_mib


class Holdings(NamedTuple):
    # Without the binary's own pages, which stay once they have been run.
    heap_mib: int
    open_files: int
    spill_files: int
    workers: int
    threads: int

    @classmethod
    def of(cls, pid, spill_folder):
        process = psutil.Process(pid)
        return cls(
            heap_mib=round(resident_mib(pid, "RssAnon")),
            open_files=process.num_fds(),
            spill_files=len(open_file_sizes(pid, spill_folder)) + len(os.listdir(spill_folder)),
            workers=len(process.children(recursive=True)),
            threads=process.num_threads(),
        )

    def is_back_to(self, start, heap_slack_mib=48):
        """The history of queries and the allocator's own books take a little memory for good."""
        allowed = start._replace(heap_mib=start.heap_mib + heap_slack_mib)
        return all(now <= most for now, most in zip(self, allowed, strict=True))
