"""The rows of `ReadFromParquet`, a slice of a row group at a time.

Beam turns a whole row group into Python objects, and then fills each row's dictionary in a loop.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from keyfold.beam._dofns import Call, DoFnStep
from keyfold.beam._flow import Frames, each

_SLICE_ROWS = 2048
_SLICE_BYTES = 1 << 20


def makes_rows(call: Call) -> bool:
    kind = type(call.dofn)
    name = f"{kind.__module__}.{kind.__qualname__}"
    plain = not (call.args or call.kwargs.get("with_filename"))
    return plain and name == "apache_beam.io.parquetio._ArrowTableToRowDictionaries"


class RowStep(DoFnStep):
    def take(self, values: list[Any], frames: Frames) -> None:
        for table, frame in zip(values, each(frames), strict=False):
            for rows in _rows(table):
                self._main.push(rows, frame)


def _rows(table: pa.Table) -> Iterator[list[dict[str, Any]]]:
    length = max(1, min(_SLICE_ROWS, _SLICE_BYTES * table.num_rows // max(table.nbytes, 1)))
    for start in range(0, table.num_rows, length):
        part = table.slice(start, length)
        rows: list[dict[str, Any]] = [{} for _ in range(part.num_rows)]
        for name, column in part.to_pydict().items():
            for row, value in zip(rows, column, strict=True):
                row[name] = value
        yield rows
