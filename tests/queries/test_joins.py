"""Seeded joins agree with DuckDB, whatever the keys' type, the sides' storage and the memory."""

import decimal
import itertools
import random
import zlib

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

KINDS = ["inner", "left", "right", "full", "semi", "anti"]
EXTREMES = [-(2**63), 2**63 - 1, 0, -1]

# Each makes a column of keys from small numbers, and keeps different numbers apart.
KEYS = {
    "dense": lambda n: pa.array(n, pa.int32()),
    "sparse": lambda n: pa.array(n * 7_919_000_000_123),
    "extreme": lambda n: pa.array([EXTREMES[i] if i < 4 else int(i) for i in n]),
    "real": lambda n: pa.array(np.select([n == 0, n == 1], [np.nan, 0.0], n / 8)),
    "wide": lambda n: pa.array([decimal.Decimal(int(i) << 70) for i in n], pa.decimal128(30, 0)),
    "short": lambda n: pa.array([f"{i}" if i else "" for i in n]),
    "long": lambda n: pa.array([f"a beginning that all share {i}" for i in n]),
    "tens": lambda n: pa.array(n // 10),
    "units": lambda n: pa.array([f"unit {i % 10}" for i in n]),
}
KEY_SETS = [
    *([key] for key in KEYS if key not in ("tens", "units")),
    ["tens", "units"],
    ["dense", "tens"],
    ["sparse", "real"],
    ["long", "wide"],
]


def table(rng, numbers):
    def with_nulls(values, share):
        return pa.array(values.to_pylist(), values.type, mask=rng.random(len(values)) < share)

    rows = len(numbers)
    columns = {name: with_nulls(make(numbers), 0.001) for name, make in KEYS.items()}
    columns["id"] = pa.array(np.arange(rows))
    columns["v"] = with_nulls(pa.array(rng.integers(0, 100, rows)), 0.1)
    columns["label"] = with_nulls(pa.array([f"label number {i % 7}" for i in numbers]), 0.1)
    return pa.table(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(11), tmp_path_factory.mktemp("joins")
    numbers = {
        "facts": rng.integers(0, 100_000, 140_000),
        "singles": rng.permutation(120_000)[:70_000],
        "few": np.concatenate([np.arange(300), rng.integers(0, 300, 300)]),
    }
    for name, keys in numbers.items():
        pq.write_table(table(rng, keys), folder / f"{name}.parquet", row_group_size=50_000)
    return folder


@pytest.fixture
def agrees(spark, folder):
    oracle = duckdb.connect(config={"default_null_order": "nulls_first"})

    def check(query, cached=False):
        for path in folder.iterdir():
            frame = spark.read.parquet(str(path))
            (frame.cache() if cached and path.stem in query else frame).createOrReplaceTempView(
                path.stem
            )
            oracle.read_parquet(str(path)).create_view(path.stem)
        actual = spark.sql(query).toArrow()
        expected = pa.table(oracle.sql(query.replace("<=>", "is not distinct from")).arrow())
        assert actual.num_rows == expected.num_rows, query
        for ours, theirs in zip(actual.columns, expected.columns, strict=True):
            assert ours.equals(theirs.cast(ours.type)), query

    return check


@pytest.mark.parametrize(("keys", "kind"), list(itertools.product(KEY_SETS, KINDS)), ids=str)
def test_a_join(spark, agrees, keys, kind):
    rng = random.Random(zlib.crc32(f"{keys}{kind}".encode()))
    spark.conf.set("spark.executor.memory", rng.choice(["4g", "4g", "4m"]))
    left, right = rng.sample(["facts", "singles", "few"], 2)
    equals = rng.choice(["=", "=", "<=>"])
    terms = [f"a.{key} {equals} b.{key}" for key in keys] + rng.choice([[], [], ["a.v < b.v"]])
    source = f"{left} a {kind} join {right} b on {' and '.join(terms)}"
    other = "a" if kind in ("semi", "anti") else "b"
    agrees(f"select a.id, {other}.id, {other}.label from {source} order by 1, 2")
    agrees(
        f"""select a.units, upper({other}.label), count(*), sum(a.v), max({other}.tens)
            from {source} group by 1, 2 order by 1, 2""",
        cached=rng.random() < 0.3,
    )


@pytest.mark.parametrize("memory", ["4g", "4m"])
def test_a_chain_of_joins_under_a_group_by(spark, agrees, memory):
    spark.conf.set("spark.executor.memory", memory)
    agrees("""
        select s.label, w.units, count(*), sum(f.v * w.v) from facts f
        join singles s on f.long = s.long left join few w on s.tens = w.dense and w.v > 20
        where f.units <> 'unit 3' group by 1, 2 order by 1, 2""")


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_with_more_matches_than_a_batch_holds(agrees, kind):
    other = "a" if kind in ("semi", "anti") else "b"
    agrees(f"""
        select a.id, count(*), sum({other}.id) from (select * from few where id < 20) a
        {kind} join (select * from facts where id < 30000) b on a.id * 1500 + 2000 < b.id
        group by 1 order by 1""")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("empty", ["a", "b"])
def test_a_join_with_an_empty_side(agrees, kind, empty):
    sides = {
        side: f"(select * from few where id < {600 * (side != empty)}) {side}" for side in "ab"
    }
    source = f"{sides['a']} {kind} join {sides['b']} on a.short = b.short"
    other = "a" if kind in ("semi", "anti") else "b"
    agrees(f"select {other}.label, count(*) from {source} group by 1 order by 1")


def test_a_subquery_that_marks_rows(agrees):
    for outer, inner in [("facts", "few"), ("few", "facts")]:
        agrees(f"""
            select id from {outer} a
            where v = 3 or exists (select * from {inner} b where a.dense = b.dense and a.v > b.v)
            order by 1""")


def test_zeros_of_both_signs_match(spark):
    sides = [spark.createDataFrame([(zero, "k")], "x double, k string") for zero in (0.0, -0.0)]
    assert sides[0].join(sides[1], "x").count() == sides[0].join(sides[1], ["x", "k"]).count() == 1


def test_small_inputs_come_in_the_order_of_the_left(spark):
    left = spark.createDataFrame([(3,), (9,), (1,), (3,)], "k int")
    right = spark.createDataFrame([(1, "a"), (3, "b"), (3, "c")], "k int, v string")
    expected = [(3, "b"), (3, "c"), (9, None), (1, "a"), (3, "b"), (3, "c")]
    assert [tuple(row) for row in left.join(right, "k", "left").collect()] == expected


@pytest.mark.parametrize(
    "source",
    [
        "few a join few b on a.label <=> b.label where a.v = b.v",
        "few a join few b on a.label <=> b.label and a.id < 60 join few c on c.v = b.v",
        "few a join few b on a.v = b.v join few c on c.label <=> b.label",
        "few a join few b on a.v <=> b.v, few c where c.label = a.label",
    ],
)
def test_nulls_match_only_where_the_query_says(agrees, source):
    agrees(f"select count(*), sum(a.id), sum(b.id) from {source}")


@pytest.mark.parametrize(("kind", "memory"), list(itertools.product(KINDS, ["4g", "4m"])))
def test_null_safe_keys_beside_strict_ones(spark, agrees, kind, memory):
    spark.conf.set("spark.executor.memory", memory)
    source = f"facts a {kind} join singles b on a.label = b.label and a.dense <=> b.dense"
    query = f"select count(*), sum(a.id) from {source}"
    agrees(query)
    assert "filter=" not in spark.sql(f"explain {query}").first()[0]
