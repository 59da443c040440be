"""Thousands of small integer keys give the same groups however the threads came to number them."""

import duckdb
import pytest

# Each gives a key to the rows `id` of two partitions, the second of which starts at 150,000.
KEYS = {
    "everywhere": "(id * 7919) % 20000",
    "with_gaps": "(id * 7919) % 5000 * 3",
    "some_only_here": "CASE WHEN id < 150000 THEN (id * 7919) % 5000 * 2 ELSE id * 13 % 9999 END",
    "with_null": "nullif((id * 7919) % 5000, 17)",
    "ranges_apart": "(id * 7919) % 5000 + CASE WHEN id < 150000 THEN 0 ELSE 4000 END",
    "ascending": "(id - id % 30) / 30",
    "one_thread_hashes": "(id * 7919) % 5000 * CASE WHEN id < 150000 THEN 1 ELSE 1000003 END",
}

# Some groups have values in only one thread, and some have none.
VALUE = "CASE WHEN k % 3 = 0 AND id < 150000 OR k % 5 = 0 THEN NULL ELSE id % 101 END"


@pytest.mark.parametrize("key", KEYS)
def test_groups_agree_with_duckdb(spark, key):
    query = f"""
        SELECT k, count(*), count(v), sum(v), min(v), max(id), avg(v), sum(v) FILTER (WHERE id < 99)
        FROM (SELECT *, {VALUE} AS v FROM (SELECT id, CAST({KEYS[key]} AS BIGINT) AS k FROM t))
        GROUP BY k ORDER BY k NULLS FIRST"""
    spark.range(0, 300_000, 1, 2).createTempView("t")
    expected = duckdb.sql(f"WITH t AS (SELECT range AS id FROM range(300000)) {query}").fetchall()
    assert [tuple(row) for row in spark.sql(query).collect()] == expected
