"""Lists in Parquet come back as they were written, however they lie over pages and batches."""

import datetime
import decimal
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# More than two batches.
ROWS = 17_000

ELEMENTS = {
    "int": (pa.int32(), [-(2**31), 0, 7]),
    "long": (pa.int64(), range(-(2**40), 2**40, 2**25 + 1)),
    "double": (pa.float64(), [-0.5, 0.0, 1e300]),
    "cents": (pa.decimal128(20, 2), [decimal.Decimal(n) / 100 for n in range(-300, 300)]),
    "day": (pa.date32(), [datetime.date(2020, 1, day) for day in range(1, 30)]),
    "text": (pa.string(), ["", "a", "é" * 6, *(f"a longer tag, {n}" for n in range(900))]),
}


def lists_of(draw, kind, pool):
    """One of each mix of optional parts. Some lists are longer than a page."""

    def column(null_lists, null_elements):
        def one():
            if draw.random() < null_lists:
                return None
            length = 9000 if draw.random() < 0.0003 else draw.choice([0, 0, 1, 2, 5])
            return [
                None if draw.random() < null_elements else draw.choice(pool) for _ in range(length)
            ]

        element = pa.field("element", kind, nullable=null_elements > 0)
        name = f"{null_lists:.0%} of lists and {null_elements:.0%} of elements null"
        field = pa.field(name, pa.list_(element), nullable=null_lists > 0)
        return field, pa.array([one() for _ in range(ROWS)], field.type)

    mixes = [(0, 0), (0.2, 0), (0, 0.3), (0.1, 0.001), (1, 0.5), (0.5, 1)]
    fields, arrays = zip(*(column(*mix) for mix in mixes), strict=True)
    return pa.table(list(arrays), pa.schema(fields))


LAYOUTS = {
    "usual": {},
    "small pages": {"data_page_size": 300, "write_batch_size": 7, "row_group_size": 9001},
    "version 2": {"data_page_version": "2.0", "data_page_size": 2000, "compression": "zstd"},
    "dictionary overflows": {"dictionary_pagesize_limit": 500, "data_page_size": 2000},
    "plain": {"use_dictionary": False, "compression": "none"},
}


@pytest.mark.parametrize("element", ELEMENTS)
def test_lists_of_every_layout(spark, tmp_path, element):
    table = lists_of(random.Random(element), *ELEMENTS[element])
    for name, layout in LAYOUTS.items():
        pq.write_table(table, tmp_path / name, **layout)
    duckdb.from_arrow(table).write_parquet(str(tmp_path / "duckdb"))
    for name in [*LAYOUTS, "duckdb"]:
        found = spark.read.parquet(str(tmp_path / name)).toArrow()
        assert found.cast(table.schema).equals(table), name


def test_a_row_that_runs_through_many_pages(spark, tmp_path):
    """Only a whale's file has such rows."""
    spark.conf.set("spark.executor.memory", "8m")
    rows = spark.range(400_000).selectExpr("id % 1000 = 0 k", "id")
    rows.groupBy("k").agg({"id": "collect_list"}).write.parquet(str(tmp_path / "out"))
    spark.conf.set("spark.executor.memory", "4g")
    found = dict(spark.read.parquet(str(tmp_path / "out")).collect())
    assert found == {k: [n for n in range(400_000) if (n % 1000 == 0) == k] for k in (False, True)}
