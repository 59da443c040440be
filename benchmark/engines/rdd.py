"""keyfold and Spark, for programs on RDDs. A run builds its RDDs anew, and reuses no shuffle."""

from pathlib import Path
from typing import Any

from benchmark.engines import Way, spark
from benchmark.query import Query


class Programs(spark.PySpark):
    def open(self, folder: Path, load: bool) -> None:
        self._folder = folder
        # Starts the workers, which a job does only once.
        self.session.read.parquet(str(folder)).rdd.mapPartitions(lambda rows: []).count()

    def ways(self, query: Query) -> list[Way]:
        pairs: list[Any] = []

        def run() -> None:
            assert query.program
            pairs[:] = query.program(self.session.read.parquet(str(self._folder)).rdd).collect()

        def write(folder: Path) -> None:
            self.session.createDataFrame(pairs).write.mode("overwrite").parquet(str(folder))

        return [Way(run, write)]


class Keyfold(Programs, spark.KeyfoldJob):
    pass


class Spark(Programs, spark.Spark):
    pass
