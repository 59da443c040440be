"""Moments, percentiles, frequent values and sketches on awkward input."""

import datetime as dt

from pyspark.sql import Window
from pyspark.sql import functions as F

from samples import orders, query, readings


def moments_of_one_row(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.stddev("qty"),
        F.var_pop("qty"),
        F.skewness("qty"),
        F.kurtosis("qty"),
        F.covar_samp("id", "qty"),
        F.regr_slope("id", "qty"),
        F.regr_r2("id", "qty"),
    )


def correlation_with_a_constant(spark, tmp):
    o = orders(spark)
    return o.agg(F.corr("qty", F.lit(1)))


def correlation_with_a_constant_without_ansi(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.ansi.enabled", False)
    return o.groupBy("country").agg(F.corr("qty", F.lit(1)), F.corr("qty", "id"))


def moments_meet_nan_and_infinity(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(
        F.stddev("x"),
        F.variance("x"),
        F.avg("x"),
        F.skewness("x"),
        F.median("x"),
        F.percentile_approx("x", 0.9),
        F.covar_pop("x", "n"),
    )


def approximate_percentiles_keep_the_type(spark, tmp):
    o = orders(spark)
    return o.agg(
        F.percentile_approx("ts", 0.5),
        F.percentile_approx(F.to_date("ts"), [0.0, 1.0]),
        F.approx_percentile("amount", [0.25, 0.75], 100),
        F.percentile_approx(F.col("qty").cast("string"), 0.5),
    )


def percentile_out_of_range(spark, tmp):
    o = orders(spark)
    return o.agg(F.percentile("qty", 1.5))


def percentile_from_a_column(spark, tmp):
    o = orders(spark)
    return o.agg(F.percentile_approx("qty", F.col("id") / 10))


def median_of_intervals(spark, tmp):
    o = orders(spark)
    return o.select((F.col("ts") - F.lit(dt.datetime(2024, 1, 1))).alias("age")).agg(
        F.median("age"), F.avg("age"), F.sum("age"), F.max("age"), F.percentile_approx("age", 0.5)
    )


def deterministic_modes(spark, tmp):
    r = readings(spark)
    return r.agg(
        F.mode("site", True),
        F.mode("day", True),
        F.mode("tiny"),
        F.expr("mode() WITHIN GROUP (ORDER BY spot.i DESC)"),
    )


def regression_family(spark, tmp):
    o = orders(spark)
    return o.groupBy("status").agg(
        F.regr_avgx("amount", "qty"),
        F.regr_avgy("amount", "qty"),
        F.regr_intercept("amount", "qty"),
        F.regr_sxx("amount", "qty"),
        F.regr_syy("amount", "qty"),
        F.regr_sxy("amount", "qty"),
        F.regr_r2("amount", "qty"),
    )


def most_frequent_values(spark, tmp):
    return query(spark, "SELECT approx_top_k(user, 2), approx_top_k(status, 1, 100) FROM orders")


def stored_sketches_are_merged(spark, tmp):
    o = orders(spark)
    o.groupBy("country").agg(F.hll_sketch_agg("user", 10).alias("s")).write.parquet(f"{tmp}/s")
    return spark.read.parquet(f"{tmp}/s").agg(F.hll_sketch_estimate(F.hll_union_agg("s")))


def sketches_of_unequal_size(spark, tmp):
    o = orders(spark)
    return o.agg(F.hll_union(F.hll_sketch_agg("id", 10), F.hll_sketch_agg("id", 12)))


def approximate_counts_of_every_type(spark, tmp):
    r = readings(spark)
    return r.agg(*[F.approx_count_distinct(c) for c in ["x", "f", "ok", "day", "spot", "raw"]])


def histogram_of_decimals(spark, tmp):
    o = orders(spark)
    return o.coalesce(1).agg(
        F.histogram_numeric("qty", F.lit(3)), F.histogram_numeric("amount", F.lit(2))
    )


def frequent_values_count_null(spark, tmp):
    return query(
        spark,
        """SELECT site, approx_top_k(nullif(n DIV 3, 0), 1) FROM readings WHERE site = 'a' GROUP
           BY site""",
    )


def frequent_values_of_no_rows(spark, tmp):
    return query(spark, "SELECT approx_top_k(user) FROM orders WHERE id < 0")


def regression_count_of_text(spark, tmp):
    r = readings(spark)
    spark.conf.set("spark.sql.ansi.enabled", False)
    return r.agg(F.regr_count("site", "n"), F.regr_count("text", "n"))


def entropy_of_each_group(spark, tmp):
    o = orders(spark)
    c = o.groupBy("country", "status").count()
    p = F.col("count") / F.sum("count").over(Window.partitionBy("country"))
    return c.withColumn("p", p).groupBy("country").agg(-F.sum(F.col("p") * F.log2("p")))


def outliers_by_quartiles(spark, tmp):
    o = orders(spark)
    q = o.groupBy("status").agg(F.percentile_approx("amount", [0.25, 0.75]).alias("q"))
    return (
        o.join(q, "status")
        .where(
            ~F.col("amount").between(
                F.col("q")[0] - 1.5 * (F.col("q")[1] - F.col("q")[0]), F.col("q")[1]
            )
        )
        .select("id")
    )


def bitmaps_count_distinct_ids(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.bitmap_bucket_number("id")).agg(
        F.bitmap_count(F.bitmap_construct_agg(F.bitmap_bit_position("id")))
    )
