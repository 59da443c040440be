"""Reading more files, or larger documents, than memory holds, and passing over bad files."""

import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from tests.resident import needs_linux, peak_mib

LIMIT_MIB = 192


@pytest.fixture
def small_server(start_server):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB", "--threads=2")
    yield server
    assert peak_mib(server.process.pid) <= LIMIT_MIB


@needs_linux
def test_many_small_files_are_read_within_the_limit(small_server, tmp_path):
    files, kinds = 10_000, 10
    for kind in range(kinds):
        texts = {f"text{n}": [f"the text of kind {kind}"] * 4 for n in range(12)}
        table = pa.table({"kind": [kind] * 4, "n": range(4), **texts})
        pq.write_table(table, tmp_path / f"{kind}.parquet", row_group_size=2)
    for file in range(kinds, files):
        os.link(tmp_path / f"{file % kinds}.parquet", tmp_path / f"{file}.parquet")
    table = small_server.session().read.parquet(str(tmp_path), mergeSchema=True)

    groups = table.groupBy("text0").sum("kind", "n").collect()
    each = files // kinds
    assert sorted(groups) == [(f"the text of kind {k}", 4 * k * each, 6 * each) for k in range(10)]
    chosen = table.where("text1 = 'the text of kind 7' and n > 1")
    assert chosen.selectExpr("count(*)", "sum(n)").first() == (2 * each, 5 * each)


@needs_linux
@pytest.mark.parametrize("gap", ["", "\n  "])
def test_a_json_array_larger_than_memory_is_read(small_server, tmp_path, gap):
    thousand = "".join(f'{gap}{{"n": {n},{gap}"text": "{"}é" * 66}"}},' for n in range(1000))
    with gzip.open(path := tmp_path / "all.json.gz", "wt", compresslevel=1) as file:
        file.writelines(["[", *[thousand] * 1000, '{"last": true}]'])
    table = small_server.session().read.json(str(path), multiLine=True)
    totals = table.selectExpr("count(*)", "sum(n)", "count(last)", "min(text)").first()
    assert totals == (1_000_001, 499_500_000, 1, "}é" * 66)


@pytest.mark.parametrize(
    ("start", "count", "fault"), [("[", 100_000, "cut short"), ('{"all": [', 700_000, "64 MiB")]
)
def test_a_long_json_document_that_cannot_be_read_is_named(spark, tmp_path, start, count, fault):
    (path := tmp_path / "long.json").write_text(start + f'{{"a": "{"x" * 90}"}},\n' * count)
    with pytest.raises(PySparkException, match=f"long.json.*{fault}"):
        spark.read.json(str(path), multiLine=True).count()


@needs_linux
@pytest.mark.parametrize("schema", [None, "all array<long>"])
@pytest.mark.parametrize("options", [{"multiLine": True}, {}], ids=["document", "line"])
def test_a_long_json_object_is_read_within_the_limit_or_refused(
    small_server, tmp_path, options, schema
):
    spark, outcomes = small_server.session(), set()
    for count in [200_000, 600_000, 900_000, 2_000_000, 25_000_000]:
        (path := tmp_path / f"{count}.json").write_text('{"all": [' + "1," * count + "1]}")
        try:
            table = spark.read.json(str(path), schema, **options)
            outcomes.add(table.selectExpr("size(all)").first()[0] - count)
        except PySparkException as error:
            assert f"{count}.json" in str(error) and "--memory-limit" in str(error)
            outcomes.add("refused")
    assert outcomes == {1, "refused"}


@needs_linux
@pytest.mark.parametrize("kind", ["csv", "text"])
def test_a_line_that_outgrows_the_limit_is_refused(small_server, tmp_path, kind):
    (path := tmp_path / "long.gz").write_bytes(gzip.compress(b"x" * (200 << 20), 1))
    with pytest.raises(PySparkException, match=r"long\.gz.*does not fit in memory"):
        small_server.session().read.load(str(path), kind).count()


def save(path, n):
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"n": [n]}), path)
    else:
        path.write_bytes(
            gzip.compress((f'{{"n": {n}}}' if "json" in path.name else f"n\n{n}").encode())
        )


@pytest.mark.parametrize("extension", ["parquet", "json.gz", "csv.gz"])
def test_damaged_files_are_skipped_on_request_and_told_of(start_server, tmp_path, capfd, extension):
    for n in range(15):
        save(path := tmp_path / f"{n:02}.{extension}", n)
        if n < 12:
            path.write_bytes(path.read_bytes()[:-6])
    spark = start_server().session()

    def read():
        kind = extension.split(".")[0]
        return spark.read.load(str(tmp_path), kind, header=True, inferSchema=True).collect()

    spark.conf.set("spark.sql.files.ignoreMissingFiles", "true")
    with pytest.raises(PySparkException, match=rf"\d\.{extension}"):
        read()
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
    assert sorted(read()) == [(12,), (13,), (14,)]
    spark.range(1).collect()
    said = capfd.readouterr().err
    assert "were skipped: 12." in said
    assert said.count("Skipped: ") == 10 and f"00.{extension}" in said


def test_a_wrong_encoding_is_not_skipped_as_damage(spark, tmp_path):
    (tmp_path / "birds.csv").write_bytes("möwe\n".encode("latin-1"))
    with pytest.raises(PySparkException, match="encoding"):
        spark.read.option("ignoreCorruptFiles", True).csv(str(tmp_path)).collect()
