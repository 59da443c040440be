"""RDDs to DataFrames, with the schema that Spark would infer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.errors import PySparkTypeError, PySparkValueError
from pyspark.sql import types
from pyspark.sql.types import DataType, StructType

from keyfold import _collector
from keyfold._rdd import tables
from keyfold._rdd.accumulators import has_accumulators
from keyfold._rdd.lineage import Cache, Node, Pipeline
from keyfold._shuffle import Task, pieces
from keyfold._shuffle.stage import Named
from keyfold._shuffle.task import partition_index

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from keyfold._rdd.rdd import RDD

# How many records are asked for the type of a field that is `None` in the first.
_INFERENCE_RECORDS = 100

Encode = Callable[[list[Any]], pa.Table]


def as_frame(node: Node, schema: StructType, encode: Encode, name: str) -> DataFrame:
    """A DataFrame with the node's partitions, which `encode` makes of each piece of records."""
    node = node.frozen()
    frame, pipeline = node.open()
    if has_accumulators(pipeline):
        # A DataFrame has no rows for reports, so these steps run now, in a stage of their own.
        frame, pipeline = Node(Cache(node)).open()
    return frame.mapInArrow(Named(partial(_encoded, pipeline, encode), name), schema)


def _encoded(
    pipeline: Pipeline, encode: Encode, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    with _collector.seldom():
        for piece in pieces(pipeline.records(Task(partition_index(), batches))):
            yield from encode(piece).to_batches()


def to_frame(
    rdd: RDD[Any],
    schema: DataType | str | Sequence[str] | None,
    ratio: float | None,
    verify: bool,
) -> DataFrame:
    spark: Any = rdd.context._session
    if isinstance(schema, str):
        schema = spark._parse_ddl(schema)
    if isinstance(schema, StructType):
        encode = partial(tables.declared, schema, verify)
    elif isinstance(schema, DataType):
        schema = StructType().add("value", schema)
        rdd, encode = rdd.map(lambda value: (value,)), partial(tables.declared, schema, verify)
    elif schema is None or isinstance(schema, (list, tuple)):
        names = list(schema or ())
        found = _infer(spark, rdd, names, ratio)
        encode = partial(tables.inferred, found)
        schema = _renamed(found, names)
    else:
        raise PySparkTypeError(
            f"A schema cannot be a {type(schema).__name__}.\n"
            "Hint: Pass a StructType, a DDL string or a list of column names."
        )
    return as_frame(rdd._then("toDF", _settled)._node, schema, encode, "toDF")


def _settled(records: Iterator[Any]) -> Iterator[Any]:
    """Records wait to be encoded, and a generator may change one to make the next."""
    return (record if isinstance(record, tuple) else copy.copy(record) for record in records)


def _renamed(schema: StructType, names: list[str]) -> StructType:
    if len(names) > len(schema):
        raise PySparkValueError(
            f"{len(names)} column names were given for records of {len(schema)} fields.\n"
            "Hint: Give one name for each field."
        )
    names = names + schema.names[len(names) :]
    fields = zip(names, schema.fields, strict=True)
    return StructType([types.StructField(name, field.dataType) for name, field in fields])


def _infer(spark: SparkSession, rdd: RDD[Any], names: list[str], ratio: float | None) -> StructType:
    setting = spark.conf.get
    nested = setting("spark.sql.pyspark.inferNestedDictAsStruct.enabled", None) == "true"
    zoneless = setting("spark.sql.timestampType", None) == "TIMESTAMP_NTZ"

    def schema_of(record: Any) -> StructType:
        given = list(names) or None
        return types._infer_schema(
            record, given, infer_dict_as_struct=nested, prefer_timestamp_ntz=zoneless
        )

    schema = schema_of(rdd.first())
    if ratio is not None:
        some = rdd.sample(False, ratio) if ratio < 1 else rdd
        schema = some.map(schema_of).fold(schema, types._merge_type)
    elif types._has_nulltype(schema):
        for record in rdd.take(_INFERENCE_RECORDS):
            if types._has_nulltype(schema):
                schema = types._merge_type(schema, schema_of(record))
    if types._has_nulltype(schema):
        raise PySparkValueError(errorClass="CANNOT_DETERMINE_TYPE", messageParameters={})
    return schema
