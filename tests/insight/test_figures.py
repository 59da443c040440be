"""A profile's figures are those of inputs whose sizes and hot keys are known."""

import datetime
import decimal

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import keyfold
from tests.insight.watched import ROWS, Watched, step, total


def test_each_operator_counts_its_rows_and_bytes(watched):
    kept = (
        watched.spark.range(ROWS).where("id % 4 = 0").select("id", (F.col("id") / 2).alias("half"))
    )
    kept.toArrow()
    profile = watched.last()
    flow = [
        (it["name"], *(total(it, f) for f in ("rows_in", "bytes_in", "rows_out", "bytes_out")))
        for it in profile["steps"]
    ]
    quarter = ROWS // 4
    assert flow == [
        ("Range", 0, 0, ROWS, 8 * ROWS),
        ("Filter", ROWS, 8 * ROWS, quarter, 8 * quarter),
        ("Project", quarter, 8 * quarter, quarter, 16 * quarter),
        ("Collect", quarter, 16 * quarter, 0, 0),
    ]
    assert [it["inputs"] for it in profile["steps"]] == [[], [0], [1], [2]]
    assert (profile["summary"]["rows_read"], profile["summary"]["rows_out"]) == (ROWS, quarter)


def test_an_operators_time_leaves_out_its_inputs(watched):
    hashed = watched.spark.range(200_000).select(F.sha2(F.col("id").cast("string"), 512).alias("h"))
    profile = watched.drain(hashed)
    times = {it["name"]: total(it, "nanoseconds") for it in profile["steps"]}
    assert all(times.values())
    assert sum(times.values()) <= 2 * profile["seconds"] * 1e9


def test_least_median_and_most_are_those_of_the_tasks(watched):
    number = F.col("id")
    place = F.when(number < 100, 0).when(number < 1100, 1).otherwise(2).cast("int")
    placed = watched.spark.range(10_000).repartitionById(3, place)
    shuffle = step(watched.drain(placed), "Shuffle")
    assert shuffle["figures"]["rows_out"] == dict(total=10_000, least=100, median=1000, most=8900)
    assert total(shuffle, "shuffled_bytes") == 80_000


def test_a_fixed_state_crosses_once_for_each_group_and_thread(watched):
    sums = watched.events().where("at >= 100000").groupBy("shop").agg(F.sum("at"))
    fold = step(watched.drain(sums), "Fold")
    grouping = fold["grouping"]
    assert (total(fold, "rows_in"), grouping["rows"], grouping["groups"]) == (ROWS, 500_000, 50)
    assert (grouping["way"], grouping["crossed"]) == ("direct", 100)
    assert grouping["combining_saved"] == pytest.approx(1 - 100 / 500_000)
    assert total(fold, "shuffled_bytes") < 10_000
    assert not any(key["hot"] for key in fold["heavy_keys"])


def test_the_way_of_folding_follows_the_keys(watched):
    def way(key):
        counts = watched.spark.range(3_000_000).groupBy(F.xxhash64(key)).count()
        return step(watched.drain(counts), "Fold")["grouping"]["way"]

    assert [way(F.col("id") % 1000), way(F.col("id"))] == ["table", "pages"]


def test_the_aggregate_that_holds_the_state_is_named(watched):
    lists = watched.events().groupBy("shop").agg(F.count("*"), F.collect_list("at"))
    fold = step(watched.drain(lists), "Fold")
    count, listed = fold["grouping"]["aggregates"]
    assert (listed["call"], listed["growth"], listed["bytes"]) == (
        "collect_list(at)",
        "rows",
        8 * ROWS,
    )
    assert count["growth"] == {"fixed": 8} and count["bytes"] <= 8 * 100
    assert fold["grouping"]["combining_saved"] == 0
    assert fold["peak_state"] >= 8 * ROWS


@pytest.mark.parametrize("layout", ["in turns", "in one run", "cached", "parquet"])
def test_the_hot_key_is_named_with_its_share(watched, tmp_path, layout):
    events = watched.events()
    if layout == "in one run":
        events = events.withColumn(
            "userId",
            F.when(F.col("at") >= ROWS / 10, "whale").otherwise(F.col("at").cast("string")),
        )
    elif layout == "cached":
        events = events.localCheckpoint()
    elif layout == "parquet":
        events.write.parquet(f"{tmp_path}/events")
        events = watched.spark.read.parquet(f"{tmp_path}/events")
    fold = step(watched.drain(events.groupBy("userId").count()), "Fold")
    (key,) = fold["heavy_keys"]
    assert (key["key"], key["hot"]) == ("whale", True)
    assert key["share"] == pytest.approx(0.9, abs=0.04)
    assert fold["grouping"]["groups"] == ROWS // 10 + 1


def test_several_heavy_keys_come_in_order(watched):
    slot = F.abs(F.xxhash64("id")) % 100
    key = F.when(slot < 50, -1).when(slot < 75, -2).when(slot < 85, -3).otherwise(F.col("id"))
    fold = step(watched.drain(watched.spark.range(2_000_000).groupBy(key).count()), "Fold")
    shares = {heavy["key"]: heavy["share"] for heavy in fold["heavy_keys"]}
    assert list(shares) == ["-1", "-2", "-3"]
    assert list(shares.values()) == pytest.approx([0.5, 0.25, 0.1], abs=0.04)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (F.lit(None).cast("string"), "NULL"),
        (F.lit(True), "true"),
        (F.lit(-7).cast("tinyint"), "-7"),
        (F.lit(2.5), "2.5"),
        (F.lit(decimal.Decimal("12.30")), "12.30"),
        (F.lit(datetime.date(2024, 2, 29)), "2024-02-29"),
        (F.lit("naïve, and longer than twelve bytes"), "naïve, and longer than twelve bytes"),
        (F.array(F.lit(1), F.lit(2)), "[1, 2]"),
    ],
)
def test_a_key_of_any_type_is_told_as_its_value(watched, value, text):
    keyed = watched.spark.range(5000).select(F.when(F.col("id") >= 0, value).alias("k"), "id")
    fold = step(watched.drain(keyed.groupBy("k", F.col("id") > -1).count()), "Fold")
    assert [(key["key"], key["rows"]) for key in fold["heavy_keys"]] == [(f"{text}, true", 5000)]


@pytest.mark.parametrize("rows", [1000, 8192 + 1000])
def test_the_keys_of_a_short_input_are_counted_exactly(watched, rows):
    last = watched.spark.range(rows).where(F.col("id") >= rows - 1000)
    counts = last.groupBy(F.least(F.col("id") - (rows - 1000), F.lit(123)).cast("string")).count()
    fold = step(watched.drain(counts), "Fold")
    assert [(key["key"], key["rows"]) for key in fold["heavy_keys"]] == [("123", 877)]


def test_long_keys_that_begin_alike_are_not_one_hot_key(watched):
    key = F.concat(F.lit("x" * 300), F.col("id"))
    fold = step(watched.drain(watched.spark.range(50_000).groupBy(key).count()), "Fold")
    assert fold["heavy_keys"] == []


def test_a_windows_shuffle_names_its_hot_key(watched):
    running = F.sum("at").over(Window.partitionBy("userId").orderBy("at"))
    shuffle = step(watched.drain(watched.events().select(running)), "Shuffle")
    assert shuffle["heavy_keys"][0]["key"] == "whale"
    assert shuffle["figures"]["rows_out"]["most"] >= 0.9 * ROWS


def test_a_whale_is_named_and_its_spill_counted():
    rows = 6_000_000
    with keyfold.session(memory_limit="192MiB", ui_port=0) as spark:
        small = Watched(spark)
        profile = small.drain(small.events(rows).groupBy("userId").agg(F.median("at")))
    (whale,) = step(profile, "Fold")["grouping"]["whales"]
    assert (whale["key"], whale["bytes"]) == ("whale", pytest.approx(0.9 * rows * 8, rel=0.01))
    summary = profile["summary"]
    assert 8 * rows <= summary["spilled_bytes"]
    assert summary["state"] == 0 < summary["peak_state"] < 192 * 2**20


def test_a_join_tells_what_it_held(watched):
    left, right = watched.spark.range(2 * ROWS), watched.spark.range(ROWS)
    profile = watched.drain(left.join(right, "id"))
    join = step(profile, "Join")
    assert (total(join, "rows_in"), total(join, "rows_out")) == (3 * ROWS, ROWS)
    assert join["peak_state"] >= 8 * ROWS
    assert profile["summary"]["state"] == 0


def test_files_count_as_they_are_stored(watched, tmp_path):
    watched.events(1000).write.csv(f"{tmp_path}/out")
    size = sum(file.stat().st_size for file in tmp_path.glob("out/*.csv"))
    assert total(step(watched.last(), "Write"), "stored_bytes") == size
    scan = step(watched.drain(watched.spark.read.text(f"{tmp_path}/out")), "FileScan")
    assert (total(scan, "rows_out"), total(scan, "stored_bytes")) == (1000, size)


def test_a_query_knows_its_line_and_a_view_is_no_query(watched):
    def job():
        watched.spark.range(3).createOrReplaceTempView("three")
        watched.spark.sql("select * from three").show()

    (profile,) = watched.profiles_of(job)
    assert profile["origin"] == {
        "api": "sql",
        "action": "show",
        "file": __file__,
        "line": job.__code__.co_firstlineno + 2,
        "code": 'watched.spark.sql("select * from three").show()',
        "sql": "select * from three",
    }
    assert profile["summary"]["rows_out"] == 3


def test_a_failed_query_keeps_its_error_and_figures(watched):
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        watched.spark.range(ROWS).agg(F.sum(1 / (F.col("id") - 200_000))).collect()
    profile = watched.last()
    assert (profile["status"], profile["error"]["condition"]) == ("failed", "DIVIDE_BY_ZERO")
    assert profile["summary"]["rows_read"] >= 200_000


def test_rows_that_a_reader_nulled_are_a_notice(watched, tmp_path):
    (tmp_path / "n.csv").write_text("1\nx\n3\ny\n")
    profile = watched.drain(watched.spark.read.csv(f"{tmp_path}/n.csv", schema="n int"))
    assert [notice["count"] for notice in step(profile, "FileScan")["notices"]] == [2]


def test_an_rdd_stage_has_its_users_operations_and_keys(watched):
    numbers = watched.spark.sparkContext.parallelize(range(50_000), 2)
    pairs = numbers.map(lambda n: (("hot", 1) if n % 5 else n, n))
    profiles = watched.profiles_of(pairs.groupByKey().mapValues(list).count)
    (stage,) = [it for profile in profiles for it in profile["steps"] if it["shuffles"]]
    (shuffle,) = stage["shuffles"]
    assert "map" in stage["operations"]
    assert (shuffle["operation"], shuffle["records"], shuffle["shipped"]) == (
        "groupByKey",
        50_000,
        50_000,
    )
    (key,) = shuffle["heavy_keys"]
    assert (key["key"], key["share"]) == ("('hot', 1)", pytest.approx(0.8, abs=0.04))
    assert not any(it["heavy_keys"] for profile in profiles for it in profile["steps"])


def test_distinct_values_are_all_counted_though_a_thread_reads_nothing(watched):
    events = watched.events(300_000).localCheckpoint()
    # Which thread reads what is a race.
    for _ in range(20):
        profile = watched.drain(events.groupBy("userId").agg(F.collect_set("at")))
        grouping = step(profile, "Fold")["grouping"]
        assert grouping["distinct_values"] == grouping["rows"]


@pytest.mark.parametrize(
    ("aggregate", "whale"), [("count", "whale"), ("median", "whale"), ("collect_list", "whale, 0")]
)
def test_the_total_of_a_rollup_is_no_hot_key(watched, aggregate, whale):
    def hot(events):
        steps = watched.drain(events.rollup("userId").agg({"at": aggregate}))["steps"]
        return [key["key"] for step in steps for key in step["heavy_keys"] if key["hot"]]

    assert hot(watched.events(hot=None)) == []
    assert hot(watched.events()) == [whale]
