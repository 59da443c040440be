"""DuckDB's calls for each interface."""

from itertools import chain
from typing import Any

import pyarrow as pa

from benchmark.engines import duckdb
from benchmark.engines.interfaces import Call, Interfaces, shown
from benchmark.query import Query
from benchmark.suites.interfaces import COLUMNS


class DuckDB(Interfaces, duckdb.DuckDB):
    def _result(self, query: Query) -> Any:
        return self.db.sql(self.texts(query)[0])

    def collect(self, query: Query) -> list[Call]:
        return [lambda: self._result(query).fetchall()]

    def local_iterator(self, query: Query) -> list[Call]:
        def rows() -> list[Any]:
            result = self.db.execute(self.texts(query)[0])
            return list(chain.from_iterable(iter(lambda: result.fetchmany(2048), [])))

        return [rows]

    def to_pandas(self, query: Query) -> list[Call]:
        return [
            lambda: self._result(query).df(),
            lambda: self._result(query).to_arrow_table().to_pandas(),
        ]

    def to_arrow(self, query: Query) -> list[Call]:
        return [lambda: self._result(query).to_arrow_table()]

    def from_rows(self, query: Query) -> list[Call]:
        """Through Arrow, since `executemany` is hundreds of times slower."""
        rows = self.python_rows()
        return [lambda: self._over(pa.table(list(zip(*rows, strict=True)), COLUMNS), query)]

    def from_pandas(self, query: Query) -> list[Call]:
        frame = self.pandas_rows()
        return [lambda: self._over(frame, query), lambda: self._over(pa.table(frame), query)]

    def _over(self, rows: Any, query: Query) -> Any:
        self.db.register("given", rows)
        return self.db.sql(query.sql.format(table="given")).to_arrow_table()

    def show(self, query: Query) -> list[Call]:
        return [lambda: shown(self._result(query).show)]
