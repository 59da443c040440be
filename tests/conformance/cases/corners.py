"""Corners of the DataFrame API in which a plausible answer is not Spark's."""

from decimal import Decimal

from pyspark.sql import Window
from pyspark.sql import functions as F

from samples import orders, query, readings


def only_one_cast_keeps_a_columns_name(spark, tmp):
    once = F.col("qty").cast("long")
    text = "SELECT CAST(qty AS long), qty::long::string FROM orders"
    keys = orders(spark).groupBy(once, once.cast("string")).count()
    return [keys.columns, query(spark, text).columns]


def a_maps_key_names_no_field(spark, tmp):
    return readings(spark).select(F.struct("spot.i", "counts.p", "n").alias("parts"))


def literal_sort_key_is_a_position_ordered(spark, tmp):
    return orders(spark).select("user", "id").orderBy(F.lit(2).desc())


def literal_sort_key_out_of_range(spark, tmp):
    return orders(spark).orderBy(F.lit(0))


def literal_window_order_is_a_constant(spark, tmp):
    return orders(spark).select(F.row_number().over(Window.orderBy(F.lit(99))).alias("n"))


def _doubles(spark, *values):
    return spark.createDataFrame([(value,) for value in values], "x double")


def floor_of_infinity_overflows(spark, tmp):
    return _doubles(spark, 1.5, float("inf")).groupBy(F.floor("x")).count()


def ceiling_just_past_a_bigint_overflows(spark, tmp):
    return _doubles(spark, 2.0**63).select(F.ceil("x"))


def floor_and_ceiling_that_fit(spark, tmp):
    values = _doubles(spark, -(2.0**63), float("nan"), -1.5, None, 1e300)
    is_small = F.col("x") < 1e9
    return values.select(
        F.floor(F.nullif("x", F.lit(1e300))).alias("floor"),
        F.when(is_small, F.ceil("x")).alias("ceiling"),
        (is_small & (F.floor("x") < 0)).alias("guarded"),
    )


def floor_saturates_without_ansi(spark, tmp):
    spark.conf.set("spark.sql.ansi.enabled", "false")
    return _doubles(spark, 1e300, -1e300).select(F.floor("x"), F.ceil("x"))


def summary_shows_decimal_percentiles_as_doubles_ordered(spark, tmp):
    values = map(Decimal, ("-0.0005", "0", "1.50", "2", "30.25"))
    rows = [(value, value * 10**7, value.to_integral()) for value in values]
    amounts = spark.createDataFrame(rows, "a decimal(8,4), b decimal(18,2), c decimal(4,0)")
    return amounts.summary("min", "10%", "30%", "50%", "70%", "100%")


def _two_files(spark, tmp):
    (tmp / "a b%.csv").write_text("1\n2\n")
    (tmp / "c.csv").write_text("4\n")
    return spark.read.csv(str(tmp), schema="n int")


def totals_by_metadata_file_name(spark, tmp):
    return _two_files(spark, tmp).where("n > 0").groupBy("_metadata.file_name").sum("n")


def metadata_file_path_is_a_uri(spark, tmp):
    rows = _two_files(spark, tmp).select("*", "_metadata.file_path")
    return rows.withColumn("file_path", F.replace("file_path", F.lit(str(tmp))))


def window_inside_an_aggregate(spark, tmp):
    return orders(spark).agg(F.sum(F.rank().over(Window.orderBy("id"))))


def lag_with_a_frame(spark, tmp):
    return orders(spark).select(F.lag("qty").over(Window.orderBy("id").rowsBetween(-1, 1)))


def two_time_windows_as_keys(spark, tmp):
    return orders(spark).groupBy(F.window("ts", "1 day"), F.window("ts", "2 days")).count()
