"""Many shapes of key, aggregate, file and size, so that speed is not owed to a few of them."""

from dataclasses import replace
from typing import Any

from benchmark.query import Query, Suite, grouped
from benchmark.suites.files import approximate_counts, count_bounds


def _totals(name: str, table: str, key: str) -> Query:
    return grouped(name, table, key, "count *", "sum amount")


def _nullable_key() -> Query:
    query = _totals("nullable_key", "mixed", "sparse")
    clickhouse = f"{query.sql} SETTINGS schema_inference_make_columns_nullable = 1"
    return replace(query, forms={"clickhouse": [clickhouse]})


def _approximate_count() -> Query:
    counts = approximate_counts("user_id")
    forms = {engine: [f"SELECT {count} AS n FROM {{table}}"] for engine, count in counts.items()}
    return Query(
        "approx_count",
        "events",
        forms.pop("spark")[0],
        lambda pl, t: t.select(pl.col("user_id").approx_n_unique()),
        keys=0,
        forms=forms,
        bounds=f"SELECT {count_bounds('user_id')} FROM {{table}}",
    )


def _polars_rollup(pl: Any, table: Any) -> Any:
    shops = table.group_by("region", "shop").agg(pl.len(), pl.sum("amount")).cache()
    totals = pl.sum("len", "amount")
    levels = [shops, shops.group_by("region").agg(totals), shops.select(totals)]
    return pl.concat(levels, how="diagonal")


def _time_window() -> Query:
    sql = "SELECT {} AS start, count(*) AS n, sum(amount) AS total FROM {{table}} GROUP BY {}"
    return Query(
        "time_window",
        "events",
        sql.format("unix_seconds(window.start)", "window(ts, '1 hour')"),
        lambda pl, t: t.group_by(pl.col("ts").dt.epoch("s") // 3600 * 3600).agg(
            pl.len(), pl.sum("amount")
        ),
        forms={
            "duckdb": [sql.format("epoch_us(ts) // 3600000000 * 3600", 1)],
            "clickhouse": [sql.format("toInt64(toStartOfHour(ts))", 1)],
            "datafusion": [sql.format("CAST(ts AS BIGINT) / 3600000000 * 3600", 1)],
        },
    )


def _end_of_list() -> Query:
    sql = "SELECT shop, {} AS fifth FROM {{table}} GROUP BY shop"
    return Query(
        "end_of_list",
        "mixed",
        sql.format("try_element_at(sort_array(collect_list(amount)), 5)"),
        lambda pl, t: t.group_by("shop").agg(pl.col("amount").bottom_k(5).max()),
        forms={
            "duckdb": [sql.format("min(amount, 5)[5]")],
            "clickhouse": [sql.format("groupArraySorted(5)(amount)[5]")],
            "datafusion": [sql.format("array_sort(array_agg(amount))[5]")],
        },
    )


def _filtered(name: str, most: int) -> Query:
    query = _totals(name, "mixed", "shop")
    return Query(
        name,
        query.table,
        query.sql.replace("{table}", f"{{table}} WHERE quantity <= {most}"),
        lambda pl, t: query.polars(pl, t.filter(pl.col("quantity") <= most)),
    )


KEYS = [
    _totals("zipf_key", "mixed", "skewed"),
    _totals("sorted_key", "mixed", "sorted"),
    _nullable_key(),
    _totals("date_key", "mixed", "sold"),
    _totals("decimal_key", "mixed", "price"),
    _totals("long_text_key", "mixed", "url"),
    Query(
        "computed_key",
        "mixed",
        """SELECT extract(YEAR FROM sold) AS y, shop % 100 AS bucket, sum(amount) AS total
           FROM {table} GROUP BY 1, 2""",
        lambda pl, t: t.group_by(pl.col("sold").dt.year(), pl.col("shop") % 100).agg(
            pl.sum("amount")
        ),
        keys=2,
    ),
    _time_window(),
]

AGGREGATES = [
    grouped(
        "many_aggregates",
        "mixed",
        "shop",
        *(
            f"{function} {column}"
            for function in ("sum", "avg", "min", "max", "stddev")
            for column in ("quantity", "amount", "weight")
        ),
    ),
    grouped("text_extremes", "mixed", "shop", "min label", "max label"),
    grouped(
        "several_distinct", "mixed", "region", "distinct skewed", "distinct label", "distinct sold"
    ),
    grouped("no_key", "mixed", "", "count *", "sum quantity", "avg amount", "max weight"),
    Query(
        "distinct_count",
        "events",
        "SELECT count(*) AS n FROM (SELECT DISTINCT user_id FROM {table})",
        lambda pl, t: t.select(pl.col("user_id").n_unique()),
        keys=0,
        forms={
            "clickhouse": [
                "SELECT uniqExact(user_id) FROM {table}",
                "SELECT count() FROM (SELECT user_id FROM {table} GROUP BY user_id)",
            ]
        },
    ),
    _approximate_count(),
    _end_of_list(),
    Query(
        "rollup",
        "mixed",
        """SELECT region, shop, count(*) AS n, sum(amount) AS total
           FROM {table} GROUP BY ROLLUP(region, shop)""",
        _polars_rollup,
        keys=2,
    ),
    _filtered("filter_keeps_few", most=1),
    _filtered("filter_keeps_most", most=45),
]

FILES = [
    _totals(table, table, "user_id")
    for table in ("zstd", "small_row_groups", "small_files", "thousand", "million")
]


def _rung(power: int) -> Query:
    query = grouped(f"groups_1e{power}", "ladder", f"k{power}", "count *", "sum quantity")
    if power > 0:
        return query
    # Polars adds 32-bit integers in 32 bits, which the total of a single group outgrows.
    return replace(query, polars=lambda pl, t: query.polars(pl, t.cast({"quantity": pl.Int64})))


GROUP_COUNTS = [_rung(power) for power in range(9)]

SUITE = Suite([*KEYS, *AGGREGATES, *FILES, *GROUP_COUNTS], runs=3)
