"""Sorts by random keys of every type give the order that the keys' ranks predict, ties included.

Each column draws from a pool of values whose order is worked out in plain Python.
"""

import datetime
import decimal
import math
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

# Several runs on each thread, and enough to be divided among partitions.
ROWS = 300_000


def pools(draw):
    def texts(count, prefix, letters, longest):
        lengths = [draw.randrange(longest) for _ in range(count)]
        return [prefix + "".join(draw.choices(letters, k=length)) for length in lengths]

    def integers(count, bits):
        return [draw.randrange(-(2**bits), 2**bits) for _ in range(count)]

    odd = [math.nan, math.inf, -math.inf, 0.0, -0.0]
    small = [None, -1, 0, 7]
    return {
        "flag": (pa.bool_(), [False, True]),
        "tiny": (pa.int8(), [-128, -1, 0, 127]),
        "short": (pa.int16(), integers(300, 15)),
        "few": (pa.int32(), [-(2**31), 5, 6, 2**31 - 1]),
        "long": (pa.int64(), [-(2**63), 2**63 - 1, *integers(50_000, 63), *range(900)]),
        "single": (pa.float32(), odd + [number / 8 for number in integers(500, 20)]),
        "double": (pa.float64(), odd + [draw.gauss(0, 9) ** 9 for _ in range(50_000)]),
        "cents": (pa.decimal128(9, 2), [decimal.Decimal(n) / 100 for n in integers(900, 20)]),
        "huge": (pa.decimal128(38, 0), [*map(decimal.Decimal, [*integers(99, 120), -1, 0, 1])]),
        "day": (pa.date32(), [datetime.date.fromordinal(719_163 + n) for n in integers(90, 9)]),
        "code": (pa.string(), texts(2000, "", "ab\0é", 11)),
        "email": (pa.string(), texts(50_000, "someone", "0123456789@z", 25)),
        "path": (pa.string(), texts(900, "/a" * 40, "xy", 12) + texts(30, "", "/", 30)),
        "bytes": (pa.binary(), [draw.randbytes(draw.randrange(20)) for _ in range(500)]),
        "list": (pa.list_(pa.int32()), [draw.choices(small, k=n % 4) for n in range(99)]),
        "pair": (
            pa.struct({"a": pa.int32(), "b": pa.string()}),
            [{"a": a, "b": b} for a in small for b in [None, "", "b" * 20]],
        ),
    }


def in_sparks_order(value):
    if value is None:
        return (0,)
    if isinstance(value, float) and math.isnan(value):
        return (2,)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return 1, tuple(map(in_sparks_order, value))
    return 1, value.encode() if isinstance(value, str) else value


class Table:
    def __init__(self, path):
        draw, numbers = random.Random(5), np.random.default_rng(5)
        columns, self.ranks = {"id": np.arange(ROWS)}, {}
        for name, (kind, pool) in pools(draw).items():
            keys = list(map(in_sparks_order, pool))
            rank = {key: place for place, key in enumerate(sorted(set(keys)), 1)}
            picks = numbers.integers(len(pool), size=ROWS)
            is_null = numbers.random(ROWS) < draw.choice([0, 0.1])
            columns[name] = pa.array(pool, kind).take(pa.array(picks, mask=is_null))
            self.ranks[name] = np.where(is_null, 0, np.array([rank[key] for key in keys])[picks])
        self.rows, self.path = pa.table(columns), str(path)
        pq.write_table(self.rows, path, row_group_size=50_000)

    def random_keys(self, seed):
        """Sort keys, the first of which takes each type in turn, and the order that they give."""
        draw, names = random.Random(seed), list(self.ranks)
        keys, ranks = [], []
        for name in [names[seed % len(names)], *draw.sample(names, draw.randrange(3))]:
            way, nulls = draw.choice(["asc", "desc"]), draw.choice(["first", "last"])
            keys.append(getattr(F.col(name), f"{way}_nulls_{nulls}")())
            rank = self.ranks[name] * (1 if way == "asc" else -1)
            ranks.append(np.where(rank == 0, -ROWS if nulls == "first" else ROWS, rank))
        return keys, np.lexsort(ranks[::-1])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return Table(tmp_path_factory.mktemp("sorts") / "t.parquet")


@pytest.fixture(params=["4g", "8m"], ids=["ample", "spilling"])
def frame(request, spark, table):
    spark.conf.set("spark.executor.memory", request.param)
    return spark.read.parquet(table.path)


def ids(frame):
    return frame.select("id").toArrow()["id"].to_numpy()


@pytest.mark.parametrize("seed", range(16))
def test_a_sort_is_stable(frame, table, seed):
    keys, order = table.random_keys(seed)
    assert np.array_equal(ids(frame.orderBy(*keys)), order)


@pytest.mark.parametrize("seed", range(16, 32))
def test_a_limit_keeps_the_first_rows_of_the_sort(frame, table, seed):
    keys, order = table.random_keys(seed)
    rows = [1, 40, 5000, 70_000, 2 * ROWS][seed % 5]
    assert np.array_equal(ids(frame.orderBy(*keys).limit(rows)), order[:rows])


def test_the_other_columns_stay_with_their_rows(frame, table):
    names = ["id", "flag", "huge", "email", "bytes", "list", "pair"]
    actual = frame.select(*names).orderBy("flag", F.desc("id")).toArrow()
    expected = table.rows.select(names).take(np.lexsort([-np.arange(ROWS), table.ranks["flag"]]))
    assert actual.cast(expected.schema) == expected


@pytest.mark.parametrize("seed", [0, 4, 11, 15])
def test_the_files_of_a_sort_follow_one_another(frame, table, seed, tmp_path):
    keys, order = table.random_keys(seed)
    frame.orderBy(*keys).select("id").write.parquet(str(tmp_path / "sorted"))
    parts = sorted((tmp_path / "sorted").glob("*.parquet"))
    assert np.array_equal(np.concatenate([pq.read_table(part)["id"] for part in parts]), order)


def test_a_small_result_of_a_large_input_is_one_file(frame, tmp_path):
    frame.groupBy("day").count().orderBy("day").write.parquet(str(tmp_path / "days"))
    assert len(list((tmp_path / "days").glob("*.parquet"))) == 1


@pytest.mark.parametrize("name", ["flag", "single", "email", "pair"])
def test_a_window_partition_is_never_divided(frame, table, name):
    places = frame.select("id", F.row_number().over(Window.partitionBy(name).orderBy("id")))
    ranks, order = table.ranks[name], np.argsort(table.ranks[name], kind="stable")
    expected = np.empty(ROWS, int)
    expected[order] = np.arange(ROWS) - np.searchsorted(ranks[order], ranks[order]) + 1
    assert np.array_equal(places.orderBy("id").toArrow()[1], expected)


@pytest.mark.parametrize("name", ["flag", "single", "email", "list"])
@pytest.mark.parametrize("is_kept", [False, True], ids=["read twice", "kept"])
def test_a_total_reaches_every_row_of_its_partition(frame, table, name, is_kept):
    frame = frame.where(F.rand() < 2) if is_kept else frame
    totals = frame.select("id", F.sum("id").over(Window.partitionBy(name)))
    expected = np.bincount(table.ranks[name], np.arange(ROWS))[table.ranks[name]]
    assert np.array_equal(totals.orderBy("id").toArrow()[1], expected)


def test_a_total_is_of_the_same_random_rows_that_it_is_given_to(frame):
    drawn = frame.select("flag", F.rand().alias("x"), F.expr("uuid()").alias("u")).where("x < 0.5")
    over = Window.partitionBy("flag")
    totals = drawn.select("*", F.count("*").over(over).alias("n"), F.max("u").over(over).alias("m"))
    checks = totals.groupBy("flag").agg((F.max("n") == F.count("*")) & (F.max("m") == F.max("u")))
    assert {agrees for _, agrees in checks.collect()} == {True}


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_that_come_in_order_or_against_it(spark, sign):
    numbers = spark.range(ROWS).orderBy(F.col("id") * sign)
    assert np.array_equal(ids(numbers), np.arange(ROWS)[::sign])
    assert np.array_equal(ids(numbers.limit(9)), np.arange(ROWS)[::sign][:9])


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    """Row groups whose keys rise and overlap. One has only nulls, and one has a few."""
    numbers, rows = np.random.default_rng(3), 1_500_000
    id = np.arange(rows)
    at = id // 40_000 + numbers.integers(0, 4, rows)
    is_null = (id // 100_000 == 3) | (id == 777_777)
    columns = {"id": id, "at": pa.array(at, mask=is_null), "x": numbers.random(rows).round(6)}
    columns |= {"twice": id * 2, "label": pa.array(id).cast(pa.string())}
    path = tmp_path_factory.mktemp("drifting") / "t.parquet"
    pq.write_table(pa.table(columns), path, row_group_size=100_000)
    return pa.table(columns), str(path)


@pytest.mark.parametrize("rows", [1, 9, 250_000])
@pytest.mark.parametrize("nulls", ["first", "last"])
@pytest.mark.parametrize("order", ["at asc", "at desc", "x desc", "at desc, x asc", "label desc"])
def test_a_limit_over_parquet_skips_no_winner(spark, drifting, order, nulls, rows):
    table, path = drifting
    keys = [key.split() for key in order.split(", ")]
    columns = [getattr(F.col(name), f"{way}_nulls_{nulls}")() for name, way in keys]
    actual = spark.read.parquet(path).orderBy(*columns).limit(rows).toArrow()
    placement = {"first": "at_start", "last": "at_end"}[nulls]
    expected = table.sort_by([(name, f"{way}ending", placement) for name, way in keys])
    assert actual.cast(table.schema) == expected.slice(0, rows)


def test_rows_that_come_against_the_order_keep_their_ties(spark):
    numbers = spark.range(ROWS).orderBy(F.expr("id div 3").desc())
    assert np.array_equal(ids(numbers), np.arange(ROWS).reshape(-1, 3)[::-1].ravel())


@pytest.mark.parametrize("name", ["single", "double"])
def test_zeros_and_nans_are_peers_and_keep_their_own_bits(frame, table, name):
    actual = frame.select("id", name, F.dense_rank().over(Window.orderBy(name))).toArrow()
    order = np.argsort(table.ranks[name], kind="stable")
    assert np.array_equal(
        actual[2], np.unique(table.ranks[name][order], return_inverse=True)[1] + 1
    )
    assert np.array_equal(np.signbit(actual[name]), np.signbit(table.rows[name].take(order)))


def test_a_total_of_all_rows_leaves_them_in_their_order(frame):
    actual = (
        frame.where("id % 3 > 0").select("id", F.sum("id").over(Window.partitionBy())).toArrow()
    )
    expected = np.flatnonzero(np.arange(ROWS) % 3)
    assert np.array_equal(actual["id"], expected)
    assert actual[1].unique().to_pylist() == [expected.sum()]
