"""Queries that are cut into many tasks give what DuckDB gives, and lay out rows as they say."""

import functools
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.cluster_nodes import Cluster
from tests.conftest import new_session
from tests.resident import needs_linux, peak_mib

ROWS = 60_000
ALL = "count(*), sum(v), min(s), max(x), round(avg(v), 6)"
RANKED = "SELECT k, id, {}() OVER (PARTITION BY k ORDER BY {}) AS place FROM t"
SMALL = "(SELECT * FROM t WHERE id < 300)"

# Without an ORDER BY, the order of the rows does not count.
QUERIES = [
    f"SELECT k, {ALL} FROM t GROUP BY k",
    f"SELECT {ALL} FROM t",
    f"SELECT {ALL} FROM t WHERE id < 0",
    "SELECT x, count(*) FROM t GROUP BY x",
    "SELECT x, median(v) FROM t GROUP BY x",
    "SELECT DISTINCT k, s FROM t",
    "SELECT count(DISTINCT v) FROM t",
    "SELECT count(DISTINCT v), count(*) FROM t WHERE id < 0",
    f"SELECT k, count(DISTINCT v), sum(DISTINCT v), {ALL} FROM t GROUP BY k",
    "SELECT k, count(DISTINCT k), count(DISTINCT x), count(DISTINCT s), sum(v) FROM t GROUP BY k",
    "SELECT count(DISTINCT v) FILTER (WHERE k > 3), count(DISTINCT v), count(v) FROM t",
    "SELECT k, count(DISTINCT s), median(v), count(*) FILTER (WHERE v > 9) FROM t GROUP BY k",
    "SELECT k, s, count(*), sum(v) FROM t GROUP BY ROLLUP (k, s)",
    "SELECT k, s, count(DISTINCT v) FROM t GROUP BY CUBE (k, s)",
    f"SELECT * FROM ({RANKED.format('row_number', 'v DESC NULLS LAST, id')}) WHERE place <= 3",
    f"SELECT * FROM ({RANKED.format('rank', 'v NULLS FIRST')}) WHERE place = 1",
    f"SELECT k, count(*) FROM ({RANKED.format('dense_rank', 'v NULLS LAST')}) "
    "WHERE place < 3 GROUP BY k",
    "SELECT id, sum(v) OVER (PARTITION BY k ORDER BY id), lag(v) OVER (ORDER BY id) FROM t",
    *(
        f"SELECT count(*), sum(a.id), sum(b.id) FROM {left} a {kind} JOIN {right} b ON a.v = b.id"
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"]
        for left, right in [("t", "t"), (SMALL, "t"), ("t", SMALL)]
    ),
    f"SELECT count(*), sum(b.id) FROM {SMALL} a FULL JOIN {SMALL} b ON a.v < b.v",
    "SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.v = a.id)",
    "SELECT count(*) FROM t WHERE v > (SELECT avg(v) FROM t)",
    "SELECT k, count(*) FROM (SELECT k FROM t UNION ALL SELECT v FROM t "
    "UNION ALL SELECT count(*) FROM t) GROUP BY k",
    "SELECT k FROM t INTERSECT SELECT v FROM t EXCEPT SELECT count(*) FROM t GROUP BY id",
    "SELECT v, count(*) FROM t GROUP BY v ORDER BY 2, v NULLS LAST",
    "SELECT id FROM t ORDER BY s DESC NULLS LAST, v NULLS FIRST, id",
    "SELECT id FROM t ORDER BY v DESC NULLS LAST, id LIMIT 20 OFFSET 5",
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), flags=["--memory-limit=256MiB"]) as cluster:
        cluster.address = cluster.server().address
        yield cluster


@pytest.fixture(scope="module")
def table(cluster):
    rng = random.Random(9)

    def column(value):
        return [None if rng.random() < 0.05 else value() for _ in range(ROWS)]

    table = pa.table(
        {
            "id": range(ROWS),
            "k": column(lambda: rng.choice([0, rng.randrange(50)])),
            "v": column(lambda: rng.randrange(5000)),
            "s": column(lambda: rng.choice(["a", "b", "longer than a view holds"])),
            "x": column(lambda: rng.choice([0.0, -0.0, 1.5])),
        }
    )
    pq.write_table(table, cluster.folder / "t.parquet", row_group_size=1000)
    return table


@pytest.fixture
def spark(cluster, table):
    with new_session(cluster.address) as session:
        session.read.parquet(str(cluster.folder / "t.parquet")).createOrReplaceTempView("t")
        yield session


# Over 32 tasks merge a global aggregate in a tree.
@pytest.mark.parametrize(("tasks", "broadcast"), [(3, "10MB"), (35, "-1")])
@pytest.mark.parametrize("query", QUERIES)
def test_the_answer_is_duckdbs(spark, table, query, tasks, broadcast):
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", tasks)
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", broadcast)
    got = list(zip(*(c.to_pylist() for c in spark.sql(query).toArrow().columns), strict=True))
    want = duckdb.from_arrow(table).query("t", query).fetchall()
    if not re.search(r"ORDER BY [^)]*$", query):
        got, want = Counter(got), Counter(want)
    assert got == want


def test_what_depends_on_order_sees_the_order_of_the_files(spark, table):
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", 35)
    ends = "first(id), last(id), first(v, true), last(id) FILTER (WHERE id < 5000)"
    values = [v for v in table["v"].to_pylist() if v is not None]
    assert spark.sql(f"SELECT {ends} FROM t").first() == (0, ROWS - 1, values[0], 4999)
    lists = spark.sql("SELECT collect_list(id) FROM t GROUP BY id % 7").collect()
    assert sorted(ids for (ids,) in lists) == [list(range(n, ROWS, 7)) for n in range(7)]
    assert [row.id for row in spark.table("t").tail(2)] == [ROWS - 2, ROWS - 1]


def sizes(frame):
    counts = frame.select(F.spark_partition_id().alias("p")).groupBy("p").count()
    return [count for _, count in sorted(counts.collect())]


def test_partition_counts_mean_what_they_say(spark, tmp_path):
    rows = spark.table("t")
    assert all(abs(size - ROWS / 7) <= 2 for size in sizes(rows.repartition(7)))
    assert len(sizes(rows.repartition(5, "v"))) == 5
    assert len(sizes(rows.repartition(6).coalesce(2))) == 2
    assert all(abs(size - ROWS / 4) < ROWS / 20 for size in sizes(rows.repartitionByRange(4, "id")))
    spark.conf.set("spark.sql.shuffle.partitions", 9)
    rows.groupBy("v").count().write.parquet(str(tmp_path / "out"))
    assert len(list(tmp_path.glob("out/part-*"))) == 9


@pytest.mark.parametrize("count", [20, 65, 70])
def test_a_union_of_many_frames_keeps_their_order_and_partitions(spark, count):
    frames = [spark.range(10 * n, 10 * n + 10, 1, 2) for n in range(count)]
    frames[3] = frames[3].where("id < 0")
    frames[-1] = frames[-1].groupBy().agg(F.max("id").alias("id"))
    united = functools.reduce(lambda first, second: first.union(second), frames)
    ids = [n for n in range(10 * count - 10) if n // 10 != 3]
    assert [row.id for row in united.collect()] == [*ids, 10 * count - 1]
    placed = united.select("id", F.spark_partition_id()).collect()
    assert placed[:-1] == [(n, n // 5) for n in ids]


def test_ranges_are_even_where_a_filter_keeps_few_rows(spark):
    few = spark.range(2_000_000).where("id % 1000 = 0").repartitionByRange(4, "id")
    assert all(abs(size - 500) < 50 for size in sizes(few))
    assert spark.range(2_000_000).where("id < 0").orderBy("id").collect() == []


@needs_linux
def test_ranges_of_far_more_rows_than_estimated_cost_the_driver_no_memory(cluster):
    server = cluster.server()
    spark = server.session()
    assert sum(sizes(spark.range(1000).repartitionByRange(4, "id"))) == 1000
    before = peak_mib(server.process.pid)
    many = spark.range(4).selectExpr("explode(sequence(id * 50000, id * 50000 + 49999)) AS n")
    ranges = sizes(many.repartitionByRange(4, F.lpad(F.col("n").cast("string"), 500, "0")))
    assert sum(ranges) == 200_000
    assert all(abs(size - 50_000) < 5000 for size in ranges)
    assert peak_mib(server.process.pid) - before < 40, "the keys take 100 MB"


def test_small_lists_are_repartitioned_as_asked(spark, tmp_path):
    lists = spark.table("t").groupBy(F.col("id") % 6).agg(F.collect_list("v"))
    lists.repartition(6).write.parquet(str(tmp_path / "out"))
    counts = [pq.read_metadata(path).num_rows for path in tmp_path.glob("out/part-*")]
    assert sum(counts) == 6
    assert max(counts) <= 2


def test_integers_that_outgrow_their_bytes_are_exchanged_exactly(spark):
    growing = "shiftleft(id % 256, int(id DIV 20000) * 8)"
    rows = spark.range(160_000).selectExpr("id", f"IF(id % 7 = 0, NULL, {growing}) AS v")
    assert rows.repartition(3).orderBy("id").toArrow() == rows.toArrow()
    values = rows.toArrow()["v"].to_pylist()
    assert (values[19_998], values[159_998]) == (19_998 % 256, -2 << 56)


def test_rows_are_numbered_and_drawn_for_by_their_partition(spark):
    drawn = spark.range(0, 400, 1, 4).select(F.monotonically_increasing_id(), F.rand(1)).collect()
    assert [number for number, _ in drawn] == [(i // 100 << 33) + i % 100 for i in range(400)]
    assert len({draw for _, draw in drawn}) == 400


@pytest.mark.parametrize("inline_bytes", [1 << 20, 1 << 26], ids=["uploaded", "inline"])
def test_a_large_local_frame_is_shared_out(spark, table, inline_bytes):
    spark.conf.set("spark.sql.session.localRelationCacheThreshold", inline_bytes)
    frame = spark.createDataFrame(pa.concat_tables([table] * 8))
    assert frame.select(F.count("*"), F.sum("id")).first() == (8 * ROWS, 8 * sum(range(ROWS)))
    assert len(sizes(frame)) > 1


def test_an_iterator_computes_little_more_than_is_read(spark):
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", 64)
    rows = spark.range(64 * 200_000)
    fails_late = rows.select("id", F.assert_true(rows.id < 48 * 200_000), F.repeat(F.lit("p"), 99))
    assert next(fails_late.toLocalIterator()).id == 0


def test_explain_shows_the_stages_and_runs_nothing(spark):
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", 5)
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    failing = spark.range(0, 10, 1, 2).select(F.raise_error("ran").cast("long").alias("k")).cache()
    query = spark.table("t").join(failing, "k").groupBy("v").count().orderBy("count")
    plan = query._explain_string()
    for step in [
        "Collect: from 3 tasks",
        "Exchange: from 3 tasks to 3 tasks",
        "Exchange: from 5 tasks to 3 tasks",
        "Exchange: from 2 tasks to each of 5 tasks",
        "InMemoryTableScan: computed first, by 2 tasks",
        "FileScan",
    ]:
        assert step in plan


@needs_linux
def test_a_deep_plan_and_a_wide_one_run(spark, cluster):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(50_000)
    try:
        deep = spark.range(0, 100, 1, 2).toDF("c0")
        for number in range(1000):
            deep = deep.withColumn(f"c{number + 1}", F.col(f"c{number}") + 1)
        assert deep.repartition(3).select(F.sum("c1000")).first()[0] == 100_000 + 4950
    finally:
        sys.setrecursionlimit(limit)
    wide = spark.range(0, 100, 1, 2).selectExpr(*(f"id + {n} AS c{n}" for n in range(5000)))
    sums = wide.repartition(3).selectExpr(*(f"sum(c{n})" for n in range(5000)))
    assert list(sums.first()) == [4950 + 100 * n for n in range(5000)]
    assert max(node.peak_bytes() for node in cluster.executors) <= 256 << 20


def test_a_cache_is_computed_once(spark):
    drawn = spark.range(0, 1000, 1, 4).select(F.expr("uuid()")).cache()
    assert drawn.union(drawn).distinct().count() == 1000
    assert drawn.collect() == drawn.collect()


def test_an_error_keeps_its_class_condition_and_parameters(spark, shared_server):
    def failure(session):
        with pytest.raises(PySparkException) as caught:
            session.sql("SELECT sum(CAST(concat(id, 'x') AS INT)) FROM range(1)").collect()
        error = caught.value
        return type(error), error.getCondition(), error.getMessageParameters(), str(error)

    assert failure(spark)[1] == "CAST_INVALID_INPUT"
    with new_session(shared_server().address) as local:
        assert failure(spark) == failure(local)


def test_python_runs_under_the_executors_and_knows_its_partition(spark, cluster):
    def describe(batches):
        import psutil
        from pyspark import TaskContext

        ancestors = [process.pid for process in psutil.Process().parents()]
        yield pa.record_batch({"p": [TaskContext.get().partitionId()], "pids": [ancestors]})

    seen = spark.range(0, 40, 1, 4).mapInArrow(describe, "p long, pids array<long>").collect()
    assert [row.p for row in seen] == [0, 1, 2, 3]
    assert all({node.process.pid for node in cluster.executors} & set(row.pids) for row in seen)


def test_another_python_is_refused_with_both_versions(spark):
    double = F.udf(lambda number: 2 * number, "long")("id")
    double._expr._function._python_ver = "3.4"
    with pytest.raises(PySparkException, match=r"3\.4.* {}\.{}".format(*sys.version_info)):
        spark.range(1).select(double).collect()


def test_a_beam_pipeline_runs_there(cluster):
    pytest.importorskip("apache_beam")
    example = Path(__file__).parents[2] / "examples" / "hot_key.py"
    command = [sys.executable, example, "2000", f"--keyfold_cluster={cluster.scheduler.address}"]
    ran = subprocess.run(command, env=cluster.env, capture_output=True, text=True, timeout=300)
    assert "Both ways give the same totals" in ran.stdout, ran.stderr
    env = {**cluster.env, "KEYFOLD_CLUSTER_TOKEN": "another"}
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert "has another token" in ran.stderr


def test_run_sends_rdds_and_sql_writes_one_file(cluster, tmp_path):
    (tmp_path / "job.py").write_text(
        "from pyspark.sql import SparkSession\n"
        "numbers = SparkSession.builder.getOrCreate().sparkContext.parallelize(range(100), 4)\n"
        "print(sorted(numbers.map(lambda n: (n % 2, n)).reduceByKey(int.__add__).collect()))\n"
    )
    ran = cluster.keyfold("run", cluster.flag, tmp_path / "job.py")
    assert ran.stdout == "[(0, 2450), (1, 2500)]\n", ran.stderr
    query = "SELECT id FROM range(100000) ORDER BY id DESC"
    cluster.keyfold("sql", cluster.flag, query, "--output", tmp_path / "ids.parquet")
    assert pq.ParquetFile(tmp_path / "ids.parquet").read()["id"].to_pylist() == list(
        reversed(range(100000))
    )


@needs_linux
def test_an_rdds_records_are_parsed_with_no_shared_folder(cluster, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(
        "from pyspark.sql import SparkSession\n"
        "spark = SparkSession.builder.getOrCreate()\n"
        "records = spark.sparkContext.parallelize(range(100), 2).map('{{\"n\": {}}}'.format)\n"
        "print(spark.read.json(records).groupBy().sum().first()[0])\n"
    )
    # To each process this is its own working folder, so the executors find no files there.
    monkeypatch.chdir(tmp_path)
    ran = cluster.keyfold("run", cluster.flag, tmp_path / "job.py", TMPDIR="/proc/self/cwd")
    assert ran.stdout == "4950\n", ran.stderr


def test_sql_reads_a_csv_file_by_the_drivers_relative_path(cluster, tmp_path, monkeypatch):
    (tmp_path / "sales.csv").write_text("k,v\na,1\nb,2\na,3\n")
    monkeypatch.chdir(tmp_path)
    query = "SELECT k, sum(v) AS total FROM 'sales.csv' GROUP BY k ORDER BY k"
    ran = cluster.keyfold("sql", cluster.flag, query)
    assert ran.stdout == "k,total\na,4\nb,2\n", ran.stderr


@needs_linux
@pytest.mark.parametrize(
    "layout", [("coalesce", 1), ("repartition", 5), ("repartition", 3, "k"), ("orderBy", "k")]
)
def test_executors_keep_their_memory_limit_with_a_whale(spark, cluster, tmp_path, layout):
    rows, value = 8_000_000, F.concat(F.lit("p" * 40), "id")
    keyed = spark.range(rows).select((F.col("id") % 100 == 0).alias("k"), value.alias("v"))
    counts = keyed.groupBy("k").agg(F.count_distinct("v")).collect()
    assert dict(counts) == {True: rows // 100, False: rows - rows // 100}
    lists = keyed.groupBy("k").agg(F.collect_list("v").alias("vs"))
    lists = getattr(lists, layout[0])(*layout[1:])
    assert dict(lists.select("k", F.size("vs")).collect()) == dict(counts)
    lists.write.parquet(str(tmp_path / "out"))
    files = [pq.read_metadata(path) for path in tmp_path.glob("out/part-*")]
    chunks = [file.row_group(n).column(1) for file in files for n in range(file.num_row_groups)]
    assert sum(chunk.num_values for chunk in chunks) == rows
    assert max(node.peak_bytes() for node in cluster.executors) <= 256 << 20
