"""Variables and SQL functions belong to a session, and no kept result outlives a change to them."""

import pytest
from pyspark.errors import PySparkException


def test_a_cached_query_follows_its_variable(spark):
    spark.sql("DECLARE least = 8")
    spark.sql("CACHE TABLE high AS SELECT id FROM range(10) WHERE id >= least")
    assert spark.table("high").count() == 2
    spark.sql("SET VAR least = 5")
    assert spark.table("high").count() == 5


def test_a_cached_query_follows_its_function(spark):
    spark.sql("CREATE TEMP FUNCTION band(x LONG) RETURN x div 5")
    bands = spark.sql("SELECT DISTINCT band(id) FROM range(10)").cache()
    assert bands.count() == 2
    spark.sql("CREATE OR REPLACE TEMP FUNCTION band(x LONG) RETURN x div 2")
    assert bands.count() == 5


def test_a_failed_change_keeps_what_was_there(spark):
    spark.sql("DECLARE a, b INT DEFAULT 1")
    spark.sql("CREATE TEMP FUNCTION f() RETURN 7")
    with pytest.raises(PySparkException, match="CAST_INVALID_INPUT"):
        spark.sql("SET VAR a = 2, b = 'many'")
    with pytest.raises(PySparkException, match="UNRESOLVED_COLUMN"):
        spark.sql("CREATE OR REPLACE TEMP FUNCTION f() RETURN absent")
    assert tuple(spark.sql("SELECT a, b, f()").first()) == (1, 1, 7)


def test_a_variable_takes_at_most_one_row(spark):
    spark.sql("DECLARE a LONG")
    with pytest.raises(PySparkException, match="ROW_SUBQUERY_TOO_MANY_ROWS"):
        spark.sql("SET VAR (a) = (SELECT id FROM range(2))")


def test_nested_calls_do_not_multiply_their_argument(spark):
    spark.sql("CREATE TEMP FUNCTION twice(x DOUBLE) RETURN x + x")
    nested = "twice(" * 60 + "id" + ")" * 60
    assert spark.sql(f"SELECT {nested} FROM range(1, 2)").first()[0] == 2.0**60


def test_a_body_does_not_see_its_callers_tables(spark):
    spark.range(3).createOrReplaceTempView("t")
    spark.sql("CREATE TEMP FUNCTION rows_of_t() RETURN SELECT count(*) FROM t")
    assert spark.sql("WITH t AS (SELECT 1) SELECT rows_of_t() FROM t").first()[0] == 3


def test_a_function_named_like_grouping_is_no_aggregate(spark):
    spark.sql("CREATE TEMP FUNCTION grouping_band(x LONG) RETURN x div 2")
    rows = spark.sql("SELECT id, grouping_band(id) FROM range(3)").collect()
    assert rows == [(0, 0), (1, 0), (2, 1)]
    assert spark.sql("SELECT grouping_band(4) FROM range(3)").count() == 3
