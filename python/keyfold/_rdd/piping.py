"""`RDD.pipe`: a partition's records go through a command, a line each."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
from collections.abc import Iterator
from typing import Any

from keyfold._shuffle.spool import scratch_file


def piped(command: str, env: dict[str, str], check: bool, records: Iterator[Any]) -> Iterator[str]:
    """The input waits in a file, so that the records are computed on the task's own thread."""
    with scratch_file() as lines:
        lines.writelines((str(record).rstrip("\n") + "\n").encode() for record in records)
        lines.seek(0)
        with contextlib.ExitStack() as stack:
            process = subprocess.Popen(
                shlex.split(command), env={**os.environ, **env}, stdin=lines, stdout=subprocess.PIPE
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            yield from (line.rstrip(b"\n").decode() for line in process.stdout or ())
            status = process.wait()
    if check and status:
        raise RuntimeError(f"The command `{command}` exited with status {status}.")
