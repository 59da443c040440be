"""How a query is declared: once in SQL, with other forms only where a peer has a better one."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

OURS = "keyfold"

# From the `polars` module and a LazyFrame for each table to a LazyFrame, or to a list of them of
# which the fastest counts. Not every environment has Polars.
PolarsForm = Callable[..., Any]


def _no_form(pl: Any, *frames: Any) -> Any:
    raise NotImplementedError("This query has no form for Polars.")


@dataclass(frozen=True)
class Query:
    name: str
    table: str
    # Spark SQL, in which `{table}` stands for the table.
    sql: str
    # Polars has SQL too, but its own API avoids the null checks that SQL adds.
    polars: PolarsForm = _no_form
    # How many leading columns identify a row. They must match exactly, and the rest closely.
    keys: int = 1
    # By engine, the SQL to use in place of `sql`. If there are several, the fastest counts.
    forms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For sketches: DuckDB SQL that gives the keys, then the least and the most for each other
    # column. `{slack}` multiplies the width of the bounds.
    bounds: str | None = None
    # Rows may tie at a limit, so only the last column, which they are ordered by, is compared.
    ties: bool = False
    # For a suite with engines of its own: the job as they run it. `sql` then only checks it.
    program: Callable[..., Any] | None = None
    # The order of the rows counts. The first column is an integer that identifies them.
    ordered: bool = False
    # The only peers that offer what the query uses, if not all of its suite's.
    peers: Sequence[str] | None = None

    @property
    def others(self) -> list[str]:
        """Further tables, each of which the SQL names in braces."""
        return [name for name in dict.fromkeys(re.findall(r"{(\w+)}", self.sql)) if name != "table"]

    def texts(self, engine: str, table: str, name: Callable[[str], str]) -> list[str]:
        """The forms for an engine, which calls the table `table` and each other one `name(it)`."""
        others = {other: name(other) for other in self.others}
        return [sql.format(table=table, **others) for sql in self.forms.get(engine, [self.sql])]

    def is_for(self, engine: str) -> bool:
        return engine == OURS or self.peers is None or engine in self.peers


@dataclass(frozen=True)
class Suite:
    queries: Sequence[Query]
    # The best of this many runs counts.
    runs: int
    # No run is added once they have taken this many seconds.
    enough_seconds: float = 5
    # The queries read one table, and are too short to be worth a process each.
    together: bool = False
    # Tables are in memory before the clock starts.
    loaded: bool = False
    # In bytes. With a limit, the timed run writes its result to Parquet.
    memory_limit: int | None = None
    # The contenders that are another engine here. Without `peers`, they are the only ones.
    engines: Mapping[str, str] = field(default_factory=dict)
    # The only peers for which the queries are written, if not all.
    peers: Sequence[str] | None = None


@dataclass(frozen=True)
class Function:
    """An aggregate function: its SQL, its Polars method, and other SQL for ClickHouse."""

    sql: str
    polars: str
    clickhouse: str | None = None


FUNCTIONS = {
    "avg": Function("avg({})", "mean"),
    "count": Function("count({})", "len"),
    "distinct": Function("count(DISTINCT {})", "n_unique", "uniqExact({})"),
    "list": Function("array_agg({})", "implode", "groupArray({})"),
    "max": Function("max({})", "max"),
    "median": Function("median({})", "median", "quantileExactInclusive(0.5)({})"),
    "min": Function("min({})", "min"),
    "stddev": Function("stddev_samp({})", "std", "stddevSamp({})"),
    "sum": Function("sum({})", "sum"),
}


def grouped(name: str, table: str, keys: str, *aggregates: str) -> Query:
    """A plain aggregation in every form: `grouped("q", "t", "a b", "count *", "sum x")`."""
    columns = keys.split()
    calls = [(FUNCTIONS[function], column) for function, column in map(str.split, aggregates)]

    def sql(template: Callable[[Function], str]) -> str:
        values = [f"{template(f).format(column)} AS a{i}" for i, (f, column) in enumerate(calls)]
        grouping = f" GROUP BY {', '.join(columns)}" if columns else ""
        return f"SELECT {', '.join(columns + values)} FROM {{table}}{grouping}"

    def polars(pl: Any, frame: Any) -> Any:
        values = {
            f"a{i}": getattr(pl if column == "*" else pl.col(column), function.polars)()
            for i, (function, column) in enumerate(calls)
        }
        return frame.group_by(columns).agg(**values) if columns else frame.select(**values)

    forms = {"clickhouse": [sql(lambda function: function.clickhouse or function.sql)]}
    return Query(name, table, sql(lambda function: function.sql), polars, len(columns), forms)
