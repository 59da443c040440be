"""What a shop's job does with a result: shows, collects, observes and stores it."""

from pyspark.sql import Observation
from pyspark.sql import functions as F
from pyspark.sql import types as T

from samples import orders, users


def renamed_with_awkward_names(spark, tmp):
    o = orders(spark)
    return (
        o.withColumnsRenamed({"qty": "n.items", "user": "User Name"})
        .groupBy("User Name")
        .agg(F.sum("`n.items`"))
        .toDF("a", "b")
    )


def cast_to_a_target_schema(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .agg(F.count("*").alias("n"))
        .to(
            T.StructType(
                [T.StructField("N", T.DoubleType()), T.StructField("country", T.StringType())]
            )
        )
    )


def result_schema_and_nullability(spark, tmp):
    o = orders(spark)
    o.groupBy("country", F.lit("all")).agg(
        F.count("*"),
        F.collect_set("qty"),
        F.coalesce(F.sum("qty"), F.lit(0)),
        F.struct(F.max("ts")),
    ).printSchema()


def shown_wide_and_vertical(spark, tmp):
    o = orders(spark)
    o.orderBy("id").show(3, truncate=8)
    o.orderBy("id").show(1, vertical=True)


def to_pandas_types(spark, tmp):
    o = orders(spark)
    p = (
        o.groupBy("country")
        .agg(F.sum("qty"), F.avg("qty"), F.sum("amount"))
        .orderBy("country")
        .toPandas()
    )
    return [p.dtypes.astype(str).tolist()[1:], p["sum(qty)"].tolist()]


def actions_on_a_result(spark, tmp):
    o = orders(spark)
    r = o.groupBy("user").count().orderBy(F.desc("count"), "user")
    return [
        r.first().asDict(),
        r.tail(1),
        r.isEmpty(),
        r.offset(1).take(2),
        [x.user for x in r.toLocalIterator()],
        r.dtypes,
    ]


def observed_metrics(spark, tmp):
    o = orders(spark)
    seen = Observation("seen")
    n = (
        o.observe(seen, F.count(F.lit(1)).alias("rows"), F.sum("qty").alias("qty"))
        .groupBy("country")
        .count()
        .collect()
    )
    return [len(n), seen.get]


def checkpointed(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").count().localCheckpoint().where("count > 1")


def statistics(spark, tmp):
    o = orders(spark)
    return [
        o.stat.corr("qty", "id"),
        o.stat.cov("qty", "id"),
        o.approxQuantile(["qty", "id"], [0.25, 0.5], 0.0),
    ]


def summary_of_mixed_columns(spark, tmp):
    o = orders(spark)
    return o.select("user", "amount", "qty").summary(
        "count", "count_distinct", "min", "75%", "mean"
    )


def files_by_name(spark, tmp):
    o = orders(spark)
    o.drop("tags").coalesce(1).write.partitionBy("country").csv(f"{tmp}/o", header=True)
    return (
        spark.read.csv(f"{tmp}/o", header=True)
        .groupBy(F.regexp_extract(F.input_file_name(), "country=([^/]*)", 1).alias("c"))
        .count()
    )


def saved_as_a_table(spark, tmp):
    o = orders(spark)
    o.groupBy("country").count().write.mode("overwrite").option("path", f"{tmp}/t").saveAsTable(
        "totals"
    )
    rows = sorted(spark.table("totals").collect(), key=str)
    spark.sql("DROP TABLE totals")
    return rows


def ambiguous_after_a_join(spark, tmp):
    o = orders(spark)
    u = users(spark)
    return o.join(u, o.user == u.user).groupBy("user").count()


def misspelled_aggregate_input(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(F.sum("amont"))
