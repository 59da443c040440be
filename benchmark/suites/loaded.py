"""The ten group-by queries of db-benchmark, on a table in memory."""

from benchmark.query import Query, Suite, grouped

TOP_TWO = """
    SELECT id6, v3 FROM (
        SELECT id6, v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS place FROM {table}
    ) WHERE place <= 2"""

SUITE = Suite(
    [
        grouped("q1", "h2o", "id1", "sum v1"),
        grouped("q2", "h2o", "id1 id2", "sum v1"),
        grouped("q3", "h2o", "id3", "sum v1", "avg v3"),
        grouped("q4", "h2o", "id4", "avg v1", "avg v2", "avg v3"),
        grouped("q5", "h2o", "id6", "sum v1", "sum v2", "sum v3"),
        grouped("q6", "h2o", "id4 id5", "median v3", "stddev v3"),
        Query(
            "q7",
            "h2o",
            "SELECT id3, max(v1) - min(v2) AS spread FROM {table} GROUP BY id3",
            lambda pl, t: t.group_by("id3").agg(pl.max("v1") - pl.min("v2")),
        ),
        Query(
            "q8",
            "h2o",
            TOP_TWO,
            lambda pl, t: t.group_by("id6").agg(pl.col("v3").top_k(2)).explode("v3"),
            forms={
                "duckdb": ["SELECT id6, unnest(max(v3, 2)) FROM {table} GROUP BY id6", TOP_TWO],
                "clickhouse": [
                    "SELECT id6, -arrayJoin(groupArraySorted(2)(-v3)) FROM {table} GROUP BY id6"
                ],
            },
        ),
        Query(
            "q9",
            "h2o",
            "SELECT id2, id4, power(corr(v1, v2), 2) AS r2 FROM {table} GROUP BY id2, id4",
            lambda pl, t: t.group_by("id2", "id4").agg(pl.corr("v1", "v2") ** 2),
            keys=2,
        ),
        grouped("q10", "h2o", "id1 id2 id3 id4 id5 id6", "sum v3", "count *"),
    ],
    runs=5,
    together=True,
    loaded=True,
)
