"""Polars' calls for each interface."""

from typing import Any

from benchmark.engines import polars
from benchmark.engines.interfaces import Call, Interfaces, shown
from benchmark.query import Query
from benchmark.suites.interfaces import COLUMNS


class Polars(Interfaces, polars.EitherEngine):
    def _result(self, query: Query, rows: Any = None) -> Any:
        return query.polars(self.pl, self.table if rows is None else rows.lazy()).collect()

    def collect(self, query: Query) -> list[Call]:
        return [lambda: self._result(query).rows()]

    def local_iterator(self, query: Query) -> list[Call]:
        return [lambda: list(self._result(query).iter_rows())]

    def to_pandas(self, query: Query) -> list[Call]:
        return [lambda: self._result(query).to_pandas()]

    def to_arrow(self, query: Query) -> list[Call]:
        return [lambda: self._result(query).to_arrow()]

    def from_rows(self, query: Query) -> list[Call]:
        rows = self.python_rows()
        return [lambda: self._result(query, self.pl.DataFrame(rows, COLUMNS, orient="row"))]

    def from_pandas(self, query: Query) -> list[Call]:
        frame = self.pandas_rows()
        return [lambda: self._result(query, self.pl.from_pandas(frame))]

    def show(self, query: Query) -> list[Call]:
        return [lambda: shown(lambda: self._result(query).show(20))]
