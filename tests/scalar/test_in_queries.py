"""Scalar functions keep their meaning through the optimiser, and over many batches."""

from collections import Counter
from datetime import date, timedelta

import pytest
from pyspark.sql import functions as F

ROWS = 30_000


def test_a_condition_guards_the_division_after_it(spark):
    rows = spark.range(ROWS).selectExpr("id", "id % 3 AS n")
    expected = sum(1 for i in range(ROWS) if i % 3 and i / (i % 3) > 9000)
    assert rows.where("n != 0 AND id / n > 9000").count() == expected
    assert rows.where("n != 0").where("id / n > 9000").count() == expected
    assert rows.where("NOT (n = 0 OR id / n <= 9000)").count() == expected
    assert rows.where("CASE WHEN n != 0 THEN id / n > 9000 END").count() == expected


def test_a_guarded_equality_is_still_the_key_of_a_join(spark):
    query = f"""
        SELECT a.id FROM range({ROWS}) a, range({ROWS}) b, range(2) c
        WHERE a.id > 0 AND c.id = 1 AND {ROWS} div a.id = b.id"""
    assert "filter=" not in spark.sql(f"EXPLAIN {query}").first().plan
    assert spark.sql(query).count() == ROWS - 2


def test_a_guarded_equality_that_is_no_key_keeps_its_guard(spark):
    pairs = spark.sql("""
        SELECT a.id, b.id FROM range(3) a, range(3) b
        WHERE a.id != b.id AND 2 div (a.id - b.id) = a.id""")
    assert pairs.collect() == [(2, 1)]


def test_a_branch_that_no_row_takes_does_not_fail(spark):
    rows = spark.range(3).selectExpr("CASE WHEN id < 0 THEN CAST('x' AS int) ELSE 1 END AS n")
    assert rows.agg(F.sum("n")).first()[0] == 3


def test_a_long_chain_of_guards_stays_small(spark):
    condition = F.lit(True)
    for divisor in range(40):
        condition &= (F.col("id") != divisor) & (1 / (F.col("id") - divisor) < 2)
    assert spark.range(100).where(condition).count() == 60


def test_casts_that_differ_only_in_their_target_are_separate_keys(spark):
    text = F.col("id").cast("string")
    groups = spark.range(126, 130).groupBy(text.try_cast("tinyint"), text.try_cast("int")).count()
    assert {tuple(row)[:2] for row in groups.collect()} == {
        (126, 126),
        (127, 127),
        (None, 128),
        (None, 129),
    }


def test_lambdas_work_in_keys_and_inside_aggregates(spark):
    digits = F.sequence(F.lit(0), F.col("id") % 5)
    key = F.aggregate(digits, F.lit(0).cast("long"), lambda total, x: total + x)
    above = F.size(F.filter(digits, lambda x: x >= F.col("id") % 3))
    expected = Counter()
    for i in range(ROWS):
        expected[sum(range(i % 5 + 1))] += len(range(i % 3, i % 5 + 1))
    assert dict(spark.range(ROWS).groupBy(key).agg(F.sum(above)).collect()) == expected


def test_every_day_of_eighty_years_is_formatted(spark):
    first = date(1960, 1, 1)
    days = spark.range(ROWS).select(F.date_add(F.lit(first), F.col("id").cast("int")).alias("day"))
    months = days.groupBy(F.date_format("day", "yyyy-MM EEE")).count()
    expected = Counter(f"{first + timedelta(i):%Y-%m %a}" for i in range(ROWS))
    assert dict(months.collect()) == expected


def test_a_query_sees_one_current_time(spark):
    times = spark.range(ROWS).select(F.current_timestamp().alias("a"), F.now().alias("b"))
    assert times.where("a = b").distinct().count() == 1


def test_seeded_random_values_repeat_and_spread_evenly(spark):
    def buckets():
        return dict(spark.range(0, ROWS, 1, 3).groupBy(F.floor(F.rand(1) * 3)).count().collect())

    first = buckets()
    assert first == buckets()
    assert sorted(first) == [0, 1, 2]
    assert all(abs(count - ROWS / 3) < 400 for count in first.values())
    assert spark.range(0, ROWS, 1, 3).select(F.uuid()).distinct().count() == ROWS


@pytest.mark.parametrize("value", ["rand()", "uuid()", "monotonically_increasing_id()"])
def test_a_lambda_sees_one_value_of_a_column_in_each_row(spark, value):
    values = spark.range(5).selectExpr(f"{value} AS v")
    copies = values.selectExpr("transform(array(1, 2, 3), x -> v) AS copies")
    assert [len(set(row.copies)) for row in copies.collect()] == [1] * 5
