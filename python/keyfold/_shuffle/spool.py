"""A worker's scratch file. It has no name, so nothing is left behind however the worker ends."""

from __future__ import annotations

import os
import tempfile
import weakref
from typing import IO

# Where a chunk starts, and its length.
Place = tuple[int, int]


def scratch_file() -> IO[bytes]:
    return tempfile.TemporaryFile(dir=os.getenv("KEYFOLD_SPILL_DIR"))


class Spool:
    """Keeps chunks of bytes on disk for as long as anything refers to it."""

    def __init__(self) -> None:
        self._file = scratch_file()
        weakref.finalize(self, self._file.close)
        self._end = 0

    def keep(self, chunk: bytes) -> Place:
        start, self._end = self._end, self._end + len(chunk)
        self._file.write(chunk)
        self._file.flush()
        return start, len(chunk)

    def read(self, place: Place) -> bytes:
        start, length = place
        return os.pread(self._file.fileno(), length, start)
