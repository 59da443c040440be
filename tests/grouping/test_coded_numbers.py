"""Numbers that Parquet stores as dictionary codes group and filter as their values do."""

import datetime
import decimal
import random
from collections import Counter

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 40_000


def rows(seed):
    draw = random.Random(seed)
    # Each file has keys of its own, and meets new ones to its end.
    sparse = [draw.getrandbits(62) for _ in range(300)] + [k * 10**15 for k in range(700)]
    columns = {
        "sparse": (pa.int64(), [*sparse, None, -(2**63), 2**63 - 1][: 1001 + 2 * (seed % 2)]),
        "small": (pa.int32(), [*range(-5, 20), None]),
        "real": (pa.float64(), [0.0, -0.0, 0.25, 1.5, -3.0, 1e6, None]),
        "price": (pa.decimal128(12, 2), [decimal.Decimal(k * 37) / 100 for k in range(400)]),
        "day": (pa.date32(), [datetime.date(2000 + k % 25, 1 + k % 12, 1) for k in range(99)]),
        "text": (pa.string(), ["a", "b", "a longer one than twelve bytes", None]),
    }
    return pa.table(
        {
            name: pa.array(draw.choices(values, range(1, len(values) + 1), k=ROWS), kind)
            for name, (kind, values) in columns.items()
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Most files are coded. One is plain, and one gives its dictionary up halfway."""
    folder = tmp_path_factory.mktemp("coded")
    ways = [{}, {}, {"row_group_size": 15_000}, {}, {"use_dictionary": False}]
    for seed, way in enumerate([*ways, {"dictionary_pagesize_limit": 2000}]):
        pq.write_table(rows(seed), folder / f"{seed}.parquet", **way)
    return folder


QUERIES = [
    *(
        f"SELECT {key}, count(*), sum(small), min(price), count(real) FROM t GROUP BY {key}"
        for key in ["sparse", "small", "real", "price", "day", "sparse, day", "text, price"]
    ),
    "SELECT sparse, sum(small) FROM t WHERE small = 3 AND day < DATE '2004-01-01' GROUP BY 1",
    "SELECT sparse, median(real), count(DISTINCT small) FROM t GROUP BY 1",
    "SELECT count(DISTINCT sparse), count(DISTINCT real), max(day) FROM t",
    "SELECT year(day), small % 4, sum(real * small), sum(price) FROM t GROUP BY 1, 2",
    "SELECT coalesce(small, 99), small IS NULL, count(*) FROM t GROUP BY 1, 2",
    "SELECT text, count(*) FROM t WHERE text <> 'b' AND real > 0 AND small > price GROUP BY 1",
    "SELECT sparse, count(*) FROM t WHERE small > 100 AND real > 0 GROUP BY 1",
    # The entries and rows that would divide by zero are rejected first.
    "SELECT text, count(*) FROM t WHERE small <> 0 AND 60 / small > 5 GROUP BY 1",
    "SELECT text, count(*) FROM t WHERE small <> 0 AND real <> 0 AND price / small > 9 GROUP BY 1",
]


@pytest.mark.parametrize("memory", [None, "4m"])
@pytest.mark.parametrize("query", QUERIES)
def test_a_query_agrees_with_duckdb(spark, folder, query, memory):
    if memory:
        spark.conf.set("spark.executor.memory", memory)
    spark.read.parquet(str(folder)).createTempView("t")
    expected = duckdb.sql(f"WITH t AS (FROM '{folder}/*.parquet') {query}").fetchall()
    assert Counter(map(tuple, spark.sql(query).collect())) == Counter(expected)


def test_an_entry_that_rows_have_still_fails(spark, folder):
    counts = spark.read.parquet(str(folder)).where("real > 0 AND 60 / small > 5").groupBy().count()
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        counts.collect()
