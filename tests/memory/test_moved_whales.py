"""Lists of every size, several of them whales, keep their rows through sorts and joins.

The session has so little memory that no whale could be whole. The answers come from plain Python.
"""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

WHALES = {None: 150_000, "": 140_000, "k0500": 130_000, "k0501": 120_000, "zz": 110_000}


@pytest.fixture(scope="module")
def groups():
    """The values of each key. Whales come first, last and side by side."""
    draw = random.Random(3)
    sizes = {f"k{n:04}": draw.choice([1, 2, 30]) for n in range(3000)} | WHALES
    texts = ["", "a", *(f"a longer text, number {n}" for n in range(999))]
    return {key: draw.choices(texts, k=size) for key, size in sizes.items()}


@pytest.fixture(scope="module")
def path(groups, tmp_path_factory):
    keys = [key for key, values in groups.items() for _ in values]
    random.Random(4).shuffle(keys)
    values = {key: iter(values) for key, values in groups.items()}
    path = tmp_path_factory.mktemp("whales") / "rows.parquet"
    table = pa.table({"key": keys, "value": [next(values[key]) for key in keys]})
    pq.write_table(table, path, row_group_size=100_000)
    return str(path)


@pytest.fixture
def lists(spark, path):
    spark.conf.set("spark.executor.memory", "8m")
    return spark.read.parquet(path).groupBy("key").agg(F.collect_list("value").alias("items"))


def by_key(row):
    return row[0] is not None, row[0]


def in_files(folder):
    """The rows, in the order of the files' names."""
    tables = map(pq.ParquetFile, sorted(folder.glob("*.parquet")))
    return [tuple(row.values()) for table in tables for row in table.read().to_pylist()]


def test_these_whales_cannot_be_whole(lists):
    with pytest.raises(Exception, match="GROUP_TOO_LARGE"):
        lists.orderBy("key").collect()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda lists: lists.orderBy("key"),
        lambda lists: lists.orderBy("key").coalesce(1),
        lambda lists: lists.orderBy(F.desc("key")).limit(9999).orderBy("key"),
        lambda lists: lists.repartition(1, "key").sortWithinPartitions("key"),
        lambda lists: lists.coalesce(1).orderBy("key").select("key", F.slice("items", 1, 999_999)),
        lambda lists: lists.repartitionByRange(3, "key").sortWithinPartitions("key"),
    ],
)
def test_the_files_of_a_sort_are_in_order(spark, lists, groups, tmp_path, arrange):
    arrange(lists).write.parquet(str(tmp_path / "out"))
    expected = sorted(groups.items(), key=by_key)
    assert in_files(tmp_path / "out") == expected
    keys = spark.read.parquet(str(tmp_path / "out")).select("key").collect()
    assert [key for (key,) in keys] == [key for key, _ in expected]


@pytest.mark.parametrize(("skip", "rows"), [(0, 2), (3, 40), (5, 9999)])
def test_the_longest_lists_are_written_in_order(lists, groups, tmp_path, skip, rows):
    longest = lists.orderBy(F.size("items").desc(), "key").offset(skip).limit(rows)
    longest.write.parquet(str(tmp_path / "out"))
    expected = sorted(groups.items(), key=lambda row: (-len(row[1]), by_key(row)))
    assert in_files(tmp_path / "out") == expected[skip : skip + rows]


def test_each_folder_is_in_order(lists, groups, tmp_path):
    halves = lists.withColumn("half", F.size("items") % 20_000 == 10_000).orderBy("key")
    halves.write.partitionBy("half").parquet(str(tmp_path / "out"))
    for half in (False, True):
        expected = [row for row in groups.items() if (len(row[1]) % 20_000 == 10_000) == half]
        found = in_files(tmp_path / "out" / f"half={str(half).lower()}")
        assert found == sorted(expected, key=by_key)


@pytest.mark.parametrize("how", ["inner", "left", "right", "full", "semi", "anti"])
@pytest.mark.parametrize("others", [0, 200_000], ids=["lists streamed", "lists held"])
def test_a_join_may_drop_or_repeat_a_whale(spark, lists, groups, tmp_path, how, others):
    tags = [("zz", 1), ("zz", 2), ("", 3), ("k0007", 4), ("k0500", -5), ("absent", 6), (None, 7)]
    tagged = spark.createDataFrame(tags, "name string, tag long")
    tagged = tagged.union(spark.range(others).selectExpr("string(id)", "-id - 9"))
    joined = lists.join(
        tagged, (lists.key == tagged.name) & (F.length("key") < tagged.tag * 3), how
    )
    if how in ("semi", "anti"):
        joined = joined.withColumn("tag", F.lit(0))
    joined = joined.where("tag IS NULL OR tag > -9").select("tag", "items", "key")
    joined.write.parquet(str(tmp_path / "out"))

    pairs = [(tag, groups[key], key) for key, tag in tags[:4]]
    lone = [row for row in groups.items() if row[0] not in ("zz", "", "k0007")]
    lone_lists = [(None, values, key) for key, values in lone]
    lone_tags = [(tag, None, None) for _, tag in tags[4:]]
    expected = {
        "inner": pairs,
        "left": pairs + lone_lists,
        "right": pairs + lone_tags,
        "full": pairs + lone_lists + lone_tags,
        "semi": [(0, values, key) for _, values, key in pairs[1:]],
        "anti": [(0, values, key) for key, values in lone],
    }[how]
    assert sorted(in_files(tmp_path / "out"), key=repr) == sorted(expected, key=repr)


def test_sorted_lists_are_measured_and_cut(lists, groups):
    parts = lists.orderBy("key").limit(2000).where("size(items) > 1")
    found = parts.selectExpr("key", "size(items)", "element_at(items, -1)", "slice(items, 2, 2)")
    first = sorted(groups.items(), key=by_key)[:2000]
    assert found.collect() == [(k, len(v), v[-1], v[1:3]) for k, v in first if len(v) > 1]


@pytest.mark.parametrize("explode", [F.posexplode, F.posexplode_outer])
@pytest.mark.parametrize("start", [1, 125_000])
def test_positions_go_on_from_piece_to_piece(lists, groups, explode, start):
    found = lists.orderBy("key").select("key", explode(F.slice("items", start, 999_999)))
    if_empty = [(None, None)] if explode is F.posexplode_outer else []
    assert list(zip(*found.toArrow().to_pydict().values(), strict=True)) == [
        (key, *element)
        for key, values in sorted(groups.items(), key=by_key)
        for element in list(enumerate(values[start - 1 :])) or if_empty
    ]


def test_a_sequence_beside_a_whale_is_an_ordinary_list(lists):
    n = "size(items) - 109998"
    ends = [f"0, {n}", f"{n}, 0", f"-1, {n}", f"1L, {n}", f"nullif({n}, 2), 3"]
    sequences = [f"sequence({pair})" for pair in ends]
    found = lists.where("size(items) = 110000").selectExpr(*sequences, f"sequence(1, {n})[1]")
    assert found.collect() == [([0, 1, 2], [2, 1, 0], [-1, 0, 1, 2], [1, 2], None, 2)]
