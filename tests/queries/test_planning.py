"""What a plan pays for, and the order and layout that a job can observe."""

import pytest
from pyspark.sql import functions as F

MANY = 300_000


@pytest.fixture
def plan_of(capsys):
    def explain(frame):
        frame.explain()
        return capsys.readouterr().out

    return explain


def ids(frame):
    return frame.toArrow()["id"].to_pylist()


@pytest.mark.parametrize(
    "bounds", [(0, MANY, 1), (10, -7, -3), (5, 5, 1), (0, 9, -1), (-(2**63), 2**63 - 1, 2**62)]
)
def test_a_range_comes_in_order(spark, bounds):
    assert ids(spark.range(*bounds)) == list(range(*bounds))


def test_union_limit_offset_and_tail_keep_order(spark):
    both = spark.range(MANY).union(spark.range(MANY, 2 * MANY))
    assert ids(both) == list(range(2 * MANY))
    assert ids(both.offset(MANY - 1).limit(2)) == [MANY - 1, MANY]
    assert [row.id for row in both.tail(10_000)] == list(range(2 * MANY - 10_000, 2 * MANY))


def test_a_limit_stops_its_input(spark):
    assert ids(spark.range(10**15).where("id % 2 = 1").limit(3)) == [1, 3, 5]


def test_uploaded_rows_keep_their_order_and_values(spark):
    rows = [(n * 7919 % 100_003, f"name {n % 50}" if n % 9 else None) for n in range(100_000)]
    frame = spark.createDataFrame(rows, "id long, name string")
    assert frame.collect() == rows
    assert frame.where("name = 'name 7'").count() == sum(name == "name 7" for _, name in rows)


def test_a_repartition_or_sort_under_a_plain_group_by_costs_nothing(spark, plan_of):
    frame = spark.range(MANY).withColumn("k", F.col("id") % 7).repartition(8, "k").orderBy("id")
    assert "Shuffle" in plan_of(frame)
    assert "Shuffle" not in plan_of(frame.groupBy("k").count())


def test_a_sort_under_an_order_dependent_aggregate_stays(spark):
    frame = spark.range(MANY).withColumn("k", F.col("id") % 2).orderBy(F.desc("id"))
    assert sorted(frame.repartition("k").groupBy("k").agg(F.first("id")).collect()) == [
        (0, MANY - 2),
        (1, MANY - 1),
    ]


def test_ties_of_small_data_stay_in_order(spark):
    frame = spark.range(100).orderBy(F.col("id") % 2)
    assert ids(frame.limit(5)) == [0, 2, 4, 6, 8]


def test_nulls_inside_a_value_are_least_wherever_null_values_go(spark):
    frame = spark.createDataFrame([([1, 2],), (None,), ([1, None],)], "x array<int>")
    expected = [([1, None],), ([1, 2],), (None,)]
    assert frame.orderBy(F.asc_nulls_last("x")).collect() == expected
    assert frame.orderBy(F.desc_nulls_first("x")).collect() == expected[::-1]


def test_a_filter_guards_the_next_one(spark):
    frame = spark.createDataFrame([("1",), ("x",), ("7",)], "s string")
    numbers = frame.where(F.col("s").rlike("^[0-9]+$")).where(F.col("s").cast("int") > 3)
    assert numbers.collect() == [("7",)]


def partitions(frame):
    found = {}
    for row in frame.select(F.spark_partition_id(), "id").collect():
        found.setdefault(row[0], []).append(row[1])
    return [found[number] for number in sorted(found)]


def test_repartition_gives_the_layout_that_was_asked_for(spark):
    frame = spark.range(60)
    assert [len(part) for part in partitions(frame.repartition(4))] == [15] * 4
    by_key = partitions(frame.repartition(3, F.col("id") % 10))
    assert sum(len({n % 10 for n in part}) for part in by_key) == 10
    by_range = partitions(frame.repartitionByRange(3, F.desc("id")))
    assert [sorted(part) for part in by_range] == [list(range(n, n + 20)) for n in (40, 20, 0)]
    assert len(partitions(frame.repartition(6).coalesce(2))) == 2
    for part in partitions(frame.repartition(3).sortWithinPartitions(F.desc("id"))):
        assert part == sorted(part, reverse=True)


def test_an_error_in_a_late_partition_fails_the_query(spark):
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        spark.range(MANY).select(1 / (F.col("id") - (MANY - 1))).toArrow()


def test_a_pivot_keeps_the_values_that_it_has_found(spark, tmp_path):
    (tmp_path / "first.csv").write_text("a\n")
    rows = spark.read.csv(str(tmp_path), schema="letter string")
    counts = rows.groupBy().pivot("letter").count()
    assert counts.columns == ["a"]
    (tmp_path / "second.csv").write_text("b\n")
    assert counts.first().asDict() == {"a": 1}
    again = spark.read.csv(str(tmp_path), schema="letter string")
    assert again.groupBy().pivot("letter").count().columns == ["a", "b"]


def thousand_rows(spark, step):
    """A thousand rows from a step that multiplies or merges rows. Each has 1000 in `n`."""
    one, ids = spark.range(1), spark.range(1000)
    n = F.lit(1000).alias("n")
    return {
        "group": lambda: (
            spark.range(1_000_000)
            .groupBy((F.col("id") % 1000).alias("id"))
            .agg(F.count("*").alias("n"))
        ),
        "window": lambda: ids.select("id", F.expr("count(*) OVER ()").alias("n")),
        "explode": lambda: one.select(F.expr("explode(sequence(id, 999))").alias("id"), n),
        "stack": lambda: one.select(F.stack(F.lit(1000), *map(F.lit, range(1000))).alias("id"), n),
        "join": lambda: one.select(n).crossJoin(ids),
    }[step]()


@pytest.mark.parametrize("step", ["group", "window", "explode", "stack", "join"])
@pytest.mark.parametrize(
    "conditions",
    [["rand() < 0.5"], ["uuid() < '8'", "id >= 0", "n > 0"], ["n > 0 AND rand() + id * 0 < 0.5"]],
)
def test_a_filter_by_chance_draws_once_for_each_row_that_reaches_it(spark, step, conditions):
    rows = thousand_rows(spark, step)
    for condition in conditions:
        rows = rows.where(condition)
    found = rows.collect()
    # Twelve standard deviations on either side.
    assert 300 < len(found) < 700
    assert {row.n for row in found} == {1000}


def test_a_join_by_chance_draws_once_for_each_pair(spark):
    query = "SELECT * FROM range(1) a JOIN range(1000) b ON a.id <= b.id AND rand() < 0.5"
    assert 300 < len(spark.sql(query).collect()) < 700
