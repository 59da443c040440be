"""Where RDDs and DataFrames meet: accumulators in UDFs, parsing records, and partition counts."""

import pytest
from pyspark import AccumulatorParam
from pyspark.sql import functions as F


def counting(seen):
    return F.udf(lambda n: seen.add(1) or n, "long")("id").alias("id")


def test_a_udf_adds_to_an_accumulator_at_each_action(sc, spark, tmp_path):
    seen = sc.accumulator(100)
    numbers = spark.range(0, 10, 1, 3).select(counting(seen))
    numbers.collect()
    assert seen.value == 110
    numbers.write.parquet(str(tmp_path / "out"))
    assert seen.value == 120
    numbers.toPandas()
    assert seen.value == 130
    numbers.show()
    assert seen.value == 140
    numbers.cache().count()
    numbers.collect()
    assert seen.value == 150


def test_grouped_functions_add_to_accumulators_of_any_kind(sc, spark):
    class Sets(AccumulatorParam):
        def zero(self, value):
            return set()

        def addInPlace(self, first, second):
            return first | second

    keys = sc.accumulator({-1}, Sets())
    visit = lambda frame: keys.add({int(frame.id[0])}) or frame  # noqa: E731
    spark.range(4).groupBy("id").applyInPandas(visit, "id long").collect()
    assert keys.value == {-1, 0, 1, 2, 3}


def test_a_failed_query_adds_nothing(sc, spark):
    seen = sc.accumulator(0)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        spark.range(0, 4, 1, 2).select(F.udf(lambda n: seen.add(1) or 1 / (3 - n))("id")).collect()
    spark.range(2).select(counting(seen)).collect()
    assert seen.value == 2


def test_counting_partitions_computes_no_rows(sc, spark):
    seen = sc.accumulator(0)
    numbers = spark.range(0, 10, 1, 2).select(counting(seen)).rdd
    assert (numbers.getNumPartitions(), seen.value) == (2, 0)
    numbers.count()
    numbers.count()
    assert seen.value == 20


def test_an_aggregate_behind_an_rdd_is_computed_once(sc, spark):
    seen = sc.accumulator(0)
    counts = spark.range(0, 10, 1, 2).select(counting(seen)).groupBy("id").count().rdd
    assert counts.getNumPartitions() == len(counts.glom().collect())
    assert seen.value == 10


@pytest.mark.parametrize(
    "query",
    [
        "SELECT k, max(id) FROM t GROUP BY k",
        "SELECT id, row_number() OVER (ORDER BY id DESC) FROM t",
        "SELECT id, row_number() OVER (PARTITION BY k % 3 ORDER BY id DESC) FROM t",
        "SELECT a.id, b.k FROM t a LEFT JOIN t b ON a.k = b.id",
        "SELECT /*+ REPARTITION(3) */ id, k FROM t",
        "SELECT id, k FROM t WHERE id < 9 UNION ALL SELECT id, k FROM t WHERE id >= 9",
        "SELECT id, explode(array(k, -k - 1)) FROM t",
    ],
)
def test_every_action_finds_a_frames_rows_in_the_same_places(sc, spark, tmp_path, query):
    table = spark.range(0, 60_000, 1, 6).withColumn("k", F.col("id") * 7919 % 20_011)
    table.write.parquet(str(tmp_path / "t"))
    spark.read.parquet(str(tmp_path / "t")).createTempView("t")
    rows = spark.sql(query).rdd
    firsts, seconds = rows.map(lambda row: row[0]), rows.map(lambda row: row[1])
    expected = list(map(tuple, rows.take(200_000)))
    assert sorted(expected, key=repr) == sorted(map(tuple, spark.sql(query).collect()), key=repr)
    assert firsts.zip(seconds).collect() == expected
    assert firsts.zipWithUniqueId().values().distinct().count() == len(expected)


def test_json_records_are_parsed_as_spark_parses_them(sc, spark):
    records = ['{"b":1,"a":[1.5]}', "bad", '[{"b":2},{"b":3}]', "", '{\n"b":7}', {"b": "é"}]
    frame = spark.read.json(sc.parallelize(records, 2))
    assert frame.schema.simpleString() == "struct<_corrupt_record:string,a:array<double>,b:string>"
    assert frame.collect() == [
        (None, [1.5], "1"),
        ("bad", None, None),
        *((None, None, b) for b in ["2", "3", "7", "é"]),
    ]
    whole = spark.read.option("multiline", True).json(sc.parallelize(["{}", '{"b":1}']), "b int")
    assert whole.collect() == [(None,), (1,)]
    assert spark.read.json(sc.emptyRDD()).collect() == []
    with pytest.raises(NotImplementedError, match="U\\+001E"):
        spark.read.json(sc.parallelize(["{}\x1e{}"]))


def test_csv_records_lose_only_their_headers(sc, spark):
    records = sc.parallelize(["#note", "a,b", "1,x", "a,b", '2,"y\nz"'], 2)
    frame = spark.read.option("header", True).csv(records, inferSchema=True, comment="#")
    assert frame.schema.simpleString() == "struct<a:int,b:string>"
    assert frame.collect() == [(1, "x"), (2, "y\nz")]
    large = sc.parallelize(["n,text"], 1) + sc.range(2000).map(lambda n: f"{n},{'x' * 10_000}")
    numbers = spark.read.csv(large, "n int, text string", header=True).select("n")
    assert [row.n for row in numbers.collect()] == list(range(2000))


def test_whole_text_files_include_empty_ones(sc, spark, tmp_path):
    (tmp_path / "a").write_text("")
    assert sc.wholeTextFiles(tmp_path).values().collect() == [""]
    (tmp_path / "b").write_text("text")
    assert sc.wholeTextFiles(tmp_path).values().collect() == ["", "text"]
    assert spark.read.text(str(tmp_path), wholetext=True).count() == 1


def test_year_month_intervals_are_refused_by_name(sc, spark):
    spans = spark.sql("SELECT array(INTERVAL '1-2' YEAR TO MONTH) AS spans")
    with pytest.raises(Exception, match="does not support year-month intervals"):
        spans.select(F.udf(repr)("spans")).collect()
    with pytest.raises(Exception, match="does not support year-month intervals"):
        spans.rdd.collect()
