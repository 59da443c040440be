"""An iterative job reads its last step twice in each step, and still costs what its steps do."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F

from keyfold._job import attach
from tests.cluster_nodes import Cluster
from tests.conftest import new_session
from tests.limits.shapes import chained, rows

FIRST = "SELECT id % 3 AS k, id AS v FROM range(12)"
STEP = (
    "SELECT k, (v + m) % 1009 AS v FROM {0} JOIN (SELECT k, max(v) m FROM {0} GROUP BY k) USING (k)"
)
DOUBLE = "TABLE {0} UNION ALL TABLE {0}"


def expected(steps):
    pairs = [(n % 3, n) for n in range(12)]
    for _ in range(steps):
        most = {k: max(v for other, v in pairs if other == k) for k in range(3)}
        pairs = [(k, (v + most[k]) % 1009) for k, v in pairs]
    return sorted(pairs)


def with_tables(spark, steps, step=STEP, first=FIRST, last="TABLE {0}"):
    rest = "".join(f", t{n + 1} AS ({step.format(f't{n}')})" for n in range(steps))
    return spark.sql(f"WITH t0 AS ({first}){rest} {last.format(f't{steps}')}")


def with_frames_as_views(spark, steps, first=FIRST):
    spark.sql(first).createOrReplaceTempView("last")
    for _ in range(steps):
        spark.sql(STEP.format("last")).createOrReplaceTempView("last")
    return spark.table("last")


def with_views_of_sql(spark, steps):
    spark.sql(f"CREATE TEMP VIEW t0 AS {FIRST}")
    for n in range(steps):
        spark.sql(f"CREATE TEMP VIEW t{n + 1} AS {STEP.format(f't{n}')}")
    return spark.table(f"t{steps}")


def with_frames(spark, steps):
    def step(frame, _):
        most = frame.groupBy("k").agg(F.max("v").alias("m"))
        return frame.join(most, "k").selectExpr("k", "(v + m) % 1009 AS v")

    attach(spark)
    return chained(spark.range(12).selectExpr("id % 3 AS k", "id AS v"), steps, step)


@pytest.mark.parametrize(
    ("job", "steps"),
    [(with_tables, 40), (with_frames_as_views, 40), (with_views_of_sql, 40), (with_frames, 8)],
)
def test_each_step_is_planned_once(spark, capsys, job, steps):
    frame = job(spark, steps)
    assert rows(frame) == expected(steps)
    frame.explain()
    assert 0 < capsys.readouterr().out.count("Range") <= 128


def test_steps_are_stored_on_a_cluster_too(tmp_path, capsys):
    with Cluster(tmp_path, apart=False) as cluster, new_session(cluster.server().address) as spark:
        frame = with_tables(spark, 8)
        assert rows(frame) == expected(8)
        frame.explain()
        assert "Reused" in capsys.readouterr().out
        check_that_only_wanted_values_fail(spark, 6)


@pytest.mark.parametrize(
    "step",
    [
        DOUBLE,
        " UNION ALL ".join(["(TABLE {0} UNION ALL SELECT 0, 0 WHERE false)"] * 2),
    ],
    ids=["side by side", "each in a union"],
)
def test_a_repeated_union_keeps_all_its_rows(spark, step):
    counts = with_tables(spark, 12, step).groupBy("v").count()
    assert rows(counts) == [(v, 2**12) for v in range(12)]


def test_the_first_reader_of_a_stored_frame_still_sees_what_it_dropped(spark):
    pairs = with_frames(spark, 6).withColumn("n", F.row_number().over(Window.orderBy("v", "k")))
    keys = pairs.select("k")
    assert rows(keys.where("n = 1").union(keys.where("k < 0"))) == [
        min(expected(6), key=lambda pair: pair[::-1])[:1]
    ]


def test_the_first_reader_of_a_stored_frame_may_share_its_window(spark):
    order = Window.orderBy("v", "k")
    ranked = with_frames(spark, 6).withColumn("n", F.row_number().over(order))
    again = ranked.select(F.count("*").over(order).alias("c"), "n").where("c >= n")
    assert rows(again.select("n").union(ranked.select("n"))) == sorted(
        [(n + 1,) for n in range(12)] * 2
    )


def test_a_view_stores_no_rows_from_one_query_to_the_next(spark, tmp_path):
    spark.sql(FIRST).coalesce(1).write.parquet(f"{tmp_path}/first")
    frame = with_frames_as_views(spark, 10, f"SELECT * FROM parquet.`{tmp_path}/first`")
    assert rows(frame) == expected(10)
    assert len(frame.inputFiles()) == 1
    for file in (tmp_path / "first").glob("*.parquet"):
        file.unlink()
    with pytest.raises(PySparkException, match="FAILED_READ_FILE"):
        frame.collect()


def check_that_only_wanted_values_fail(spark, steps):
    def read(last):
        first = "SELECT id % 3 AS k, 10 DIV (id % 3) AS v FROM range(3)"
        return rows(with_tables(spark, steps, DOUBLE, first, last))

    assert read("SELECT sum(v) FROM {0} WHERE k > 0") == [(15 * 2**steps,)]
    assert read("SELECT sum(k) FROM {0}") == [(3 * 2**steps,)]
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        read("SELECT sum(v) FROM {0}")


@pytest.mark.parametrize("steps", [6, 7, 14])
def test_a_value_that_no_reader_wants_fails_nothing(spark, steps):
    check_that_only_wanted_values_fail(spark, steps)


def test_a_long_loop_of_joins_computes_only_the_keys_that_are_read(spark):
    first = "SELECT id % 3 AS k, id + 0 DIV (id % 3) AS v FROM range(12)"
    frame = with_tables(spark, 20, first=first).where("k > 0")
    assert rows(frame) == [pair for pair in expected(20) if pair[0] > 0]


def test_a_malformed_field_that_no_reader_wants_fails_nothing(spark, tmp_path):
    (tmp_path / "rows.csv").write_text("1,2\n3,many\n")
    source = spark.read.csv(f"{tmp_path}/rows.csv", "k int, v int", mode="FAILFAST")
    source.createOrReplaceTempView("source")
    frame = with_tables(spark, 7, DOUBLE, "TABLE source")
    assert rows(frame.agg(F.sum("k"))) == [(4 * 2**7,)]
    with pytest.raises(PySparkException, match=r"MALFORMED_RECORD|FAILED_READ_FILE"):
        frame.agg(F.sum("v")).collect()


def test_a_long_loop_reports_the_failure_of_its_first_step(spark):
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        with_tables(spark, 40, first="SELECT id AS k, 10 DIV id AS v FROM range(3)").collect()
