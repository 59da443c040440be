"""Whole small analyses, as an analyst writes them."""

import datetime as dt

import pandas as pd
from pyspark.sql import Window
from pyspark.sql import functions as F

from samples import orders, readings, users


def cohort_retention(spark, tmp):
    o = orders(spark)
    firsts = o.groupBy("user").agg(F.trunc(F.min("ts"), "month").alias("cohort"))
    return (
        o.join(firsts, "user")
        .withColumn("age", F.months_between(F.trunc("ts", "month"), "cohort").cast("int"))
        .groupBy("cohort")
        .pivot("age")
        .agg(F.count_distinct("user"))
        .na.fill(0)
    )


def recency_frequency_value(spark, tmp):
    o = orders(spark)
    t = o.groupBy("user").agg(
        F.datediff(F.lit("2025-02-01"), F.max("ts")).alias("r"),
        F.count("*").alias("f"),
        F.sum("amount").alias("m"),
    )
    return t.select(
        "user",
        F.concat_ws("", *[F.ntile(3).over(Window.orderBy(c, "user")) for c in "rfm"]).alias(
            "score"
        ),
    )


def pareto_classes(spark, tmp):
    o = orders(spark)
    t = o.groupBy("user").agg(F.sum("amount").alias("m"))
    share = F.sum("m").over(Window.orderBy(F.desc("m"))) / F.sum("m").over(Window.partitionBy())
    return t.select(
        "user",
        share.alias("share"),
        F.when(share <= 0.8, "A").when(share <= 0.95, "B").otherwise("C").alias("class"),
    )


def basket_pairs(spark, tmp):
    o = orders(spark)
    t = o.select("id", F.explode("tags").alias("tag"))
    return (
        t.alias("a")
        .join(t.alias("b"), "id")
        .where("a.tag < b.tag")
        .groupBy("a.tag", "b.tag")
        .count()
    )


def calendar_filled_with_zeros(spark, tmp):
    o = orders(spark)
    days = o.agg(
        F.sequence(
            F.trunc(F.min("ts"), "MM"), F.trunc(F.max("ts"), "MM"), F.expr("interval 1 month")
        ).alias("m")
    ).select(F.explode("m").alias("m"))
    return (
        days.join(
            o.groupBy(F.trunc("ts", "MM").alias("m")).agg(F.sum("amount").alias("v")), "m", "left"
        )
        .fillna(0)
        .withColumn("ytd", F.sum("v").over(Window.partitionBy(F.year("m")).orderBy("m")))
    )


def changes_of_state(spark, tmp):
    o = orders(spark)
    w = Window.partitionBy("country").orderBy("id")
    return (
        o.withColumn("new", (~F.col("status").eqNullSafe(F.lag("status").over(w))).cast("int"))
        .withColumn("run", F.sum("new").over(w))
        .groupBy("country", "run")
        .agg(F.max("status"), F.min("ts"), F.max("ts"))
    )


def validity_ranges(spark, tmp):
    o = orders(spark)
    return o.select(
        "user",
        F.col("ts").alias("since"),
        F.coalesce(
            F.lead("ts").over(Window.partitionBy("user").orderBy("ts"))
            - F.expr("INTERVAL 1 SECOND"),
            F.lit("9999-12-30").cast("timestamp"),
        ).alias("until"),
    )


def nulls_in_each_column(spark, tmp):
    r = readings(spark)
    return r.select(
        [
            F.sum(
                (
                    F.col(c).isNull() | (F.isnan(c) if t in ("double", "float") else F.lit(False))
                ).cast("int")
            ).alias(c)
            for c, t in r.dtypes
        ]
    )


def profile_of_each_column(spark, tmp):
    o = orders(spark)
    return (
        o.select(
            F.explode(
                F.array(
                    *[
                        F.struct(F.lit(c).alias("c"), F.col(c).cast("string").alias("v"))
                        for c in o.columns
                    ]
                )
            ).alias("x")
        )
        .groupBy("x.c")
        .agg(F.count_distinct("x.v"), F.max(F.length("x.v")), F.min("x.v"))
    )


def missing_values_take_the_groups_mean(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("amount", F.coalesce("amount", F.avg("amount").over(Window.partitionBy())))
        .groupBy("country")
        .agg(F.sum("amount"))
    )


def histogram_by_floor(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy((F.floor(F.col("amount") / 25) * 25).alias("bin"))
        .agg(F.count("*").alias("n"))
        .withColumn("bar", F.repeat(F.lit("#"), F.col("n").cast("int")))
    )


def top_list_for_each_key(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.slice(F.sort_array(F.collect_list(F.struct("amount", "id")), False), 1, 2).id.alias(
            "ids"
        ),
        F.array_sort(F.collect_list(F.struct("ts", "status")))[0]["status"].alias("opening"),
    )


def funnel_by_first_times(spark, tmp):
    o = orders(spark)
    t = o.groupBy("user").pivot("status", ["paid", "refunded"]).agg(F.min("ts"))
    return t.agg(
        F.count("paid"),
        F.count(F.when(F.col("refunded") > F.col("paid"), 1)),
        F.avg(F.col("refunded").cast("long") - F.col("paid").cast("long")),
    )


def frames_compared(spark, tmp):
    o = orders(spark)
    a = o.groupBy("country").agg(F.sum("qty").alias("q"))
    b = o.where("id > 1").groupBy("country").agg(F.sum("qty").alias("q"))
    return (
        a.join(b, a.country.eqNullSafe(b.country), "outer")
        .where(a.q != b.q)
        .select(a.country, (a.q - b.q).alias("gap"))
    )


def salted_join_then_sum(spark, tmp):
    o = orders(spark)
    u = users(spark)
    big = o.withColumn("salt", F.pmod(F.xxhash64("id"), F.lit(3)))
    small = u.crossJoin(spark.range(3).withColumnRenamed("id", "salt"))
    return big.join(small, ["user", "salt"]).groupBy("age").agg(F.sum("amount"))


def weighted_median_by_running_weights(spark, tmp):
    o = orders(spark)
    w = Window.orderBy("amount")
    return (
        o.dropna(subset=["amount"])
        .withColumn("c", F.sum("qty").over(w) / F.sum("qty").over(Window.partitionBy()))
        .where("c >= 0.5")
        .agg(F.min("amount"))
    )


def gini_of_amounts(spark, tmp):
    o = orders(spark)
    n = F.count("*")
    return (
        o.where("amount IS NOT NULL")
        .withColumn("i", F.row_number().over(Window.orderBy("amount")))
        .agg(
            (2 * F.sum(F.col("i") * F.col("amount")) / (n * F.sum("amount")) - (n + 1) / n).alias(
                "gini"
            )
        )
    )


def nested_report_as_json(spark, tmp):
    o = orders(spark)
    return (
        o.where("user IS NOT NULL")
        .groupBy("country", "user")
        .agg(F.sum("amount").alias("spent"), F.max("ts").alias("seen"))
        .groupBy("country")
        .agg(F.sort_array(F.collect_list(F.struct("user", "spent", "seen"))).alias("users"))
        .select(F.to_json(F.struct("*")).alias("j"))
    )


def log_lines_parsed(spark, tmp):
    return (
        spark.createDataFrame(
            [
                ('1.2.3.4 - [10/Oct/2024:13:55:36 +0200] "GET /a?x=1 HTTP/1.1" 200 512',),
                ('5.6.7.8 - [10/Oct/2024:14:01:00 +0200] "POST /b HTTP/1.1" 500 -',),
                ("junk",),
            ],
            "l string",
        )
        .select(
            F.try_to_timestamp(
                F.regexp_extract("l", r"\[(.*?)\]", 1), F.lit("dd/MMM/yyyy:HH:mm:ss Z")
            ).alias("t"),
            F.regexp_extract("l", r'"\w+ ([^? ]+)', 1).alias("p"),
            F.regexp_extract("l", r"(\S+)$", 1).try_cast("long").alias("b"),
        )
        .groupBy(F.date_trunc("hour", "t"), "p")
        .agg(F.sum("b"))
    )


def term_weights(spark, tmp):
    o = orders(spark)
    t = o.select("id", F.explode("tags").alias("w"))
    return (
        t.groupBy("id", "w")
        .count()
        .join(t.groupBy("w").agg(F.log(F.lit(8) / F.count_distinct("id")).alias("idf")), "w")
        .groupBy("id")
        .agg(F.max_by("w", F.struct(F.col("count") * F.col("idf"), "w")))
    )


def vectors_averaged(spark, tmp):
    o = orders(spark)
    return (
        o.select("country", F.array("qty", "id").alias("v"))
        .groupBy("country")
        .agg(
            F.array(*[F.avg(F.col("v")[i]) for i in range(2)]).alias("mean"),
            F.reduce(
                F.collect_list("v"),
                F.array(F.lit(0), F.lit(0)),
                lambda a, b: F.zip_with(a, b, lambda x, y: x + y),
            ).alias("total"),
        )
    )


def lookup_by_a_map_literal(spark, tmp):
    o = orders(spark)
    rates = F.create_map(*[F.lit(x) for x in ("NO", 0.1, "SE", 0.09)])
    return o.groupBy(F.coalesce(rates[F.col("country")], F.lit(1)).alias("rate")).agg(
        F.round(F.sum(F.col("amount") * rates[F.col("country")]), 4)
    )


def price_at_the_time(spark, tmp):
    o = orders(spark)
    p = spark.createDataFrame(
        [(dt.date(2024, 1, 1), 1.0), (dt.date(2024, 3, 1), 2.0)], "since date, rate double"
    )
    return (
        o.join(p, p.since <= o.ts, "left")
        .groupBy("id")
        .agg(F.max_by("rate", "since").alias("rate"))
        .groupBy("rate")
        .count()
    )


def open_high_low_close(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window("ts", "91 days").end.cast("date").alias("d")).agg(
        F.min_by("amount", "ts"),
        F.max("amount"),
        F.min("amount"),
        F.max_by("amount", "ts"),
        F.sum(F.col("amount") * F.col("qty")) / F.sum("qty"),
    )


def concurrent_visits(spark, tmp):
    o = orders(spark)
    e = o.select("ts", F.lit(1).alias("d")).union(
        o.select(F.col("ts") + F.make_dt_interval(F.col("qty") * 10), F.lit(-1))
    )
    return e.select(F.sum("d").over(Window.orderBy("ts", "d")).alias("n")).agg(F.max("n"))


def business_days_between(spark, tmp):
    o = orders(spark)
    return (
        o.select(
            "id",
            F.size(
                F.filter(
                    F.sequence(F.to_date("ts"), F.date_add("ts", F.col("qty"))),
                    lambda d: ~F.dayofweek(d).isin(1, 7),
                )
            ).alias("n"),
        )
        .groupBy("n")
        .count()
    )


def duplicates_reported(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(
            F.sha2(F.concat_ws("||", "user", "country", "status"), 256).substr(1, 8).alias("h")
        )
        .agg(F.count("*").alias("n"), F.min("id").alias("keep"))
        .filter(F.col("n") > 1)
    )


def totals_row_appended_ordered(spark, tmp):
    o = orders(spark)
    t = o.groupBy("country").agg(F.sum("amount").alias("v"))
    return (
        t.withColumn("z", F.lit(0))
        .union(t.agg(F.lit("Total"), F.sum("v"), F.lit(1)))
        .orderBy("z", F.desc_nulls_last("v"))
        .drop("z")
    )


def iterated_until_stable(spark, tmp):
    o = orders(spark)
    t = o.select("id", (F.col("id") - F.col("id") % 3).alias("p"))
    t = (
        t.alias("a")
        .join(t.alias("b"), F.col("a.p") == F.col("b.id"), "left")
        .select("a.id", F.least("a.p", F.col("b.p") - 1).alias("p"))
        .localCheckpoint()
    )
    return t.groupBy("p").count()


def collected_values_drive_a_filter(spark, tmp):
    o = orders(spark)
    top = [x.user for x in o.groupBy("user").count().where("count > 1").collect()]
    cut = o.agg(F.avg("amount")).first()[0]
    return (
        o.where(F.col("user").isin(top) & (F.col("amount") < cut))
        .groupBy("user")
        .agg(F.sum("amount") / F.lit(cut))
    )


def from_pandas_with_missing_values(spark, tmp):
    return (
        spark.createDataFrame(
            pd.DataFrame(
                {
                    "k": pd.Categorical(["a", "b", "a", None]),
                    "v": [1.0, None, 3.0, 4.0],
                    "n": pd.array([1, None, 3, 4], dtype="Int64"),
                    "t": pd.to_datetime(["2024-01-01", None, "2024-01-03", "2024-01-04"]),
                }
            )
        )
        .groupBy("k")
        .agg(F.count("v"), F.sum("n"), F.max("t"))
    )
