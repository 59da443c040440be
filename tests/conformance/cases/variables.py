"""Session variables: DECLARE, SET VAR, and their errors."""

from pyspark.sql import functions as F

from samples import orders, query


def variable_names(spark, tmp):
    query(spark, "DECLARE least_qty INT DEFAULT 2")
    return query(
        spark,
        """SELECT least_qty, least_qty + 1, session.least_qty, system.session.LEAST_QTY,
           CAST(least_qty AS long)""",
    )


def variable_names_of_other_types(spark, tmp):
    query(spark, "DECLARE s = 'it'")
    query(spark, "DECLARE d DATE DEFAULT '2024-01-05'")
    query(spark, "DECLARE z DOUBLE")
    query(spark, "DECLARE l = 5L")
    query(spark, "DECLARE m = 1.50")
    return query(spark, "SELECT upper(s), year(d), z + 1, l + 1, m + 1")


def variable_nullability(spark, tmp):
    query(spark, "DECLARE VARIABLE v = 2")
    return [f.nullable for f in spark.sql("SELECT v, v + 1").schema]


def variable_from_a_query(spark, tmp):
    query(spark, "DECLARE mean DOUBLE")
    query(spark, "SET VAR mean = (SELECT avg(qty) FROM orders)")
    return query(spark, "SELECT qty > mean AS big, count(*) FROM orders GROUP BY big")


def variables_from_one_row(spark, tmp):
    query(spark, "DECLARE a INT")
    query(spark, "DECLARE b STRING")
    query(spark, "SET VARIABLE (a, b) = (SELECT max(qty), min(id) FROM orders)")
    return query(spark, "SELECT a, b")


def variables_from_no_row(spark, tmp):
    query(spark, "DECLARE a INT DEFAULT 1")
    query(spark, "SET VAR (a) = (SELECT qty FROM orders WHERE id < 0)")
    return query(spark, "SELECT a")


def variables_from_too_many_columns(spark, tmp):
    query(spark, "DECLARE a INT DEFAULT 1")
    return query(spark, "SET VAR (a) = (SELECT 1, 2)")


def variables_are_swapped(spark, tmp):
    query(spark, "DECLARE a = 1")
    query(spark, "DECLARE b = 2")
    query(spark, "SET VAR a = b, b = a")
    return query(spark, "SELECT a, b")


def variables_declared_together(spark, tmp):
    query(spark, "DECLARE a, b INT DEFAULT 4")
    return query(spark, "SELECT a, b")


def variable_set_to_its_default(spark, tmp):
    query(spark, "DECLARE a = 1 + 1")
    query(spark, "DECLARE b INT")
    query(spark, "SET VAR a = 7, b = 7")
    query(spark, "SET VAR a = DEFAULT, b = DEFAULT")
    return query(spark, "SELECT a, b")


def variable_set_twice(spark, tmp):
    query(spark, "DECLARE a = 1")
    return query(spark, "SET VAR a = 2, a = 3")


def variable_declared_twice(spark, tmp):
    query(spark, "DECLARE a = 1")
    return query(spark, "DECLARE A = 2")


def variable_replaced(spark, tmp):
    query(spark, "DECLARE a = 1")
    query(spark, "DECLARE OR REPLACE a = 'x'")
    return query(spark, "SELECT a")


def variable_that_is_not_there(spark, tmp):
    return query(spark, "SET VAR a = 1")


def variable_dropped(spark, tmp):
    query(spark, "DECLARE a = 1")
    query(spark, "DROP TEMPORARY VARIABLE a")
    query(spark, "DROP TEMPORARY VARIABLE IF EXISTS a")
    return query(spark, "SELECT a")


def variable_dropped_twice(spark, tmp):
    return query(spark, "DROP TEMPORARY VARIABLE a")


def variable_without_type_or_value(spark, tmp):
    return query(spark, "DECLARE a")


def variable_in_a_database(spark, tmp):
    return query(spark, "DECLARE default.a = 1")


def variable_takes_text_as_a_number(spark, tmp):
    query(spark, "DECLARE a = 1")
    query(spark, "SET VAR a = '12'")
    return query(spark, "SELECT a")


def variable_rounds_a_fraction(spark, tmp):
    query(spark, "DECLARE a = 1")
    query(spark, "SET VAR a = 2.7")
    return query(spark, "SELECT a")


def variable_overflows(spark, tmp):
    query(spark, "DECLARE a = 1")
    query(spark, "SET VAR a = 3000000000")
    return query(spark, "SELECT a")


def variable_takes_no_array(spark, tmp):
    query(spark, "DECLARE a = 1")
    return query(spark, "SET VAR a = array(1)")


def variable_default_of_another_type(spark, tmp):
    return query(spark, "DECLARE a INT DEFAULT 'x'")


def variable_default_from_a_query(spark, tmp):
    query(spark, "DECLARE a INT DEFAULT (SELECT 1)")
    return query(spark, "SELECT a")


def column_comes_before_a_variable(spark, tmp):
    query(spark, "DECLARE qty = 100")
    return query(spark, "SELECT sum(qty), sum(session.qty) AS s FROM orders")


def variable_in_a_view(spark, tmp):
    query(spark, "DECLARE n = 2")
    query(spark, "CREATE TEMP VIEW big AS SELECT id FROM orders WHERE qty > n")
    query(spark, "SET VAR n = 4")
    return query(spark, "SELECT * FROM big")


def variable_in_a_frame(spark, tmp):
    o = orders(spark)
    query(spark, "DECLARE n = 4")
    return o.where(F.col("qty") > F.col("n")).select("id", F.expr("n"))


def variable_with_fields(spark, tmp):
    query(spark, "DECLARE s = named_struct('a', 1, 'b', array(2, 3))")
    return query(spark, "SELECT s.a, s.b[1] AS e, session.s.a AS f")


def variable_set_as_a_setting(spark, tmp):
    query(spark, "DECLARE a = 1")
    return query(spark, "SET a = 2")


def results_of_definitions(spark, tmp):
    return [
        spark.sql(s).collect()
        for s in (
            "DECLARE a = 1",
            "SET VAR a = 2",
            "CREATE TEMPORARY FUNCTION f() RETURN 1",
            "DROP TEMPORARY FUNCTION f",
        )
    ]
