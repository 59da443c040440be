"""Results in which a sign, a last digit or the winner of a tie shows."""

from decimal import Decimal

from pyspark.sql import Observation, Window
from pyspark.sql import functions as F

from samples import orders, query

TIES = (
    "VALUES (1, 'a', 1), (1, 'b', 1), (1, 'c', 1), (2, 'd', 5), (2, 'e', 5), (2, 'f', 2) t(k, v, w)"
)


def _prices(spark):
    """Python's decimals become decimal(38,18), which has more digits than a double."""
    prices = [(Decimal(text),) for text in ("19.99", "0.07", "1234567.89", "-0.000000001")]
    return spark.createDataFrame(prices, ["price"]).coalesce(1)


def subquery_sees_the_sign_of_a_nested_zero(spark, tmp):
    return spark.sql("""
        SELECT k, (SELECT string(a[0])) AS item, (SELECT string(s.x)) AS field
        FROM VALUES (1, array(-0.0D), named_struct('x', 0.0F)),
            (2, array(0.0D), named_struct('x', -0.0F)), (3, NULL, NULL) t(k, a, s)""")


def lateral_join_sees_an_outer_map_as_it_is(spark, tmp):
    return spark.sql("""
        SELECT k, text FROM VALUES (1, map('a', -0.0D, 'b', 1)), (2, map('b', 1, 'a', 0.0D)),
            (3, map()), (4, NULL) t(k, m), LATERAL (SELECT string(m) AS text)""")


def subquery_compares_with_outer_floats(spark, tmp):
    text = """SELECT n, (SELECT count(*) FROM readings b WHERE b.x >= a.x AND b.f <= a.f) AS above
        FROM readings a"""
    return query(spark, text)


def last_of_equal_rows_wins_in_a_group(spark, tmp):
    rows = spark.sql(f"SELECT * FROM {TIES}").coalesce(1)
    return rows.groupBy("k").agg(F.max_by("v", "w"), F.min_by("v", "w"), F.max_by("v", F.lit("x")))


def last_of_equal_rows_wins_in_a_frame(spark, tmp):
    order = Window.orderBy("v")
    frames = [order, order.rowsBetween(-1, 1), order.rowsBetween(-2, 0), Window.partitionBy("k")]
    winners = [pick("v", "w").over(frame) for frame in frames for pick in (F.max_by, F.min_by)]
    return spark.sql(f"SELECT * FROM {TIES}").coalesce(1).select("v", F.array(*winners).alias("w"))


def approximate_percentiles_of_wide_decimals(spark, tmp):
    fractions = [0.0, 0.5, 0.75, 1.0]
    return _prices(spark).agg(
        F.percentile_approx("price", fractions).alias("quartiles"),
        F.histogram_numeric("price", F.lit(4)).alias("bins"),
    )


def summary_of_wide_decimals(spark, tmp):
    return _prices(spark).summary("25%", "50%", "75%")


def approximate_counts_of_wide_decimals(spark, tmp):
    types = ["decimal(19,2)", "decimal(38,18)"]
    counts = [F.approx_count_distinct((F.col("id") - 900).cast(name)) for name in types]
    return spark.range(20000).groupBy(F.least("id", F.lit(150)) == 150).agg(*counts)


def tiny_decimals_as_json_and_csv(spark, tmp):
    rows = spark.sql("SELECT * FROM VALUES (0.00000000), (0.00000012), (0.000001), (-1.5) t(v)")
    rows.write.csv(f"{tmp}/csv")
    rows.write.json(f"{tmp}/json")
    back = spark.read.csv(f"{tmp}/csv", rows.schema).union(
        spark.read.json(f"{tmp}/json", rows.schema)
    )
    return back.selectExpr("to_json(struct(v))", "to_csv(struct(v))", "format_string('%s', v)")


def count_min_sketch_of_integers_and_text(spark, tmp):
    sketches = "count_min_sketch(qty - 3, 0.5D, 0.9D, 1), count_min_sketch(user, 0.3D, 0.9D, -7)"
    return query(spark, f"SELECT country, {sketches} FROM orders GROUP BY ROLLUP (country)")


def count_min_sketch_of_many_rows(spark, tmp):
    rows = spark.range(0, 5000, 1, 3).selectExpr("id * id * 1234567 AS n", "hex(id % 700) AS s")
    return rows.agg(*[F.count_min_sketch(name, 0.2, 0.95, 2**40 + 5).alias(name) for name in "ns"])


def count_min_sketch_without_an_error_margin(spark, tmp):
    return spark.range(3).agg(F.count_min_sketch("id", 0.0, 0.5, 1))


def runs_of_prefix_operators(spark, tmp):
    return spark.sql("SELECT ~~1, ~~~1, 2*~~3, -~1, !!true")


def unknown_is_a_truth_value(spark, tmp):
    return spark.sql("SELECT NULL IS UNKNOWN, (1 > NULL) IS UNKNOWN, true IS NOT UNKNOWN")


def number_is_not_tested_for_unknown(spark, tmp):
    return spark.sql("SELECT 1 IS UNKNOWN")


def default_of_lag_must_suit_its_values(spark, tmp):
    return orders(spark).select(F.lag("ts", 1, 0).over(Window.orderBy("id")))


def watermark_drops_no_row_of_a_batch(spark, tmp):
    late_first = orders(spark).orderBy(F.desc("ts")).withWatermark("ts", "1 hour")
    return late_first.groupBy(F.window("ts", "100 days")).count()


def range_frame_over_durations(spark, tmp):
    frame = "ORDER BY make_dt_interval(qty) RANGE INTERVAL 2 DAYS PRECEDING"
    return query(spark, f"SELECT id, count(*) OVER ({frame}) AS near FROM orders")


def observed_metrics_may_be_nested(spark, tmp):
    metrics = Observation()
    latest = F.max(F.struct("id", "user", "amount", "tags")).alias("latest")
    extremes = F.create_map(F.lit("least"), F.min("qty"), F.lit("most"), F.max("qty"))
    orders(spark).observe(metrics, latest, extremes.alias("extremes")).collect()
    return metrics.get
