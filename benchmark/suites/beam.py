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

START = Suite(
    [Query("ten_elements", "thousand", _TEN, program=ten_elements)], runs=3, engines=_ENGINES
)
