"""Dates in CSV and JSON under `timeParserPolicy=LEGACY`, where Spark 2's lenient parser reads them."""

import json

from pyspark.sql import functions as F

from samples import orders

_FORMATS = {"dateFormat": "MM/dd/yyyy", "timestampFormat": "MM/dd/yyyy HH:mm:ss.SSS"}
_TEXTS = [
    ("1/5/2024", "1/5/2024 3:04:05.5"),
    ("02/30/2024", "02/30/2024 25:61:00.123"),
    ("13/01/2024", "12/31/2023 13:04:09.123456"),
    ("12/31/2023 x", "12/31/2023 13:04:09.12 x"),
    ("2024-01-05", "2024-01-05 10:00:00"),
    ("00/00/2024", "1/5/2024"),
    ("x", "x"),
]


def _reader(spark):
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    return spark.read


def _file(tmp, lines):
    (tmp / "in").write_text("\n".join(lines))
    return str(tmp / "in")


def csv_carries_fields_over_and_falls_back(spark, tmp):
    path = _file(tmp, map(",".join, _TEXTS))
    return _reader(spark).csv(path, schema="day date, at timestamp", **_FORMATS)


def json_carries_fields_over_and_falls_back(spark, tmp):
    path = _file(tmp, (json.dumps({"day": day, "at": at}) for day, at in _TEXTS))
    return _reader(spark).json(path, schema="day date, at timestamp", **_FORMATS)


def fallback_can_be_turned_off(spark, tmp):
    reader = _reader(spark).options(enableDateTimeParsingFallback=False, **_FORMATS)
    return reader.csv(_file(tmp, map(",".join, _TEXTS)), schema="day date, at timestamp")


def default_patterns_are_lenient_too(spark, tmp):
    path = _file(tmp, ["2024-02-30,2024-01-05T10:00:00.5Z", "2024-1-5,2024-01-05 10:00:00.5"])
    return _reader(spark).csv(path, schema="day date, at timestamp")


def inference_finds_only_timestamps_in_the_pattern(spark, tmp):
    path = _file(
        tmp, ["2024-01-05,2024-01-05 10:00:00,2024-01-05T10:00:00.000Z,1/5/2024 3:04:05.5"]
    )
    return [
        _reader(spark).csv(path, inferSchema=True, **formats).dtypes for formats in ({}, _FORMATS)
    ]


def from_json_on_a_twelve_hour_clock(spark, tmp):
    _reader(spark)
    times = ["1/5/24 12:05 AM", "1/5/24 12:05 PM", "1/5/24 13:05 PM"]
    texts = spark.createDataFrame([(json.dumps({"at": at}),) for at in times], "text string")
    options = {"timestampFormat": "M/d/yy hh:mm a"}
    return texts.select(F.from_json("text", "at timestamp", options).alias("parsed"))


def written_fractions_have_the_patterns_length(spark, tmp):
    _reader(spark)
    rows = orders(spark).select(F.to_date("ts"), F.expr("ts + INTERVAL 0.25 SECONDS"))
    formats = {"dateFormat": "EEE d MMMMM yy", "timestampFormat": "hh:mm:ss.SSSSSS a Z"}
    rows.write.csv(str(tmp / "out"), **formats)
    return spark.read.text(str(tmp / "out"))
