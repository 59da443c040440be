"""Caches and checkpoints lose executors: a query gets the rows that the first got, or an error."""

import contextlib
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.server.operations import calls, gated, in_background
from tests.waiting import PATIENCE_SECONDS, wait_until

ROWS = 200_000
IRRECOVERABLE = "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND"


@pytest.fixture
def spark(cluster):
    return cluster.server().session()


def lose_one(cluster):
    max(cluster.living_executors(), key=lambda node: len(node.shuffle_files())).kill()


def lose_all(cluster):
    for node in cluster.living_executors():
        node.kill()
    cluster.add_executor()


def parts(holder):
    """The files of rows that an executor has, or a whole cluster."""
    return {path for path in holder.shuffle_files() if path.name == "data.arrow"}


def digest(frame):
    """Changes if any row does, or moves to another partition."""
    hashes = frame.select(F.hash(F.spark_partition_id(), *frame.columns).alias("hash"))
    return hashes.select(F.count("*"), F.sum("hash")).first()


def write(path, first):
    """Every such file has the same size."""
    values = range(first, first + 1000)
    if path.suffix == ".csv":
        path.write_text("".join(f"{value}\n" for value in values))
    else:
        pq.write_table(pa.table({"v": values}), path, compression="none")


def load(spark, path):
    return spark.read.load(str(path), format=path.suffix[1:])


def drawn_in_python(spark):
    draw = F.udf(lambda _: random.SystemRandom().random(), "double")
    return spark.range(0, 1000, 1, 4).select("id", draw("id").alias("draw"))


def test_a_checkpoint_outlasts_its_file_and_one_executor_after_another(cluster, spark, tmp_path):
    write(path := tmp_path / "t.parquet", 1000)
    fixed = load(spark, path).localCheckpoint()
    before = digest(fixed)
    write(path, 2000)
    for _ in range(2):
        lose_one(cluster)
        assert digest(fixed) == before
        cluster.add_executor()
        assert digest(fixed) == before


@pytest.mark.parametrize(("keep", "name"), [("cache", "t.parquet"), ("localCheckpoint", "t.csv")])
def test_lost_rows_of_a_rewritten_file_are_an_error_that_names_it(cluster, spark, keep, name):
    write(path := cluster.folder / name, 1000)
    kept = getattr(load(spark, path), keep)()
    assert kept.count() == 1000
    write(path, 2000)
    lose_all(cluster)
    for _ in range(2):
        with pytest.raises(PySparkException, match=f"{path} has changed") as failure:
            kept.collect()
        assert failure.value.getCondition() == IRRECOVERABLE


def test_what_python_drew_stays_or_else_is_an_error(cluster, spark):
    drawn = drawn_in_python(spark).cache()
    before = digest(drawn)
    lose_one(cluster)
    assert digest(drawn) == before
    lose_all(cluster)
    with pytest.raises(PySparkException, match="gave other rows") as failure:
        drawn.count()
    assert failure.value.getCondition() == IRRECOVERABLE
    assert drawn.unpersist().cache().count() == 1000


def test_rows_come_back_with_their_ids_draws_clock_and_partitions(cluster, spark):
    drawn = [F.monotonically_increasing_id(), F.rand(), F.uuid(), F.current_timestamp()]
    inner = spark.range(ROWS).groupBy((F.col("id") % 60_000).alias("k")).count().cache()
    fixed = inner.repartition("k").select("*", *drawn).toDF(*"abcdef").localCheckpoint()
    before = digest(fixed)
    assert fixed.select(F.max("c")).first()[0] >> 33 == 1, "it has a partition for each executor"
    inner.unpersist()
    lose_all(cluster)
    assert digest(fixed) == before


def test_only_the_lost_partitions_are_computed_again(cluster, spark):
    cached = spark.range(0, 8 * ROWS, 1, 8).selectExpr("id", "sha1(string(id)) AS text").cache()
    before = digest(cached)
    wait_until(lambda: len(parts(cluster)) == 8, "only the cache is left")
    survivor, victim = sorted(cluster.executors, key=lambda node: len(parts(node)), reverse=True)
    held = parts(survivor)
    victim.kill()
    assert digest(cached) == before
    wait_until(lambda: len(parts(survivor)) == 8, "only the cache is left")
    assert held <= parts(survivor)


def test_a_cache_whose_files_were_removed_under_its_executors_is_computed_again(cluster, spark):
    cached = spark.range(0, ROWS, 1, 4).cache()
    before = digest(cached)
    assert len(parts(cluster)) >= 4
    for path in parts(cluster):
        path.unlink(missing_ok=True)
    assert len(cached.collect()) == ROWS
    assert digest(cached) == before


def test_a_table_keeps_its_partitions_while_executors_come_and_go(cluster, spark):
    """An RDD reads its DataFrame once for each stage, and counts on that."""
    rows = spark.range(ROWS)
    before = digest(rows)
    cluster.add_executor()
    assert digest(rows) == before


def test_a_large_local_frame_is_sent_once_and_again_if_it_is_lost(cluster, spark):
    frame = spark.createDataFrame(pa.table({"id": pa.array(range(10 * ROWS))}))
    assert frame.select(F.sum("id")).first()[0] == sum(range(10 * ROWS))
    before = digest(frame)
    sizes = []
    for path in parts(cluster):
        # The small files of the last query may go meanwhile.
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    stored = sum(size for size in sizes if size > 1 << 16)
    assert 3 < stored / (10 * ROWS) < 5, "four bytes hold each id"
    lose_one(cluster)
    assert digest(frame) == before
    assert frame.toArrow()["id"].to_pylist() == list(range(10 * ROWS))


def test_copies_go_with_their_cache(cluster, spark):
    drawn = drawn_in_python(spark).cache()
    drawn.count()
    assert any(cluster.folder.glob("executor-*/*/copies-*"))
    drawn.unpersist()
    wait_until(lambda: not cluster.shuffle_files(), "the files are removed")


def test_any_columns_of_a_cache_can_be_read_from_another_executor(cluster, spark, tmp_path):
    text = "IF(id % 9 = 0, NULL, repeat(string(id), id % 5)) AS text"
    nested = "named_struct('pair', array(id, NULL), 'none', NULL) AS nested"
    rows = spark.range(0, ROWS, 1, 16).selectExpr("id", text, nested, "NULL AS none")
    cached = rows.where("true").cache()
    assert cached.count() == ROWS

    # With the holders' threads taken, the new executor gets every task.
    waiting = [in_background(gated(spark, tmp_path).count) for _ in cluster.executors]
    wait_until(lambda: calls(tmp_path) == len(waiting))
    cluster.add_executor()
    for columns in [["text"], ["nested", "id"], ["none"], ["text", "id", "text AS again"], ["1"]]:
        assert digest(cached.selectExpr(*columns)) == digest(rows.selectExpr(*columns))
    assert digest(cached) == digest(rows)
    (tmp_path / "go").touch()
    assert [query.result(PATIENCE_SECONDS) for query in waiting] == [1, 1]
