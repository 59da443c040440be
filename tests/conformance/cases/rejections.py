"""Queries that have a plain meaning, and that Spark rejects."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from samples import orders, query, readings, users


def alias_in_a_window(spark, tmp):
    return query(spark, "SELECT qty + 1 AS q, sum(q) OVER () FROM orders")


def alias_of_an_aggregate_in_a_window(spark, tmp):
    return query(
        spark,
        """SELECT country, sum(qty) AS q, rank() OVER (ORDER BY q)
           FROM orders GROUP BY 1""",
    )


def alias_in_an_aggregate(spark, tmp):
    return query(spark, "SELECT qty + 1 AS q, sum(q) FROM orders GROUP BY 1")


def selected_window_as_a_sort_key_ordered(spark, tmp):
    return query(
        spark,
        """SELECT id, rank() OVER (ORDER BY qty, id) FROM orders ORDER BY rank() OVER (ORDER BY
           qty, id)""",
    )


def random_filter_of_an_aggregate(spark, tmp):
    return query(spark, "SELECT count(*) FILTER (WHERE rand() < 2) FROM orders")


def random_value_in_a_list(spark, tmp):
    o = orders(spark)
    return o.agg(F.size(F.collect_list(F.expr("uuid()"))))


def median_over_a_whole_ordered_frame(spark, tmp):
    return query(
        spark,
        """SELECT median(qty) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED
           FOLLOWING) FROM orders""",
    )


def median_over_an_unordered_frame(spark, tmp):
    return query(spark, "SELECT median(qty) OVER (ROWS 1 PRECEDING) FROM orders")


def continuous_percentile_over_an_ordered_frame(spark, tmp):
    return query(
        spark,
        """SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY qty) OVER (ORDER BY id)
           FROM orders""",
    )


def joined_text_over_an_ordered_frame(spark, tmp):
    return query(
        spark,
        """SELECT listagg(user) WITHIN GROUP (ORDER BY id) OVER (ORDER BY id)
           FROM orders""",
    )


def hours_as_a_range_over_dates(spark, tmp):
    return query(
        spark,
        """SELECT n, count(*) OVER (ORDER BY day RANGE INTERVAL 36 HOURS PRECEDING)
           FROM readings""",
    )


def whole_number_as_a_key(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.lit(5)).count()


def two_as_a_key(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.lit(2)).count()


def pivot_beside_its_key(spark, tmp):
    o = orders(spark)
    return o.groupBy("id").pivot("status").agg(F.sum("qty") + F.col("id"))


def window_partitioned_by_a_map(spark, tmp):
    r = readings(spark)
    return r.select("n", F.count("*").over(Window.partitionBy("counts")))


def window_of_months(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window("ts", "1 month")).count()


def random_value_in_a_sum(spark, tmp):
    o = orders(spark)
    return o.agg(F.sum(F.rand(1)))


def session_with_a_number_as_its_gap(spark, tmp):
    o = orders(spark)
    return o.groupBy("user", F.session_window("ts", F.lit(5))).count()


def window_in_a_join_condition(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, F.row_number().over(Window.orderBy("id")) == u.age)


def view_with_a_repeated_name(spark, tmp):
    return query(spark, "CREATE TEMP VIEW v AS SELECT id, id FROM orders")
