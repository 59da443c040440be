"""Joins and subqueries with inequalities agree with DuckDB, and keep the order of their rows."""

import decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

KINDS = ["inner", "left", "right", "full", "semi", "anti"]

# Each makes a column from small numbers, in their order.
TYPES = {
    "long": lambda n: pa.array(np.select([n <= 0, n >= 2000], [-(2**63), 2**63 - 1], n - 900)),
    "real": lambda n: pa.array(np.select([n >= 2000, n == 901], [np.nan, -0.0], (n - 900) / 4)),
    "day": lambda n: pa.array(n.astype(np.int32), pa.date32()),
    "wide": lambda n: pa.array([decimal.Decimal(int(i) << 55) for i in n], pa.decimal128(30, 0)),
    "text": lambda n: pa.array([f"year {i:05}" for i in n]),
}

CONDITIONS = [
    *(f"a.{name} >= b.{name} and a.{name} < b.{name}_end" for name in TYPES),
    "b.real between a.real and a.real_end",
    "a.day <= b.day_end and b.day <= a.day_end and a.v <> b.v",
    "a.v > b.v + 97 and a.day > b.day",
    "a.k = b.k and a.long > b.long and a.long <= b.long_end",
    "a.k = b.k and a.v - 3 < b.v and b.v < a.v + 3 and a.id % 5 = b.id % 5 + 1 - a.k * 0",
    "a.text = b.text or a.real = b.real_end",
    "a.day is not distinct from b.day or a.long = b.long_end",
    "coalesce(a.day = b.day, true) and coalesce(a.k = b.k, true)",
    "a.id < b.id and (a.day = b.day or a.wide between b.wide and b.wide_end)",
]


def table(rng, rows):
    def with_nulls(values):
        return pa.array(values.to_pylist(), values.type, mask=rng.random(rows) < 0.02)

    starts = rng.integers(0, 2001, rows)
    # Most intervals are short, some are empty, and a few hold many others.
    lengths = np.where(rng.random(rows) < 0.01, 700, rng.integers(-1, 6, rows))
    columns = {"id": pa.array(np.arange(rows))}
    columns["k"] = with_nulls(pa.array(rng.zipf(1.5, rows) % 50))
    columns["v"] = with_nulls(pa.array(rng.integers(0, 100, rows)))
    for name, make in TYPES.items():
        columns[name] = with_nulls(make(starts))
        columns[f"{name}_end"] = with_nulls(make(np.maximum(starts + lengths, 0)))
    return pa.table(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(12), tmp_path_factory.mktemp("ranges")
    for name, rows in {"many": 52_000, "more": 3000, "few": 700}.items():
        pq.write_table(table(rng, rows), folder / f"{name}.parquet", row_group_size=20_000)
    return folder


@pytest.fixture
def agrees(spark, folder):
    oracle = duckdb.connect(config={"default_null_order": "nulls_first"})
    for path in folder.iterdir():
        spark.read.parquet(str(path)).createOrReplaceTempView(path.stem)
        oracle.read_parquet(str(path)).create_view(path.stem)

    def check(query, order=""):
        """With an `order`, keyfold must give the rows in it unasked."""
        actual = spark.sql(query).toArrow()
        expected = oracle.sql(f"{query} {order}").fetchall()
        assert list(zip(*actual.to_pydict().values(), strict=True)) == expected, query

    return check


def summary(kind, source):
    other = "a" if kind in ("semi", "anti") else "b"
    return f"""select a.id % 97 x, count(*) n, count({other}.id) m, sum(a.id * 7 + {other}.id) s
        from {source} group by 1 order by 1"""


@pytest.mark.parametrize("condition", CONDITIONS)
def test_every_kind_of_join(agrees, condition):
    for kind in KINDS:
        agrees(summary(kind, f"more a {kind} join few b on {condition}"))


@pytest.mark.parametrize("kind", KINDS)
def test_the_left_side_is_held(agrees, kind):
    agrees(summary(kind, f"few a {kind} join many b on {CONDITIONS[2]}"))


@pytest.mark.parametrize("kind", KINDS)
def test_neither_side_fits(spark, agrees, kind):
    spark.conf.set("spark.executor.memory", "4m")
    condition = "a.v = b.v and a.day >= b.day and a.day < b.day_end and a.text <= b.text_end"
    agrees(summary(kind, f"many a {kind} join many b on {condition}"))


def test_rows_come_in_the_order_of_both_sides(agrees):
    query = f"select a.id x, b.id y from more a join few b on {CONDITIONS[0]}"
    agrees(query, "order by 1, 2")


def test_long_values_are_cut_into_batches_without_loss(agrees):
    agrees(f"""
        select a.id % 7 x, count(*) n, sum(length(note) + b.id) s from few a
        left join (select *, repeat('x', cast(id % 9 * 2000 as int)) note from more) b
        on {CONDITIONS[2]} group by 1 order by 1""")


def test_an_operand_may_fail_for_rows_that_another_term_keeps_out(spark):
    spark.conf.set("spark.sql.ansi.enabled", "true")
    found = spark.sql("""
        select count(*) from range(200) a join range(200) b
        on a.id * b.id > 0 and 1000 div b.id <= a.id and 5000 div a.id > b.id""")
    pairs = [(a, b) for a in range(1, 200) for b in range(1, 200)]
    assert found.first()[0] == sum(1000 // b <= a and 5000 // a > b for a, b in pairs)


@pytest.mark.parametrize("negation", ["", "not"])
@pytest.mark.parametrize(
    "condition",
    [
        *(f"b.k = a.k and b.{name} > a.{name}" for name in TYPES),
        "b.k = a.k and a.real >= b.real",
        "b.day < a.day",
        "b.k = a.k and b.v > 90 and b.day > a.day and b.id <> a.id",
        "b.k = a.k and b.day > a.day and b.real > a.real",
        "b.k = a.k and b.v <> a.v",
        "b.v = a.v and a.k > 3",
        "b.v > 0 and 100 / b.v = a.v + 1",
    ],
)
def test_exists(agrees, negation, condition):
    for outer, inner in [("many", "few"), ("few", "many"), ("few", "few")]:
        agrees(f"""
            select count(*) n, sum(id) s from {outer} a
            where {negation} exists (select 1 from {inner} b where {condition})""")


@pytest.mark.parametrize("member", ["b.v", "b.v + 1", "b.v + a.k"])
def test_a_correlated_in(agrees, member):
    agrees(f"""
        with t as (select * from more)
        select count(*) n, sum(id) s from t a
        where v in (select {member} from t b where b.k = a.k and b.day > a.day)""")


def test_exists_within_exists(agrees):
    agrees("""
        select count(*) n, sum(id) s from few a where exists (
            select 1 from few b where b.k = a.k and b.v > a.v and not exists (
                select 1 from few c where c.v = b.v and c.day < a.day))""")
