"""Reading and writing CSV, JSON and Parquet."""

import gzip
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F


def _file(tmp, name, *lines):
    (tmp / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return str(tmp / name)


def _written(folder):
    return sorted(
        line
        for part in folder.glob("[!._]*")
        for line in part.read_text(encoding="utf-8").splitlines()
    )


def _meters(spark):
    rows = [
        ("north", 2023, 1.5, Decimal("0.10"), date(2023, 5, 1), datetime(2023, 5, 1, 6, 30)),
        ("north", 2024, 2e7, None, date(2024, 2, 29), datetime(2024, 2, 29, 0, 0, 0, 250000)),
        ('a/b, "c"', 2024, None, Decimal("7.00"), None, None),
        (None, 2024, 4.0, Decimal("-1.25"), date(1969, 7, 20), datetime(1969, 7, 20, 20, 17)),
    ]
    return spark.createDataFrame(
        rows, "site string, year int, kwh double, rate decimal(5,2), day date, at timestamp"
    )


def csv_is_text_by_default(spark, tmp):
    return spark.read.csv(_file(tmp, "in.csv", "k,v", "a,01", "b,", 'c,""', "", "d, 2 "))


def csv_schema_inference(spark, tmp):
    path = _file(
        tmp,
        "in.csv",
        "small,big,real,flag,day,at,mixed,blank",
        "007,3000000000,1,true,2024-01-31,2024-01-31 10:00:00,1,",
        "-2,5,2.5e1,FALSE,2024-02-01,2024-02-01T00:00:00.5Z,x,",
        ",,,,,,,",
    )
    return spark.read.csv(path, header=True, inferSchema=True)


def csv_separators_quotes_and_null_markers(spark, tmp):
    path = _file(
        tmp,
        "in.csv",
        "# export",
        "who;said;on",
        'a;"x;y";31.01.2024',
        'b;"two',
        'lines ""q""";-',
        "-;-;01.02.2024",
    )
    options = {
        "header": True,
        "sep": ";",
        "comment": "#",
        "nullValue": "-",
        "multiLine": True,
        "escape": '"',
        "dateFormat": "dd.MM.yyyy",
    }
    return spark.read.options(**options).schema("who string, said string, on date").csv(path)


def csv_bad_rows_are_kept(spark, tmp):
    path = _file(tmp, "in.csv", "a,1,2", "b,oops,3", "c,4", "d,5,6,7")
    return spark.read.csv(path, schema="k string, x int, y int, _corrupt_record string")


def csv_folder_with_gzip_and_hidden_files(spark, tmp):
    _file(tmp, "one.csv", "k,v", "a,1", "b,2")
    _file(tmp, "_notes.csv", "k,v", "a,100")
    (tmp / "two.csv.gz").write_bytes(gzip.compress(b"k,v\r\na,4\r\n"))
    return (
        spark.read.format("csv")
        .option("header", "true")
        .option("inferSchema", "true")
        .load(str(tmp))
        .groupBy("k")
        .sum("v")
    )


def csv_as_written(spark, tmp):
    _meters(spark).coalesce(1).write.csv(str(tmp / "out"), header=True)
    return _written(tmp / "out")


def json_schema_inference(spark, tmp):
    lines = [
        '{"z": 1, "a": {"y": [1, 2]}, "mixed": 1}',
        '{"z": 2.5, "a": {"b": true}, "mixed": "x", "none": null}',
        '{"n": 7}',
    ]
    return spark.read.json(_file(tmp, "in.json", *lines))


def json_document_with_a_schema(spark, tmp):
    path = _file(
        tmp,
        "in.json",
        "[",
        ' {"k": "a", "v": 1.25, "on": "2024-03-01"},',
        ' {"k": "a", "v": 2, "extra": 0},',
        ' {"k": 5}',
        "]",
    )
    rows = (
        spark.read.schema("k string, v decimal(6,2), on date").option("multiLine", True).json(path)
    )
    return rows.groupBy("k").agg(F.sum("v"), F.max("on"))


def parquet_round_trip(spark, tmp):
    nested = _meters(spark).withColumns(
        {
            "pair": F.struct("year", "rate"),
            "list": F.array("kwh"),
            "map": F.create_map("year", "day"),
            "local": F.col("at").cast("timestamp_ntz"),
        }
    )
    nested.write.parquet(str(tmp / "out"), compression="zstd")
    return spark.read.parquet(str(tmp / "out"))


def parquet_from_another_writer(spark, tmp):
    columns = {
        "k": pa.array(["a", "b", "a"]).dictionary_encode(),
        "u": pa.array([1, 2**32 - 1, None], pa.uint32()),
        "tiny": pa.array([1, -1, 0], pa.int8()),
        "naive": pa.array([0, 1500, None], pa.timestamp("ms")),
        "zoned": pa.array([0, 1, 2], pa.timestamp("us", "Europe/Paris")),
    }
    pq.write_table(pa.table(columns), tmp / "in.parquet", row_group_size=2)
    return spark.read.parquet(str(tmp / "in.parquet"))


def parquet_schemas_merge(spark, tmp):
    pq.write_table(pa.table({"k": ["a"], "old": [1]}), tmp / "1.parquet")
    pq.write_table(pa.table({"k": ["a"], "new": [2.5]}), tmp / "2.parquet")
    return (
        spark.read.option("mergeSchema", True)
        .parquet(f"{tmp}/*.parquet")
        .groupBy("k")
        .agg(F.sum("old"), F.sum("new"))
    )


def partition_folders_as_written(spark, tmp):
    _meters(spark).write.partitionBy("year", "site").parquet(str(tmp / "out"))
    folders = {
        str(part.parent.relative_to(tmp / "out")) for part in (tmp / "out").rglob("*.parquet")
    }
    return [sorted(folders), (tmp / "out" / "_SUCCESS").exists()]


def save_modes(spark, tmp):
    counts = []
    for rows, mode in [
        (3, "error"),
        (2, "append"),
        (9, "ignore"),
        (4, "overwrite"),
        (0, "overwrite"),
    ]:
        spark.range(rows).write.mode(mode).parquet(str(tmp / "out"))
        counts.append(spark.read.parquet(str(tmp / "out")).count())
    return counts


def dynamic_overwrite_spares_other_partitions(spark, tmp):
    target = str(tmp / "out")
    _meters(spark).write.partitionBy("year").parquet(target)
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    _meters(spark).where("kwh = 4").write.mode("overwrite").partitionBy("year").parquet(target)
    return spark.read.parquet(target).groupBy("year").agg(F.count("*"), F.sum("kwh"))
