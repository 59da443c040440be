"""The origins that need no other RDD: local collections, and DataFrames."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

from keyfold._rdd import rows
from keyfold._rdd.lineage import Origin, Read, Step, read_records, readers
from keyfold._shuffle import Task, count_partitions, impulse, pieces, upload
from keyfold._shuffle.chunks import dumps_portably
from keyfold._shuffle.stage import checkpoint

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Spark deals a list out in whole batches of at most this many, which fixes where partitions end.
_BATCH_RECORDS = 1024

# With this hint, a checkpoint stores only rows that another query could find in other places.
_STEADY = "keyfold_steady"


def _cuts(length: int, partitions: int, unit: int = 1) -> list[tuple[int, int]]:
    units = -(-length // unit)
    return list(pairwise(unit * (units * at // partitions) for at in range(partitions + 1)))


class Collection(Origin):
    """`sc.parallelize`. The records are copied at once, and sent at the first action."""

    name = "parallelize"

    def __init__(self, spark: SparkSession, records: Iterable[Any], partitions: int) -> None:
        records = records if isinstance(records, list) else list(records)
        unit = max(1, min(len(records) // partitions, _BATCH_RECORDS))
        self._chunks = [
            list(map(dumps_portably, pieces(records[start:end])))
            for start, end in _cuts(len(records), partitions, unit)
        ]
        self._spark = spark
        self._frame: DataFrame | None = None

    def partitions(self) -> int:
        return len(self._chunks)

    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        if self._frame is None:
            self._frame = upload(self._spark, self._chunks)
        return self._frame, read_records


class Numbers(Origin):
    """A `range`, of which each task makes its own part."""

    name = "range"

    def __init__(self, spark: SparkSession, numbers: range, partitions: int) -> None:
        self._spark = spark
        self._parts = [numbers[start:end] for start, end in _cuts(len(numbers), partitions)]

    def partitions(self) -> int:
        return len(self._parts)

    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        return impulse(self._spark, len(self._parts)), partial(_own_part, self._parts)


def _own_part(parts: Sequence[range], task: Task) -> range:
    return parts[task.index]


class Frame(Origin):
    """`df.rdd`. Every stage must find the same rows in the same partitions and order.

    The engine lays out the result of an aggregate, a join or a window as suits each query. So such
    rows are computed once and kept, as a shuffle's are, unless the frame `is_read_once`.
    """

    name = "DataFrame"

    def __init__(self, frame: DataFrame, *, is_read_once: bool = False) -> None:
        self._frame, self._is_fixed = frame, is_read_once
        self._fixing = threading.Lock()
        self._partitions: int | None = None

    def _fixed(self) -> DataFrame:
        with self._fixing:
            if not self._is_fixed:
                self._frame = checkpoint(self._frame.hint(_STEADY))
            self._is_fixed = True
        return self._frame

    def partitions(self) -> int:
        if self._partitions is None:
            self._partitions = count_partitions(self._fixed())
        return self._partitions

    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        return rows.reading(self._fixed(), readers(steps))


class Column(Frame):
    """The values of a DataFrame's one column of text."""

    def __init__(self, frame: DataFrame, name: str) -> None:
        super().__init__(frame)
        # A scan of files is steady.
        self.name, self._is_fixed = name, True

    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        return self._frame, _read_column


def _read_column(task: Task) -> Iterator[Any]:
    return chain.from_iterable(batch.column(0).to_pylist() for batch in task.batches)
