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
    counts = spark.range(0, 10, 1, 2).select(counting(seen)).groupBy("id").count().rdd
    partitions = counts.getNumPartitions()
    assert seen.value == 0
    assert len(counts.glom().collect()) == partitions
    assert seen.value == 10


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
