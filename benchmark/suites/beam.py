"""Beam pipelines, from reading files to writing Parquet, with the start of any process included.

A program takes the `apache_beam` module, a pipeline and the folders of the table as Parquet and as
text. It gives pairs of a name and a number.
"""

from pathlib import Path
from typing import Any

from benchmark.query import Query, Suite


def word_count(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    return (
        pipeline
        | beam.io.ReadFromText(f"{text}/*")
        | beam.FlatMap(lambda line: line.split())
        | beam.Map(lambda word: (word, 1))
        | beam.CombinePerKey(sum)
    )


def _amounts(beam: Any, pipeline: Any, parquet: Path) -> Any:
    rows = pipeline | beam.io.ReadFromParquet(f"{parquet}/*")
    return rows | beam.Map(lambda row: (row["name"], row["amount"]))


def hot_combine(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    return _amounts(beam, pipeline, parquet) | beam.CombinePerKey(sum)


def hot_group(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    groups = _amounts(beam, pipeline, parquet) | beam.GroupByKey()
    return groups | beam.MapTuple(lambda name, amounts: (name, sum(amounts)))


def ten_elements(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    pairs = pipeline | beam.Create(range(10)) | beam.Map(lambda number: (str(number % 2), number))
    return pairs | beam.CombinePerKey(sum)


def _pairs(beam: Any, pipeline: Any, table: Path, key: str, value: str) -> Any:
    rows = pipeline | table.name >> beam.io.ReadFromParquet(f"{table}/*", columns=[key, value])
    return rows | f"Pair {table.name}" >> beam.Map(lambda row: (row[key], row[value]))


def side_input(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    countries = _pairs(beam, pipeline, parquet.with_name("customers"), "email", "country")
    placed = _pairs(beam, pipeline, parquet, "email", "quantity") | beam.MapTuple(
        lambda email, quantity, known=None: (known.get(email, ""), quantity),
        beam.pvalue.AsDict(countries),
    )
    return placed | beam.CombinePerKey(sum)


def co_group(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    orders = _pairs(beam, pipeline, parquet, "order_id", "month")
    shipments = _pairs(beam, pipeline, parquet.with_name("shipments"), "order_id", "fee")
    counts = (
        (orders, shipments)
        | beam.CoGroupByKey()
        | beam.FlatMapTuple(lambda _, sides: [(str(m), len(list(sides[1]))) for m in sides[0]])
    )
    return counts | beam.CombinePerKey(sum)


def _windows_of_a_key(beam: Any, pipeline: Any, parquet: Path, key: str, windows: Any) -> Any:
    """How many windows each key has, where an order's time is its day."""
    return (
        _pairs(beam, pipeline, parquet, key, "day")
        | beam.MapTuple(lambda name, day: beam.window.TimestampedValue((str(name), 1), day))
        | beam.WindowInto(windows)
        | beam.CombinePerKey(sum)
        | "Together" >> beam.WindowInto(beam.window.GlobalWindows())
        | beam.combiners.Count.PerKey()
    )


def fixed_windows(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    return _windows_of_a_key(beam, pipeline, parquet, "product", beam.window.FixedWindows(7))


def sessions(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    return _windows_of_a_key(beam, pipeline, parquet, "product", beam.window.Sessions(2))


def mean_and_top(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    """A mean of floats, and a `CombineFn` that is not one of the plain ones."""
    means = _pairs(beam, pipeline, parquet, "email", "amount") | beam.combiners.Mean.PerKey()
    lengths = means | beam.MapTuple(lambda email, mean: (str(len(email)), int(mean + 0.001)))
    return lengths | beam.combiners.Top.PerKey(3) | beam.MapTuple(lambda k, top: (k, sum(top)))


def text_out_and_in(beam: Any, pipeline: Any, parquet: Path, text: Path) -> Any:
    lines = _pairs(beam, pipeline, parquet, "product", "quantity") | beam.MapTuple("{},{}".format)
    written = lines | beam.io.WriteToText(f"{text}/lines")
    fields = written | beam.io.ReadAllFromText() | beam.Map(lambda line: line.split(","))
    return fields | beam.MapTuple(lambda k, v: (k, int(v))) | beam.CombinePerKey(sum)


_ENGINES = {"keyfold": "beam:Keyfold", "fnapi": "beam:FnApi"}
_WORDS = "SELECT word, count(*) FROM (SELECT unnest(split(line, ' ')) AS word FROM {table})"
_AMOUNTS = "SELECT name, sum(amount)::BIGINT FROM {table} GROUP BY name"
_TEN = "SELECT (range % 2)::VARCHAR, sum(range)::BIGINT FROM range(10) GROUP BY 1"

SUITE = Suite(
    [
        Query("word_count", "lines", f"{_WORDS} GROUP BY word", program=word_count),
        Query("hot_combine", "hot", _AMOUNTS, program=hot_combine),
        Query("hot_group", "hot", _AMOUNTS, program=hot_group),
    ],
    runs=1,
    engines=_ENGINES,
)

# The one query whose runs may share a server, as those of one script do.
AGAIN = Query("ten_elements_again", "thousand", _TEN, program=ten_elements)
START = Suite(
    [Query("ten_elements", "thousand", _TEN, program=ten_elements), AGAIN], runs=3, engines=_ENGINES
)

_CHECKS = {
    side_input: """
        SELECT coalesce(country, ''), sum(quantity)::BIGINT FROM {table}
        LEFT JOIN {customers} USING (email) GROUP BY 1""",
    co_group: """
        SELECT month::VARCHAR, count(fee) FROM {table}
        LEFT JOIN {shipments} USING (order_id) GROUP BY 1""",
    fixed_windows: "SELECT product::VARCHAR, count(DISTINCT day // 7) FROM {table} GROUP BY 1",
    sessions: """
        SELECT product::VARCHAR, count(*) FILTER (gap IS NULL OR gap >= 2) FROM (
            SELECT product, day - lag(day) OVER (PARTITION BY product ORDER BY day) AS gap
            FROM {table}
        ) GROUP BY 1""",
    mean_and_top: """
        SELECT length(email)::VARCHAR, list_sum(max(mean, 3))::BIGINT FROM (
            SELECT email, floor(avg(amount) + 0.001) AS mean FROM {table} GROUP BY 1
        ) GROUP BY 1""",
    text_out_and_in: "SELECT product::VARCHAR, sum(quantity)::BIGINT FROM {table} GROUP BY 1",
}

# FnApiRunner takes four times as long for an element in a window.
_TABLES = {fixed_windows: "few_orders", sessions: "few_orders"}

TRANSFORMS = Suite(
    [
        Query(f"beam_{program.__name__}", _TABLES.get(program, "orders"), sql, program=program)
        for program, sql in _CHECKS.items()
    ],
    runs=1,
    engines=_ENGINES,
)
