"""`ReadFromText` and `ReadAllFromText`, a block at a time.

Beam's reader spends microseconds on each line, which is most of a word count. This one gives the
same lines for the usual options, and Beam's keeps the rest.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from apache_beam.coders import StrUtf8Coder
from apache_beam.io.filebasedsource import _ReadRange, _SingleFileSource
from apache_beam.io.textio import _TextSource

from keyfold.beam._dofns import Call, DoFnStep
from keyfold.beam._flow import Frames, each

# About a chunk of lines.
_BLOCK_BYTES = 64 << 10


def reads_plain_lines(source: Any) -> bool:
    if type(source) is not _SingleFileSource:
        return False
    text = source._file_based_source
    return bool(
        type(text) is _TextSource
        and text._strip_trailing_newlines
        and text._delimiter is None
        and text._escapechar is None
        and text._header_matcher is None
    )


def line_chunks(source: Any, range_tracker: Any) -> Iterator[list[Any]]:
    """The lines that start within the tracker's range."""
    text = source._file_based_source
    start, stop = range_tracker.start_position(), range_tracker.stop_position()
    with text.open_file(source._file_name) as file:
        position = sum(len(file.readline()) for _ in range(text._skip_header_lines))
        if start > position:
            file.seek(start - 1)
            position = start - 1 + len(file.readline())
        while position < stop and (block := file.read(min(_BLOCK_BYTES, stop - position))):
            if not block.endswith(b"\n"):
                block += file.readline()
            position += len(block)
            block = block.replace(b"\r\n", b"\n").removesuffix(b"\n")
            yield _lines(block, text._coder)


def _lines(block: bytes, coder: Any) -> list[Any]:
    if type(coder) is StrUtf8Coder:
        # The coder's own error quotes the line, and not the block.
        with contextlib.suppress(UnicodeDecodeError):
            return block.decode().split("\n")
    return [coder.decode(line) for line in block.split(b"\n")]


def reads_ranges(call: Call) -> bool:
    return type(call.dofn) is _ReadRange and not call.dofn._with_filename


class RangeStep(DoFnStep):
    """Reads parts of the files that a collection has named."""

    def take(self, values: list[Any], frames: Frames) -> None:
        for (file, part), frame in zip(values, each(frames), strict=False):
            # A split makes a source of the one file, and none if that is empty.
            splits = self._call.dofn._source_from_file(file.path).split(float("inf"))
            for source in [split.source for split in splits][:1]:
                if reads_plain_lines(source):
                    for lines in line_chunks(source, part.new_tracker()):
                        self._emit(lines, frame)
                else:
                    self._drain(source.read(part.new_tracker()), frame)
