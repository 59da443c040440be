"""The dialect of functions that take and give plain Python values, one row at a time."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from itertools import chain
from types import NoneType
from typing import Any

# pyarrow imports it for the first array that it builds. Here the workers' parent does, once.
import pandas  # noqa: F401
import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql import types
from pyspark.sql.conversion import LocalDataToArrowConversion
from pyspark.sql.pandas.types import from_arrow_type

from keyfold._fitting import BITS, fitter
from keyfold._values import values_of
from keyfold._versions import call_with_known
from keyfold._worker.arrays import Arrays, Cut
from keyfold._worker.channel import Channel

# Results of just these Python types need no looking at, one by one.
_READY: dict[type, type] = {
    types.StringType: str,
    types.BinaryType: bytes,
    types.BooleanType: bool,
    types.DoubleType: float,
    types.DateType: datetime.date,
    **dict.fromkeys(BITS, int),
}


class Values(Arrays):
    """`is_lenient` is Spark's rule without Arrow: a result of the wrong type becomes null."""

    def __init__(self, channel: Channel, is_lenient: bool) -> None:
        super().__init__(channel)
        self._is_lenient = is_lenient

    def column(self, array: pa.Array, name: str) -> list[Any]:
        kind = from_arrow_type(array.type, prefer_timestamp_ntz=True)
        return values_of(array, kind, self.channel.flag("pyspark.binaryAsBytes", True))

    def cutter(self, array: pa.Array | pa.ChunkedArray, name: str, overlap: bool = False) -> Cut:
        values = self.column(array, name)
        return lambda start, end: values[start:end]

    def from_column(self, result: list[Any], declared: types.DataType, field: pa.Field) -> Any:
        try:
            return self._array(result, declared, field)
        except (ArithmeticError, AssertionError, TypeError, ValueError, pa.ArrowException) as error:
            kinds = ", ".join(sorted({type(value).__name__ for value in result}))
            raise PySparkTypeError(
                f"Cannot convert results of type {kinds} to {declared.simpleString()}. {error}"
            ) from None

    def _array(self, result: list[Any], declared: types.DataType, field: pa.Field) -> Any:
        if _are_ready(result, declared):
            try:
                return pa.array(result, field.type)
            except (pa.ArrowInvalid, OverflowError):
                pass
        if self._is_lenient:
            convert = fitter(declared)
            return pa.array([convert(declared.toInternal(value)) for value in result], field.type)
        widens = self.channel.flag("pythonUDF.pandas.intToDecimalCoercionEnabled", False)
        convert = call_with_known(
            LocalDataToArrowConversion._create_converter,
            declared,
            int_to_decimal_coercion_enabled=widens,
        )
        result = list(map(convert, result))
        try:
            return pa.array(result, field.type)
        except pa.ArrowInvalid:
            # PySpark 4.0's converter leaves decimals unrounded.
            if isinstance(declared, types.DecimalType):
                return pa.array(list(map(fitter(declared), result)), field.type)
            is_safe = self.channel.flag("pandas.convertToArrowArraySafely", True)
            return pa.array(result).cast(field.type, safe=is_safe)

    def from_scalars(self, results: list[Any], declared: types.DataType, field: pa.Field) -> Any:
        return self.from_column(results, declared, field)


def _are_ready(values: Sequence[Any], declared: types.DataType, nullable: bool = True) -> bool:
    """Whether Arrow makes of these values what either of Spark's rules would."""
    kinds = set(map(type, values)) - ({NoneType} if nullable else set())
    if isinstance(declared, types.ArrayType) and kinds <= {list}:
        elements = list(chain.from_iterable(filter(None, values)))
        return _are_ready(elements, declared.elementType, declared.containsNull)
    if isinstance(declared, types.StructType) and kinds <= {tuple}:
        records = [record for record in values if record is not None]
        columns = zip(zip(*records, strict=True), declared.fields, strict=False)
        return set(map(len, records)) <= {len(declared)} and all(
            _are_ready(column, field.dataType, field.nullable) for column, field in columns
        )
    return kinds <= {_READY.get(type(declared))}
