"""Sorts, joins and windows agree with DuckDB, in ample memory and when they must spill.

The table has one key with half of the rows, a null key, a few of some thousand rows and many small
ones, so that every query meets both small partitions and one that spans many batches.
"""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 120_000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    random = np.random.default_rng(7)
    kind = random.random(ROWS)
    small, middling = random.integers(10, 9000, ROWS), random.integers(1, 4, ROWS)
    key = np.select([kind < 0.5, kind < 0.72], [5000, middling], small)

    def with_nulls(values, share):
        return pa.array(values, mask=random.random(ROWS) < share)

    table = {
        "id": random.permutation(ROWS),
        "k": with_nulls(key, 0.02),
        "t": with_nulls(random.integers(-2000, 2000, ROWS), 0.1),
        "v": with_nulls(random.integers(-100, 100, ROWS), 0.3),
        "rare": with_nulls(random.integers(0, 100, ROWS), 0.9999),
        "x": with_nulls(random.integers(-4000, 4000, ROWS) / 4, 0.05),
        "s": with_nulls(
            [f"a shared beginning {n}" for n in random.integers(0, 30_000, ROWS)], 0.05
        ),
    }
    file = tmp_path_factory.mktemp("operators") / "t.parquet"
    pq.write_table(pa.table(table), file, row_group_size=20_000)
    return str(file)


@pytest.fixture(params=["4g", "4m"], ids=["ample", "spilling"])
def agrees(request, spark, path):
    spark.conf.set("spark.executor.memory", request.param)
    spark.read.parquet(path).createTempView("t")
    oracle = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})
    oracle.read_parquet(path).create_view("t")

    def check(query, in_duckdb=None):
        actual = spark.sql(query).toArrow()
        expected = pa.table(oracle.sql(in_duckdb or query).arrow())
        assert actual.num_rows == expected.num_rows > 0
        for name, ours, theirs in zip(
            actual.column_names, actual.columns, expected.columns, strict=True
        ):
            assert ours.equals(theirs.cast(ours.type)), name

    return check


@pytest.mark.parametrize(
    "order",
    [
        "id",
        "s desc, id",
        "k nulls last, t desc nulls first, x, id",
        "v % 3, s, id desc",
        "s, id limit 70",
        "x desc, id limit 110000 offset 5",
    ],
)
def test_sort(agrees, order):
    agrees(f"select * from t order by {order}")


@pytest.mark.parametrize("kind", ["inner", "left", "right", "full"])
def test_an_aggregate_joined_back_to_its_input(agrees, kind):
    agrees(f"""
        select id, t.s, g.s, n from t {kind} join
        (select s, count(*) as n from t where v > -50 group by s) g on t.s = g.s and t.v < n * 20
        order by 1, 2, 3, 4
    """)


def test_a_join_with_a_hot_key_on_one_side(agrees):
    agrees("select a.id, b.s from t a join t b on a.k = b.id order by 1")
    agrees("select a.id, b.s from t b left join t a on a.k = b.id order by 1, 2")


@pytest.mark.parametrize("kind", ["semi", "anti"])
def test_semi_and_anti_joins(agrees, kind):
    agrees(f"select id from t a {kind} join t b on a.id = b.id * 2 + b.v order by 1")


@pytest.mark.parametrize("kind", ["inner", "left", "right", "full", "semi", "anti"])
def test_a_join_whose_sides_both_outgrow_memory_on_one_key(agrees, kind):
    side = "(select id, k, v, repeat(s, 80) as s from t where id % 40 = {})"
    right = "" if kind in ("semi", "anti") else ", b.id, length(b.s)"
    agrees(f"""
        select a.id, length(a.s) {right} from {side.format(0)} a {kind} join {side.format(1)} b
        on a.k = b.k and a.v = b.v + 150 - a.id % 2 order by all
    """)


@pytest.mark.parametrize("kind", ["inner", "full", "anti"])
def test_a_join_whose_keys_are_mostly_null(agrees, kind):
    agrees(f"select * from t a {kind} join t b on a.rare = b.rare order by all")


def test_a_semi_join_does_not_visit_every_pair(spark):
    rows = spark.range(3_000_000).selectExpr("if(id % 3 = 0, id, 1) as k")
    assert rows.join(rows.where("k < 10"), "k", "semi").count() == 2_000_004


def test_a_null_safe_join(agrees):
    agrees("""
        select id, n from t join (select s, count(*) as n from t group by s) g
        on t.s is not distinct from g.s order by 1
    """)


def test_a_join_without_keys(agrees):
    agrees("""
        select a.id, b.id from (select id from t where id < 5) a full join t b on b.v > a.id + 96
        order by 1, 2
    """)


def windows(*calls, over):
    columns = ", ".join(f"{call} over w" for call in calls)
    return f"select id, {columns} from t window w as ({over}) order by id"


@pytest.mark.parametrize("partition", ["partition by k", "partition by v % 2, s", ""])
def test_ranks(agrees, partition):
    ties = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"]
    agrees(windows(*ties, over=f"{partition} order by t desc"))
    agrees(windows("row_number()", "ntile(7)", over=f"{partition} order by t, id"))


def test_offsets(agrees):
    calls = ["lag(s)", "lead(v, 2, -1)", "lag(v, 20000)", "lead(s, 9000, 'none')", "lag(v, 0)"]
    agrees(windows(*calls, over="partition by k order by id"))


def test_offsets_that_skip_nulls(agrees):
    calls = ["lag(v, 2", "lead(v, 1", "lag(rare, 1", "lead(rare, 2", "nth_value(rare, 2"]
    over = "partition by k order by id"
    agrees(
        windows(*(f"{call}) ignore nulls" for call in calls), over=over),
        windows(*(f"{call} ignore nulls)" for call in calls), over=over),
    )


@pytest.mark.parametrize(
    "frame",
    [
        "",
        "order by t",
        "order by id rows unbounded preceding",
        "order by id rows between unbounded preceding and 3 preceding",
        "order by id rows between unbounded preceding and 10000 following",
        "order by id rows between 2 preceding and 1 following",
        "order by id rows between 5 following and 9 following",
        "order by id rows between 12000 preceding and 4 preceding",
        "order by t range between 10 preceding and current row",
        "order by t desc range between 3 following and 700 following",
        "order by x nulls last range between 2 preceding and 1 following",
    ],
)
def test_aggregates_over_frames(agrees, frame):
    calls = ["count(*)", "sum(v)", "min(s)", "max(x)", "count(rare)"]
    agrees(windows(*calls, over=f"partition by k {frame}"))


@pytest.mark.parametrize(
    "start",
    [
        "id rows between current row",
        "id rows between 10000 following",
        "id rows between 3 preceding",
        "t range between current row",
    ],
)
def test_frames_that_end_with_the_partition(agrees, start):
    calls = ["count(*)", "sum(v)", "min(s)", "count(v) filter (where x > 0)"]
    calls += ["first(s)", "last(s)"] if "rows" in start else []
    agrees(windows(*calls, over=f"partition by k order by {start} and unbounded following"))


def test_sets_over_whole_partitions(agrees):
    agrees(
        "select id, size(collect_set(v) over (partition by k)) from t order by id",
        windows("count(distinct v)", over="partition by k"),
    )


def test_a_median_over_whole_partitions(agrees):
    agrees(windows("median(x)", over="partition by k"))


@pytest.mark.parametrize(
    "frame",
    [
        "id rows unbounded preceding",
        "id rows between 2 preceding and 1 following",
        "id rows between 9000 preceding and 40 preceding",
        "t range between 1 following and 3 following",
    ],
)
def test_medians_and_distinct_counts_over_moving_frames(agrees, frame):
    over = f"partition by k order by {frame}"
    agrees(
        windows("percentile(x, 0.5)", "percentile(v, 0.5) filter (where t > 0)", over=over),
        windows("median(x)", "median(v) filter (where t > 0)", over=over),
    )
    agrees(
        f"select id, size(collect_set(s) over ({over})) from t order by id",
        windows("count(distinct s)", over=over),
    )


@pytest.mark.parametrize(
    "frame", ["unbounded preceding", "between 9000 preceding and 2 preceding", "1 preceding"]
)
def test_the_ends_of_frames(agrees, frame):
    calls = ["first_value(v", "last_value(v", "first_value(rare", "last_value(rare"]
    over = f"partition by k order by id rows {frame}"
    agrees(windows("first_value(s)", "last_value(s)", over=over))
    agrees(
        windows(*(f"{call}) ignore nulls" for call in calls), over=over),
        windows(*(f"{call} ignore nulls)" for call in calls), over=over),
    )


def test_a_window_over_the_results_of_another(agrees):
    agrees("""
        select id, sum(step) over (partition by k order by t), max(step) over (partition by k)
        from (select *, v - lag(v) over (partition by k order by t, id) as step from t) order by id
    """)


def test_exploded_lists_of_any_length(spark):
    lengths = [None, 0, 3, 20_000, 0, 1, None, 9000]
    lists = [None if n is None else [f"element number {i}" for i in range(n)] for n in lengths]
    frame = spark.createDataFrame(enumerate(lists), "id int, xs array<string>")
    inner = [(id, at, x) for id, xs in enumerate(lists) for at, x in enumerate(xs or [])]
    outer = inner + [(id, None, None) for id, xs in enumerate(lists) if not xs]
    assert frame.selectExpr("id", "posexplode(xs)").collect() == inner
    assert frame.selectExpr("id", "posexplode_outer(xs)").collect() == sorted(
        outer, key=lambda row: row[0]
    )


def test_unpivoted_rows_keep_their_order(spark):
    frame = spark.range(30_000).selectExpr("id", "-id as a", "id * 2 as b", "id + 5 as c")
    rows = frame.unpivot("id", ["a", "b", "c"], "name", "value").toArrow()
    ids = np.arange(30_000)
    assert np.array_equal(rows["id"], ids.repeat(3))
    assert rows["name"].to_pylist() == ["a", "b", "c"] * 30_000
    assert np.array_equal(rows["value"], np.column_stack([-ids, ids * 2, ids + 5]).ravel())


def test_a_range_of_months(spark):
    days = "(date'2024-01-31'), (date'2024-02-29'), (date'2024-03-30'), (date'2024-04-30')"
    counts = spark.sql(f"""
        select count(*) over (order by d range interval '1' month preceding)
        from values {days} v(d) order by d
    """)
    assert [row[0] for row in counts.collect()] == [1, 2, 2, 2]


def test_columns_of_every_shape_come_back_from_disk(spark):
    frame = spark.range(60_000).selectExpr(
        "id",
        "null as void",
        "id % 3 = 0 as flag",
        "cast(id as decimal(20, 2)) as number",
        "if(id % 5 = 0, null, map(repeat(id, 4), array(id, null))) as map",
        "named_struct('bytes', cast(repeat(id, 9) as binary), 'void', null) as struct",
    )
    expected = frame.toArrow()
    spark.conf.set("spark.executor.memory", "1m")
    assert frame.repartition(3).cache().orderBy("id").toArrow() == expected
