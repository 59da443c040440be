"""Joins, sorts, samples, views and shown results around a group-by."""

from decimal import Decimal

import pandas as pd
from pyspark.sql import Observation, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from samples import orders, readings, users


def self_join_by_frame_columns(spark, tmp):
    o = orders(spark)
    t = o.groupBy("user").agg(F.max("ts").alias("ts"))
    return o.join(t, ["user", "ts"]).select("id", "user")


def self_join_with_its_aggregate(spark, tmp):
    o = orders(spark)
    t = o.groupBy("user").agg(F.avg("qty").alias("m"))
    return (
        o.alias("a")
        .join(t.alias("b"), F.expr("a.user <=> b.user AND qty >= m"))
        .select("a.*", "b.m")
        .drop("tags")
    )


def outer_join_on_a_name_keeps_both_keys(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.alias("a").join(u.alias("b"), "user", "full").select("user", "a.user", "b.user", "id")


def right_join_on_names(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, ["user"], "right").groupBy("user", "age").agg(F.count("id"))


def join_on_nan_and_zero(spark, tmp):
    r = readings(spark)
    return r.select("x", "n").join(r.select("x", F.col("n").alias("m")), "x")


def join_on_structs(spark, tmp):
    r = readings(spark)
    return r.select("spot", "n").join(r.select("spot", F.col("n").alias("m")), "spot", "left")


def join_of_text_with_numbers(spark, tmp):
    o = orders(spark)
    return o.join(spark.createDataFrame([("1",), ("02",)], "id string"), "id").select("id", "user")


def join_on_either_condition(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, (o.user == u.user) | (o.qty * 10 > u.age), "full").agg(
        F.count("*"), F.count("id"), F.count("age")
    )


def join_on_membership(spark, tmp):
    o = orders(spark)
    return (
        o.join(
            spark.createDataFrame([("web",), ("x",)], "t string"),
            F.array_contains("tags", F.col("t")),
            "right",
        )
        .groupBy("t")
        .agg(F.sum("qty"))
    )


def join_of_an_unknown_kind(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, "user", "sideways")


def join_on_a_missing_name(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, "age")


def join_with_hints(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return (
        o.hint("merge")
        .join(u.hint("shuffle_hash"), "user")
        .hint("rebalance", "user")
        .hint("repartition", 3)
        .hint("skew", "user")
        .groupBy("user")
        .count()
    )


def exists_in_frames(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return u.alias("a").where(
        ~o.alias("b").where(F.col("b.user") == F.col("a.user").outer()).exists()
    )


def samples_of_all_and_nothing(spark, tmp):
    o = orders(spark)
    return [
        o.sample(1.0).count(),
        o.sample(0.0, 3).count(),
        o.sampleBy("country", {"NO": 1.0, None: 1.0}, 1).count(),
        sum(p.count() for p in o.randomSplit([1.0, 2.0], 5)),
    ]


def struct_fields_edited(spark, tmp):
    r = readings(spark)
    return (
        r.select(F.col("spot").withField("t", F.col("n") * 2).dropFields("s").alias("p"))
        .groupBy("p.i")
        .agg(F.max("p"))
    )


def columns_by_pattern(spark, tmp):
    o = orders(spark)
    return o.select(o.colRegex("`(q|am).*`")).groupBy().sum()


def several_columns_at_once(spark, tmp):
    o = orders(spark)
    return o.withColumns({"QTY": F.col("qty") + 1, "d": F.col("qty") * 2}).drop(
        "tags", "ts", F.col("nope")
    )


def nested_field_of_an_array(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .agg(F.sort_array(F.collect_list(F.struct("id", "user"))).alias("l"))
        .select("l.id", F.col("l")[0]["user"], F.col("l").getField("user"))
    )


def catalog_of_views(spark, tmp):
    o = orders(spark)
    o.createOrReplaceGlobalTempView("g")
    seen = [
        spark.table("global_temp.g").count(),
        [(t.name, t.isTemporary, t.tableType) for t in spark.catalog.listTables()],
        [(c.name, c.dataType) for c in spark.catalog.listColumns("orders")],
    ]
    return [seen, spark.catalog.dropGlobalTempView("g"), spark.catalog.functionExists("sum")]


def view_made_twice(spark, tmp):
    o = orders(spark)
    o.createTempView("orders")
    return 1


def cached_views(spark, tmp):
    o = orders(spark)
    o.count()
    spark.catalog.cacheTable("orders")
    seen = [spark.catalog.isCached("orders"), str(spark.table("orders").storageLevel)]
    spark.catalog.clearCache()
    return [seen, spark.catalog.isCached("orders")]


def negative_limit(spark, tmp):
    o = orders(spark)
    return o.limit(-1)


def from_pandas(spark, tmp):
    return (
        spark.createDataFrame(
            pd.DataFrame(
                {
                    "k": pd.Categorical(["a", "b", "a"]),
                    "v": [1.0, None, 3.0],
                    "t": pd.date_range("2024-01-01", periods=3),
                }
            )
        )
        .groupBy("k")
        .agg(F.count("v"), F.max("t"))
    )


def rows_as_json(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .agg(F.sum("amount"), F.min("ts"))
        .orderBy("country")
        .select(F.to_json(F.struct("*")))
    )


def shown_floats(spark, tmp):
    r = readings(spark)
    r.groupBy("site").agg(
        F.sum("x"), F.sum("f"), F.max("f"), F.min("f") / 1e5, F.max("raw"), F.max("spot")
    ).orderBy("site").show()


def shown_intervals_and_decimals(spark, tmp):
    o = orders(spark)
    o.groupBy("country").agg(
        F.max("ts") - F.min("ts"),
        F.avg("amount") * Decimal("1e-12"),
        F.max(F.to_date("ts")) - F.min(F.to_date("ts")),
    ).orderBy("country").show(truncate=False)


def shown_nothing(spark, tmp):
    o = orders(spark)
    o.where("id < 0").groupBy("country").count().show(vertical=True)


def shown_without_columns(spark, tmp):
    o = orders(spark)
    o.select().show(2)


def schema_after_outer_join_and_rollup(spark, tmp):
    spark.range(3).join(
        spark.range(2).selectExpr("id", "array(id) a", "1 one"), "id", "left"
    ).rollup("id").agg(
        F.max("a"),
        F.count("one"),
        F.grouping_id(),
        F.collect_list(F.struct("one")),
        F.percentile_approx("id", [0.5]),
        F.count_if(F.col("id") > 0),
        F.approx_count_distinct("id"),
    ).printSchema()


def schema_of_window_columns(spark, tmp):
    w = Window.orderBy("id")
    spark.range(3).select(
        F.rank().over(w).alias("a"),
        F.lag("id", 1, 0).over(w).alias("b"),
        F.cume_dist().over(w).alias("c"),
        F.count("*").over(w).alias("d"),
        F.window(F.timestamp_seconds("id"), "1 hour"),
        F.col("id") / 2,
        F.col("id").cast("string").alias("s"),
        F.ntile(2).over(w).alias("t"),
    ).printSchema()


def numbered_rows(spark, tmp):
    o = orders(spark)
    return o.orderBy("id").select("id").zipWithIndex()


def three_joins_on_names(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return (
        o.join(u, "user", "left")
        .join(o.groupBy("user").count(), "user", "outer")
        .join(u.select("user", F.col("age").alias("a2")), ["user"], "anti")
        .select("user", "id", "count")
    )


def drop_a_duplicate_name(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, o.user == u.user).drop("user").columns


def sorted_by_nested_values_ordered(spark, tmp):
    r = readings(spark)
    return r.orderBy(F.col("spot").desc(), F.array("x").asc(), "n").select("n")


def sorted_by_a_map(spark, tmp):
    r = readings(spark)
    return r.orderBy("counts")


def filtered_by_an_aggregate_not_selected(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(F.max("id")).where(F.sum("qty") > 5)


def filtered_by_a_default_name(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .sum("qty")
        .where("`sum(qty)` > 5")
        .withColumnRenamed("SUM(QTY)", "q")
        .select(F.col("q") + 1)
    )


def count_column_in_a_filter(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").count().where("count > 1").agg(F.sum("count"), F.count("count"))


def filter_that_is_not_boolean(spark, tmp):
    o = orders(spark)
    return o.where(F.col("qty"))


def seeded_sample_of_a_range(spark, tmp):
    return spark.range(0, 1000, 1, 2).sample(0.1, 7).groupBy(F.col("id") % 3).count()


def seeded_salt(spark, tmp):
    return spark.range(0, 100, 1, 1).groupBy((F.rand(3) * 4).cast("int").alias("s")).count()


def strata_of_a_range(spark, tmp):
    return (
        spark.range(0, 300, 1, 1)
        .withColumn("k", F.col("id") % 3)
        .sampleBy("k", {0: 0.1, 1: 0.5}, 11)
        .groupBy("k")
        .count()
    )


def empty_frame_with_a_schema(spark, tmp):
    e = spark.createDataFrame([], "k string, v decimal(5,1)")
    return [
        e.groupBy("k").sum().dtypes,
        e.agg(F.sum("v")).collect(),
        e.groupBy().count().collect(),
        e.toPandas().shape,
        e.head(),
        e.describe().collect(),
    ]


def result_as_arrow(spark, tmp):
    o = orders(spark)
    t = (
        o.groupBy("country")
        .agg(F.sum("amount"), F.max("ts"), F.collect_set("qty"), F.count("*"))
        .toArrow()
    )
    return [str(f.type) for f in t.schema]


def metadata_on_a_key(spark, tmp):
    o = orders(spark)
    return (
        o.withMetadata("country", {"a": 1})
        .groupBy("country")
        .agg(F.max("id").alias("m", metadata={"b": 2}))
        .schema.json()
    )


def column_by_position(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(o[2])
        .agg(F.sum(o[5]))
        .orderBy(2)
        .toDF("a", "b")
        .to(T.StructType().add("b", "int"))
    )


def observed_totals(spark, tmp):
    o = orders(spark)
    seen = Observation("seen")
    o.observe(
        seen,
        F.count(F.lit(1)).alias("n"),
        F.sum("amount").alias("a"),
        F.max("ts").alias("t"),
        F.sort_array(F.collect_set("country")).alias("c"),
    ).groupBy("user").count().collect()
    return seen.get
