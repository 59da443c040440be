"""What `spark.read` adds to Spark's reading of CSV and JSON, and its fast paths against oracles."""

import csv
import json
import os
import random
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException, PySparkException

# A folder of files that Spark and pyarrow both read, such as from apache/parquet-testing.
PARQUET_SAMPLES = os.getenv("KEYFOLD_PARQUET_SAMPLES")
SAMPLES = sorted(Path(PARQUET_SAMPLES).glob("*.parquet")) if PARQUET_SAMPLES else []


def number_texts(generator):
    def digits():
        return "".join(generator.choices("0123456789", k=generator.randint(1, 20)))

    sign = generator.choice(["", "", "-"])
    whole = sign + (digits().lstrip("0") or "0")[:18]
    return whole, whole + generator.choice(["", f".{digits()}", f".{digits()[:3]}", "e-5"])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_csv_values_are_those_that_python_wrote(spark, tmp_path, line_end):
    generator = random.Random(1)
    parts = ["a", "é", " ", "long " * 15, *"bcdefgh" * 5, ",", '"']
    rows = [
        ("".join(generator.choices(parts, k=generator.randint(1, 6))), *number_texts(generator))
        for _ in range(30_000)
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator=line_end).writerows(rows)
    frame = spark.read.csv(str(tmp_path), schema="t string, n long, x double", escape='"')
    assert frame.toArrow().to_pylist() == [{"t": t, "n": int(n), "x": float(x)} for t, n, x in rows]


def test_json_values_are_those_that_python_reads(spark, tmp_path):
    generator = random.Random(1)
    lines = []
    for _ in range(30_000):
        text = "".join(generator.choices('abcdefgh é"\n', k=generator.randint(0, 20)))
        values = [json.dumps(text, ensure_ascii=False), *number_texts(generator), "[1, 2]"]
        members = [f'"{key}":{value}' for key, value in zip("tnxl", values, strict=True)]
        if generator.random() < 0.1:
            members = generator.sample(members, generator.randint(0, 4))
        lines.append("{" + generator.choice([","] * 9 + [" , "]).join(members) + "}")
    (tmp_path / "a.json").write_text("\n".join(lines))
    expected = [dict.fromkeys("tnxl") | json.loads(line) for line in lines]
    expected = [row | {"x": row["x"] and float(row["x"])} for row in expected]
    assert spark.read.json(str(tmp_path)).toArrow().to_pylist() == expected


def test_rows_that_are_nulled_or_dropped_are_counted(keyfold_binary, tmp_path):
    (tmp_path / "a.csv").write_text("a,1\nb,x\nc\nd,4,5\n")
    (tmp_path / "b.json").write_text('{"n": 1}\n{"n": "x"}\n{"n"\n')
    (tmp_path / "c.csv").write_text("a,1\n")
    (tmp_path / "job.py").write_text(
        "from pyspark.sql import SparkSession\n"
        "read = SparkSession.builder.getOrCreate().read.schema('k string, n int')\n"
        "print(len(read.csv('a.csv').collect()), len(read.csv('c.csv').collect()))\n"
        "print(len(read.json('b.json', mode='DROPMALFORMED').collect()))\n"
    )
    command = [keyfold_binary, "run", "job.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout == "4 1\n1\n"
    assert "a.csv were kept, with nulls or without extra values: 3." in ran.stderr
    assert "b.json were dropped: 2." in ran.stderr and "c.csv" not in ran.stderr


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16", "UTF-16LE", "Shift_JIS"])
def test_a_named_encoding_is_read_throughout_a_large_file(spark, tmp_path, encoding):
    text = "表示" if encoding == "Shift_JIS" else "€ö"
    (tmp_path / "a.csv").write_bytes((f"{text},{'x' * 60}\r\n" * 100_000).encode(encoding))
    with pytest.raises(PySparkException, match=r"(?s)a\.csv.*encoding"):
        spark.read.csv(str(tmp_path)).collect()
    counts = spark.read.csv(str(tmp_path), encoding=encoding).groupBy("_c0").count()
    assert counts.collect() == [(text, 100_000)]


@pytest.mark.parametrize(
    ("content", "header", "words"),
    [
        ("id;city\n1;a\n", True, 'sep=";"'),
        ("id\tcity\n1\ta\n", True, 'sep="\\t"'),
        ("id,city\n1,a\n", False, "header=True"),
        ("id;city\n1;a\n", False, "separator"),
        ("id, city\n1, a\n", True, "ignoreLeadingWhiteSpace"),
        ("Sales,,\nid,city,n\n", True, "seems to be line 2"),
        ("Sales\n\nid;city;n\n", True, "seems to be line 3"),
        ("sep=,\nid,city\n", True, "seems to be line 2"),
        ("id,kind\n1,city\n", True, "Check its spelling"),
    ],
)
def test_a_missing_column_points_at_the_separator_or_header(
    spark, tmp_path, content, header, words
):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(AnalysisException) as caught:
        spark.read.csv(str(tmp_path), header=header).groupBy("city").count().collect()
    assert words in str(caught.value)


@pytest.mark.skipif(not SAMPLES, reason="set KEYFOLD_PARQUET_SAMPLES to a folder of Parquet files")
@pytest.mark.parametrize("path", SAMPLES, ids=[path.stem for path in SAMPLES])
def test_other_writers_parquet_has_the_values_that_pyarrow_reads(spark, path):
    ours = spark.read.parquet(str(path)).toArrow()
    theirs = pq.read_table(path, coerce_int96_timestamp_unit="us")
    assert ours.column_names == theirs.column_names
    for found, expected in zip(ours.columns, theirs.columns, strict=True):
        if pa.types.is_timestamp(found.type) or pa.types.is_uint64(expected.type):
            found, expected = found.cast(pa.int64()), expected.cast(pa.int64())
        if path.stem == "int96_from_spark":
            # pyarrow overflows on the last, which Spark wrote as this moment of the year 290000.
            expected = pa.array([*expected.to_pylist()[:-1], 9089380393200000000])
        # Unlike equality, the text holds NaN to be NaN.
        assert repr(found.to_pylist()) == repr(expected.to_pylist())
