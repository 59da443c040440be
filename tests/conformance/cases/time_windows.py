"""Tumbling, sliding and session windows as keys."""

from pyspark.sql import functions as F

from samples import orders, query, readings


def sliding_windows(spark, tmp):
    o = orders(spark)
    return o.where("id < 4").groupBy(F.window("ts", "10 days", "4 days", "-1 hour"), "user").count()


def windows_in_a_time_zone(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kathmandu")
    return (
        o.groupBy(F.window("ts", "1 day").alias("w"))
        .count()
        .selectExpr("CAST(w AS string)", "count")
    )


def windows_of_dates(spark, tmp):
    r = readings(spark)
    return r.groupBy(F.window("day", "7 days")).count()


def windows_of_local_times(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window(F.col("ts").cast("timestamp_ntz"), "36 hours")).count()


def windows_of_windows(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(F.window("ts", "1 day"))
        .count()
        .groupBy(F.window(F.window_time("window"), "30 days"))
        .sum("count")
    )


def windows_of_a_window_column(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(F.window("ts", "1 day"))
        .count()
        .groupBy(F.window("window", "30 days"))
        .sum("count")
    )


def slide_longer_than_the_window(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window("ts", "1 hour", "2 hours")).count()


def window_of_nonsense(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window("ts", "soon")).count()


def sessions_with_a_gap_for_each_row(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(
            "user",
            F.session_window("ts", F.when(F.col("qty") > 1, "40 days").otherwise("0 seconds")),
        )
        .agg(F.collect_list("id").alias("l"))
        .withColumn("l", F.sort_array("l"))
    )


def sessions_without_a_key(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.session_window("ts", "26 days")).agg(
        F.count_distinct("user"), F.sum("amount")
    )


def sessions_that_touch(spark, tmp):
    return query(
        spark,
        """SELECT session_window.start, session_window.end, count(*)
           FROM (SELECT timestamp_seconds(id * 60) AS t, 1 AS k
           FROM orders WHERE id <> 4) GROUP BY k, session_window(t, '1 minute')""",
    )


def rollup_with_a_time_window(spark, tmp):
    o = orders(spark)
    return o.rollup(F.window("ts", "200 days"), "country").agg(F.sum("qty"))


def windows_before_1970(spark, tmp):
    r = readings(spark)
    return r.groupBy(
        F.window(F.col("day").cast("timestamp"), "5 hours", startTime="7 minutes")
    ).count()


def windows_of_text(spark, tmp):
    return (
        spark.createDataFrame([("2024-01-01 00:00:07.25",), (None,)], "t string")
        .groupBy(F.window("t", "500 milliseconds"))
        .count()
    )


def window_in_select(spark, tmp):
    o = orders(spark)
    return o.select("id", F.window("ts", "2 days", "1 day").start.alias("s")).where("id < 3")


def window_in_sql_with_having(spark, tmp):
    return query(
        spark,
        """SELECT window.start, sum(qty) FROM orders GROUP BY window(ts, '30 days') HAVING
           window.end > '2024-02-01'""",
    )


def weeks_as_time_windows(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy(F.window("ts", "1 week", startTime="4 days").alias("w"), "country")
        .agg(F.sum("amount"))
        .select(F.col("w.start").cast("date"), F.col("w").end, "country", "sum(amount)")
    )


def window_start_as_a_key(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window("ts", "12 hours").start.alias("from")).count()


def window_with_a_negative_start(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.window("ts", "1 day", "1 day", "-2 hours")).count()


def session_lengths(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("user", F.session_window("ts", "30 days").alias("visit"))
        .agg(F.count("*").alias("n"))
        .select("user", F.col("visit.end") - F.col("visit.start"), "n")
    )


def sessions_in_sql(spark, tmp):
    return query(
        spark,
        """SELECT user, session_window.start, session_window.end, count(*)
           FROM orders GROUP BY user, session_window(ts, '40 days')""",
    )


def session_gap_from_a_column_of_text(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("gap", F.concat((F.col("qty") * 10).cast("string"), F.lit(" days")))
        .groupBy("country", F.session_window("ts", F.col("gap")))
        .count()
    )


def session_gap_from_make_interval(spark, tmp):
    o = orders(spark)
    return o.groupBy(
        "country", F.session_window("ts", F.make_interval(days=F.col("qty") * 10))
    ).count()


def sessions_of_a_month(spark, tmp):
    o = orders(spark)
    return o.groupBy("country", F.session_window("ts", "1 month")).count()


def session_window_as_a_column(spark, tmp):
    o = orders(spark)
    return o.select("id", F.session_window("ts", "1 hour"))


def session_with_a_changing_gap(spark, tmp):
    o = orders(spark)
    return o.groupBy(
        "user",
        F.session_window(
            "ts", F.when(F.col("qty") > 3, "300 days").when(F.col("qty") > 0, "1 hour")
        ),
    ).count()


def session_with_a_negative_gap(spark, tmp):
    o = orders(spark)
    return o.groupBy("user", F.session_window("ts", "-5 minutes")).count()


def session_with_holistic_aggregates(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.session_window("ts", "45 days"), "country").agg(
        F.median("qty"), F.count_distinct("user"), F.sort_array(F.collect_list("id"))
    )


def session_over_a_clock_change(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.session.timeZone", "Europe/Oslo")
    return o.where("id = 5").groupBy("user", F.session_window("ts", "30 days")).count()
