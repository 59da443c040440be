"""Frames of far more rows than the session's memory holds agree with DuckDB's."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

ROWS = 260_000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Days differ widely in size, so a range's edges jump. `gappy` is null for whole frames."""
    random, ids = np.random.default_rng(11), np.arange(ROWS)

    def with_nulls(values, share):
        return pa.array(values, mask=random.random(ROWS) < share)

    texts = np.array(["", "a", *(f"a shared beginning {n}" for n in range(99_999))])
    days = np.searchsorted([3, 9000, 9001, 100_000, 101_000, 130_000, 131_000, 250_000], ids)
    table = {
        "id": ids,
        "k": random.random(ROWS) < 0.05,
        "day": with_nulls(days, 0.01),
        "v": with_nulls(random.integers(-(10**9), 10**9, ROWS), 0.3),
        "gappy": pa.array(ids, mask=(ids > 20_000) & (ids < 200_000)),
        "s": with_nulls(random.choice(texts, ROWS), 0.1),
    }
    file = tmp_path_factory.mktemp("frames") / "t.parquet"
    pq.write_table(pa.table(table), file, row_group_size=50_000)
    return str(file)


@pytest.mark.parametrize(
    ("frame", "memory"),
    [
        ("id rows between 90000 preceding and current row", "4g"),
        ("id rows between 50001 preceding and 49999 following", "4m"),
        ("id desc rows between 7 following and 150000 following", "4m"),
        ("id rows between 200000 preceding and 100000 preceding", "4g"),
        ("id range between 95000 preceding and 5 following", "4m"),
        ("day range between 1 preceding and current row", "4m"),
        ("day desc range between 1 following and 3 following", "4g"),
        ("day range between current row and current row", "4m"),
    ],
)
def test_mergeable_aggregates(spark, path, frame, memory):
    spark.conf.set("spark.executor.memory", memory)
    calls = ["count(*)", "sum(v)", "sum(gappy)", "max(s)", "min(v) filter (where s > 'a')"]
    calls += ["max_by(id, v * 1000000 + id)", "bit_xor(v)"]
    columns = ", ".join(f"{call} over w as c{n}" for n, call in enumerate(calls))
    query = f"select {columns} from t window w as (partition by k order by {frame}) order by id"
    spark.read.parquet(path).createTempView("t")
    oracle = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})
    oracle.read_parquet(path).create_view("t")
    found, expected = spark.sql(query).toArrow(), pa.table(oracle.sql(query).arrow())
    for call, ours, theirs in zip(calls, found.columns, expected.columns, strict=True):
        assert ours.equals(theirs.cast(ours.type)), call


def test_a_sketch_of_a_frame_is_that_of_its_rows(spark):
    rows, sketch = spark.range(130_000), F.approx_count_distinct("id", 0.05)
    moving = rows.select("id", sketch.over(Window.orderBy("id").rowsBetween(-100_000, 0)))
    expected = {
        last: rows.where(F.col("id").between(last - 100_000, last)).agg(sketch).first()[0]
        for last in (90_000, 114_687, 114_688, 129_999)
    }
    assert dict(moving.where(F.col("id").isin(*expected)).collect()) == expected


def test_an_aggregate_that_takes_the_first_row_knows_their_order(spark):
    frame = Window.orderBy("id").rowsBetween(-100_000, 0)
    found = spark.range(150_000).select(F.any_value("id").over(frame)).toArrow()[0]
    assert np.array_equal(found, np.maximum(np.arange(150_000) - 100_000, 0))
