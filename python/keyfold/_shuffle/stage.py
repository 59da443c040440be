"""The client's half: runs stages, and lays out their rows for the next. All is plain Connect."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from keyfold._shuffle.task import (
    REPORTS,
    SCHEMA,
    Report,
    Task,
    Traffic,
    Work,
    batch_of,
    order_of,
    perform,
    read_report,
)
from keyfold._versions import repartition_by_id

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

Batches = Iterator[pa.RecordBatch]


def impulse(spark: SparkSession, partitions: int) -> DataFrame:
    """The input of a stage that needs none but each task's index."""
    return spark.range(0, partitions, 1, partitions)


def upload(spark: SparkSession, partitions: Sequence[Iterable[bytes]]) -> DataFrame:
    """An input with these chunks in each partition."""
    # A batch for each chunk, since one batch holds at most 2 GiB.
    batches = [
        batch_of(output=[0], partition=[index], order=[order_of(0, index, at)], chunk=[chunk])
        for index, chunks in enumerate(partitions)
        for at, chunk in enumerate(chunks)
    ]
    frame = spark.createDataFrame(pa.Table.from_batches(batches, SCHEMA), _spark_schema())
    return exchange([frame], len(partitions))


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """Balanced, so that the plan of many frames stays shallow."""
    if len(frames) == 1:
        return frames[0]
    half = len(frames) // 2
    return union(frames[:half]).union(union(frames[half:]))


def exchange(frames: Sequence[DataFrame], partitions: int) -> DataFrame:
    """The rows of all `frames`, each in the partition that it names, sorted by their `order`."""
    placed = repartition_by_id(union(frames), partitions, "partition")
    return _known(placed.sortWithinPartitions("order"))


def _known(rows: DataFrame) -> DataFrame:
    """Spares the client a call to ask for the columns of these rows."""
    vars(rows)["_cached_schema"] = _spark_schema()
    return rows


class Stored:
    """The rows of a stage that has run. The engine keeps them while a frame of them is alive."""

    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame

    def rows(self, output: int = 0) -> DataFrame:
        """One output, in the partitions and the order in which the tasks emitted it."""
        from pyspark.sql.connect.functions import col

        return _known(self._frame.where(col("output") == output))

    def chunks(self, output: int = 0) -> Iterator[bytes]:
        """Brings one output to the client."""
        for table in _tables(self.rows(output).select("chunk")):
            yield from table.column("chunk").to_pylist()

    @functools.cached_property
    def reports(self) -> list[Report]:
        """One for each task, in order."""
        return [read_report(chunk) for chunk in self.chunks(REPORTS)]

    def traffic(self, output: int = 0) -> Traffic:
        parts = [report.traffic.get(output, Traffic()) for report in self.reports]
        return Traffic(sum(part.records for part in parts), sum(part.bytes for part in parts))


def run(frame: DataFrame, work: Work, name: str = "stage") -> Stored:
    """Does `work` on each partition of `frame`, now and once. `name` shows in plans."""
    return Stored(checkpoint(_staged(frame, work, name)))


def checkpoint(frame: DataFrame) -> DataFrame:
    """Computes the rows now. The engine keeps them while a frame of them is alive."""
    from pyspark.sql.connect.session import SparkSession

    # The client ties a checkpoint to the thread's active session, whichever session made it.
    active = SparkSession._active_session
    before, active.session = getattr(active, "session", None), frame.sparkSession
    try:
        return frame.localCheckpoint(eager=True)
    finally:
        active.session = before


def stream(
    frame: DataFrame,
    work: Work,
    on_report: Callable[[Report], None] | None = None,
    name: str = "stage",
) -> Iterator[bytes]:
    """As `run`, but the chunks come to the client, one partition after another."""
    for table in _tables(_staged(frame, work, name).select("output", "chunk")):
        for output, chunk in zip(*(column.to_pylist() for column in table.columns), strict=True):
            if output != REPORTS:
                yield chunk
            elif on_report:
                on_report(read_report(chunk))


def will_iterate(spark: SparkSession) -> None:
    """Exempts the next result from `spark.driver.maxResultSize`, as `toLocalIterator` does."""
    spark.conf.get("spark.sql.execution.pyspark.binaryAsBytes", None)


def count_partitions(frame: DataFrame) -> int:
    """How many tasks a stage over `frame` has. They are started, and are given no rows."""
    function = Named(functools.partial(perform, _idle), "count partitions")
    function.keyfold_reads_nothing = True
    # Each task emits one row, its report.
    return sum(map(len, _tables(frame.mapInArrow(function, _spark_schema()))))


def _idle(task: Task) -> None:
    pass


class Named:
    """A function for `mapInArrow`, with the name by which plans and profiles show it."""

    # Tells the server that the function's input need not be computed.
    keyfold_reads_nothing = False

    def __init__(self, function: Callable[[Batches], Batches], name: str) -> None:
        self._function = function
        self.__name__ = name

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return self._function(iter(batches))


@functools.cache
def _spark_schema() -> StructType:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(SCHEMA)


def _staged(frame: DataFrame, work: Work, name: str) -> DataFrame:
    function = Named(functools.partial(perform, work), name)
    return frame.mapInArrow(function, _spark_schema())


def _tables(frame: Any) -> Iterator[pa.Table]:
    """The rows as they arrive. The client's public calls either wait for all or make `Row`s."""
    client = frame.sparkSession.client
    for part in client.to_table_as_iterator(frame._plan.to_proto(client), {}):
        if isinstance(part, pa.Table):
            yield part
