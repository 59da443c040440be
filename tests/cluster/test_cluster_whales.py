"""A whale's list cannot be exchanged, and still goes through what moves it on one machine."""

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from tests.cluster_nodes import Cluster

ROWS, KEYS = 200_000, 20
KEY = f"IF(id < {KEYS}, id, 7)"
SIZES = [(key, ROWS - KEYS + 1 if key == 7 else 1) for key in range(KEYS)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.server()


@pytest.fixture
def spark(server):
    with server.session() as spark:
        spark.conf.set("spark.executor.memory", "8m")
        spark.conf.set("spark.sql.shuffle.partitions", 3)
        spark.conf.set("spark.sql.autoBroadcastJoinThreshold", -1)
        yield spark


@pytest.fixture
def lists(spark):
    rows = spark.range(0, ROWS, 1, 4).selectExpr(f"{KEY} AS key", "lpad(id, 30, 'x') AS value")
    return rows.groupBy("key").agg(F.collect_list("value").alias("items"))


def written(frame, folder):
    """Each key with the size of its list, in the order of the files' names."""
    frame.write.parquet(str(folder / "out"))
    files = sorted(folder.glob("out/*.parquet"))
    rows = [row for file in files for row in pq.read_table(file).to_pylist()]
    return [(row["key"], len(row["items"] or [])) for row in rows]


def test_this_whale_cannot_be_whole(lists):
    with pytest.raises(Exception, match="GROUP_TOO_LARGE"):
        lists.orderBy("key").collect()


def test_it_is_laid_out_by_range(lists, tmp_path):
    assert written(lists.repartitionByRange(3, "key"), tmp_path) == SIZES


def test_it_is_limited(lists, tmp_path):
    assert sorted(written(lists.limit(KEYS), tmp_path)) == SIZES


@pytest.mark.parametrize("how", ["inner", "full"])
def test_it_is_joined_and_then_sorted(spark, lists, tmp_path, how):
    others = spark.range(5, KEYS + 1, 1, 2).toDF("key")
    expected = SIZES[5:] if how == "inner" else [*SIZES, (KEYS, 0)]
    assert written(lists.join(others, "key", how).orderBy("key"), tmp_path) == expected
