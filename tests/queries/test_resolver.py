"""What the resolver promises beyond Spark's answers: helpful errors, and plans of any size."""

import sys
from functools import reduce

import pytest
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F

from tests.server.operations import in_background
from tests.waiting import PATIENCE_SECONDS


@pytest.fixture
def deep_recursion():
    """The client builds a plan recursively."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(50_000)
    yield
    sys.setrecursionlimit(limit)


def test_an_unknown_column_suggests_the_nearest_names_first(spark):
    frame = spark.createDataFrame([], "zone int, amount int, amounts int")
    with pytest.raises(AnalysisException, match="Did you mean `amount`") as raised:
        frame.groupBy("zone").agg(F.sum("amuont")).collect()
    assert raised.value.getCondition() == "UNRESOLVED_COLUMN.WITH_SUGGESTION"
    assert raised.value.getMessageParameters()["proposal"] == "`amount`, `amounts`, `zone`"


@pytest.mark.parametrize(
    ("columns", "wanted", "hint"),
    [
        (["cost.centre"], "cost.centre", "backticks"),
        (["shop;amount"], "amount", "sep=';'"),
        (["_c0", "_c1"], "amount", "header=True"),
    ],
)
def test_an_unknown_column_names_its_likely_cause(spark, columns, wanted, hint):
    frame = spark.createDataFrame([[1] * len(columns)], columns)
    with pytest.raises(AnalysisException, match=hint):
        frame.select(wanted).collect()


def test_a_misspelt_window_function_is_reported_as_unknown(spark):
    with pytest.raises(AnalysisException, match="UNRESOLVED_ROUTINE"):
        spark.sql("SELECT rownumber() OVER (ORDER BY id) FROM range(1)").collect()


def test_a_column_of_another_frame_is_refused(spark):
    one, other = spark.range(1), spark.range(2)
    with pytest.raises(AnalysisException, match="CANNOT_RESOLVE_DATAFRAME_COLUMN"):
        one.select(other.id).collect()


def test_a_frame_on_both_sides_of_a_join_is_ambiguous(spark):
    frame = spark.range(2)
    with pytest.raises(AnalysisException, match="AMBIGUOUS_COLUMN_REFERENCE"):
        frame.join(frame, frame.id == frame.id).collect()


def test_a_scalar_subquery_of_several_rows_fails(spark):
    with pytest.raises(PySparkException, match="SCALAR_SUBQUERY_TOO_MANY_ROWS"):
        spark.sql("SELECT (SELECT id FROM range(2))").collect()


def test_a_subquery_reads_columns_from_two_queries_up(spark):
    query = """SELECT id FROM range(6) a WHERE EXISTS (
                 SELECT 1 FROM range(3) b WHERE EXISTS (
                   SELECT 1 FROM range(2) c WHERE a.id = b.id + c.id + 2))"""
    assert sorted(row.id for row in spark.sql(query).collect()) == [2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["float", "double"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT text, (SELECT {seen}) FROM {rows}",
        "SELECT text, (SELECT (SELECT {seen} FROM range(1))) FROM {rows}",
        "SELECT text, (SELECT max(s) FROM (SELECT {seen} s FROM range(2))) FROM {rows}",
        "SELECT text, s FROM {rows}, LATERAL (SELECT {seen} s FROM range(1))",
        "SELECT text, (SELECT {seen} FROM range(2) WHERE id = abs(x) OR x IS NULL LIMIT 1) "
        "FROM {rows}",
    ],
)
def test_a_subquery_sees_the_sign_of_an_outer_zero(spark, kind, query):
    rows = f"""(SELECT concat_ws(' ', x, n, y) text, {kind}(x) x, n, {kind}(y) y
                FROM VALUES ('-0.0'), ('0.0'), ('-1.0'), (NULL) a(x),
                     VALUES (7) b(n), VALUES ('0.0'), ('-0.0') c(y))"""
    seen = "concat_ws(' ', string(x), n, string(y))"
    found = spark.sql(query.format(rows=rows, seen=seen)).collect()
    assert len(found) == 8
    assert [row[1] for row in found] == [row[0] for row in found]


def test_a_pivot_takes_exactly_as_many_values_as_its_limit(spark):
    spark.conf.set("spark.sql.pivotMaxValues", 3)
    assert spark.range(3).groupBy().pivot("id").count().columns == ["0", "1", "2"]
    with pytest.raises(AnalysisException, match="pivotMaxValues"):
        spark.range(4).groupBy().pivot("id").count().collect()


def test_a_pivot_of_thousands_of_values(spark):
    cells = spark.range(6000).groupBy((F.col("id") % 2).alias("odd"))
    wide = cells.pivot("id").sum("id").where("odd = 1").first()
    assert list(wide)[1:] == [value if value % 2 else None for value in range(6000)]


def test_a_thousand_added_columns(spark, deep_recursion):
    add = lambda frame, n: frame.withColumn(f"c{n}", F.col("id") + n)  # noqa: E731
    assert list(reduce(add, range(1000), spark.range(5, 6)).first()) == [5, *range(5, 1005)]


def test_a_thousand_columns_each_from_the_last(spark, deep_recursion):
    frame = spark.range(1).toDF("c0")
    for n in range(1000):
        frame = frame.withColumn(f"c{n + 1}", F.col(f"c{n}") + 1)
    assert list(frame.first()) == list(range(1001))


def test_a_column_replaced_a_thousand_times(spark, deep_recursion):
    frame = spark.range(1)
    for _ in range(1000):
        frame = frame.withColumn("id", F.when(F.col("id") < 2000, F.col("id") + 1))
    assert frame.first().id == 1000


def test_a_filter_on_a_long_chain_of_columns_is_answered(spark, deep_recursion):
    """So long that a planner which took cubic time would outlast the test's patience."""
    frame = spark.range(3).withColumn("n", F.col("id"))
    for _ in range(1500):
        frame = frame.withColumn("n", F.col("n") + 1)
    assert in_background(frame.where("id = 2").collect).result(PATIENCE_SECONDS) == [(2, 1502)]


def test_five_thousand_aggregates(spark):
    wide = spark.range(4).select(*[(F.col("id") + n).alias(f"c{n}") for n in range(5000)])
    sums = wide.agg(*[F.sum(f"c{n}") for n in range(5000)]).first()
    assert list(sums) == [6 + 4 * n for n in range(5000)]


def test_a_thousand_unions(spark, deep_recursion):
    union = reduce(lambda a, b: a.union(b), (spark.range(n, n + 1) for n in range(1000)))
    assert union.agg(F.sum("id")).first()[0] == sum(range(1000))


@pytest.mark.parametrize(
    "outer",
    [
        "SELECT uuid() AS v FROM range(3000)",
        "SELECT id % 50000 AS v FROM range(400000) GROUP BY 1 LIMIT 3000",
        "SELECT sum(1 / (id + 1)) AS v FROM range(900000) GROUP BY id % 3000",
    ],
)
def test_a_correlated_subquery_sees_the_rows_that_its_outer_query_has(spark, outer):
    inner = "SELECT 1 FROM range(1) WHERE o.v IS NOT NULL"
    query = f"SELECT count(*) FROM ({outer}) o WHERE EXISTS ({inner})"
    assert spark.sql(query).first()[0] == 3000


@pytest.mark.parametrize(
    "body",
    [
        "sum(id)",
        "sum(id) OVER ()",
        "(SELECT id)",
        "id IN (SELECT 1)",
        "count(1) FILTER (WHERE id > 1)",
    ],
)
def test_a_lambdas_parameter_is_never_taken_for_the_column_that_it_hides(spark, body):
    with pytest.raises(PySparkException, match="a lambda's parameter in"):
        spark.sql(f"SELECT transform(array(7, 8), id -> {body}) FROM range(3)").collect()


def test_a_lambda_may_use_aggregates_and_subqueries_of_columns(spark):
    query = "SELECT transform(array(7, 8), x -> x + sum(id) + (SELECT 10)) FROM range(3)"
    assert spark.sql(query).first()[0] == [20, 21]


def test_except_does_not_guess_which_of_two_columns_is_meant(spark):
    both = "FROM range(1) a CROSS JOIN range(5, 6) b"
    with pytest.raises(AnalysisException, match="AMBIGUOUS_REFERENCE"):
        spark.sql(f"SELECT * EXCEPT (id) {both}")
    assert spark.sql(f"SELECT * EXCEPT (b.id) {both}").collect() == [(0,)]


def test_json_tuple_takes_any_text_as_a_key(spark):
    """The answers are Spark's."""
    text = '{"a": 1, "a": 2, "b": {"c": 3}, "\']": "x"}'
    keys = {"a": "2", "b": '{"c":3}', "b']['c": None, "']": "x", None: None}
    table = spark.createDataFrame([(text, key) for key in keys], "text string, key string")
    assert dict(table.selectExpr("key", "json_tuple(text, key)").collect()) == keys
