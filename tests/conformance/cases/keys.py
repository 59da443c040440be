"""What counts as the same group, for every kind of key."""

from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import functions as F


def _tally(spark, kind, keys):
    """Groups the keys; each row carries its own bit, so a sum names a group's rows."""
    rows = [(key, 1 << i) for i, key in enumerate(keys)]
    return spark.createDataFrame(rows, f"k {kind}, bit int").groupBy("k").sum("bit")


def _pings(spark):
    rows = [
        ("a", datetime(2024, 3, 9, 23, 59, 59), 1),
        ("a", datetime(2024, 3, 10, 0, 0), 2),
        ("a", datetime(2024, 3, 10, 0, 10), 4),
        ("a", datetime(2024, 3, 10, 0, 20, 1), 8),
        ("b", datetime(2024, 3, 10, 0, 7), 16),
        ("b", datetime(2024, 3, 11, 4, 30), 32),
        ("b", None, 64),
    ]
    return spark.createDataFrame(rows, "Host string, at timestamp, load int")


def null_is_not_empty_or_zero(spark, tmp):
    rows = [(None, None), ("", 0), (None, 0), ("", None), (None, None), ("null", 0)]
    return spark.createDataFrame(rows, "s string, n int").groupBy("s", "n").count()


def nan_and_negative_zero_when_nested(spark, tmp):
    return _tally(spark, "array<float>", [[0.0], [-0.0], [float("nan")], [-float("nan")], [None]])


def strings_compare_by_bytes(spark, tmp):
    long = "x" * 40
    return _tally(
        spark,
        "string",
        ["a", "A", "a ", "a\0", "\u00e9", "e\u0301", "a", long + "1", long + "2", long + "1"],
    )


def adjacent_keys_do_not_run_together(spark, tmp):
    rows = [("ab", "c"), ("a", "bc"), ("abc", ""), ("", "abc"), ("abc", None), ("a", "bc")]
    return spark.createDataFrame(rows, "x string, y string").groupBy(["x", "y"]).count()


def extreme_integers(spark, tmp):
    return _tally(spark, "long", [-(2**63), 2**63 - 1, 2**53, 2**53 + 1, 0, -1, None, -(2**63)])


def empty_input_without_keys(spark, tmp):
    empty = spark.createDataFrame([], "v int")
    return empty.groupBy().agg(
        F.count("v"),
        F.sum("v"),
        F.max("v"),
        F.collect_list("v"),
        F.approx_count_distinct("v"),
        F.median("v"),
    )


def constant_key_on_empty_input(spark, tmp):
    return spark.range(0).groupBy(F.lit("all").alias("k")).count()


def decimals(spark, tmp):
    big = "123456789012345678901234567.5"
    return _tally(
        spark, "decimal(32,3)", [Decimal(v) for v in ("1", "1.0", "1.001", "-0", "0", big, big)]
    )


def dates(spark, tmp):
    return _tally(
        spark,
        "date",
        [
            date(2024, 2, 29),
            date(1969, 12, 31),
            date(1, 1, 1),
            date(9999, 12, 31),
            date(2024, 2, 29),
            None,
        ],
    )


def structs(spark, tmp):
    return _tally(
        spark,
        "struct<a:int,b:string>",
        [(1, "x"), (1, None), (None, None), None, (1, "x"), (None, None)],
    )


def arrays(spark, tmp):
    return _tally(spark, "array<int>", [[1, 2], [2, 1], [], None, [None], [1, 2], [1, 2, None], []])


def binary(spark, tmp):
    return _tally(spark, "binary", [b"", b"\0", b"\0\0", b"\xff\xfe", None, b"\0"])


def maps_ignore_entry_order(spark, tmp):
    return _tally(
        spark, "map<string,int>", [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1}, {}, None]
    )


def nested_field_and_dotted_name(spark, tmp):
    rows = [(("oslo", 1), "p"), (("oslo", 2), "p"), (("rome", 1), "q"), (None, "q")]
    places = spark.createDataFrame(rows, "site struct<city:string,floor:int>, `cost.centre` string")
    return places.groupBy("site.city", "`cost.centre`").agg(F.sum("site.floor"))


def names_match_in_any_case(spark, tmp):
    return (
        _pings(spark)
        .groupBy("HOST")
        .agg(F.sum("LOAD"), F.max("Load").alias("Peak"))
        .where("peak > 0")
    )


def repeated_key_and_key_inside_aggregate(spark, tmp):
    return (
        _pings(spark)
        .groupBy("Host", "Host")
        .agg(F.count("Host"), F.concat("Host", F.sum("load").cast("string")).alias("tag"))
    )


def days_in_the_session_time_zone(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    return (
        _pings(spark)
        .groupBy(F.to_date("at").alias("day"), F.date_trunc("day", "at").alias("midnight"))
        .sum("load")
    )


def sliding_windows_with_an_offset(spark, tmp):
    slots = (
        _pings(spark)
        .groupBy(F.window("at", "30 minutes", "15 minutes", "5 minutes"))
        .agg(F.sum("load").alias("load"))
    )
    return slots.select("window.start", "window.end", F.window_time("window").alias("last"), "load")


def session_windows(spark, tmp):
    return _pings(spark).groupBy("Host", F.session_window("at", "10 minutes")).sum("load")


def many_groups_merge_across_partitions(spark, tmp):
    rows = spark.range(0, 600_000, 1, 5).select(
        F.concat(F.lit("u"), (F.col("id") * 31 % 250_007).cast("string")).alias("k"), "id"
    )
    groups = rows.groupBy("k").agg(F.count("*").alias("n"), F.sum("id").alias("total"))
    return groups.groupBy("n").agg(F.count("*"), F.sum("total"), F.min("k"), F.max("k"))
