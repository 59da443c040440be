"""One partition of a stage, in a worker: the rows that it reads, and those that it emits.

Every stage emits rows of the same columns.

    output     which of the stage's outputs the row is in, or `REPORTS`
    partition  where an exchange puts it
    order      bytes by which an exchange sorts each partition
    chunk      the data
    number, weight   a state that the engine merges, whose key is `chunk`. Otherwise null.
"""

from __future__ import annotations

import pickle
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from keyfold import _collector
from keyfold._shuffle.chunks import dumps
from keyfold._shuffle.sizes import PIECE_BYTES
from keyfold._shuffle.spool import Place, Spool

SCHEMA = pa.schema(
    [
        ("output", pa.int32()),
        ("partition", pa.int32()),
        ("order", pa.binary()),
        ("chunk", pa.binary()),
        ("number", pa.int64()),
        ("weight", pa.int64()),
    ]
)
REPORTS = -1

# Rows wait in memory up to this size for the task to yield, and beyond it on disk.
_WAITING_BYTES = 16 << 20
# What a row takes in Python besides its bytes.
_ROW_BYTES = 160

_ORDER = struct.Struct(">HIQ")
# The start of an `order` that names its bucket.
BUCKET_BYTES = 2


def order_of(bucket: int, task: int, sequence: int) -> bytes:
    """Sorts a bucket's chunks as their tasks made them, however they travelled."""
    return _ORDER.pack(bucket, task, sequence)


@dataclass
class Traffic:
    """What went to one output."""

    records: int = 0
    bytes: int = 0


@dataclass
class Report:
    """What a finished task tells the client. A task that was retried reports once."""

    traffic: dict[int, Traffic] = field(default_factory=dict)
    notes: list[Any] = field(default_factory=list)


class Task:
    def __init__(self, index: int, batches: Iterator[pa.RecordBatch]) -> None:
        self.index = index
        self.batches = batches
        self._report = Report()
        self._sequence = 0
        self._rows: list[tuple[int, int, bytes, bytes]] = []
        self._row_bytes = 0
        self._waiting: deque[pa.RecordBatch | Place] = deque()
        self._waiting_bytes = 0
        self._spool: Spool | None = None

    def chunks(self) -> Iterator[bytes]:
        """The chunks of the input, in order."""
        for batch in self.batches:
            yield from batch.column("chunk").to_pylist()

    def ordered_chunks(self) -> Iterator[tuple[bytes, bytes]]:
        """Each with its `order`."""
        for batch in self.batches:
            yield from zip(batch["order"].to_pylist(), batch["chunk"].to_pylist(), strict=True)

    def next_order(self, bucket: int = 0) -> bytes:
        self._sequence += 1
        return order_of(bucket, self.index, self._sequence)

    def emit(self, output: int, partition: int, order: bytes, chunk: bytes, records: int) -> None:
        """Adds a row, whose chunk holds this many records."""
        self._count(output, records, len(order) + len(chunk))
        self._rows.append((output, partition, order, chunk))
        self._row_bytes += len(order) + len(chunk) + _ROW_BYTES
        if self._row_bytes >= PIECE_BYTES:
            self._seal()

    def emit_columns(self, output: int, **columns: Any) -> None:
        """Adds a row for each record of these lists or arrays, which are named as in `SCHEMA`."""
        self._seal()
        batch = batch_of(output=[output] * len(columns["chunk"]), **columns)
        self._count(output, batch.num_rows, sum(batch.column(name).nbytes for name in columns))
        self._queue(batch)

    def note(self, value: Any) -> None:
        """Sends anything that can be pickled home, in this task's `Report`."""
        self._report.notes.append(value)

    def traffic(self, output: int) -> Traffic:
        """What has gone to an output so far."""
        return self._report.traffic.get(output, Traffic())

    def _count(self, output: int, records: int, size: int) -> None:
        traffic = self._report.traffic.setdefault(output, Traffic())
        traffic.records += records
        traffic.bytes += size

    def _seal(self) -> None:
        if self._rows:
            rows, self._rows, self._row_bytes = self._rows, [], 0
            self._queue(batch_of(**dict(zip(SCHEMA.names, zip(*rows, strict=True), strict=False))))

    def _queue(self, batch: pa.RecordBatch) -> None:
        self._waiting_bytes += batch.nbytes
        if self._waiting_bytes <= _WAITING_BYTES or not self._waiting:
            self._waiting.append(batch)
        else:
            self._spool = self._spool or Spool()
            self._waiting.append(self._spool.keep(batch.serialize()))

    def _release(self) -> Iterator[pa.RecordBatch]:
        while self._waiting:
            batch = self._waiting.popleft()
            if self._spool and isinstance(batch, tuple):
                batch = pa.ipc.read_record_batch(pa.py_buffer(self._spool.read(batch)), SCHEMA)
            yield batch
        self._waiting_bytes, self._spool = 0, None

    def _finish(self) -> None:
        self._rows.append((REPORTS, self.index, b"", dumps(self._report)))
        self._seal()


# What a stage does with each partition. If it is a generator, the rows emitted so far leave at
# each `yield`. Otherwise they wait for its end, on disk if they are many.
Work = Callable[[Task], Iterable[None] | None]


def batch_of(**columns: Any) -> pa.RecordBatch:
    """Rows with these columns, and nulls in the others."""
    length = len(columns["chunk"])
    arrays = [
        _array(columns[name], kind) if name in columns else pa.nulls(length, kind)
        for name, kind in zip(SCHEMA.names, SCHEMA.types, strict=True)
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=SCHEMA)


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """`pa.array` would import pandas, which takes a worker longer than most tasks do."""
    if isinstance(values, pa.Array):
        return values.cast(kind)
    if pa.types.is_integer(kind):
        parts: list[Any] = [np.ascontiguousarray(values, str(kind))]
    else:
        ends = accumulate(map(len, values), initial=0)
        parts = [np.fromiter(ends, np.int32, len(values) + 1), b"".join(values)]
    return pa.Array.from_buffers(kind, len(values), [None, *map(pa.py_buffer, parts)])


def partition_index() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    if context is None:
        raise RuntimeError("A stage runs only in a worker.")
    return context.partitionId()


def perform(work: Work, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The function that `mapInArrow` calls."""
    task = Task(partition_index(), batches)
    with _collector.seldom():
        for _ in work(task) or ():
            if task._waiting:
                yield from task._release()
    task._finish()
    yield from task._release()


def read_report(chunk: bytes) -> Report:
    report: Report = pickle.loads(chunk)
    return report
