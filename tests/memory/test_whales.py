"""One key whose values outgrow a server with the smallest memory limit.

The key `moby` has nine rows in ten: those whose `id` is no multiple of ten. The others are spread
over a hundred keys. So every answer can be worked out from the ids.
"""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.errors import ArithmeticException
from pyspark.sql import Observation, Window
from pyspark.sql import functions as F

from tests.resident import needs_linux, open_file_sizes, peak_mib
from tests.waiting import wait_until

pytestmark = needs_linux

LIMIT_MIB = 192
ROWS = 4_000_000
IDS = np.arange(ROWS)
WHALE = IDS[IDS % 10 != 0]
MINNOW = IDS[IDS % 1000 == 70]


def score(ids):
    """Every row has another, in no order."""
    return ids * 7919 % ROWS


def text(ids):
    return pc.utf8_lpad(pa.array(ids).cast(pa.string()), 40, "x")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("whale") / "rows.parquet"
    names = pa.array(["moby", *(f"minnow {number}" for number in range(100))])
    key = names.take(np.where(IDS % 10 == 0, 1 + IDS // 10 % 100, 0))
    table = pa.table({"key": key, "id": IDS, "score": score(IDS), "text": text(IDS)})
    pq.write_table(table, path, row_group_size=250_000, use_dictionary=["key"])
    return path


@pytest.fixture
def rows(start_server, path, tmp_path):
    """The table, on a new server that must stay within its limit and leave no file behind."""
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB", f"--spill-dir={tmp_path / 'spill'}")
    yield server.session().read.parquet(str(path))
    assert peak_mib(server.process.pid) <= LIMIT_MIB
    wait_until(lambda: not open_file_sizes(server.process.pid, tmp_path / "spill"), "files close")
    assert list((tmp_path / "spill").iterdir()) == []


def lists(rows, column):
    return rows.groupBy("key").agg(F.collect_list(column).alias("items"))


def by_key(frame):
    """The whale's row and that of one small key, without their keys."""
    groups = {row[0]: row[1:] for row in frame.collect()}
    assert len(groups) == 101
    return groups["moby"], groups["minnow 7"]


def written(folder, column):
    """The same two keys' values of a column, as pyarrow reads them."""
    table = pq.read_table(folder, columns=["key", column])
    keys = table["key"].to_pylist()
    assert len(keys) == 101
    return [table[column][keys.index(key)].values for key in ("moby", "minnow 7")]


def test_lists_larger_than_memory_are_written_to_parquet(rows, tmp_path):
    out = tmp_path / "out"
    aggregates = [F.collect_list(c).alias(c) for c in ("text", "id")] + [F.count("*").alias("n")]
    rows.groupBy("key").agg(*aggregates).write.parquet(str(out))

    for found, ids in zip(written(out, "text"), (WHALE, MINNOW), strict=True):
        assert found.equals(text(ids))
    query = f"SELECT n, len(id), list_sum(id), id[-1] FROM '{out}/*.parquet' WHERE key = 'moby'"
    assert duckdb.sql(query).fetchall() == [(len(WHALE), len(WHALE), WHALE.sum(), WHALE[-1])]


def test_sorted_lists_are_written_too(rows, tmp_path):
    lists(rows, "text").orderBy(F.desc("key")).write.parquet(str(tmp_path / "out"))
    for found, ids in zip(written(tmp_path / "out", "items"), (WHALE, MINNOW), strict=True):
        assert found.equals(text(ids))


def test_a_list_of_structs_is_written_too(rows, tmp_path):
    lists(rows, F.struct("id", "score")).write.parquet(str(tmp_path / "out"))
    whale, _ = written(tmp_path / "out", "items")
    assert np.array_equal(whale.field("id"), WHALE)
    assert np.array_equal(whale.field("score"), score(WHALE))


def test_a_set_is_written_with_each_value_once(rows, tmp_path):
    sets = rows.groupBy("key").agg(F.collect_set(F.floor(F.col("id") / 2)).alias("items"))
    sets.write.parquet(str(tmp_path / "out"))
    for found, ids in zip(written(tmp_path / "out", "items"), (WHALE, MINNOW), strict=True):
        assert np.array_equal(np.sort(found), np.unique(ids // 2))


def test_size_and_slice_never_hold_the_list(rows):
    parts = lists(rows, "text").selectExpr(
        "key",
        "size(items)",
        "slice(items, 2, 3)",
        "slice(items, -2, 5)",
        "slice(slice(items, 3000, 1000), -1, 1)",
        "size(slice(items, 11, 2000000000))",
        "slice(items, 5000000, 1)",
        "slice(items, CAST(nullif(size(items), size(items)) AS int), 1)",
    )
    for found, ids in zip(by_key(parts), (WHALE, MINNOW), strict=True):
        slices = [text(part).to_pylist() for part in (ids[1:4], ids[-2:], ids[3998:3999])]
        assert found == (len(ids), *slices, len(ids) - 10, [], None)


def test_the_top_of_a_sorted_list_never_holds_the_list(rows):
    ranked = F.sort_array(F.collect_list(F.struct("score", "text")), asc=False)
    best = rows.groupBy("key").agg(F.slice(ranked, 1, 3).getField("text"))
    for (found,), ids in zip(by_key(best), (WHALE, MINNOW), strict=True):
        assert found == text(ids[np.argsort(-score(ids))[:3]]).to_pylist()


def test_a_list_is_written_in_the_order_of_another_column(rows, tmp_path):
    pairs = F.sort_array(F.collect_list(F.struct("score", "text")), asc=False)
    ordered = rows.groupBy("key").agg(F.transform(pairs, lambda pair: pair.text).alias("items"))
    ordered.write.parquet(str(tmp_path / "out"))
    for found, ids in zip(written(tmp_path / "out", "items"), (WHALE, MINNOW), strict=True):
        assert found.equals(text(ids[np.argsort(-score(ids))]))


# Doubles from -2 to 2, of which some are null or NaN.
ODD = """transform(items, n -> CASE n % 7 WHEN 0 THEN NULL WHEN 1 THEN double('NaN')
                           ELSE double(n % 5 - 2) END)"""


@pytest.mark.parametrize(
    ("use", "ends"),
    [
        (f"sort_array({ODD})", "[None, nan]"),
        (f"sort_array({ODD}, false)", "[nan, None]"),
        (f"array_sort({ODD})", "[-2.0, None]"),
        (f"reverse(array_compact(array_sort({ODD})))", "[nan, -2.0]"),
        ("reverse(array_remove(items, 1))", f"[{ROWS - 1}, 2]"),
        ("filter(items, n -> n % 1000 = length(key))", f"[4, {ROWS - 996}]"),
        ("filter(items, n -> n < 0)", "[None, None]"),
    ],
)
def test_a_list_is_sorted_and_changed_in_pieces(rows, use, ends):
    changed = lists(rows, "id").where("key = 'moby'").selectExpr(f"{use} AS items")
    found = changed.selectExpr("get(items, 0)", "try_element_at(items, -1)").first()
    assert str(list(found)) == ends


def test_the_few_different_elements_of_many_arrays_are_found(rows):
    tags = lists(rows, F.array(F.col("id") % 3, F.col("id") % 5 * -1.0))
    whale, minnow = by_key(tags.select("key", F.array_distinct(F.flatten("items"))))
    assert whale == ([1, -1, 2, -2, 0, -3, -4],)
    assert minnow == ([1, 0, 2],)


def test_a_list_is_searched_in_pieces(rows):
    tests = [
        f"array_contains(items, {ROWS - 1})",
        "array_contains(items, 70)",
        f"array_contains({ODD}, 9)",
        f"exists(items, n -> n > {ROWS - 2})",
        "forall(items, n -> n % 10 > 0)",
        f"forall(items, n -> n < {ROWS - 1})",
    ]
    whale, minnow = by_key(lists(rows, "id").selectExpr("key", *tests))
    assert whale == (True, False, None, True, True, False)
    assert minnow == (False, True, None, False, False, True)


def test_a_case_may_choose_something_else_for_the_whale(rows):
    chosen = lists(rows, "text").selectExpr(
        "key",
        "CASE WHEN size(items) > 5000 THEN slice(items, 1, 2) ELSE items END",
        "CASE WHEN size(items) <= 5000 THEN transform(items, t -> lower(t)) END",
        "if(key = 'moby', 'too many', array_max(items))",
        "transform(slice(items, 1, 2), t -> CASE WHEN t LIKE '%1' THEN 'one' ELSE 'other' END)",
    )
    whale, minnow = by_key(chosen)
    assert whale == (text(WHALE[:2]).to_pylist(), None, "too many", ["one", "other"])
    small = text(MINNOW).to_pylist()
    assert minnow == (small, small, max(small), ["other", "other"])


def test_a_filter_may_drop_the_whale_or_keep_it(rows):
    grouped = lists(rows, "text")
    small = grouped.where(F.size("items") < 5000).select(F.size(F.array_distinct("items")))
    assert [size for (size,) in small.collect()] == [len(MINNOW)] * 100
    large = grouped.where(F.size("items") > 5000).select("key", F.size("items"))
    assert large.collect() == [("moby", len(WHALE))]


def test_sizes_can_be_aggregated_and_sorted(rows):
    grouped, size = lists(rows, "text"), F.size("items")
    assert grouped.agg(F.max(size), F.sum(size)).first() == (len(WHALE), ROWS)
    largest = grouped.select("key", size.alias("size")).orderBy(F.desc("size"))
    assert largest.first() == ("moby", len(WHALE))


@pytest.mark.parametrize("explode", [F.explode, F.explode_outer])
def test_explode_gives_the_values_back(rows, explode):
    values = lists(rows, "text").select("key", explode("items").alias("text"))
    ids = F.expr("CAST(replace(text, 'x') AS long)")
    totals = values.groupBy("key").agg(F.count("*"), F.sum(ids))
    assert by_key(totals) == ((len(WHALE), WHALE.sum()), (len(MINNOW), MINNOW.sum()))


@pytest.mark.parametrize("codec", ["none", "zstd", "gzip", "lz4_raw", "brotli"])
def test_a_whales_file_has_the_codec_that_was_asked_for(rows, tmp_path, codec):
    lists(rows, "text").write.parquet(str(tmp_path / "out"), compression=codec)
    files = f"'{tmp_path}/out/*.parquet'"
    codecs = duckdb.sql(f"SELECT DISTINCT compression FROM parquet_metadata({files})").fetchall()
    assert codecs == [(codec.upper().replace("NONE", "UNCOMPRESSED"),)]
    whale = pq.read_table(tmp_path / "out", filters=[("key", "=", "moby")])["items"][0].values
    assert whale.equals(text(WHALE))


def test_the_noop_writer_takes_a_whale(rows):
    groups = Observation()
    sizes = F.count("*").alias("keys"), F.sum(F.size("items")).alias("items")
    lists(rows, "text").observe(groups, *sizes).write.format("noop").mode("overwrite").save()
    assert groups.get == {"keys": 101, "items": ROWS}


def test_several_distinct_counts_are_exact(rows):
    counts = rows.groupBy("key").agg(
        F.countDistinct("text"),
        F.countDistinct(F.col("score") % 1_000_003),
        F.sum_distinct(F.col("id") % 1000),
        F.count("*"),
    )
    for found, ids in zip(by_key(counts), (WHALE, MINNOW), strict=True):
        residues = len(np.unique(score(ids) % 1_000_003))
        assert found == (len(ids), residues, np.unique(ids % 1000).sum(), len(ids))


def test_frequencies_that_overflow_only_across_pieces_are_refused(rows):
    median = F.percentile("score", 0.5, F.col("id") + 2**64 // len(WHALE))
    with pytest.raises(ArithmeticException, match="frequencies"):
        rows.groupBy("key").agg(median).collect()


def test_medians_percentiles_and_modes_are_exact(rows):
    statistics = rows.groupBy("key").agg(
        F.median("score"),
        F.percentile("score", [0.001, 0.9]),
        F.percentile_approx("id", 0.25),
        F.mode(F.least("score", F.lit(ROWS - 5000))),
    )
    for found, ids in zip(by_key(statistics), (WHALE, MINNOW), strict=True):
        median, percentiles, quartile, mode = found
        assert [median, *percentiles] == pytest.approx(
            np.quantile(score(ids), [0.5, 0.001, 0.9]), rel=1e-12
        )
        assert (quartile, mode) == (ids[len(ids) // 4 - 1], ROWS - 5000)


def test_sketches_of_a_whale_and_of_millions_of_small_groups(rows):
    sketch = F.approx_count_distinct("score", 0.01)
    for (found,), ids in zip(by_key(rows.groupBy("key").agg(sketch)), (WHALE, MINNOW), strict=True):
        assert found == pytest.approx(len(ids), rel=0.03)
    each = rows.groupBy("id").agg(sketch.alias("n"))
    assert each.agg(F.count("*"), F.sum("n")).first() == (ROWS, ROWS)


def test_top_n_is_collected_in_the_order_of_its_window(rows):
    place = F.row_number().over(Window.partitionBy("key").orderBy(F.desc("score")))
    best = rows.withColumn("place", place).where("place <= 1000")
    for (found,), ids in zip(by_key(lists(best, "id")), (WHALE, MINNOW), strict=True):
        assert found == ids[np.argsort(-score(ids))[:1000]].tolist()


@pytest.mark.parametrize(("ranking", "limit"), [(F.rank, 1), (F.dense_rank, 2)])
def test_more_rows_may_tie_for_the_top_than_fit(rows, ranking, limit):
    place = ranking().over(Window.partitionBy("key").orderBy(F.col("id") % 3))
    best = rows.withColumn("place", place).where(F.col("place") <= limit)
    totals = best.groupBy("key").agg(F.sum("id"), F.sum(F.length("text")))
    for found, ids in zip(by_key(totals), (WHALE, MINNOW), strict=True):
        winners = ids[ids % 3 < limit]
        assert found == (winners.sum(), 40 * len(winners))


@pytest.mark.parametrize("ranking", [F.row_number, F.dense_rank])
def test_the_top_itself_may_be_too_large_to_hold(rows, ranking):
    wide = rows.where("id < 400000").select("key", "id", F.repeat("text", 25).alias("text"))
    place = ranking().over(Window.partitionBy("key").orderBy(F.desc("id")))
    best = wide.withColumn("place", place).where("place <= 100000")
    totals = best.groupBy("key").agg(F.min("id"), F.sum(F.length("text")))
    assert by_key(totals)[0] == (WHALE[WHALE < 400_000][-100_000], 100_000 * 1000)


def test_one_element_of_a_list_is_read_without_the_rest(rows):
    picks = [
        "items[1]",
        "element_at(items, -1)",
        "get(items, -1)",
        "try_element_at(items, 9999999)",
    ]
    whale, _ = by_key(lists(rows, "text").selectExpr("key", *picks))
    assert whale == (*text(WHALE[[1, -1]]).to_pylist(), None, None)


@pytest.mark.parametrize(
    "use",
    [
        "items",
        "size(array_distinct(items))",
        "array_join(items, ',')",
        "size(flatten(transform(items, item -> if(item LIKE '%7', NULL, array(item)))))",
        "size(transform(items, (item, place) -> place))",
        "size(filter(items, item -> size(items) > 0 AND array_position(items, item) > 0))",
    ],
)
def test_a_list_that_must_be_whole_is_refused_by_its_key(rows, use):
    with pytest.raises(Exception, match=r"(?s)GROUP_TOO_LARGE.*\(moby\).*--memory-limit"):
        lists(rows, "text").selectExpr(use).collect()
    assert rows.count() == ROWS
