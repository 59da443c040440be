"""keyfold and Spark, for programs on RDDs. A run builds its RDDs anew, and reuses no shuffle."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import cloudpickle

from benchmark.engines import Way, spark
from benchmark.query import Query
from benchmark.suites import rdd_operations


class Programs(spark.PySpark):
    def open(self, folder: Path, load: bool) -> None:
        self.folder = folder
        # Starts the workers, which a job does only once.
        self.session.read.parquet(str(folder)).rdd.mapPartitions(lambda rows: []).count()

    def pairs(self, query: Query) -> Any:
        assert query.program
        return query.program(self.session.read.parquet(str(self.folder)).rdd).collect()

    def ways(self, query: Query) -> list[Way]:
        pairs: list[Any] = []

        def run() -> None:
            pairs[:] = self.pairs(query)

        def write(folder: Path) -> None:
            keys, values = zip(*pairs, strict=True)
            pq.write_table(pa.table({"key": keys, "value": values}), folder / "all.parquet")

        return [Way(run, write)]


class Operations(Programs):
    def pairs(self, query: Query) -> Any:
        assert query.program
        cloudpickle.register_pickle_by_value(rdd_operations)  # type: ignore[no-untyped-call]
        with tempfile.TemporaryDirectory() as scratch:
            return query.program(self.session, self.folder, Path(scratch))


class Keyfold(Programs, spark.KeyfoldJob):
    pass


class Spark(Programs, spark.Spark):
    pass


class KeyfoldOperations(Operations, spark.KeyfoldJob):
    pass


class SparkOperations(Operations, spark.Spark):
    pass
