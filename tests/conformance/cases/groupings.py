"""Keys of many kinds, and subtotals."""

from pyspark.sql import functions as F

from samples import NAN, orders, query, readings


def nested_floats_as_keys(spark, tmp):
    return (
        spark.createDataFrame(
            [([0.0, NAN],), ([-0.0, NAN],), ([None, 1.0],), ([],), (None,)], "a array<double>"
        )
        .groupBy("a", F.struct("a"))
        .count()
    )


def field_as_a_key(spark, tmp):
    r = readings(spark)
    return r.groupBy(
        "spot.i", F.col("spot")["s"], F.col("counts")["p"], F.col("counts").getItem("q")
    ).count()


def same_key_twice(spark, tmp):
    o = orders(spark)
    return o.groupBy("country", "country", F.col("COUNTRY")).agg(F.count("*"))


def ordinal_keys_in_frames(spark, tmp):
    o = orders(spark)
    return o.select("country", "status", "qty").groupBy(1, 2).sum("qty").orderBy(-3, 1, 2)


def key_as_an_aggregate_input(spark, tmp):
    o = orders(spark)
    return o.groupBy((F.col("qty") % 2).alias("odd")).agg(
        F.sum("qty") + F.col("qty") % 2, F.max(F.col("qty") % 2)
    )


def generator_over_an_aggregate(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(F.explode(F.collect_set("status")))


def rollup_of_no_rows(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").rollup("country").count()


def cube_filtered_by_level(spark, tmp):
    o = orders(spark)
    return o.cube("country", "status").agg(F.sum("qty").alias("q")).where(F.grouping_id() == 1)


def cube_sorted_by_level_ordered(spark, tmp):
    o = orders(spark)
    return (
        o.cube("country")
        .agg(F.count_distinct("user"), F.median("qty"))
        .orderBy(F.grouping("country"), "country")
    )


def grouping_outside_a_rollup(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(F.grouping("country"))


def grouping_id_in_another_order(spark, tmp):
    o = orders(spark)
    return o.rollup("country", "status").agg(F.grouping_id("status", "country"))


def rollup_of_composite_keys(spark, tmp):
    return query(
        spark,
        """SELECT country, status, year(ts), grouping_id(country, status, year(ts)), count(*)
           FROM orders GROUP BY ROLLUP((country, status), year(ts))""",
    )


def rollup_beside_a_cube(spark, tmp):
    return query(
        spark,
        """SELECT country, status, user, sum(qty) FROM orders GROUP BY ROLLUP(country),
           CUBE(status), GROUPING SETS ((user), ())""",
    )


def rollup_then_rank(spark, tmp):
    return query(
        spark,
        """SELECT country, status, rank() OVER (PARTITION BY grouping(country) +
           grouping(status) ORDER BY sum(qty) DESC) FROM orders GROUP BY ROLLUP(1, 2)""",
    )


def labels_as_keys(spark, tmp):
    o = orders(spark)
    return o.groupBy(
        F.when(F.col("amount") < 10, "small")
        .when(F.col("amount") < 100, "a rather longer label")
        .alias("size"),
        F.when(F.col("qty") % 2 == 0, "even").otherwise("odd"),
    ).count()


def keys_of_null_type(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.lit(None), F.array(), F.struct(F.lit(None).alias("z"))).count()


def keys_of_intervals(spark, tmp):
    o = orders(spark)
    return o.groupBy((F.to_date("ts") - F.trunc("ts", "month")).alias("d")).count()


def keys_of_bytes_and_booleans(spark, tmp):
    r = readings(spark)
    return r.groupBy("raw", "ok").agg(F.min("n")).orderBy("raw", F.desc("ok")).collect()


def keys_that_differ_in_normal_form(spark, tmp):
    return (
        spark.createDataFrame(
            [
                ("\u00e9",),
                ("e\u0301",),
                ("E",),
                ("e ",),
                ("e",),
                ("\U0001f600",),
                ("\uff5e",),
                ("e\0",),
            ],
            "s string",
        )
        .groupBy("s")
        .count()
        .orderBy("s")
        .collect()
    )


def cube_with_distinct_and_lists(spark, tmp):
    o = orders(spark)
    return o.cube("country", "status").agg(
        F.count_distinct("user"),
        F.sum_distinct("qty"),
        F.sort_array(F.collect_set("user")),
        F.max_by("id", "ts"),
    )


def cube_shortcut(spark, tmp):
    o = orders(spark)
    return o.select("country", "qty").cube("country").sum()


def rollup_of_a_literal(spark, tmp):
    o = orders(spark)
    return o.rollup(F.lit("x"), "country").count()


def grouping_sets_of_nothing(spark, tmp):
    o = orders(spark)
    return o.groupingSets([[]], "country").count()
