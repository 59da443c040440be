"""Long, wide and deep queries give the right answers, here and on a cluster."""

import functools
import subprocess

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from keyfold._job import attach
from tests.cluster_nodes import Cluster
from tests.conftest import new_session
from tests.limits.shapes import ID, SHAPES, chained, rows


@pytest.fixture
def spark(spark):
    """With the client's limits raised, as `keyfold run` and `keyfold.session` raise them."""
    attach(spark)
    return spark


@pytest.mark.parametrize("name", SHAPES)
def test_a_large_query_gives_its_answer(spark, tmp_path, name):
    shape, size = SHAPES[name]
    shape(spark, size, tmp_path)


def test_long_chains_run_on_a_cluster(tmp_path):
    names = ["columns_each_from_the_last", "a_filter_after_each_step", "a_sum_of_columns"]
    with Cluster(tmp_path, apart=False) as cluster, new_session(cluster.server().address) as spark:
        attach(spark)
        spark.conf.set("spark.sql.leafNodeDefaultParallelism", "2")
        for name in [*names, "anded_terms"]:
            SHAPES[name][0](spark, 200, tmp_path)
        for name in ["branches_in_a_lambda", "branches_in_a_condition_of_a_join"]:
            SHAPES[name][0](spark, 60, tmp_path)


def counted_up(spark, first, count=40):
    """The columns c0, c1 and so on, each one more than the last."""
    frame = spark.range(3).withColumn("c0", first)
    return chained(frame, count, lambda it, n: it.withColumn(f"c{n + 1}", F.col(f"c{n}") + 1))


def test_a_chain_is_computed_only_for_the_rows_that_a_filter_keeps(spark):
    frame = counted_up(spark, F.expr("6 DIV id"))
    assert rows(frame.where("id > 0 AND c20 > 23").select("c40")) == [(46,)]
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        frame.collect()


def test_a_view_of_a_chain_computes_only_the_columns_that_are_read(spark):
    counted_up(spark, ID).withColumn("bad", F.col("c9") / 0).createTempView("chain")
    assert rows(spark.sql("SELECT c30 FROM chain WHERE c2 > 2")) == [(31,), (32,)]
    assert rows(spark.sql("SELECT max(c40), count(*) FROM chain")) == [(42, 3)]


@pytest.mark.parametrize(
    "link",
    [
        lambda value: F.udf(lambda n: n, "long")(value),
        lambda value: F.when(F.year(F.current_timestamp()) > 2000, value),
        lambda value: F.when(F.rand(1) < 2, value),
        lambda value: F.transform(F.array(ID), lambda item: item + value - ID)[0],
    ],
    ids=["python", "clock", "chance", "lambda"],
)
def test_any_kind_of_link_can_stand_in_a_chain(spark, link):
    def step(frame, n):
        return frame.withColumn("v", (link(F.col("v")) if n == 20 else F.col("v")) + 1)

    frame = chained(spark.range(2).withColumn("v", ID), 41, step)
    assert rows(frame) == [(0, 41), (1, 42)]


@pytest.mark.parametrize("word", ["AND", "OR"])
@pytest.mark.parametrize("term", ["v", "if(1 DIV w = 1, v, NULL)"], ids=["safe", "could fail"])
def test_a_long_condition_has_three_values_and_sparks_name(spark, word, term):
    neutral = "true" if word == "AND" else "false"
    table = spark.sql("VALUES (1, true), (1, false), (1, NULL) AS t(w, v)")
    terms = [F.expr(neutral)] * 30 + [F.expr(term)] + [F.expr(neutral)] * 30
    whole = functools.reduce(lambda a, b: a & b if word == "AND" else a | b, terms)
    frame = table.select(whole)
    assert [row[0] for row in frame.collect()] == [True, False, None]
    assert frame.columns[0].startswith(f"{'(' * 60}{neutral} {word} {neutral}) {word} {neutral})")


def test_a_key_at_the_end_of_a_long_condition_still_makes_a_join(spark):
    terms = " AND ".join(f"a.id <> {-n - 1}" for n in range(200))
    text = f"SELECT count(*) FROM range(1000000) a, range(1000000) b WHERE {terms} AND a.id = b.id"
    assert rows(spark.sql(text)) == [(1_000_000,)]


def test_endless_recursion_in_a_script_still_ends_in_an_exception(keyfold_binary, tmp_path):
    (tmp_path / "job.py").write_text(
        "import threading\n"
        "class Endless:\n"
        "    def __repr__(self): return f'{[self]}' and repr([Endless()])\n"
        "def attempt():\n"
        "    try: repr(Endless())\n"
        "    except RecursionError: print('caught')\n"
        "attempt()\n"
        "threading.Thread(target=attempt).start()\n"
    )
    ran = subprocess.run([keyfold_binary, "run", tmp_path / "job.py"], capture_output=True)
    assert (ran.returncode, ran.stdout.split()) == (0, [b"caught"] * 2)
