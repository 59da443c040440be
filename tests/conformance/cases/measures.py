"""Aggregates on awkward values and types, with their clauses and their errors."""

from decimal import Decimal

from pyspark.sql import Window
from pyspark.sql import functions as F

from samples import orders, query, readings


def sums_of_every_numeric_type(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(
        F.sum("tiny"),
        F.sum("f"),
        F.sum("x"),
        F.sum("text"),
        F.avg("text"),
        F.sum(F.lit(None)),
        F.avg(F.lit(None)),
    )


def aggregates_of_no_rows(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").agg(
        F.count("*"),
        F.sum("amount"),
        F.collect_set("qty"),
        F.mode("user"),
        F.median("qty"),
        F.listagg("user"),
        F.bool_and(F.col("qty") > 0),
        F.approx_count_distinct("id"),
        F.percentile("qty", [0.5]),
        F.regr_count("id", "qty"),
        F.count_if(F.col("qty") > 0),
        F.product("qty"),
    )


def extremes_of_every_type(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(
        F.min("ok"),
        F.max("raw"),
        F.min("spot"),
        F.max("spot"),
        F.max("day"),
        F.min("text"),
        F.max(F.array("tiny", "n")),
    )


def extreme_of_a_map(spark, tmp):
    r = readings(spark)
    return r.agg(F.max("counts"))


def set_of_maps(spark, tmp):
    r = readings(spark)
    return r.agg(F.collect_set("counts"))


def list_of_maps(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(F.size(F.collect_list("counts")), F.max_by("counts", "n"))


def set_of_floats_and_structs(spark, tmp):
    r = readings(spark)
    return r.agg(
        F.size(F.collect_set("spot")),
        F.sort_array(F.collect_set("raw")),
        F.count_distinct("x"),
        F.count_distinct("spot"),
    )


def mean_of_timestamps(spark, tmp):
    o = orders(spark)
    return o.agg(F.avg("ts"), F.avg("ts").cast("timestamp"), F.sum("ts"))


def mean_of_dates(spark, tmp):
    r = readings(spark)
    return r.agg(F.avg("day"))


def joined_text(spark, tmp):
    return query(
        spark,
        """SELECT country, listagg(DISTINCT status, ', ') WITHIN GROUP (ORDER BY status DESC),
           string_agg(CAST(id AS string), '-') WITHIN GROUP (ORDER BY amount DESC NULLS FIRST),
           listagg(qty) WITHIN GROUP (ORDER BY id) FROM orders GROUP BY country""",
    )


def joined_text_sorted_by_something_else(spark, tmp):
    return query(spark, "SELECT listagg(DISTINCT status) WITHIN GROUP (ORDER BY id) FROM orders")


def joined_bytes(spark, tmp):
    return query(spark, "SELECT listagg(raw, X'2C') WITHIN GROUP (ORDER BY n) FROM readings")


def distinct_function_names(spark, tmp):
    o = orders(spark)
    return o.groupBy("id").agg(
        F.sum_distinct("qty"),
        F.listagg_distinct("user"),
        F.string_agg_distinct("user", "/"),
        F.count_distinct("user", "qty"),
        F.approx_count_distinct("user", 0.1),
        F.array_agg("qty"),
        F.std("qty"),
        F.some(F.col("qty") > 1),
        F.every(F.col("qty") > 1),
    )


def first_and_last_names(spark, tmp):
    o = orders(spark)
    return o.groupBy("id").agg(
        F.first("status"),
        F.first("status", True),
        F.last("status", True),
        F.any_value("status"),
        F.any_value("status", True),
        F.first_value("status", True),
        F.last_value("status"),
    )


def bits_of_narrow_integers(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(
        F.bit_and("tiny"), F.bit_or("tiny"), F.bit_xor("tiny"), F.bool_or("ok"), F.count_if("ok")
    )


def tried_sums_overflow_to_null(spark, tmp):
    return (
        spark.createDataFrame([(1, 2**63 - 1), (1, 5), (2, 3)], "k int, v long")
        .groupBy("k")
        .agg(F.try_sum("v"), F.try_avg("v"), F.avg("v"))
    )


def sum_wraps_without_ansi(spark, tmp):
    spark.conf.set("spark.sql.ansi.enabled", False)
    return spark.createDataFrame(
        [(2**63 - 1, Decimal("9" * 38)), (5, Decimal(7))], "v long, d decimal(38,0)"
    ).agg(F.sum("v"), F.sum("d"), F.avg("d"))


def mean_of_wide_decimals(spark, tmp):
    return spark.createDataFrame(
        [(Decimal("1.000000000000000001"),), (Decimal("2.5"),), (Decimal("0.1"),)]
    ).agg(
        F.avg("_1"),
        F.sum("_1"),
        F.sum("_1") / F.count("*"),
        F.stddev("_1"),
        F.sum(F.col("_1") * F.col("_1")),
    )


def weighted_mean_of_decimals(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.try_divide(F.sum(F.col("amount") * F.col("qty")), F.sum("qty")),
        F.avg(F.col("amount") / 3),
        F.round(F.avg("amount"), 1),
        F.bround(F.sum("amount"), -1),
        F.sum("amount") * 0.2,
    )


def top_few_by(spark, tmp):
    return query(
        spark,
        """SELECT country, max_by(id, qty, 2), min_by(user, id, 3)
           FROM orders GROUP BY country""",
    )


def extreme_by_nan_and_null(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(
        F.max_by("n", "x"), F.min_by("n", "f"), F.max_by("text", F.struct("ok", "n"))
    )


def distinct_in_uncommon_aggregates(spark, tmp):
    return query(
        spark,
        """SELECT median(DISTINCT qty), percentile(DISTINCT qty, 0.3), skewness(DISTINCT qty),
           kurtosis(DISTINCT qty), bit_xor(DISTINCT qty), try_avg(DISTINCT qty),
           approx_count_distinct(DISTINCT qty), max(DISTINCT qty), percentile_approx(DISTINCT
           qty, 0.2) FROM orders""",
    )


def distinct_pairs_in_aggregates(spark, tmp):
    return query(
        spark,
        """SELECT corr(DISTINCT qty, id % 2), covar_pop(DISTINCT qty, id % 2),
           regr_count(DISTINCT qty, 1), regr_avgx(DISTINCT 1, qty), regr_sxx(DISTINCT 1, qty),
           max_by(DISTINCT id, qty), count_if(DISTINCT qty > 1)
           FROM orders""",
    )


def filter_in_uncommon_aggregates(spark, tmp):
    return query(
        spark,
        """SELECT median(qty) FILTER (WHERE id > 2), mode(user) FILTER (WHERE id < 4),
           max_by(id, qty) FILTER (WHERE id < 8), regr_r2(id, qty) FILTER (WHERE id > 1),
           first(user) FILTER (WHERE id = 5), hll_sketch_estimate(hll_sketch_agg(user) FILTER
           (WHERE id < 4)), histogram_numeric(qty, 2) FILTER (WHERE id < 3), any(qty > 6) FILTER
           (WHERE id < 0) FROM orders""",
    )


def filter_guards_its_argument(spark, tmp):
    return query(
        spark,
        """SELECT sum(id / qty) FILTER (WHERE qty > 0), avg(CASE WHEN qty > 0 THEN amount / qty
           END) FROM orders""",
    )


def products(spark, tmp):
    r = readings(spark)
    return r.groupBy("site").agg(F.product("tiny"), F.product("x"), F.exp(F.avg(F.log("f"))))


def aggregates_of_literals(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.sum(F.lit(1)),
        F.max(F.lit("x")),
        F.count(F.lit(None)),
        F.lit(5),
        F.count_distinct(F.lit(1)),
        F.collect_list(F.lit(1)),
    )


def shortcuts_take_all_numbers(spark, tmp):
    r = readings(spark)
    return r.groupBy("n").max()


def count_of_distinct_rows(spark, tmp):
    o = orders(spark)
    return o.select("user", "country").agg(
        F.count_distinct("*"), F.count(F.col("*")), F.count(F.struct("*"))
    )


def sum_of_months(spark, tmp):
    return query(
        spark,
        """SELECT CAST(sum(make_ym_interval(0, qty)) AS string), CAST(avg(make_ym_interval(0,
           qty)) AS string), try_sum(make_dt_interval(qty)) FROM orders""",
    )


def sums_behind_conditions(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.sum(
            F.when(F.col("qty") > 2, F.col("amount") * 2)
            .when(F.col("qty") > 0, F.col("amount"))
            .otherwise(0)
        ),
        F.sum(F.when(F.col("qty") != 0, F.col("id") / F.col("qty"))),
        F.count(
            F.when(
                (F.col("qty") > 0) & (F.col("id") % F.col("qty") == 0)
                | (F.col("id") - F.col("qty") > 3),
                1,
            )
        ),
        F.max(F.when(F.col("qty") < 2, F.col("qty") * 2000000000).otherwise(-1)),
    )


def failure_in_a_branch_that_is_taken(spark, tmp):
    o = orders(spark)
    return o.agg(F.sum(F.when(F.col("id") > 2, F.col("id") / F.col("qty"))))


def decimals_with_integers(spark, tmp):
    o = orders(spark)
    return o.select(
        F.col("qty") * F.col("amount"),
        F.col("amount") - F.col("id").cast("long"),
        F.col("id") + F.col("amount") * Decimal("0.125"),
        F.col("amount") / F.col("id"),
        F.col("id") % (F.col("amount") + 1),
        F.expr("id DIV (amount + 1)"),
        F.coalesce("amount", "qty"),
        F.abs(F.col("qty") - F.col("id")),
    )


def share_and_growth_report_ordered(spark, tmp):
    o = orders(spark)
    m = o.groupBy(F.date_format("ts", "yyyy-MM").alias("m")).agg(F.sum("amount").alias("s"))
    return m.select(
        "m",
        F.round(
            F.try_divide(
                F.col("s") - F.lag("s").over(Window.orderBy("m")),
                F.lag("s").over(Window.orderBy("m")),
            )
            * 100,
            1,
        ).alias("g"),
        (F.col("s") / F.sum("s").over(Window.partitionBy())).alias("p"),
    ).orderBy(F.col("g").desc_nulls_first(), "m")


def first_after_a_sort(spark, tmp):
    o = orders(spark)
    return (
        o.orderBy(F.desc("ts"))
        .coalesce(1)
        .groupBy("user")
        .agg(F.first("id"), F.last("status", True), F.collect_list("id"))
    )


def lists_that_keep_nulls(spark, tmp):
    return query(
        spark,
        """SELECT collect_list(tiny) RESPECT NULLS, size(collect_set(ok) RESPECT NULLS)
           FROM (SELECT * FROM readings ORDER BY n)""",
    )


def float_sums_are_doubles(spark, tmp):
    return spark.createDataFrame([(0.1,), (0.2,), (16777216.0,)], "f float").agg(
        F.sum("f"),
        F.avg("f"),
        F.median("f"),
        F.percentile_approx("f", 0.1),
        F.sum(F.col("f") * 2),
        F.round(F.min("f"), 3),
        F.sum(F.col("f") + 0.5),
    )


def decimal_mean_rounds_half_up(spark, tmp):
    return spark.createDataFrame(
        [(Decimal(x),) for x in ["1", "0", "0", "0", "0", "0", "-2"]], "d decimal(38,0)"
    ).agg(
        F.avg("d"),
        F.avg(F.col("d").cast("decimal(5,4)")),
        F.var_pop("d"),
        F.sum_distinct("d"),
        F.try_avg("d"),
        F.percentile("d", 0.95),
    )


def mean_of_a_decimal_overflows(spark, tmp):
    return spark.createDataFrame([(Decimal("9" * 37),)], "d decimal(38,0)").agg(F.avg("d"))


def sum_of_bad_text(spark, tmp):
    r = readings(spark)
    return r.agg(F.sum("site"))
