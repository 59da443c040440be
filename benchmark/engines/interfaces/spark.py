"""PySpark's calls for each interface, on keyfold, Spark and Sail."""

from typing import Any

from pyspark import cloudpickle
from pyspark.sql import functions

from benchmark.engines import Resources, Way, spark, sql_command
from benchmark.engines.interfaces import Call, Interfaces, shown
from benchmark.query import Query
from benchmark.suites import interfaces

_SCHEMA = "order_id long, email string, product int, quantity int, amount double"


class Calls(Interfaces, spark.PySpark):
    def collect(self, query: Query) -> list[Call]:
        return [lambda: self.frame(query).collect()]

    def local_iterator(self, query: Query) -> list[Call]:
        return [lambda: list(self.frame(query).toLocalIterator())]

    def to_pandas(self, query: Query) -> list[Call]:
        return [lambda: self.frame(query).toPandas()]

    def to_arrow(self, query: Query) -> list[Call]:
        return [lambda: self.frame(query).toArrow()]

    def from_rows(self, query: Query) -> list[Call]:
        rows = self.python_rows()
        return [lambda: self._over(query, rows, _SCHEMA)]

    def from_pandas(self, query: Query) -> list[Call]:
        frame = self.pandas_rows()
        return [lambda: self._over(query, frame)]

    def _over(self, query: Query, rows: Any, schema: Any = None) -> Any:
        session = self._fresh_session()
        session.createDataFrame(rows, schema).createOrReplaceTempView("given")
        return session.sql(query.sql.format(table="given")).toArrow()

    def _fresh_session(self) -> Any:
        return self.session

    def show(self, query: Query) -> list[Call]:
        return [lambda: shown(self.frame(query).show)]

    def job_rdd(self, query: Query) -> list[Call]:
        cloudpickle.register_pickle_by_value(interfaces)  # type: ignore[no-untyped-call]
        program, table = query.program, self.session.table("t").select("email", "quantity")
        assert program
        # Starts the workers, which a job does only once.
        self.session.range(2).rdd.count()
        return [lambda: program(table.select("*").rdd).collect()]

    def frame(self, query: Query) -> Any:
        if query.name == "job_dataframe":
            totals = functions.sum("quantity").alias("total")
            return self.session.read.parquet(str(self.folder)).groupBy("email").agg(totals)
        return super().frame(query)


class Keyfold(Calls, spark.KeyfoldJob):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._resources = resources
        self._last: Any = None

    def _fresh_session(self) -> Any:
        """A session knows rows that it has had before by their hash, and would not store them."""
        if self._last:
            self._last.stop()
        self._last = self.session.newSession()
        return self._last

    def ways(self, query: Query) -> list[Way]:
        if query.name == "job_command":
            return [sql_command(query, self.folder, self._resources.threads)]
        if query.name == "job_beam":
            from benchmark.engines import beam

            runner = beam.Keyfold(self._resources)
            runner.open(self.folder, load=False)
            return runner.ways(query)
        return super().ways(query)


class Spark(Calls, spark.Spark):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self.session.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")


class Sail(Calls, spark.Sail):
    pass
