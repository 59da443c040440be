"""Dates and times as keys and labels: patterns, zones, clock changes and intervals."""

from pyspark.sql import functions as F

from samples import orders, query, readings


def calendar_keys(spark, tmp):
    o = orders(spark)
    return o.select(
        F.date_trunc("week", "ts"),
        F.trunc("ts", "year"),
        F.last_day("ts"),
        F.next_day("ts", "Mon"),
        F.dayofweek("ts"),
        F.weekday("ts"),
        F.add_months("ts", -1),
        F.date_sub("ts", "qty"),
        F.months_between("ts", F.lit("2024-01-31")),
        F.date_trunc("nope", "ts"),
    )


def calendar_labels(spark, tmp):
    o = orders(spark)
    return o.select(
        *[
            F.date_format("ts", p)
            for p in [
                "yyyyMMdd",
                "MMM d, yy",
                "EEEE",
                "h:mm a",
                "D",
                "yyyy-'Q'Q",
                "LLLL",
                "kk KK",
                "SSS Z z",
                "F",
                "G",
                "VV",
            ]
        ]
    )


def week_based_pattern(spark, tmp):
    o = orders(spark)
    return o.select(F.date_format("ts", "YYYY-ww"))


def parsed_log_times(spark, tmp):
    return spark.range(1).select(
        F.to_timestamp(F.lit("10/Oct/2023:13:55:36 -0700"), "dd/MMM/yyyy:HH:mm:ss Z"),
        F.to_timestamp(F.lit("1/5/24 3:07 PM"), "M/d/yy h:mm a"),
        F.to_timestamp(F.lit("2024-01-05T10:00:00.12Z"), "yyyy-MM-dd'T'HH:mm:ss.SSSX"),
        F.to_date(F.lit("202403"), "yyyyMM"),
        F.unix_timestamp(F.lit("2024-01-05"), "yyyy-MM-dd"),
        F.to_date(F.lit(20240105).cast("string"), "yyyyMMdd"),
        F.to_date(F.lit("JANUARY 5 2024"), "MMMM d yyyy"),
        F.try_to_timestamp(F.lit("2024-02-30"), F.lit("yyyy-MM-dd")),
    )


def trailing_text_after_a_date(spark, tmp):
    return spark.range(1).select(F.to_date(F.lit("2024-01-05 10:00:00"), "yyyy-MM-dd"))


def trailing_text_without_ansi(spark, tmp):
    spark.conf.set("spark.sql.ansi.enabled", False)
    return spark.range(1).select(
        F.to_date(F.lit("2024-01-05 10:00:00"), "yyyy-MM-dd"),
        F.to_date(F.lit("5/1/2024"), "dd/MM/yyyy"),
    )


def legacy_parsing(spark, tmp):
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    spark.conf.set("spark.sql.ansi.enabled", False)
    return spark.createDataFrame(
        [
            (s,)
            for s in [
                "2024-01-05 10:00:00",
                "2024-1-5",
                "24-01-05",
                "2024-02-30",
                "2024-13-01",
                " 2024-01-05",
                "2024-01-05x",
                "2024/01/05",
                "2024-001-005",
            ]
        ],
        "s string",
    ).select(
        "s",
        F.to_date("s", "yyyy-MM-dd").cast("string").alias("d"),
        F.unix_timestamp("s", "yyyy-MM-dd"),
    )


def legacy_fractions_and_names(spark, tmp):
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    return spark.range(1).select(
        F.to_timestamp(F.lit("1/5/2024 3:07:09.12"), "MM/dd/yyyy HH:mm:ss.SSS"),
        F.to_timestamp(F.lit("Fri January 5 10:00:00 +0100 2024"), "EEE MMM dd HH:mm:ss Z yyyy"),
        F.to_date(F.lit("1/5/99"), "MM/dd/yy"),
        F.to_date(F.lit("1/5/2024"), "MM/dd/yy"),
    )


def legacy_week_labels(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    return o.select(
        *[F.date_format("ts", p) for p in ["YYYY-ww", "u", "W", "F", "yyyy-MM-dd HH:mm:ss.SSS"]]
    )


def hours_around_a_clock_change(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "Europe/Berlin")
    return (
        spark.range(6)
        .select(F.timestamp_seconds(1729983600 + F.col("id") * 1800 * 2).alias("t"))
        .groupBy(
            F.date_trunc("hour", "t").cast("long"),
            F.date_trunc("day", "t").cast("string"),
            F.hour("t"),
            F.from_unixtime(F.unix_timestamp("t")),
        )
        .count()
    )


def days_added_over_a_clock_change(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    return query(
        spark,
        """SELECT CAST(t + INTERVAL 1 DAY AS string) a, CAST(t + INTERVAL 24 HOURS AS string) b,
           CAST(timestampadd(HOUR, 24, t) AS string) c, timestampdiff(HOUR, t, t + INTERVAL 1
           DAY) d, CAST(TIMESTAMP'2024-03-11 00:00:00' - t AS string) e, CAST(sequence(t, t +
           INTERVAL 2 DAYS) AS string) f FROM (SELECT TIMESTAMP'2024-03-09 12:00:00' t)""",
    )


def zones_by_short_names(spark, tmp):
    o = orders(spark)
    return o.select(
        F.from_utc_timestamp("ts", "PST"),
        F.to_utc_timestamp("ts", "GMT+5:30"),
        F.from_utc_timestamp("ts", "CET"),
        F.from_utc_timestamp("ts", "EST"),
        F.from_utc_timestamp("ts", F.when(F.col("id") > 4, "US/Eastern").otherwise("IST")),
    )


def unknown_zone(spark, tmp):
    o = orders(spark)
    return o.select(F.from_utc_timestamp("ts", "Mars/Base"))


def dates_compared_with_text(spark, tmp):
    o = orders(spark)
    return o.select(
        F.col("ts") > "2024-02",
        F.to_date("ts") == "2024-1-5",
        F.col("ts").between("2024-01-05", "2024-01-31"),
        F.to_date("ts").isin("2024-01-05", "2024-02-29"),
        F.to_date("ts") < F.col("ts"),
    )


def parts_of_intervals(spark, tmp):
    return query(
        spark,
        """SELECT extract(DAY FROM g), extract(SECOND FROM g), g / 2, g * 1.5, g > INTERVAL 30
           DAYS, CAST(g AS INTERVAL HOUR), g / INTERVAL 1 HOUR AS bad
           FROM (SELECT ts - TIMESTAMP'2024-01-01' g FROM orders)""",
    )


def durations_in_units(spark, tmp):
    return query(
        spark,
        """SELECT extract(DAY FROM g), extract(SECOND FROM g), g / 2, g * 1.5, g > INTERVAL 30
           DAYS, CAST(g AS INTERVAL HOUR), g DIV INTERVAL 1 HOUR, abs(-g)
           FROM (SELECT ts - TIMESTAMP'2024-01-01' g FROM orders)""",
    )


def epoch_conversions(spark, tmp):
    o = orders(spark)
    return o.select(
        F.col("ts").cast("double"),
        F.unix_millis("ts"),
        (F.col("ts").cast("long") / 3600).cast("long") * 3600,
        F.from_unixtime(F.col("id") * 1e5, "yyyy-MM-dd HH"),
        (F.col("id") * 1.5).cast("timestamp"),
        F.to_timestamp(F.col("id")),
        F.timestamp_diff("day", F.lit("2024-01-01"), "ts"),
        F.timestamp_add("month", F.col("qty"), "ts"),
    )


def fixed_width_patterns(spark, tmp):
    spark.conf.set("spark.sql.ansi.enabled", False)
    return spark.createDataFrame(
        [
            (s,)
            for s in [
                "31/12/1969 23:59",
                "29/02/2023 00:00",
                "01/01/0000 00:00",
                "01/01/2024 24:00",
                "0a/01/2024 10:00",
            ]
        ],
        "s string",
    ).select(F.try_to_timestamp("s", F.lit("dd/MM/yyyy HH:mm")).cast("string"))


def periods_in_a_time_zone(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "America/Sao_Paulo")
    return (
        spark.range(5)
        .select(F.timestamp_seconds(1541200000 + F.col("id") * 50000).alias("t"))
        .select(*[F.date_trunc(p, "t").cast("long") for p in ["day", "week", "month", "quarter"]])
    )


def legacy_adjacent_numbers(spark, tmp):
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    return spark.range(1).select(
        F.to_timestamp(F.lit("20240105103"), "yyyyMMddHHmm"),
        F.to_timestamp(F.lit("5-jan-24 12:30 am"), "dd-MMM-yy hh:mm aa"),
        F.to_timestamp(F.lit("2024-01-05T10:00:00+02:00"), "yyyy-MM-dd'T'HH:mm:ssXXX"),
        F.unix_timestamp(F.lit("2024-01-05 10:00:00.5")),
        F.from_unixtime(F.lit(0), "EEEEE MMMMM dd [u] ZZZZ"),
        F.try_to_timestamp(F.lit("Mon 2024-01-05"), F.lit("EEE yyyy-MM-dd")),
    )


def text_to_times(spark, tmp):
    return spark.createDataFrame(
        [
            (s,)
            for s in [
                "2024",
                "2024-1",
                "2024-01-05T",
                "2024-01-05 1",
                "2024-01-05 10:00 +1",
                "2024-01-05T10:00:00 Europe/Oslo",
                "20240105",
                "epoch",
                "2024-01-05 24:00:00",
            ]
        ],
        "s string",
    ).select(
        "s", *[F.col("s").try_cast(t).alias(t) for t in ["date", "timestamp", "timestamp_ntz"]]
    )


def ages_and_fiscal_years(spark, tmp):
    r = readings(spark)
    return r.select(
        F.floor(F.months_between(F.lit("2025-02-28"), "day") / 12),
        F.year(F.add_months("day", 9)),
        F.date_add("day", -F.dayofweek("day") + 1),
        F.make_date(F.year("day"), F.lit(1), F.col("n")),
        F.weekofyear("day"),
        F.concat(F.year("day"), F.lit("-W"), F.lpad(F.weekofyear("day"), 2, "0")),
        F.datediff("day", F.lit("2024-01-01 23:00:00")),
    )
