"""Text files, through the engine's readers and its writer."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql.types import StringType, StructType

from keyfold._rdd.frames import as_frame
from keyfold._rdd.layout import Sliced
from keyfold._rdd.lineage import Node, Step
from keyfold._rdd.sources import Column, Frame

if TYPE_CHECKING:
    from pyspark.sql import DataFrameReader, SparkSession

Path = str | os.PathLike[str]


def _paths(names: Path) -> list[str]:
    """Commas separate paths, except inside a glob's braces."""
    return re.split(r",(?![^{]*\})", os.fspath(names))


def _reader(spark: SparkSession) -> DataFrameReader:
    """A table's reader would pass over the files beside a folder such as `day=1`."""
    return spark.read.option("recursiveFileLookup", True)


def lines(spark: SparkSession, names: Path) -> Node:
    return Node(Column(_reader(spark).text(_paths(names)), "textFile"))


def whole_files(spark: SparkSession, names: Path) -> Node:
    texts = _reader(spark).option("keepEmptyFiles", True).text(_paths(names), wholetext=True)
    frame = texts.selectExpr("input_file_name()", "value")
    pairs = Step("wholeTextFiles", lambda _, rows: ((_shown(uri), text) for uri, text in rows))
    return Node(Frame(frame)).then(pairs)


def _shown(uri: str) -> str:
    """As Hadoop writes a path."""
    return unquote(uri).replace("file:///", "file:/", 1)


def in_parts(node: Node, least: int | None) -> Node:
    """The engine divides files among its threads, and a job may ask for more parts than that."""
    return Node(Sliced(node, least)) if least and least > node.partitions() else node


def save_lines(node: Node, path: Path, codec: str | None) -> None:
    texts, schema = node.then(Step("str", _texts)), StructType().add("value", StringType())
    frame = as_frame(texts, schema, _as_lines, "saveAsTextFile")
    frame.write.option("rddLayout", True).text(os.fspath(path), compression=codec)


def _texts(_: int, records: Iterator[Any]) -> Iterator[str | bytes]:
    """Each at once, since a generator may change it to make the next."""
    return (record if isinstance(record, (str, bytes)) else str(record) for record in records)


def _as_lines(texts: list[str | bytes]) -> pa.Table:
    return pa.table({"value": pa.array(texts, pa.string())})
