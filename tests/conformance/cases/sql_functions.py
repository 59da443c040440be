"""Functions that SQL defines, of values and of tables."""

from pyspark.sql import functions as F

from samples import orders, query


def function_as_a_key(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION band(x INT) RETURNS INT RETURN x div 3")
    return query(
        spark,
        """SELECT band(qty), band(qty) + 1, count(*), band(sum(qty))
           FROM orders GROUP BY band(qty)""",
    )


def function_with_defaults_and_names(spark, tmp):
    query(
        spark,
        """CREATE TEMPORARY FUNCTION taxed(x DOUBLE COMMENT 'net', rate DOUBLE DEFAULT 0.25)
           COMMENT 'gross' DETERMINISTIC CONTAINS SQL RETURN taxed.x * (1 + rate)""",
    )
    return query(spark, "SELECT taxed(100), TAXED(100, 0.5), taxed(rate => 1, x => 2)")


def function_calls_a_function(spark, tmp):
    o = orders(spark)
    query(spark, "CREATE TEMP FUNCTION twice(x INT) RETURN x * 2")
    query(
        spark,
        """CREATE OR REPLACE TEMP FUNCTION four(x INT) RETURNS STRING LANGUAGE SQL RETURN
           twice(twice(x))""",
    )
    return o.select(F.expr("four(qty)"), F.call_function("twice", "id"))


def function_with_a_query(spark, tmp):
    query(
        spark,
        """CREATE TEMPORARY FUNCTION bought(who STRING) RETURNS BIGINT READS SQL DATA RETURN
           SELECT sum(qty) FROM orders WHERE user = who""",
    )
    return query(spark, "SELECT user, bought(user) FROM users")


def function_with_a_select(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION next(x INT) RETURNS INT RETURN SELECT x + 1")
    return query(spark, "SELECT sum(next(qty)) FROM orders")


def function_that_gives_a_table(spark, tmp):
    query(
        spark,
        """CREATE TEMPORARY FUNCTION totals(least INT) RETURNS TABLE (land STRING, n INT) RETURN
           SELECT country, count(*) FROM orders WHERE qty >= least GROUP BY 1""",
    )
    return query(spark, "SELECT totals.land, n FROM totals(2)")


def table_function_as_a_value(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION t() RETURNS TABLE RETURN SELECT 1 a")
    return query(spark, "SELECT t()")


def scalar_function_as_a_table(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f() RETURN 1")
    return query(spark, "SELECT * FROM f()")


def function_made_twice(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f() RETURN 1")
    return query(spark, "CREATE TEMPORARY FUNCTION f() RETURN 2")


def function_made_if_absent(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION IF NOT EXISTS f() RETURN 1")
    return query(spark, "SELECT f()")


def function_with_too_few_arguments(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT, b INT) RETURN a")
    return query(spark, "SELECT f(1)")


def function_with_too_many_arguments(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN a")
    return query(spark, "SELECT f(1, 2)")


def function_with_a_wrong_argument(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN a")
    return query(spark, "SELECT f(array(1))")


def function_casts_its_argument(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN a")
    return query(spark, "SELECT f('3'), f(2.7), f(NULL), f(true)")


def function_reads_no_column(spark, tmp):
    return query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN a + qty")


def function_with_an_aggregate(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN sum(a)")
    return query(spark, "SELECT f(1)")


def function_calls_itself(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN a")
    query(spark, "CREATE OR REPLACE TEMPORARY FUNCTION f(a INT) RETURN f(a)")
    return query(spark, "SELECT f(1)")


def function_with_a_repeated_parameter(spark, tmp):
    return query(spark, "CREATE TEMPORARY FUNCTION f(a INT, A INT) RETURN 1")


def function_default_before_a_required(spark, tmp):
    return query(spark, "CREATE TEMPORARY FUNCTION f(a INT DEFAULT 1, b INT) RETURN 1")


def function_dropped(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f() RETURN 1")
    seen = spark.catalog.functionExists("f")
    query(spark, "DROP TEMPORARY FUNCTION f")
    query(spark, "DROP TEMPORARY FUNCTION IF EXISTS f")
    return [seen, spark.catalog.functionExists("f")]


def function_dropped_twice(spark, tmp):
    return query(spark, "DROP TEMPORARY FUNCTION f")


def function_named_like_a_builtin(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION upper(a INT) RETURN a")
    return query(spark, "SELECT upper(1)")


def function_reads_its_argument_once(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION same(a DOUBLE) RETURN a = a")
    return query(spark, "SELECT same(rand()) AS s FROM range(3)")


def function_behind_a_condition(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION per(a INT, b INT) RETURN a / b")
    return query(spark, "SELECT if(qty = 0, NULL, per(id, qty)) AS v FROM orders")


def function_nullability(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN a + 1")
    return [f.nullable for f in spark.sql("SELECT f(1)").schema]


def function_keeps_its_settings(spark, tmp):
    query(spark, "CREATE TEMPORARY FUNCTION f(a INT) RETURN 1 / a")
    spark.conf.set("spark.sql.ansi.enabled", False)
    return query(spark, "SELECT f(0)")


def function_that_gives_a_table_for_each_row(spark, tmp):
    query(
        spark,
        """CREATE TEMPORARY FUNCTION of_size(n INT) RETURNS TABLE RETURN SELECT id
           FROM orders WHERE qty = n""",
    )
    return query(spark, "SELECT r.n, t.id FROM readings r, LATERAL of_size(r.n) t")
