"""The limit bounds the server's resident memory around a group-by, and the memory goes back."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from tests.resident import needs_linux, open_file_sizes, peak_mib, resident_mib
from tests.waiting import wait_until

pytestmark = needs_linux

LIMIT_MIB = 256
ROWS = 5_000_000


def wide_rows(spark):
    """About twice the limit. Every `shuffled` differs, and nine rows in ten have the key 0."""
    return spark.range(ROWS).select(
        "id",
        (F.col("id") * 7919 % ROWS).alias("shuffled"),
        F.when(F.col("id") % 10 == 0, F.col("id")).otherwise(0).alias("key"),
        F.lpad(F.col("id").cast("string"), 60, "x").alias("text"),
    )


def intact(frame, condition):
    """Counts the rows that meet the condition and still have their own text."""
    return frame.where(condition & F.col("text").endswith(F.col("id").cast("string"))).count()


def sort(frame):
    ordered = frame.orderBy("shuffled").withColumn("place", F.monotonically_increasing_id())
    return intact(ordered, F.col("place") == F.col("shuffled"))


def join(frame):
    other = frame.select(F.col("id").alias("shuffled"), F.col("text").alias("other"))
    joined = frame.join(other, "shuffled")
    return intact(joined, F.col("other").endswith(F.col("shuffled").cast("string")))


def range_join(frame):
    """Each key has thousands of rows on both sides, of which one is in range."""
    other = frame.select(F.col("id").alias("low"), (F.col("id") % 999).alias("band"))
    is_within = F.col("shuffled").between(F.col("low"), F.col("low") + 1)
    joined = frame.join(other, (F.col("shuffled") % 999 == F.col("band")) & is_within)
    return intact(joined, F.col("id") >= 0)


def window(frame):
    by_key = Window.partitionBy("key")
    running = by_key.orderBy("shuffled")
    before, size = F.count("*").over(running), F.count("*").over(by_key)
    counted = frame.withColumns({"share": before / size, "dist": F.cume_dist().over(running)})
    return intact(counted, F.col("share") == F.col("dist"))


def cache(frame):
    frame.cache().count()
    return intact(frame, F.col("shuffled") >= 0)


@pytest.mark.parametrize("query", [sort, join, range_join, window, cache])
def test_twice_the_limit_passes_through(start_server, tmp_path, query):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB", f"--spill-dir={tmp_path}")
    spark = server.session()
    assert query(wide_rows(spark)) == ROWS
    assert peak_mib(server.process.pid) <= LIMIT_MIB
    spark.catalog.clearCache()
    wait_until(lambda: not open_file_sizes(server.process.pid, tmp_path), "its files are closed")
    assert list(tmp_path.iterdir()) == []


def test_a_distinct_count_of_each_of_many_columns_spills_within_the_limit(start_server):
    server = start_server("--memory-limit=192MiB")
    moduli = range(20_000, 20_600)
    text = [F.count_distinct((F.col("id") % n).cast("string")) for n in moduli[:100]]
    numbers = [F.count_distinct(F.nullif(F.col("id") % n, F.lit(0))) for n in moduli]
    counts = server.session().range(30_000).agg(*text, *numbers).first()
    assert list(counts) == [*moduli[:100], *(n - 1 for n in moduli)]
    assert peak_mib(server.process.pid) <= 192


def test_a_long_list_on_every_row_comes_a_few_rows_at_a_time(start_server):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    everything = F.collect_list("id").over(Window.partitionBy(F.col("id") < 5000))
    sizes = server.session().range(15_000).select(F.size(everything).alias("n"))
    assert sizes.agg(F.sum("n")).first()[0] == 5000**2 + 10_000**2
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_long_computed_strings_come_a_few_rows_at_a_time(start_server, tmp_path):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    long = F.repeat(F.lpad(F.col("id").cast("string"), 5, "0"), 6000).alias("text")
    frame = server.session().range(30_000).select("id", long)
    greatest = frame.groupBy(F.col("id") % 15_000).agg(F.max("text").alias("text"))
    assert greatest.where(F.col("text") >= "15000").count() == 15_000
    frame.write.parquet(str(tmp_path / "long"))
    assert frame.sparkSession.read.parquet(str(tmp_path / "long")).distinct().count() == 30_000
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_long_strings_computed_beside_sorted_lists_come_a_few_rows_at_a_time(start_server):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    lists = server.session().range(9000).groupBy("id").agg(F.collect_list("id").alias("ids"))
    long = F.repeat(F.lpad(F.col("id").cast("string"), 5, "0"), 9000)
    lists.orderBy("id").select("ids", long).write.format("noop").mode("overwrite").save()
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_many_part_files_are_written_a_few_at_a_time(start_server, tmp_path):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    wide_rows(server.session()).repartition(200).write.parquet(str(tmp_path / "parts"))
    assert len(list(tmp_path.glob("parts/*.parquet"))) == 200
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_a_wide_pivot_reaches_parquet(start_server, tmp_path):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    rows = server.session().range(100_000).selectExpr("id", "id % 3001 as k", "id % 3000 as p")
    rows.groupBy("k").pivot("p").max("id").write.parquet(str(tmp_path / "wide"))
    written = rows.sparkSession.read.parquet(str(tmp_path / "wide"))
    assert written.agg(F.count("*"), F.sum("7")).first() == (3001, sum(range(7, 100_000, 3000)))
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_a_stored_row_that_cannot_fit_is_refused_unread(start_server, tmp_path):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    spark, path = server.session(), str(tmp_path / "whale")
    wide_rows(spark).agg(F.count("*").alias("n"), F.collect_list("text")).write.parquet(path)
    written = spark.read.parquet(path)
    with pytest.raises(Exception, match=r"(?s)A row of .*whale.* takes about .*--memory-limit"):
        written.write.format("noop").mode("append").save()
    assert written.select("n").first().n == ROWS
    assert peak_mib(server.process.pid) <= LIMIT_MIB


@pytest.mark.parametrize("arrange", ["coalesce", "repartition"])
def test_a_whale_passes_by_the_exchange_before_a_write(start_server, tmp_path, arrange):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    spark, path = server.session(), str(tmp_path / "lists")
    lists = wide_rows(spark).groupBy("key").agg(F.count("*").alias("n"), F.collect_list("text"))
    getattr(lists, arrange)(1 if arrange == "coalesce" else 3).write.parquet(path)
    assert spark.read.parquet(path).agg(F.count("*"), F.sum("n")).first() == (ROWS // 10, ROWS)
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_concurrent_queries_share_the_limit(start_server):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB", "--threads=16")
    frames = [wide_rows(server.session()) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(sort, frames)) == [ROWS] * 3
    assert peak_mib(server.process.pid) <= LIMIT_MIB


@pytest.mark.parametrize("kind", [pa.float64(), pa.string()], ids=str)
def test_long_results_are_not_kept_for_a_whole_dictionary(start_server, tmp_path, kind):
    values = pa.array([row % 80_000 for row in range(800_000)]).cast(kind)
    pq.write_table(pa.table({"value": values, "row": range(len(values))}), tmp_path / "t.parquet")
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB", "--threads=1")
    rows = server.session().read.parquet(str(tmp_path)).where("row % 1000 = 7")
    long = F.repeat(F.col("value").cast("string"), 1000)
    assert rows.agg(F.count(long)).first()[0] == 800
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_a_paused_result_does_not_keep_other_queries_waiting(start_server):
    spark = start_server(f"--memory-limit={LIMIT_MIB}MiB").session()
    rows = spark.range(10**12).toLocalIterator()
    assert (next(rows).id, spark.range(5).count(), next(rows).id) == (0, 5, 1)


def test_a_session_can_lower_its_limit(start_server):
    server = start_server("--memory-limit=8GiB", "--threads=2")
    spark = server.session()
    spark.conf.set("spark.executor.memory", f"{LIMIT_MIB}m")
    assert sort(wide_rows(spark)) == ROWS
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_memory_goes_back_when_the_server_is_idle(start_server):
    server = start_server("--memory-limit=8GiB")
    spark = server.session()
    frame = wide_rows(spark).cache()
    frame.count()
    assert resident_mib(server.process.pid) > 300
    frame.unpersist()
    wait_until(lambda: resident_mib(server.process.pid) <= 120, "the memory has gone back")


def test_a_spill_that_fails_is_a_clear_error_and_the_server_goes_on(start_server, tmp_path):
    spark = start_server(f"--spill-dir={tmp_path / 'spill'}").session()
    (tmp_path / "spill").rmdir()
    spark.conf.set("spark.executor.memory", "4m")
    with pytest.raises(Exception, match=r"(?s)SPILL_FAILED.*--spill-dir"):
        sort(wide_rows(spark))
    assert spark.range(3).count() == 3


def test_a_frame_to_the_end_of_a_partition_spills(spark):
    spark.conf.set("spark.executor.memory", "4m")
    rest = Window.orderBy("id").rowsBetween(0, Window.unboundedFollowing)
    assert spark.range(500_000).select(F.sum("id").over(rest)).first()[0] == sum(range(500_000))


def test_a_frame_that_cannot_fit_is_refused_with_a_way_out(spark):
    spark.conf.set("spark.executor.memory", "4m")
    wide = Window.orderBy("id").rowsBetween(0, 400_000)
    with pytest.raises(Exception, match=r"(?s)500000 rows.*Narrow the frame"):
        spark.range(500_000).select(F.percentile("id", 0.5).over(wide)).first()


def test_a_limit_too_small_to_work_in_is_refused(keyfold_binary):
    command = [keyfold_binary, "serve", "--port=0", "--memory-limit=20MiB"]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert outcome.returncode != 0
    assert "too small" in outcome.stderr


@pytest.mark.parametrize(
    "source",
    [
        "range(9000) r join uneven u on r.id div 9000 = u.id",
        "range(9000) r join uneven u on r.id * 0 = u.id div 2 and u.id <= r.id % 1",
        "uneven u join (select id * 0 k from range(9000)) r on k = u.id",
        "(select first(value) over (order by id) value from uneven where id < 9000)",
        "(select max(value) over (order by id) value from uneven where id < 9000)",
    ],
    ids=["unique", "repeated", "streamed", "first", "max"],
)
@pytest.mark.parametrize(
    ("long", "short", "measure"),
    [
        ("array_repeat(7L, 6000)", "array(1L)", "size(value) * 8"),
        ("repeat('x', 48000)", "'a'", "octet_length(concat(value, rand() > 2)) - 5"),
    ],
    ids=["list", "text"],
)
def test_one_long_value_is_repeated_a_few_rows_at_a_time(
    start_server, source, long, short, measure
):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    spark = server.session()
    uneven = spark.sql(f"select id, if(id = 0, {long}, {short}) value from range(20000)")
    uneven.createTempView("uneven")
    sizes = spark.sql(f"select {measure} n from {source}")
    assert sizes.agg(F.sum("n")).first()[0] == 9000 * 48_000
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_large_sketches_of_small_groups_come_a_few_at_a_time(start_server):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    sketch = F.expr("count_min_sketch(id, 0.001d, 0.99d, 1)").alias("sketch")
    sketches = server.session().range(8000).groupBy(F.xxhash64("id")).agg(sketch)
    # Seven rows of 2,000 counters, a seed for each row, and a header.
    size = 7 * 2000 * 8 + 7 * 8 + 20
    assert sketches.agg(F.sum(F.length("sketch"))).first()[0] == 8000 * size
    assert peak_mib(server.process.pid) <= LIMIT_MIB
