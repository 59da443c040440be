"""Small aggregation jobs of the kinds that query engines have got wrong."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F

NAN = float("nan")
INF = float("inf")


def signed_zero_keys_form_one_group(spark, tmp):
    """Both zeros are one key, and one distinct value."""
    rows = [(-0.0, 0.0), (0.0, -0.0), (-0.0, 4.0), (2.5, -0.0), (2.5, 0.0)]
    return (
        spark.createDataFrame(rows, "tilt double, drift double")
        .groupBy("tilt")
        .agg(F.count("*").alias("n"), F.count_distinct("drift").alias("drifts"))
        .orderBy("tilt")
    )


def extremes_with_nan_in_any_position(spark, tmp):
    """NaN is the largest value wherever it stands; no seed value leaks out."""
    series = {
        "nan_first": [NAN, 3.0, 8.0],
        "nan_middle": [3.0, NAN, 8.0],
        "nan_last": [3.0, 8.0, NAN],
        "only_nan": [NAN, NAN],
        "only_high": [INF],
        "only_low": [-INF],
    }
    rows = [(probe, level) for probe, levels in series.items() for level in levels]
    return (
        spark.createDataFrame(rows, "probe string, level double")
        .groupBy("probe")
        .agg(F.min("level").alias("lowest"), F.max("level").alias("highest"))
        .orderBy("probe")
    )


def correlation_ignores_a_large_offset(spark, tmp):
    """Shifting both columns by a constant leaves the correlation alone."""
    points = [(0, 1), (4, 9), (8, 5), (12, 13)]
    rows = [
        (site, offset + x, offset + y)
        for site, offset in [("far", 6e9), ("near", 0.0)]
        for x, y in points
    ]
    return (
        spark.createDataFrame(rows, "site string, x double, y double")
        .groupBy("site")
        .agg(F.round(F.corr("x", "y"), 4).alias("r"))
        .orderBy("site")
    )


def decimal_sum_returns_into_range(spark, tmp):
    """The running total needs 39 digits for a moment; the answer needs 38."""
    rows = [(Decimal(factor * 10**37),) for factor in (7, 8, -9)]
    return (
        spark.createDataFrame(rows, "amount decimal(38,0)")
        .coalesce(1)
        .agg(F.sum("amount").alias("total"))
    )


def narrow_integers_are_widened_before_adding(spark, tmp):
    """Every total is far beyond the type of the column it comes from."""
    readings = spark.range(2400).select(
        (F.col("id") % 2).alias("lane"),
        (F.col("id") % 5 + 120).cast("tinyint").alias("tiny"),
        (F.col("id") % 5 + 32_000).cast("smallint").alias("small"),
        (F.col("id") % 5 + 2_100_000_000).cast("int").alias("plain"),
    )
    columns = ["tiny", "small", "plain"]
    return (
        readings.groupBy("lane")
        .agg(
            *[F.sum(name).alias(f"sum_{name}") for name in columns],
            *[F.avg(name).alias(f"avg_{name}") for name in columns],
        )
        .orderBy("lane")
    )


def null_keys_differ_from_zero_and_empty_text(spark, tmp):
    """A missing key is not the value that happens to fill its slot."""
    rows = [
        (0, "", 1),
        (None, "", 10),
        (0, None, 100),
        (None, None, 1000),
        (None, None, 2000),
        (0, "", 2),
    ]
    return (
        spark.createDataFrame(rows, "floor int, wing string, visits int")
        .groupBy("floor", "wing")
        .agg(F.sum("visits").alias("visits"))
        .orderBy("floor", "wing")
    )


def filter_applies_before_distinct(spark, tmp):
    """A value first met on a rejected row still counts when met again."""
    rows = [
        ("east", 41, False),
        ("east", 41, True),
        ("east", 42, True),
        ("east", 42, False),
        ("east", 43, None),
        ("west", 41, False),
    ]
    return (
        spark.createDataFrame(rows, "gate string, badge int, admitted boolean")
        .groupBy("gate")
        .agg(
            F.expr("count(DISTINCT badge) FILTER (WHERE admitted)").alias("let_in"),
            F.expr("count(DISTINCT badge) FILTER (WHERE NOT admitted)").alias("refused"),
            F.count_distinct("badge").alias("seen"),
        )
        .orderBy("gate")
    )


def distinct_pairs_skip_rows_with_any_null(spark, tmp):
    """One null argument is enough to leave a row out of the count."""
    rows = [
        ("day", 1, "x"),
        ("day", 1, "x"),
        ("day", 1, "y"),
        ("day", None, "x"),
        ("day", 2, None),
        ("night", None, None),
        ("night", 3, None),
    ]
    return (
        spark.createDataFrame(rows, "shift string, aisle int, shelf string")
        .groupBy("shift")
        .agg(F.count_distinct("aisle", "shelf").alias("places"))
        .orderBy("shift")
    )


def local_days_across_a_clock_change(spark, tmp):
    """Hourly instants fall into local days, one of which lasts 25 hours."""
    rows = [(f"2021-10-{day} {hour:02}:30:00",) for day in (29, 30, 31) for hour in range(24)]
    local = F.convert_timezone(
        F.lit("UTC"), F.lit("Europe/Helsinki"), F.col("utc").cast("timestamp_ntz")
    )
    return (
        spark.createDataFrame(rows, "utc string")
        .groupBy(local.cast("date").alias("day"))
        .agg(F.count("*").alias("hours"))
        .orderBy("day")
    )


def csv_rows_with_too_many_or_too_few_fields(spark, tmp):
    """By default a long row loses its tail and a short row is padded with nulls."""
    path = tmp / "crates.csv"
    path.write_bytes(b"fruit,kilos,grade\nfig,3,a\nfig,5,b,bruised\nlime,7\nlime\nfig,11,a\n")
    return (
        spark.read.csv(str(path), header=True, schema="fruit string, kilos int, grade string")
        .groupBy("fruit")
        .agg(
            F.count("*").alias("n"),
            F.sum("kilos").alias("kilos"),
            F.count("grade").alias("graded"),
        )
        .orderBy("fruit")
    )


def csv_keys_with_bytes_that_are_not_utf8(spark, tmp):
    """Where the job names the encoding, a stray byte is replaced instead of ending the read."""
    path = tmp / "birds.csv"
    path.write_bytes(b"name,seen\nm\xf6we,1\nm\xc3\xb6we,20\nm\xf6we,300\ntern,4000\n")
    return (
        spark.read.csv(str(path), header=True, schema="name string, seen int", encoding="UTF-8")
        .groupBy("name")
        .agg(F.sum("seen").alias("seen"))
        .orderBy("seen")
    )


def parquet_filter_finds_nan_above_the_maximum(spark, tmp):
    """NaN passes the filter although every ordinary value in the file fails it."""
    path = str(tmp / "gauges")
    rows = [("inlet", 1.5), ("inlet", NAN), ("outlet", NAN), ("outlet", NAN), ("outlet", 6.5)]
    spark.createDataFrame(rows, "gauge string, bar double").coalesce(1).write.parquet(path)
    return (
        spark.read.parquet(path)
        .where(F.col("bar") > 900.0)
        .groupBy("gauge")
        .agg(F.count("*").alias("alarms"))
        .orderBy("gauge")
    )


def parquet_int96_dates_beyond_nanosecond_range(spark, tmp):
    """Far-future end dates do not fit a 64-bit count of nanoseconds."""
    path = tmp / "leases.parquet"
    ends = [datetime(year, 3, 14, 9, tzinfo=UTC) for year in (2031, 9000, 2500, 1999)]
    table = pa.table(
        {
            "plot": ["north", "north", "south", "south"],
            "ends": pa.array(ends, pa.timestamp("us", tz="UTC")),
        }
    )
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    return (
        spark.read.parquet(str(path))
        .groupBy("plot")
        .agg(
            F.unix_micros(F.min("ends")).alias("earliest"),
            F.unix_micros(F.max("ends")).alias("latest"),
        )
        .orderBy("plot")
    )
