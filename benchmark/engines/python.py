"""keyfold and Spark, for programs with Python functions. Each run writes its result as Parquet."""

import shutil
from pathlib import Path

from pyspark import cloudpickle
from pyspark.sql import functions

from benchmark.engines import Resources, Way, spark
from benchmark.query import Query
from benchmark.suites import python


class Programs(spark.PySpark):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)  # type: ignore[safe-super]
        self._scratch = resources.spill_dir

    def open(self, folder: Path, load: bool) -> None:
        cloudpickle.register_pickle_by_value(python)  # type: ignore[no-untyped-call]
        self._table = self.session.read.parquet(str(folder))
        # Starts the workers and imports pandas in them, which a job does only once.
        self._table.mapInPandas(lambda frames: iter(()), "n int").collect()

    def ways(self, query: Query) -> list[Way]:
        assert query.program
        result, written = query.program(self._table, functions), self._scratch / "result"
        return [
            Way(
                lambda: result.write.mode("overwrite").parquet(str(written)),
                # A second run would cost Spark a minute.
                lambda folder: shutil.copytree(written, folder, dirs_exist_ok=True),
            )
        ]


class Keyfold(Programs, spark.KeyfoldJob):
    pass


class Spark(Programs, spark.Spark):
    pass
