"""A shop's reports as DataFrame steps."""

import datetime as dt
from decimal import Decimal

from pyspark.sql import Row, Window
from pyspark.sql import functions as F

from samples import orders, users


def sorted_by_a_dropped_column_after_distinct_ordered(spark, tmp):
    o = orders(spark)
    return o.select("id").distinct().orderBy(F.desc("ts"))


def filtered_by_a_dropped_column_after_deduplication(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("q", F.col("qty") * 2)
        .select("id", "q")
        .dropDuplicates(["id"])
        .where(o.qty > 2)
    )


def last_map_key_wins(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.mapKeyDedupPolicy", "LAST_WIN")
    return o.select(
        F.create_map(F.lit("a"), "id", F.lit("b"), "qty", F.lit("a"), "qty"),
        F.map_concat(F.create_map("id", "user"), F.create_map("qty", "status")),
        F.str_to_map(F.lit("a:1,b:2,a:3")),
    )


def dictionary_aggregates(spark, tmp):
    o = orders(spark)
    totals = o.groupBy("country").agg(
        {"amount": "mean", "*": "count", "ts": "max", "qty": "stddev"}
    )
    return totals.select(sorted(totals.columns))


def shortcut_aggregates(spark, tmp):
    o = orders(spark)
    return (
        o.select("country", "qty", "amount")
        .groupBy("country")
        .sum()
        .join(o.groupBy("country").avg("qty", "id"), "country")
    )


def latest_row_by_struct(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("user")
        .agg(F.max(F.struct("ts", "status", "amount")).alias("last"))
        .select("user", "last.*")
    )


def ordered_history(spark, tmp):
    o = orders(spark)
    return o.groupBy("user").agg(
        F.transform(F.array_sort(F.collect_list(F.struct("ts", "id"))), lambda x: x.id).alias("ids")
    )


def map_of_totals(spark, tmp):
    o = orders(spark)
    return (
        o.where("status IS NOT NULL")
        .groupBy("country", "status")
        .agg(F.sum("qty").alias("q"))
        .groupBy("country")
        .agg(F.map_from_entries(F.sort_array(F.collect_list(F.struct("status", "q")))))
    )


def tags_flattened(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.array_join(F.array_sort(F.array_distinct(F.flatten(F.collect_list("tags")))), "+")
    )


def tag_pairs(spark, tmp):
    o = orders(spark)
    t = o.select("id", F.explode("tags").alias("t"))
    return (
        t.alias("a")
        .join(t.alias("b"), (F.col("a.id") == F.col("b.id")) & (F.col("a.t") < F.col("b.t")))
        .groupBy("a.t", "b.t")
        .count()
    )


def null_counts_of_every_column(spark, tmp):
    o = orders(spark)
    return o.select([F.sum(F.col(c).isNull().cast("int")).alias(c) for c in o.columns])


def forward_fill(spark, tmp):
    o = orders(spark)
    return o.select(
        "id",
        F.last("status", ignorenulls=True).over(
            Window.orderBy("id").rowsBetween(Window.unboundedPreceding, 0)
        ),
    )


def rolling_week_in_seconds(spark, tmp):
    o = orders(spark)
    return o.select(
        "id",
        F.avg("qty").over(
            Window.partitionBy("country")
            .orderBy(F.col("ts").cast("long"))
            .rangeBetween(-30 * 86400, 0)
        ),
    )


def sessions_by_gap(spark, tmp):
    o = orders(spark)
    w = Window.partitionBy("user").orderBy("ts")
    gap = F.unix_timestamp("ts") - F.unix_timestamp(F.lag("ts").over(w))
    return (
        o.withColumn("s", F.sum(F.when(gap > 30 * 86400, 1).otherwise(0)).over(w))
        .groupBy("user", "s")
        .count()
    )


def recency_frequency_value(spark, tmp):
    o = orders(spark)
    r = o.groupBy("user").agg(
        F.datediff(F.lit("2025-02-01"), F.max("ts")).alias("r"),
        F.count("*").alias("f"),
        F.sum("amount").alias("m"),
    )
    return r.select(
        "user",
        F.concat(*[F.ntile(3).over(Window.orderBy(c, "user")) for c in "rfm"]).alias("score"),
    )


def z_scores(spark, tmp):
    o = orders(spark)
    w = Window.partitionBy("country")
    return o.select(
        "id",
        F.try_divide(F.col("amount") - F.mean("amount").over(w), F.stddev("amount").over(w)).alias(
            "z"
        ),
    )


def local_days(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    return o.groupBy(
        F.to_date("ts"),
        F.hour("ts"),
        F.date_format(F.from_utc_timestamp("ts", "Asia/Kolkata"), "EEE HH:mm XXX"),
    ).count()


def weekly_windows(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(F.window("ts", "1 week", startTime="4 days"))
        .agg(F.sum("qty"))
        .select(F.col("window.start").cast("date"), "sum(qty)")
    )


def salted_two_stage_sum(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("salt", F.pmod(F.xxhash64("id"), F.lit(3)))
        .groupBy("country", "salt")
        .agg(F.sum("amount").alias("s"))
        .groupBy("country")
        .agg(F.sum("s"))
    )


def row_fingerprints(spark, tmp):
    o = orders(spark)
    return o.select(
        F.sha2(
            F.concat_ws("|", *[F.coalesce(F.col(c).cast("string"), F.lit("")) for c in o.columns]),
            256,
        ),
        F.hash(*o.columns),
        F.md5(F.to_json(F.struct("*"))),
    )


def email_domains(spark, tmp):
    return (
        users(spark)
        .groupBy(
            F.lower(F.substring_index("email", "@", -1)),
            F.regexp_extract("email", r"^(\w+)\.?(\w*)@", 2),
            F.split("email", "[@.]")[0],
        )
        .count()
    )


def full_outer_reconciliation(spark, tmp):
    o = orders(spark)
    a, b = o.groupBy("user").count(), users(spark)
    return a.join(b, a.user.eqNullSafe(b.user), "full").select(
        F.coalesce(a.user, b.user), a["count"], b.age.isNull()
    )


def range_join_to_bands(spark, tmp):
    o = orders(spark)
    bands = spark.createDataFrame([(0, 10, "low"), (10, 100, "mid")], ["lo", "hi", "band"])
    return (
        o.join(F.broadcast(bands), [o.amount >= bands.lo, o.amount < bands.hi], "left")
        .groupBy("band")
        .count()
    )


def union_with_missing_columns(spark, tmp):
    o = orders(spark)
    return (
        o.select("user", "qty")
        .unionByName(users(spark), allowMissingColumns=True)
        .groupBy("user")
        .agg(F.sum("qty"), F.max("age"))
    )


def pivot_then_fill(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(F.year("ts").alias("y"))
        .pivot("status")
        .agg(F.sum("qty"), F.countDistinct("user"))
        .na.fill(0)
    )


def pivot_on_dates(spark, tmp):
    o = orders(spark)
    return o.withColumn("m", F.trunc("ts", "quarter")).groupBy("country").pivot("m").sum("amount")


def melt_measures(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .agg(F.sum("qty").alias("q"), F.avg("qty").alias("a"))
        .melt("country", None, "measure", "value")
    )


def replace_and_fill(spark, tmp):
    o = orders(spark)
    return (
        o.replace({"paid": "ok", "open": None}, subset=["status"])
        .fillna({"user": "?", "amount": 0})
        .dropna(thresh=7)
        .drop("ts")
    )


def lookup_in_a_literal_map(spark, tmp):
    o = orders(spark)
    rates = F.create_map(*[F.lit(x) for x in ["NO", 0.09, "SE", 0.087]])
    return o.groupBy("country").agg(F.round(F.sum(F.col("amount") * rates[F.col("country")]), 2))


def json_payloads(spark, tmp):
    o = orders(spark)
    p = o.select(F.to_json(F.struct("user", "ts", "amount", "tags")).alias("j"))
    return p.select(
        F.from_json("j", "user string, ts timestamp, amount double, tags array<string>").alias("e"),
        F.get_json_object("j", "$.tags[0]"),
    )


def buckets_by_width(spark, tmp):
    o = orders(spark)
    return o.groupBy(
        F.width_bucket("amount", F.lit(0), F.lit(100), F.lit(4)),
        (F.floor(F.col("qty") / 3) * 3).alias("from"),
    ).count()


def literal_python_values(spark, tmp):
    o = orders(spark)
    return o.where(
        F.col("ts").between(dt.date(2024, 1, 6), dt.datetime(2024, 4, 1))
        & F.col("country").isin({"NO", "DK"})
    ).select(
        F.col("ts") + dt.timedelta(days=1, hours=2),
        F.col("amount") * Decimal("1.10"),
        F.lit([1, 2]),
    )


def nested_rows_inferred(spark, tmp):
    return (
        spark.createDataFrame(
            [Row(k=Row(a=1, b="x"), m={"p": 1.5}), Row(k=Row(a=1, b="x"), m={"p": 2.0, "q": 1.0})]
        )
        .select("k", F.explode("m"))
        .groupBy("k.b", "key")
        .sum("value")
    )


def subquery_columns(spark, tmp):
    o = orders(spark)
    return (
        o.where(F.col("qty") > o.select(F.avg("qty")).scalar())
        .where(F.col("user").isin(users(spark).select("user")))
        .select("id")
    )


def ansi_off_report(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.ansi.enabled", False)
    return o.groupBy("country").agg(
        F.sum("amount") / F.sum(F.col("qty") - F.col("qty")),
        F.sum(F.col("user").cast("int")),
        F.max(F.col("tags")[5]),
        F.sum(F.col("id").cast("string") + 1),
    )


def legacy_date_patterns(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    return o.select(F.to_date(F.lit("5/1/2024"), "d/M/yyyy"))


def schema_of_a_csv_line(spark, tmp):
    o = orders(spark)
    return o.limit(1).select(
        F.schema_of_csv(F.lit("1,2.5,x,2024-01-01,true,,3000000000")),
        F.from_csv(F.lit("1;a"), "n int, s string", {"sep": ";"}),
    )
