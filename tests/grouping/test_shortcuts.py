"""Group-bys that the planner runs in a cheaper form give the groups of their plain meaning."""

import random
from collections import Counter, defaultdict

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

ROWS = 60_000
MINUTE = 60_000_000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    chance = np.random.default_rng(5)

    def some(values):
        return pa.array(values, mask=chance.random(ROWS) < 0.1)

    shops = chance.integers(0, 40, ROWS)
    words = np.array([f"a long common start {number}" for number in range(300)])
    table = pa.table(
        {
            "shop": some(shops),
            "area": some(np.array(["north", "south", "east"])[chance.integers(0, 3, ROWS)]),
            # One shop has no values at all.
            "n": pa.array(chance.integers(-500, 500, ROWS), mask=shops == 7),
            "x": some(chance.normal(0, 10, ROWS).round(1)),
            "word": some(words[chance.integers(0, 300, ROWS)]),
            "at": some(chance.integers(-300 * MINUTE, 300 * MINUTE, ROWS)),
        }
    )
    path = tmp_path_factory.mktemp("shortcuts") / "t.parquet"
    pq.write_table(table, path, row_group_size=20_000)
    return path


@pytest.fixture
def table(spark, path):
    frame = spark.read.parquet(str(path))
    frame.createTempView("t")
    return frame


def counted(rows):
    return Counter(repr(tuple(row)) for row in rows)


ENDS = [
    "slice(sort_array(l), 1, 3)",
    "slice(sort_array(l, false), 2, 20)",
    "slice(sort_array(l), -4, 2)",
    "slice(reverse(array_sort(l)), 1, 5)",
    "array(sort_array(l)[0], get(sort_array(l), 6))",
    "try_element_at(sort_array(l, false), -2)",
    "array_max(l)",
    "array_min(reverse(l))",
]


@pytest.mark.parametrize("collect", ["collect_list", "collect_set"])
@pytest.mark.parametrize("value", ["n", "word", "struct(area, x)", "struct(n, word)", "array(n)"])
def test_one_end_of_a_sorted_list_is_that_of_the_whole_list(spark, table, collect, value):
    lists = table.groupBy("shop").agg(F.expr(f"{collect}({value})").alias("l"))
    whole = lists.localCheckpoint()
    for end in ENDS:
        read = f"CASE WHEN shop = 7 THEN NULL ELSE {end} END" if "[0]" in end else end
        found = lists.selectExpr("shop", read)
        assert " of collect_" in found._explain_string(), end
        assert counted(found.collect()) == counted(whole.selectExpr("shop", read).collect()), end


@pytest.mark.parametrize(
    "reads",
    [
        ["slice(sort_array(l), 1, 3)", "size(l)"],
        ["array_min(l)", "array_max(l)"],
        ["slice(sort_array(l), 1, 2)", "slice(sort_array(l, false), 1, 2)"],
        ["slice(sort_array(l), 1, CAST(shop AS int))"],
        ["slice(sort_array(transform(l, v -> -v)), 1, 2)"],
        ["slice(sort_array(l, shop > 9), 1, 2)"],
    ],
)
def test_a_list_of_which_more_is_read_stays_whole(table, reads):
    lists = table.groupBy("shop").agg(F.collect_list("n").alias("l"))
    found, expected = (it.selectExpr("shop", *reads) for it in (lists, lists.localCheckpoint()))
    assert counted(found.collect()) == counted(expected.collect())


def test_a_filter_on_a_list_sees_all_of_it(table):
    lists = table.groupBy("shop").agg(F.collect_list("n").alias("l"))
    found = lists.where("size(l) > 1000").select(F.array_max("l"))
    assert [row[0] for row in found.collect()].count(499) > 20


def test_the_latest_rows_are_found_through_several_steps(table, path):
    latest = (
        table.where("at IS NOT NULL")
        .groupBy("shop")
        .agg(F.collect_list(F.struct("at", "n")).alias("l"))
        .withColumn("l", F.sort_array("l", asc=False))
        .orderBy("shop")
        .select("shop", F.slice(F.col("l.at"), 1, 3))
    )
    query = f"""SELECT shop, max("at", 3) FROM '{path}' GROUP BY 1 ORDER BY 1 NULLS FIRST"""
    assert "greatest 3" in latest._explain_string()
    assert [tuple(row) for row in latest.collect()] == duckdb.sql(query).fetchall()


@pytest.mark.parametrize(
    "key",
    [
        "struct(shop, area)",
        "array(shop, n % 3)",
        "struct(shop, shop + 1 AS next, 'same' AS c, struct(area, upper(area)) AS inner)",
        "struct(round(x / 50) AS r, CAST(round(x / 50) AS string) AS text)",
        "struct(1 AS one)",
    ],
)
def test_a_key_that_is_built_groups_as_one_that_is_stored(table, key):
    keyed = table.selectExpr(f"{key} AS k", "area", "n")
    found, expected = (
        it.groupBy("k", "area").agg(F.sum("n"), F.count("k")).collect()
        for it in (keyed, keyed.localCheckpoint())
    )
    assert counted(found) == counted(expected)


def test_a_built_key_keeps_apart_what_follows_from_the_sign_of_a_zero(spark):
    zeros = spark.createDataFrame([(0.0,), (-0.0,)], "x double")
    assert zeros.groupBy(F.struct("x")).count().count() == 1
    assert zeros.groupBy(F.struct("x", F.col("x").cast("string"))).count().count() == 2


@pytest.mark.parametrize("aggregate", ["sum", "max", "median"])
@pytest.mark.parametrize(
    ("length", "slide", "offset"), [(10, 10, 0), (10, 10, 3), (30, 10, -4), (25, 10, 0), (70, 1, 0)]
)
def test_time_windows_hold_the_rows_of_their_span(table, path, aggregate, length, slide, offset):
    spans = (f"{minutes} minutes" for minutes in (length, slide, offset))
    rows = table.where("shop < 3").withColumn("at", F.timestamp_micros("at"))
    windows = rows.groupBy(F.window("at", *spans), "area").agg(F.expr(f"{aggregate}(n)").alias("v"))
    found = windows.select(F.unix_micros("window.start"), F.unix_micros("window.end"), "area", "v")
    query = f"""
        SELECT s, s + {length * MINUTE}, area, {aggregate}(n) FROM '{path}'
        JOIN (SELECT (range * {slide} + {offset}) * {MINUTE} AS s FROM range(-400, 400))
        ON s <= "at" AND "at" < s + {length * MINUTE} WHERE shop < 3 GROUP BY ALL"""
    assert counted(found.collect()) == counted(duckdb.sql(query).fetchall())


@pytest.mark.parametrize("condition", ["true", "n > 1000"])
@pytest.mark.parametrize(
    "sets", ["ROLLUP (area, shop)", "CUBE (area, shop)", "GROUPING SETS ((area), (area), ())"]
)
def test_grouping_sets_of_holistic_aggregates_agree_with_duckdb(
    spark, table, path, sets, condition
):
    query = f"""
        SELECT area, grouping(area), count(DISTINCT word), median(n), count(area), sum(n)
        FROM t WHERE {condition} GROUP BY {sets}"""
    # Of no rows, Spark gives no total either.
    expected = duckdb.sql(f"WITH t AS (FROM '{path}') {query} HAVING count(*) > 0").fetchall()
    assert counted(spark.sql(query).collect()) == counted(expected)


def test_unpivoted_rows_share_their_groups(table, path):
    long = table.selectExpr("area", "n", "shop").unpivot("area", ["n", "shop"], "name", "value")
    found = long.groupBy("area").agg(F.countDistinct("value"), F.median("value"))
    values = f"SELECT area, unnest([n, shop]) AS v FROM '{path}'"
    query = f"SELECT area, count(DISTINCT v), median(v) FROM ({values}) GROUP BY 1"
    assert counted(found.collect()) == counted(duckdb.sql(query).fetchall())


def test_many_distinct_counts_stand_beside_other_aggregates(table, path):
    calls = [f"count(DISTINCT n % {number})" for number in range(2, 60)]
    calls += ["sum(DISTINCT n)", "max(word)", "median(n)", "count(*)"]
    found = table.groupBy("shop", "area").agg(*map(F.expr, calls))
    query = f"SELECT shop, area, {', '.join(calls)} FROM '{path}' GROUP BY ALL"
    assert counted(found.collect()) == counted(duckdb.sql(query).fetchall())


def test_the_greatest_struct_counts_an_inner_null_as_least(table):
    groups = defaultdict(list)
    for shop, *fields in table.select("shop", "n", "word").collect():
        groups[shop].append(tuple(fields))

    def rank(fields):
        return [(field is not None, field) for field in fields]

    pair = F.struct("n", "word")
    for shop, least, greatest in table.groupBy("shop").agg(F.min(pair), F.max(pair)).collect():
        assert (least, greatest) == (min(groups[shop], key=rank), max(groups[shop], key=rank))


def test_arrays_sort_by_all_of_their_elements_bytes(spark):
    chance = random.Random(3)

    def word():
        return "x" * chance.randrange(20) + "".join(chance.choices("\0ab", k=chance.randrange(3)))

    arrays = [[word() for _ in range(chance.randrange(40))] for _ in range(200)]
    frame = spark.createDataFrame([(words,) for words in arrays], "words array<string>")
    found = frame.select(F.sort_array("words")).collect()
    assert [row[0] for row in found] == [sorted(words) for words in arrays]
