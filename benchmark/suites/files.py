"""Typical jobs over Parquet files, with ample memory."""

from benchmark.query import Query, Suite, grouped

LAST_TEN = """
    SELECT user_id, array_agg(payload) AS payloads FROM (
        SELECT user_id, payload, row_number() OVER (PARTITION BY user_id ORDER BY ts DESC) AS place
        FROM {table}
    ) WHERE place <= 10 GROUP BY user_id"""


def last_ten(name: str, table: str) -> Query:
    """Each user's ten latest payloads."""
    duckdb = "SELECT user_id, max_by(payload, ts, 10) FROM {table} GROUP BY user_id"
    by_sorting = """
        SELECT user_id, arraySlice(
            arrayReverseSort((p, t) -> t, groupArray(payload), groupArray(ts)), 1, 10
        ) FROM {table} GROUP BY user_id"""
    by_heap = """
        SELECT user_id, groupArraySorted(10)((-toUnixTimestamp64Micro(ts), payload)).2
        FROM {table} GROUP BY user_id"""
    return Query(
        name,
        table,
        LAST_TEN,
        lambda pl, t: t.group_by("user_id").agg(pl.col("payload").top_k_by("ts", 10)),
        forms={"duckdb": [duckdb, LAST_TEN], "clickhouse": [by_heap, by_sorting]},
    )


def approximate_counts(column: str) -> dict[str, str]:
    """Each engine's estimate of a distinct count, asked for 2% where that can be chosen."""
    return {
        "spark": f"approx_count_distinct({column}, 0.02)",
        "duckdb": f"approx_count_distinct({column})",
        "clickhouse": f"uniqHLL12({column})",
        "datafusion": f"approx_distinct({column})",
    }


def count_bounds(column: str) -> str:
    """Five times the standard error on either side."""
    exact = f"count(DISTINCT {column})"
    return f"floor({exact} * (1 - 0.1 * {{slack}})), ceil({exact} * (1 + 0.1 * {{slack}}))"


def _sketches() -> Query:
    medians = {
        "spark": "percentile_approx(amount, 0.5)",
        "duckdb": "approx_quantile(amount, 0.5)",
        "clickhouse": "quantile(0.5)(amount)",
        "datafusion": "approx_median(amount)",
    }
    forms = {
        engine: [
            f"SELECT country, {users} AS users, {medians[engine]} AS typical "
            "FROM {table} GROUP BY country"
        ]
        for engine, users in approximate_counts("user_id").items()
    }
    return Query(
        "sketches",
        "events",
        forms.pop("spark")[0],
        lambda pl, t: t.group_by("country").agg(
            pl.col("user_id").approx_n_unique(), pl.col("amount").approx_quantile(0.5)
        ),
        forms=forms,
        bounds=f"""
            SELECT country, {count_bounds("user_id")},
                   quantile_disc(amount, 0.45), quantile_disc(amount, 0.55)
            FROM {{table}} GROUP BY country""",
    )


SPEND = grouped("spend", "events", "user_id", "count *", "sum amount")

SUITE = Suite(
    [
        SPEND,
        grouped("by_email", "events", "email", "count *", "sum amount"),
        Query(
            "top1000",
            "events",
            f"{SPEND.sql} ORDER BY a1 DESC LIMIT 1000",
            lambda pl, t: SPEND.polars(pl, t).sort("a1", descending=True).head(1000),
            ties=True,
        ),
        grouped("report", "events", "country day", "count *", "avg amount", "max amount"),
        grouped("distinct", "events", "country", "distinct user_id"),
        _sketches(),
        last_ten("last10", "events"),
        grouped("hot_key", "whale", "user_id", "count *", "sum amount"),
    ],
    runs=3,
)
