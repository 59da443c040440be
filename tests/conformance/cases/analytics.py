"""Window functions and frames at their edges."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from samples import orders, query, readings


def ranks_with_nan_and_null(spark, tmp):
    r = readings(spark)
    w = Window.orderBy(F.desc("x"))
    return r.select(
        "n",
        F.rank().over(w),
        F.dense_rank().over(w),
        F.percent_rank().over(w),
        F.cume_dist().over(w),
    )


def offsets_with_defaults(spark, tmp):
    o = orders(spark)
    w = Window.partitionBy("country").orderBy("id")
    return o.select(
        "id",
        F.lag("amount", 2, 0).over(w),
        F.lead("user", 1, "end").over(w),
        F.lag("qty", -1).over(w),
        F.lead("tags", 0).over(w),
        F.nth_value("user", 2, True).over(w),
    )


def offsets_skip_nulls(spark, tmp):
    return query(
        spark,
        """SELECT n, lag(tiny) IGNORE NULLS OVER (ORDER BY n), lead(tiny, 2, n) IGNORE NULLS
           OVER (ORDER BY n), nth_value(f, 3) IGNORE NULLS OVER (ORDER BY n ROWS BETWEEN 3
           PRECEDING AND 1 FOLLOWING) FROM readings""",
    )


def frames_that_miss_the_row(spark, tmp):
    o = orders(spark)
    w = Window.orderBy("id")
    return o.select(
        "id",
        F.sum("amount").over(w.rowsBetween(-3, -2)),
        F.count("*").over(w.rowsBetween(2, Window.unboundedFollowing)),
        F.collect_list("qty").over(w.rowsBetween(1, 2)),
        F.min("user").over(w.rangeBetween(-5, -4)),
    )


def range_over_descending_decimals(spark, tmp):
    o = orders(spark)
    return o.select("id", F.count("*").over(Window.orderBy(F.desc("amount")).rangeBetween(-15, 5)))


def range_over_floats(spark, tmp):
    r = readings(spark)
    return r.select("n", F.count("*").over(Window.orderBy("x").rangeBetween(-2, 2)))


def range_of_months(spark, tmp):
    return query(
        spark,
        """SELECT id, count(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 MONTH PRECEDING AND
           CURRENT ROW) FROM orders""",
    )


def range_of_days_over_a_clock_change(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    return query(
        spark,
        """SELECT id, count(*) OVER (ORDER BY t RANGE INTERVAL 1 DAY PRECEDING)
           FROM (SELECT id, TIMESTAMP'2024-03-09 12:00:00' + make_dt_interval(0, CAST(id * 8 AS
           int)) AS t FROM range(7))""",
    )


def range_over_text(spark, tmp):
    o = orders(spark)
    return o.select(F.count("*").over(Window.orderBy("user").rangeBetween(-1, 0)))


def range_over_two_keys(spark, tmp):
    o = orders(spark)
    return o.select(F.count("*").over(Window.orderBy("id", "qty").rangeBetween(-1, 0)))


def rank_without_an_order(spark, tmp):
    o = orders(spark)
    return o.select(F.rank().over(Window.partitionBy("user")))


def rank_with_a_frame(spark, tmp):
    o = orders(spark)
    return o.select(F.rank().over(Window.orderBy("id").rowsBetween(-1, 1)))


def rank_without_a_window(spark, tmp):
    o = orders(spark)
    return o.select(F.rank())


def scalar_function_over_a_window(spark, tmp):
    o = orders(spark)
    return o.select(F.upper("user").over(Window.orderBy("id")))


def distinct_count_over_a_window(spark, tmp):
    o = orders(spark)
    return o.select(F.count_distinct("user").over(Window.partitionBy("country")))


def statistics_over_moving_frames(spark, tmp):
    o = orders(spark)
    w = Window.orderBy("id").rowsBetween(-2, 0)
    return o.select(
        "id",
        F.stddev("amount").over(w),
        F.percentile_approx("qty", 0.5).over(w),
        F.max_by("user", "qty").over(w),
        F.approx_count_distinct("user").over(w),
        F.bit_or("qty").over(w),
        F.product("qty").over(w),
        F.avg("amount").over(w),
        F.percentile("qty", 0.5).over(w),
    )


def median_over_a_partition(spark, tmp):
    o = orders(spark)
    w = Window.partitionBy("country")
    return o.select(
        "id",
        F.median("qty").over(w),
        F.mode("status").over(w),
        F.size(F.collect_set("user").over(w)),
    )


def moving_sum_recovers_from_nan(spark, tmp):
    r = readings(spark)
    return r.select(
        "n",
        F.sum("x").over(Window.orderBy("n").rowsBetween(-1, 0)),
        F.max("x").over(Window.orderBy("n").rowsBetween(0, 1)),
    )


def filter_over_a_window(spark, tmp):
    return query(
        spark,
        """SELECT id, sum(qty) FILTER (WHERE status = 'paid') OVER (ORDER BY id)
           FROM orders""",
    )


def window_inside_a_window(spark, tmp):
    o = orders(spark)
    return o.select(
        "id",
        F.sum(F.col("qty") - F.lag("qty").over(Window.orderBy("id"))).over(Window.orderBy("id")),
    )


def window_among_aggregates(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.sum("qty"),
        F.rank().over(Window.orderBy(F.sum("qty").desc())),
        F.sum(F.sum("qty")).over(Window.partitionBy()),
    )


def window_partitioned_by_nested_values(spark, tmp):
    r = readings(spark)
    return r.select(
        "n",
        F.count("*").over(Window.partitionBy("spot")),
        F.count("*").over(Window.partitionBy("x")),
        F.row_number().over(Window.orderBy("spot", "n")),
    )


def tiles_more_than_rows(spark, tmp):
    o = orders(spark)
    return o.select(
        "id",
        F.ntile(5).over(Window.partitionBy("country").orderBy("id")),
        F.ntile(3).over(Window.orderBy("id")),
    )


def no_tiles(spark, tmp):
    o = orders(spark)
    return o.select(F.ntile(0).over(Window.orderBy("id")))


def top_ranks_with_ties(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("k", F.dense_rank().over(Window.partitionBy("status").orderBy("qty")))
        .where("k BETWEEN 2 AND 3 OR k = 1")
        .select("id", "k")
    )


def frame_that_ends_before_it_starts(spark, tmp):
    o = orders(spark)
    return o.select(F.sum("qty").over(Window.orderBy("id").rowsBetween(1, -1)))


def joined_text_over_a_window(spark, tmp):
    return query(
        spark,
        """SELECT id, listagg(user, ',') OVER (ORDER BY id ROWS 1 PRECEDING),
           percentile_cont(0.5) WITHIN GROUP (ORDER BY qty) OVER (PARTITION BY country)
           FROM orders""",
    )


def range_of_months_over_dates(spark, tmp):
    return query(
        spark,
        """SELECT n, sum(n) OVER (ORDER BY day DESC RANGE BETWEEN INTERVAL 2 MONTHS PRECEDING
           AND CURRENT ROW), count(*) OVER (ORDER BY day RANGE BETWEEN 1 PRECEDING AND 60
           FOLLOWING) FROM readings""",
    )


def frequent_values_over_a_window(spark, tmp):
    return query(
        spark,
        """SELECT id, approx_top_k(status, 1) OVER (PARTITION BY country)[0].count AS n
           FROM orders""",
    )


def range_of_days_follows_the_clock(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    return query(
        spark,
        """SELECT sum(a), sum(b), sum(c), sum(a * id) FROM (SELECT id, count(*) OVER (ORDER BY t
           RANGE INTERVAL 1 DAY PRECEDING) a, count(*) OVER (ORDER BY t DESC RANGE BETWEEN
           INTERVAL 1 DAY PRECEDING AND INTERVAL 2 DAYS FOLLOWING) b, count(*) OVER (ORDER BY t
           RANGE INTERVAL 24 HOURS PRECEDING) c FROM (SELECT id, timestamp_seconds(start + id *
           3600) AS t FROM range(60), VALUES (1709942400), (1730505600) s(start)))""",
    )
