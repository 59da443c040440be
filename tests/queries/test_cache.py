"""`cache()` keeps rows as they were, in any budget, for as long as the plan means the same."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F


@pytest.fixture
def source(tmp_path):
    """Writes these values to one file and gives its path."""

    def write(*values):
        pq.write_table(pa.table({"n": values}), tmp_path / "n.parquet")
        return str(tmp_path / "n.parquet")

    return write


def total(frame):
    return frame.agg(F.sum("n")).first()[0]


def test_a_cache_is_found_by_its_plan_and_lasts_until_unpersist(spark, source):
    path = source(2)
    frame = spark.read.parquet(path).cache()
    assert (total(frame), frame.storageLevel) == (2, StorageLevel.MEMORY_AND_DISK_DESER)
    source(30, 40)
    assert total(spark.read.parquet(path).where("n > 0")) == 2
    frame.unpersist()
    assert (total(frame), frame.storageLevel) == (70, StorageLevel.NONE)


def test_nothing_is_computed_before_the_first_use(spark):
    failing = spark.range(3).select((1 / F.col("id")).alias("n")).cache()
    failing.explain()
    for _ in range(2):
        with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
            failing.count()


def test_a_view_reads_a_cache_made_before_or_after_it(spark):
    frame = spark.range(100).select(F.expr("uuid()").alias("u"))
    frame.createTempView("before")
    frame.cache().createTempView("after")
    assert spark.table("before").collect() == spark.table("after").collect() == frame.collect()
    assert spark.catalog.isCached("before")
    spark.catalog.clearCache()
    assert spark.table("after").collect() != spark.table("after").collect()


def test_replacing_a_view_drops_the_caches_that_name_it(spark):
    spark.range(3).toDF("n").createTempView("v")
    frame = spark.table("v").cache()
    assert total(frame) == 3
    spark.range(5).toDF("n").createOrReplaceTempView("v")
    assert total(spark.table("v")) == 10


def test_writing_to_a_cached_path_refreshes_the_cache(spark, tmp_path):
    spark.range(3).toDF("n").write.parquet(str(tmp_path / "t"))
    frame = spark.read.parquet(str(tmp_path / "t")).cache()
    assert total(frame) == 3
    spark.range(5).toDF("n").write.mode("append").parquet(str(tmp_path / "t"))
    assert (total(frame), frame.is_cached) == (13, True)


@pytest.mark.parametrize(
    ("memory", "level"),
    [
        ("4g", StorageLevel.MEMORY_AND_DISK),
        ("24m", StorageLevel.MEMORY_AND_DISK),
        ("4g", StorageLevel.DISK_ONLY),
    ],
)
def test_columns_that_outgrow_their_compact_form_keep_their_values(spark, memory, level):
    spark.conf.set("spark.executor.memory", memory)
    frame = spark.range(400_000).selectExpr(
        "id",
        "if(id % 11 = 0, null, id * id * (id % 2 * 2 - 1)) as widening",
        "cast(id % 100 - 50 as int) as narrow",
        "if(id % 7 = 0, null, concat('few ', id % 3)) as few",
        "concat('a longer text that grows in number ', id div 5 % (1 + id div 4)) as growing",
        "cast(null as string) as empty",
        "array(cast(id as string), null) as nested",
    )

    def answers():
        groups = [
            frame.groupBy(key).agg(F.sum("widening"), F.max("few")).orderBy(key).toArrow()
            for key in ("narrow", "few", "growing", "empty")
        ]
        return [frame.toArrow(), *groups]

    expected = answers()
    frame.persist(level)
    assert answers() == expected


def test_a_sorted_cache_stays_sorted(spark):
    frame = spark.range(300_000).orderBy(F.desc("id")).cache()
    assert frame.count() == 300_000
    assert frame.toArrow()["id"].to_pylist() == list(range(300_000))[::-1]


def test_a_checkpoint_fixes_its_rows(spark):
    frame = spark.range(10).select(F.expr("uuid()")).localCheckpoint()
    assert frame.collect() == frame.collect()


def test_sql_caches_a_query_at_once_and_uncaches_it(spark, source):
    spark.sql(f"cache table c as select n from parquet.`{source(1, 2)}`")
    source(10)
    assert (total(spark.table("c")), spark.catalog.isCached("c")) == (3, True)
    spark.sql("uncache table c")
    assert (total(spark.table("c")), spark.catalog.isCached("c")) == (10, False)


def test_input_files_are_seen_through_a_cache(spark, source):
    path = source(1)
    assert spark.read.parquet(path).cache().inputFiles() == [f"file://{path}"]
