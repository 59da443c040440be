"""Records as Arrow tables. Columns of plain values take no Python call for each record."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from types import NoneType
from typing import Any

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.conversion import LocalDataToArrowConversion
from pyspark.sql.pandas.types import to_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from keyfold._fitting import fitter
from keyfold._versions import call_with_known

# The one Python type that each of these takes as it is.
_PLAIN: dict[DataType, type] = {
    types.LongType(): int,
    types.IntegerType(): int,
    types.DoubleType(): float,
    types.StringType(): str,
    types.BooleanType(): bool,
    types.DateType(): datetime.date,
}

Convert = Callable[[StructType, list[Any]], pa.Table]


def declared(schema: StructType, verify: bool, records: list[Any]) -> pa.Table:
    return _by_column(schema, records, _verified if verify else _converted)


def inferred(schema: StructType, records: list[Any]) -> pa.Table:
    """Spark makes a null of a value that is not of the inferred type. Here it is an error."""
    return _by_column(schema, records, _as_inferred)


def _converted(schema: StructType, records: list[Any]) -> pa.Table:
    if not types._has_type(schema, types.DecimalType):
        return LocalDataToArrowConversion.convert(records, schema, False)
    # That would round a half to even, and Spark rounds it up for an RDD.
    fit, fields = fitter(schema), call_with_known(to_arrow_schema, schema, timezone="UTC")
    rows = pa.array([fit(schema.toInternal(record)) for record in records], pa.struct(fields))
    return pa.Table.from_arrays(rows.flatten(), schema=fields)


def _verified(schema: StructType, records: list[Any]) -> pa.Table:
    verify = types._make_type_verifier(schema)
    for record in records:
        verify(record)
    return _converted(schema, records)


def _as_inferred(schema: StructType, records: list[Any]) -> pa.Table:
    return _verified(schema, list(map(types._create_converter(schema), records)))


def _by_column(schema: StructType, records: list[Any], convert: Convert) -> pa.Table:
    """Of tuples, only the columns that are not plain go through PySpark's `convert`."""
    are_tuples = all(issubclass(kind, tuple) for kind in set(map(type, records)))
    if not (are_tuples and schema.fields and set(map(len, records)) == {len(schema)}):
        return convert(schema, records)
    arrays = [
        pa.array(values, to_arrow_type(field.dataType))
        if _is_plain(field, values)
        else convert(StructType([field]), list(zip(values))).column(0)
        for field, values in zip(schema.fields, zip(*records, strict=True), strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema.names)


def _is_plain(field: StructField, values: tuple[Any, ...]) -> bool:
    allowed = {_PLAIN.get(field.dataType), NoneType if field.nullable else None}
    return field.dataType in _PLAIN and set(map(type, values)) <= allowed
