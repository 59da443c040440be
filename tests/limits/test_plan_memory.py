"""A plan cannot spill, so one that would not fit is refused, and the memory limit holds."""

import pytest
from pyspark.errors import PySparkException

from tests.limits.shapes import ID, rows, wide
from tests.resident import needs_linux, peak_mib

LIMIT_MIB = 256


@pytest.fixture
def server(start_server):
    return start_server(f"--memory-limit={LIMIT_MIB}MiB")


def sums(spark, count):
    return wide(spark, count).selectExpr(*(f"sum(c{n})" for n in range(count)))


def windows(spark, count):
    calls = (f"sum(id) OVER (PARTITION BY id % {n + 1} ORDER BY id)" for n in range(count))
    return spark.range(2).selectExpr(*calls)


def doubled(spark, first, call):
    text = f"SELECT {first} AS c FROM range(200)"
    for _ in range(38):
        text = f"SELECT {call} AS c FROM ({text})"
    return spark.sql(text)


@needs_linux
def test_five_thousand_sums_fit_a_small_limit(server):
    assert rows(sums(server.session(), 5000)) == [tuple(2 * n + 1 for n in range(5000))]
    assert peak_mib(server.process.pid) < LIMIT_MIB


TOO_LARGE = {
    "sums": lambda spark: sums(spark, 15_000),
    "windows": lambda spark: windows(spark, 2000),
    "a list": lambda spark: spark.sql(f"SELECT 1 IN ({', '.join(map(str, range(200_000)))})"),
    "a text": lambda spark: spark.sql("VALUES " + "(1)," * 2_000_000 + "(1)"),
    "an array": lambda spark: spark.range(1).where(ID.isin(list(range(100_000)))),
}


@needs_linux
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_plan_that_would_not_fit_is_refused(server, name):
    spark = server.session()
    with pytest.raises(PySparkException, match="--memory-limit") as refusal:
        TOO_LARGE[name](spark).collect()
    assert refusal.value.getCondition() == "QUERY_TOO_LARGE.MEMORY"
    assert peak_mib(server.process.pid) < LIMIT_MIB
    assert spark.range(3).count() == 3


@needs_linux
@pytest.mark.parametrize(
    ("first", "call"),
    [
        ("string(id)", "concat(c, c)"),
        ("'a' || id", "replace(c, 'a', 'aa')"),
        ("array(id)", "concat(c, c)"),
        ("array(id)", "flatten(array(c, c))"),
    ],
)
def test_a_value_that_doubles_at_each_step_is_refused(start_server, first, call):
    server = start_server("--memory-limit=512MiB")
    with pytest.raises(PySparkException, match="COLLECTION_SIZE_LIMIT_EXCEEDED"):
        doubled(server.session(), first, call).collect()
    assert peak_mib(server.process.pid) < 512
