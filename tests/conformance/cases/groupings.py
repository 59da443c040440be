"""Keys of many kinds, subtotals, pivots, summaries and time windows."""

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


def pivot_on_decimals_and_times(spark, tmp):
    o = orders(spark)
    return [o.groupBy().pivot(c).count().columns for c in ["amount", "ts"]]


def pivot_values_of_another_type(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").pivot("qty", ["1", "2"]).sum("amount")


def pivot_of_no_rows(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").groupBy("country").pivot("status").count()


def pivot_of_percentiles(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .pivot("status")
        .agg(
            F.median("qty"),
            F.percentile_approx("qty", [0.5]),
            F.stddev("qty"),
            F.max_by("id", "ts"),
            F.count_if(F.col("qty") > 1),
        )
    )


def pivot_on_two_columns(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT user, country, status, qty FROM orders) PIVOT (sum(qty) FOR
           (country, status) IN (('NO', 'paid') AS a, ('SE', 'paid')))""",
    )


def unpivot_of_unlike_types(spark, tmp):
    o = orders(spark)
    return o.unpivot("id", ["qty", "tags"], "k", "v")


def unpivot_of_text_and_numbers(spark, tmp):
    o = orders(spark)
    return o.unpivot("id", ["qty", "user"], "k", "v").where("k = 'qty'")


def unpivot_of_expressions(spark, tmp):
    o = orders(spark)
    return o.unpivot([F.col("id") + 1], [F.col("qty").alias("q"), F.col("amount") * 2], "k", "v")


def unpivot_of_pairs(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT id, qty, user, id * 2 AS d, country
           FROM orders) UNPIVOT ((n, s) FOR k IN ((qty, user) AS one, (d, country)))""",
    )


def stacked_measures(spark, tmp):
    o = orders(spark)
    return o.selectExpr("id", "stack(2, 'q', qty, 'i', id) AS (k, v)").groupBy("k").sum("v")


def crosstab_of_odd_values(spark, tmp):
    r = readings(spark)
    t = r.crosstab("ok", "x")
    return t.select(*sorted(f"`{c}`" for c in t.columns))


def described_mixed_columns(spark, tmp):
    r = readings(spark)
    return r.select("site", "tiny", "ok", "day", "text").describe().where("summary <> 'stddev'")


def described_decimals(spark, tmp):
    o = orders(spark)
    return o.describe("amount").where("summary <> 'stddev'")


def described_nothing(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").select("qty", "user").summary()


def summary_of_an_unknown_statistic(spark, tmp):
    o = orders(spark)
    return o.summary("mode")


def quantiles_skip_nan_and_null(spark, tmp):
    o = orders(spark)
    r = readings(spark)
    return [
        r.approxQuantile(["x", "tiny"], [0.0, 0.5], 0.01),
        r.where("n = 6").approxQuantile("x", [0.5], 0.0),
        o.approxQuantile("amount", [0.5], 0.0),
    ]


def frequent_items(spark, tmp):
    o = orders(spark)
    return o.freqItems(["status", "country"], 0.1).select(
        F.sort_array("status_freqItems"), F.sort_array("country_freqItems")
    )


def duplicates_of_nested_rows(spark, tmp):
    r = readings(spark)
    return r.select("spot", "x").dropDuplicates()


def duplicates_of_maps(spark, tmp):
    r = readings(spark)
    return r.select("counts").distinct()


def duplicates_by_no_column(spark, tmp):
    o = orders(spark)
    r = readings(spark)
    return [
        o.dropDuplicates([]).count(),
        o.dropDuplicates(["COUNTRY"]).count(),
        r.dropDuplicates(["site"]).count(),
    ]


def duplicates_by_a_missing_column(spark, tmp):
    o = orders(spark)
    return o.dropDuplicates(["nope"])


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


def transposed_totals(spark, tmp):
    o = orders(spark)
    return (
        o.where("country IS NOT NULL")
        .groupBy("country")
        .agg(F.sum("qty"), F.avg("qty"))
        .transpose()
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


def rollup_with_a_time_window(spark, tmp):
    o = orders(spark)
    return o.rollup(F.window("ts", "200 days"), "country").agg(F.sum("qty"))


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


def pivot_by_an_expression_column(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("big", F.col("qty") > 2)
        .groupBy()
        .pivot("big")
        .agg(F.count(F.lit(1)).alias("n"), F.avg("amount").alias("a"))
    )


def pivot_on_its_own_key(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").pivot("country").sum("qty")


def pivot_names_with_dots(spark, tmp):
    r = readings(spark)
    p = r.groupBy("site").pivot("f").count()
    return p.fillna(0).select("site", "`2.5`")


def pivot_then_row_totals(spark, tmp):
    o = orders(spark)
    p = o.groupBy("user").pivot("country", ["NO", "SE"]).sum("qty").fillna(0)
    return p.withColumn("all", sum(p[c] for c in p.columns[1:]))


def pivot_with_repeated_values(spark, tmp):
    o = orders(spark)
    return o.groupBy("user").pivot("qty", [1, 1, 2]).count()


def crosstab_of_numbers(spark, tmp):
    o = orders(spark)
    t = o.stat.crosstab("qty", "country")
    return t.select(sorted(t.columns))


def summary_shown(spark, tmp):
    o = orders(spark)
    o.select("qty", "user").summary("count", "min", "50%", "99.5%", "max").show()


def described_floats(spark, tmp):
    r = readings(spark)
    return r.describe("f", "x").where("summary IN ('count', 'min', 'max')")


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
