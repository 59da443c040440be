"""RDD jobs, from reading Parquet files to the last pair. A program takes a DataFrame's `rdd`."""

from operator import add
from typing import Any

from benchmark.query import Query, Suite


def _amounts(rows: Any) -> Any:
    return rows.map(lambda row: (row.user_id, row.amount))


def reduce_by_key(rows: Any) -> Any:
    return _amounts(rows).reduceByKey(add)


def group_by_key(rows: Any) -> Any:
    """No shortcut applies to this function, so every value crosses the shuffle."""
    groups = _amounts(rows).groupByKey()
    return groups.mapValues(lambda amounts: max(amounts) - min(amounts))


def group_whole_rows(rows: Any) -> Any:
    groups = rows.groupBy(lambda row: row.user_id)
    return groups.mapValues(lambda group: max(row.amount for row in group))


def _query(name: str, aggregate: str, program: Any) -> Query:
    sql = f"SELECT user_id, {aggregate} FROM {{table}} GROUP BY user_id"
    return Query(name, "pairs", sql, program=program)


SUITE = Suite(
    [
        _query("reduce_by_key", "sum(amount)", reduce_by_key),
        _query("group_by_key", "max(amount) - min(amount)", group_by_key),
        _query("group_whole_rows", "max(amount)", group_whole_rows),
    ],
    runs=3,
    engines={"keyfold": "rdd:Keyfold", "spark": "rdd:Spark"},
)
