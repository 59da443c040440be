"""What surrounds a group-by: joins, windows, pivots, sorts, set operations and `explode`."""

from collections.abc import Sequence
from typing import Any

from benchmark.query import PolarsForm, Query, Suite


def _query(name: str, sql: str, polars: PolarsForm, **details: Any) -> Query:
    return Query(name, "orders", sql, polars, **details)


def _join(name: str, other: str, key: str, columns: str, how: str = "inner") -> Query:
    """Each order's id and `columns`, with a form for the engines that spell this join otherwise."""
    kind = "INNER" if how == "inner" else f"LEFT {how.upper()}".removesuffix(" LEFT")
    selected = ["order_id", *columns.split()]
    sql = (
        f"SELECT o.{', '.join(selected)} "
        f"FROM {{table}} AS o {kind} JOIN {{{other}}} AS x ON o.{key} = x.{key}"
    )
    forms = {"duckdb": [sql.replace("LEFT SEMI", "SEMI").replace("LEFT ANTI", "ANTI")]}
    if how == "left":
        forms["clickhouse"] = [f"{sql} SETTINGS join_use_nulls = 1"]
    return _query(
        name,
        sql,
        lambda pl, t, x: t.join(x, on=key, how=how).select(selected),
        forms=forms,
    )


def _polars_share(pl: Any, t: Any) -> list[Any]:
    totals = t.group_by("customer_id").agg(total=pl.sum("amount"))
    return [
        t.join(totals, on="customer_id").select("order_id", pl.col("amount") / pl.col("total")),
        t.select("order_id", pl.col("amount") / pl.sum("amount").over("customer_id")),
    ]


_SHARE_BY_JOIN = """
    SELECT order_id, amount / total AS share FROM {table} AS o
    JOIN (SELECT customer_id, sum(amount) AS total FROM {table} GROUP BY customer_id) AS x
    ON o.customer_id = x.customer_id"""

JOINS = [
    _join("join_dimension", "products", "product", "category price"),
    _join("join_large", "shipments", "order_id", "amount fee"),
    _join("join_text", "customers", "email", "country amount"),
    _join("join_left", "customers", "customer_id", "country amount", "left"),
    _join("join_semi", "shipments", "order_id", "amount", "semi"),
    _join("join_anti", "shipments", "order_id", "amount", "anti"),
    _query("join_back", _SHARE_BY_JOIN, _polars_share),
    _query(
        "join_then_group",
        """SELECT country, category, count(*) AS n, sum(quantity * price) AS total
           FROM {table} AS o JOIN {products} AS p ON o.product = p.product
           JOIN {customers} AS c ON o.customer_id = c.customer_id GROUP BY country, category""",
        lambda pl, t, products, customers: (
            t.join(products, on="product")
            .join(customers, on="customer_id")
            .group_by("country", "category")
            .agg(pl.len(), (pl.col("quantity") * pl.col("price")).sum())
        ),
        keys=2,
    ),
]


def _window(name: str, key: str, call: str, frame: str, polars: Any) -> Query:
    """A function of each order among those of its `key`, by time. `polars` takes the amounts."""

    def forms(pl: Any, t: Any) -> list[Any]:
        value = polars(pl, pl.col("amount"))
        return [
            t.select("order_id", value.over(key, order_by="ts")),
            t.sort("ts").select("order_id", value.over(key)),
        ]

    over = f"OVER (PARTITION BY {key} ORDER BY ts {frame})"
    return _query(name, f"SELECT order_id, {call} {over} AS v FROM {{table}}", forms)


_SHARE_BY_WINDOW = """
    SELECT order_id, amount / sum(amount) OVER (PARTITION BY customer_id) AS share FROM {table}"""

WINDOWS = [
    _query(
        "window_whole",
        _SHARE_BY_WINDOW,
        _polars_share,
        forms=dict.fromkeys(
            ("duckdb", "clickhouse", "datafusion"), (_SHARE_BY_JOIN, _SHARE_BY_WINDOW)
        ),
    ),
    _window(
        "window_running",
        "customer_id",
        "sum(amount)",
        "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
        lambda pl, amounts: amounts.cum_sum(),
    ),
    _window("window_lag", "email", "lag(amount)", "", lambda pl, amounts: amounts.shift()),
    _query(
        "window_rank",
        """SELECT order_id, rank() OVER (PARTITION BY product ORDER BY amount DESC) AS place
           FROM {table}""",
        lambda pl, t: t.select(
            "order_id", pl.col("amount").rank("min", descending=True).over("product")
        ),
    ),
    _window(
        "window_moving",
        "product",
        "avg(amount)",
        "ROWS BETWEEN 29 PRECEDING AND CURRENT ROW",
        lambda pl, amounts: amounts.rolling_mean(30, min_samples=1),
    ),
]


def _pivot(name: str, key: str, column: str, values: Sequence[int]) -> Query:
    source = f"(SELECT {key}, {column}, amount FROM {{table}})"
    summed = f"(SELECT {key}, {column}, sum(amount) AS amount FROM {{table}} GROUP BY 1, 2)"
    listed = ", ".join(map(str, values))
    pivot = f"SELECT * FROM {source} PIVOT (sum(amount) FOR {column} IN ({listed}))"

    def spelled(cell: str, rows: str) -> str:
        cells = ", ".join(f"{cell.format(value)} AS v{value}" for value in values)
        return f"SELECT {key}, {cells} FROM {rows} GROUP BY {key}"

    filtered = f"sum(amount) FILTER (WHERE {column} = {{}})"
    # A filter for each of many columns is slow, unless the rows are few by then.
    inputs = [summed] if len(values) > 50 else [summed, source]
    forms = {
        "duckdb": [pivot],
        "datafusion": [spelled(filtered, rows) for rows in inputs],
        "clickhouse": [spelled(f"sumIf(amount, {column} = {{}})", rows) for rows in inputs],
    }

    def polars(pl: Any, t: Any) -> list[Any]:
        sums = t.group_by(key, column).agg(pl.sum("amount"))
        options = {"index": key, "values": "amount", "aggregate_function": "sum"}
        frames = [sums] if len(values) > 50 else [sums, t]
        return [frame.pivot(column, list(values), **options) for frame in frames]

    return _query(name, pivot, polars, forms=forms)


PIVOTS = [
    _pivot("pivot_narrow", "customer_id", "month", range(1, 13)),
    _pivot("pivot_wide", "product", "day", range(1, 366)),
]


def _sort(name: str, columns: str, order: str, limit: int | None = None) -> Query:
    """`order` names columns, with a minus sign before one that descends. No two rows tie."""
    selected = ["order_id", *columns.split()]
    terms = order.split()
    by, descending = [term.lstrip("-") for term in terms], [term[0] == "-" for term in terms]
    clause = ", ".join(f"{c} DESC" if down else c for c, down in zip(by, descending, strict=True))
    sql = f"SELECT {', '.join(selected)} FROM {{table}} ORDER BY {clause}"

    def polars(pl: Any, t: Any) -> Any:
        rows = t.sort(by, descending=descending).select(selected)
        return rows.head(limit) if limit else rows

    return _query(name, f"{sql} LIMIT {limit}" if limit else sql, polars, ordered=True)


SORTS = [
    _sort("sort_number", "amount", "ts"),
    _sort("sort_text", "reference", "reference"),
    _sort("sort_wide", "email product quantity amount reference", "product -amount order_id"),
    _sort("sort_limit", "email amount", "-amount order_id", limit=50_000),
]


def _set_operation(name: str, operator: str, polars: Any) -> Query:
    return _query(
        name,
        f"SELECT order_id FROM {{table}} {operator} DISTINCT SELECT order_id FROM {{shipments}}",
        lambda pl, t, x: polars(pl, t.select("order_id"), x.select("order_id")).unique(),
    )


def _drop_duplicates() -> Query:
    """The row kept is any, so the column that rides along is one that the key decides."""
    sql = "SELECT customer_id, month, {}(email) AS e FROM {{table}} GROUP BY customer_id, month"
    return _query(
        "drop_duplicates",
        sql.format("first"),
        lambda pl, t: t.select("customer_id", "month", "email").unique(["customer_id", "month"]),
        keys=2,
        forms={"clickhouse": [sql.format("any")], "datafusion": [sql.format("first_value")]},
    )


def _explode() -> Query:
    sql = """SELECT tag, sum(amount) AS total
             FROM (SELECT {}(tags) AS tag, amount FROM {{table}}) GROUP BY tag"""
    spellings = {"duckdb": "unnest", "datafusion": "unnest", "clickhouse": "arrayJoin"}
    return _query(
        "explode",
        sql.format("explode"),
        lambda pl, t: t.explode("tags", empty_as_null=False).group_by("tags").agg(pl.sum("amount")),
        forms={engine: [sql.format(name)] for engine, name in spellings.items()},
    )


SETS = [
    _set_operation("union", "UNION", lambda pl, a, b: pl.concat([a, b])),
    _set_operation("intersect", "INTERSECT", lambda pl, a, b: a.join(b, "order_id", "semi")),
    _set_operation("except", "EXCEPT", lambda pl, a, b: a.join(b, "order_id", "anti")),
    _drop_duplicates(),
    _explode(),
]

SUITE = Suite(
    [*JOINS, *WINDOWS, *PIVOTS, *SORTS, *SETS],
    runs=3,
    together=True,
    engines={"polars": "polars:EitherEngine"},
    peers=["duckdb", "clickhouse", "polars", "datafusion", "spark"],
)
