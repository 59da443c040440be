"""Engines for the calls that bring rows to Python, or take them from it."""

import contextlib
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmark.engines import Engine, Way
from benchmark.query import Query
from benchmark.suites.interfaces import COLUMNS, FEW

Call = Callable[[], Any]


class Interfaces(Engine):
    """A query that is named after a method gets that method's calls, or else the usual ways."""

    def ways(self, query: Query) -> list[Way]:
        if method := getattr(self, query.name, None):
            return [_way(call) for call in method(query)]
        return super().ways(query)  # type: ignore[safe-super]

    def python_rows(self) -> list[tuple[Any, ...]]:
        table = pq.read_table(self.folder, columns=COLUMNS, filters=pc.field("quantity") <= FEW)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def pandas_rows(self) -> Any:
        return pq.read_table(self.folder, columns=COLUMNS).to_pandas()


def shown(show: Callable[[], object]) -> list[tuple[int, ...]]:
    """The rows of three whole numbers that `show` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        show()
    lines = (re.findall(r"\b\d+\b", line) for line in printed.getvalue().splitlines())
    return [tuple(map(int, numbers)) for numbers in lines if len(numbers) == 3]


def _way(call: Call) -> Way:
    """The answer is what the last run gave."""
    results: list[Any] = []

    def run() -> None:
        results.clear()
        results.append(call())

    def write(folder: Path) -> None:
        result = results.pop() if results else call()
        if isinstance(result, list):
            result = {f"c{i}": column for i, column in enumerate(zip(*result, strict=True))}
        pq.write_table(pa.table(result), folder / "all.parquet")

    return Way(run, write)
