"""The scalar functions that build keys and tidy results."""

from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import functions as F


def _each(spark, kind, values, /, **columns):
    """Computes the columns for each value, and for null, held in a column named v."""
    frame = spark.createDataFrame([(value,) for value in [*values, None]], f"v {kind}")
    return frame.select("v", *[column.alias(name) for name, column in columns.items()])


def _dates(spark, **columns):
    return _each(
        spark,
        "date",
        [date(2020, 2, 29), date(2021, 1, 3), date(2024, 12, 30), date(2023, 1, 31)],
        **columns,
    )


def _times(spark, **columns):
    values = [
        datetime(2024, 3, 10, 7, 5, 9, 987654),
        datetime(2023, 11, 5, 0, 30),
        datetime(1969, 12, 31, 12, 0, 1),
    ]
    return _each(spark, "timestamp", values, **columns)


def _texts(spark, **columns):
    return _each(
        spark, "string", ["  red Fox\t", "a.b.c.", "", "straße ÉTÉ", "o'neil-x 42"], **columns
    )


def _numbers(spark, **columns):
    return _each(spark, "double", [2.5, -2.5, 3.5, 1.005, 0.0, 1234.5678], **columns)


def _lists(spark, **columns):
    return _each(spark, "array<int>", [[3, 1, 3, 2], [None, 5, 4], []], **columns)


def _named(*names):
    return {name: getattr(F, name)("v") for name in names}


def date_parts(spark, tmp):
    return _dates(
        spark,
        **_named(
            "year",
            "quarter",
            "month",
            "dayofmonth",
            "dayofweek",
            "weekday",
            "dayofyear",
            "weekofyear",
            "dayname",
            "monthname",
        ),
    )


def date_arithmetic(spark, tmp):
    anchor = F.lit(date(2023, 2, 28))
    return _dates(
        spark,
        later=F.date_add("v", 30),
        earlier=F.date_sub("v", 366),
        month_on=F.add_months("v", 1),
        days=F.datediff("v", anchor),
        months=F.months_between("v", anchor),
        month_end=F.last_day("v"),
        monday=F.next_day("v", "Mon"),
    )


def truncating_dates_and_times(spark, tmp):
    units = {
        unit: F.date_trunc(unit, "v") for unit in ("year", "quarter", "week", "hour", "second")
    }
    return _times(spark, **units, month=F.trunc("v", "MM"), unknown=F.trunc("v", "fortnight"))


def date_format_patterns(spark, tmp):
    patterns = [
        "yyyy-MM",
        "d/M/yy",
        "EEE dd MMM",
        "EEEE, MMMM d",
        "hh:mm a",
        "HH:mm:ss.SSS",
        "yyyy-'Q'Q",
        "D",
        "yyyyMMdd'T'HXXX",
    ]
    return _times(
        spark, **{f"p{i}": F.date_format("v", pattern) for i, pattern in enumerate(patterns)}
    )


def casting_text_to_dates(spark, tmp):
    values = [
        "2024-1-5",
        "2024-01",
        "2024",
        " 2024-01-05T10:20:30.5Z ",
        "2024-01-05 23:00:00-03:00",
        "2024-13-01",
        "01/05/2024",
    ]
    return _each(
        spark,
        "string",
        values,
        day=F.col("v").try_cast("date"),
        at=F.col("v").try_cast("timestamp"),
    )


def epoch_and_clock_parts(spark, tmp):
    return _times(
        spark,
        **_named("hour", "minute", "second", "unix_timestamp", "unix_millis"),
        text=F.from_unixtime(F.unix_timestamp("v")),
        back=F.timestamp_seconds(F.col("v").cast("long")),
        fraction=F.col("v").cast("double"),
    )


def time_zones_across_a_clock_change(spark, tmp):
    return _times(
        spark,
        local=F.from_utc_timestamp("v", "America/New_York"),
        utc=F.to_utc_timestamp("v", "Asia/Kolkata"),
    )


def intervals_and_differences(spark, tmp):
    start = F.make_timestamp(*map(F.lit, (2024, 1, 31, 12, 0, 0)))
    return _times(
        spark,
        shifted=F.col("v") + F.expr("INTERVAL 90 MINUTES"),
        month_back=F.col("v") - F.expr("INTERVAL 1 MONTH"),
        gap=F.col("v") - start,
        hours=F.timestamp_diff("HOUR", start, "v"),
        first=F.make_date(F.year("v"), F.lit(1), F.lit(1)),
        dow=F.expr("extract(DOW FROM v)"),
    )


def substrings_and_padding(spark, tmp):
    return _texts(
        spark,
        zero=F.substring("v", 0, 3),
        tail=F.substring("v", -3, 2),
        middle=F.col("v").substr(5, 4),
        left=F.left("v", F.lit(2)),
        right=F.right("v", F.lit(2)),
        lpad=F.lpad("v", 8, "01"),
        rpad=F.rpad("v", 7, "*"),
        parent=F.substring_index("v", ".", -2),
    )


def concatenation_and_nulls(spark, tmp):
    return _texts(
        spark,
        concat=F.concat("v", F.lit("#"), F.lit(7)),
        joined=F.concat_ws("-", "v", F.array(F.lit("p"), F.lit(None)), F.lit(1.5)),
        formatted=F.format_string("%s|%04d|%.2f", "v", F.lit(42), F.lit(2.675)),
        twice=F.repeat("v", 2),
    )


def searching_text(spark, tmp):
    return _texts(
        spark,
        has=F.col("v").contains("."),
        starts=F.col("v").startswith("a"),
        ends=F.col("v").endswith("É"),
        like=F.col("v").like("_._%"),
        ilike=F.col("v").ilike("%FOX%"),
        instr=F.instr("v", "e"),
        locate=F.locate(".", "v", 3),
        replaced=F.replace("v", F.lit("."), F.lit("::")),
        translated=F.translate("v", "aeo", "AE"),
    )


def splitting_text(spark, tmp):
    return _texts(
        spark,
        dots=F.split("v", r"\."),
        words=F.split("v", r"\s+"),
        two=F.split("v", "[.]", 2),
        last=F.split_part("v", F.lit(" "), F.lit(-1)),
    )


def regular_expressions_that_look_around(spark, tmp):
    return _each(
        spark,
        "string",
        ["1234567", "orderLineTotal", "bookkeeper"],
        commas=F.regexp_replace("v", r"(\d)(?=(\d{3})+$)", "$1,"),
        words=F.split("v", "(?<=[a-z])(?=[A-Z])"),
        doubled=F.regexp_extract("v", r"(\p{Alpha})\1", 0),
    )


def digests(spark, tmp):
    return _each(
        spark,
        "string",
        ["", "clé"],
        **_named("md5", "sha1", "crc32", "base64", "hex"),
        sha2=F.sha2("v", 256),
    )


def hashes_used_for_bucketing(spark, tmp):
    rows = [
        (1, 2**40, "abcde", 1.5, date(2024, 1, 1), Decimal("1.10")),
        (None, -1, "", -0.0, None, None),
    ]
    keys = spark.createDataFrame(rows, "i int, l long, s string, x double, d date, m decimal(6,2)")
    return keys.select(
        F.hash("i"),
        F.hash("s"),
        F.hash(*keys.columns),
        F.xxhash64(*keys.columns),
        F.pmod(F.hash("l"), F.lit(16)),
    )


def rounding_doubles(spark, tmp):
    return _numbers(
        spark,
        **_named("round", "bround", "floor", "ceil"),
        cents=F.round("v", 2),
        tens=F.round("v", -1),
        text=F.format_number("v", 2),
    )


def integer_division_and_remainders(spark, tmp):
    return _each(
        spark,
        "int",
        [7, -7, 0],
        half=F.col("v") / 2,
        div=F.expr("v div 2"),
        mod=F.col("v") % 3,
        pmod=F.pmod("v", F.lit(3)),
        inverse=F.try_divide(F.lit(1), "v"),
        huge=F.try_multiply("v", F.lit(2**30)),
        abs=F.abs("v"),
    )


def logarithms_powers_and_buckets(spark, tmp):
    bucket = F.width_bucket("v", F.lit(0), F.lit(10), F.lit(4))
    return _numbers(
        spark,
        **_named("sqrt", "log", "log10", "log2", "log1p", "exp", "signum"),
        squared=F.pow("v", 2),
        bucket=bucket,
    )


def casting_text_to_numbers(spark, tmp):
    values = [" 42 ", "4.7", "1e3", "", "2147483648", "-Infinity", "yes", "0"]
    return _each(
        spark,
        "string",
        values,
        **{
            f"c{i}": F.col("v").try_cast(t)
            for i, t in enumerate(["int", "long", "double", "decimal(6,0)", "boolean"])
        },
    )


def casting_numbers_to_text(spark, tmp):
    values = [100.0, 12345678.9, 0.00099, -2.99, 0.1 + 0.2]
    return _each(
        spark,
        "double",
        values,
        text=F.col("v").cast("string"),
        single=F.col("v").cast("float").cast("string"),
        whole=F.col("v").cast("int"),
        money=F.col("v").cast("decimal(12,1)"),
    )


def reading_arrays(spark, tmp):
    return _lists(
        spark,
        **_named("size", "array_min", "array_max"),
        has=F.array_contains("v", 3),
        position=F.array_position("v", 4),
        last=F.try_element_at("v", F.lit(-1)),
        second=F.get("v", 1),
        text=F.array_join(F.col("v").cast("array<string>"), ",", "?"),
    )


def rearranging_arrays(spark, tmp):
    other = F.array(F.lit(2), F.lit(4), F.lit(3))
    return _lists(
        spark,
        **_named("sort_array", "array_sort", "array_distinct", "array_compact"),
        falling=F.sort_array("v", False),
        union=F.array_union("v", other),
        common=F.array_intersect("v", other),
        rest=F.array_except("v", other),
        flat=F.flatten(F.array("v", other)),
        part=F.slice("v", -2, 5),
    )


def sequences_fill_a_calendar(spark, tmp):
    months = F.sequence(F.col("v"), F.add_months("v", 2), F.expr("INTERVAL 1 MONTH"))
    return _dates(
        spark,
        days=F.sequence("v", F.date_add("v", 2)),
        months=months,
        down=F.sequence(F.lit(3), F.lit(1)),
    )


def maps(spark, tmp):
    return _each(
        spark,
        "map<string,int>",
        [{"a": 1, "b": None}, {}],
        keys=F.sort_array(F.map_keys("v")),
        values=F.sort_array(F.map_values("v")),
        a=F.col("v")["a"],
        absent=F.element_at("v", F.lit("z")),
        has=F.map_contains_key("v", "b"),
        more=F.map_concat("v", F.create_map(F.lit("c"), F.lit(3))),
        again=F.map_from_entries(F.map_entries("v")),
        zipped=F.map_from_arrays(F.map_keys("v"), F.map_keys("v")),
    )


def writing_json(spark, tmp):
    record = F.struct(
        F.col("v").alias("at"),
        F.to_date("v").alias("day"),
        F.lit(2.0).alias("x"),
        F.array(F.lit('é"'), F.lit(None)).alias("a"),
    )
    return _times(
        spark, json=F.to_json(record), edited=record.withField("x", F.lit(3)).dropFields("a", "at")
    )


def higher_order_on_arrays(spark, tmp):
    return _lists(
        spark,
        scaled=F.transform("v", lambda x, i: x * i),
        big=F.filter("v", lambda x: x > 2),
        any=F.exists("v", lambda x: x > 9),
        all=F.forall("v", lambda x: x > 0),
        total=F.aggregate(
            "v", F.lit(0), lambda acc, x: acc + F.coalesce(x, F.lit(0)), lambda acc: acc / 2
        ),
        paired=F.zip_with("v", F.array(F.lit(10)), lambda x, y: x + y),
    )


def comparators_and_map_lambdas(spark, tmp):
    def by_value_falling(a, b):
        return b["value"] - a["value"]

    return _each(
        spark,
        "map<string,int>",
        [{"a": 1, "b": 7, "c": 4}],
        ranked=F.array_sort(F.map_entries("v"), by_value_falling)["key"],
        doubled=F.transform_values("v", lambda k, x: x * 2),
        kept=F.map_filter("v", lambda k, x: x > F.length(k)),
    )
