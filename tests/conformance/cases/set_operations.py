"""Unions, missing values and generators around a group-by."""

import functools

from pyspark.sql import functions as F

from samples import NAN, orders, readings, users


def union_of_unequal_width(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.union(u)


def union_of_dates_and_times(spark, tmp):
    o = orders(spark)
    r = readings(spark)
    return o.select("ts", "qty").union(r.select("day", "f")).agg(F.min("ts"), F.max("qty"))


def union_of_text_and_numbers(spark, tmp):
    o = orders(spark)
    return o.select("qty").union(spark.createDataFrame([("9",)], "qty string"))


def union_by_name_of_structs(spark, tmp):
    return spark.sql("SELECT named_struct('a', 1, 'b', 'x') s").unionByName(
        spark.sql("SELECT named_struct('c', 2.5, 'a', 2L) s"), True
    )


def union_by_name_misses_a_column(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.select("user").unionByName(u.select("age"))


def set_operations_on_floats(spark, tmp):
    r = readings(spark)
    return r.select("x").intersect(spark.createDataFrame([(NAN,), (0.0,), (None,)], "x double"))


def set_operations_on_maps(spark, tmp):
    r = readings(spark)
    return r.select("counts").subtract(r.select("counts"))


def fill_by_type(spark, tmp):
    r = readings(spark)
    return r.drop("spot", "counts").fillna(True).fillna("?").fillna(7.9)


def fill_dates_from_text(spark, tmp):
    r = readings(spark)
    return r.fillna({"day": "2000-01-01", "tiny": "5", "x": 1}).select("day", "tiny", "x")


def fill_a_missing_column(spark, tmp):
    r = readings(spark)
    return r.fillna(0, ["nope"]).count()


def drop_rows_with_nan(spark, tmp):
    r = readings(spark)
    return [
        r.dropna(subset=["x"]).count(),
        r.dropna("all", subset=["x", "f"]).count(),
        r.dropna(thresh=10).count(),
        r.dropna(subset=["spot.s"]).count(),
    ]


def replace_numbers_across_types(spark, tmp):
    r = readings(spark)
    return r.replace([100, NAN, 0.0], [1, 2.0, 3.0]).select("n", "x", "tiny")


def explode_twice(spark, tmp):
    o = orders(spark)
    return (
        o.select(
            "id", F.explode("tags").alias("a"), F.explode(F.sequence(F.lit(1), F.lit(2))).alias("b")
        )
        .groupBy("a")
        .sum("b")
    )


def explode_inside_an_expression(spark, tmp):
    o = orders(spark)
    return o.select(F.upper(F.explode("tags")))


def explode_of_text(spark, tmp):
    o = orders(spark)
    return o.select(F.explode("user"))


def inline_collected_structs(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .agg(F.collect_list(F.struct("id", "qty")).alias("l"))
        .select("country", F.inline_outer("l"))
    )


def positions_in_a_map(spark, tmp):
    r = readings(spark)
    return r.select("n", F.posexplode("counts").alias("p", "k", "v"))


def union_in_a_loop(spark, tmp):
    o = orders(spark)
    return functools.reduce(
        lambda a, b: a.unionByName(b),
        [
            o.groupBy(F.col(c).cast("string").alias("v")).count().withColumn("c", F.lit(c))
            for c in ["user", "qty", "ts"]
        ],
    )


def generators_as_tables(spark, tmp):
    return spark.tvf.explode(F.array(F.lit(1), F.lit(1))).groupBy("col").count()


def union_of_structs_with_other_names(spark, tmp):
    return spark.sql("SELECT named_struct('x', 1) s").union(
        spark.sql("SELECT named_struct('z', 2)")
    )
