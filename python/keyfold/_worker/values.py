"""The dialect of functions that take and give plain Python values, one row at a time."""

from __future__ import annotations

import array as packed
import datetime
import decimal
from collections.abc import Callable, Sequence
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

from keyfold._values import values_of
from keyfold._versions import call_with_known
from keyfold._worker.arrays import Arrays, Cut
from keyfold._worker.channel import Channel

Convert = Callable[[Any], Any]

_BITS = {types.ByteType: 8, types.ShortType: 16, types.IntegerType: 32, types.LongType: 64}

# Results of just these Python types need no looking at, one by one.
_READY: dict[type, type] = {
    types.StringType: str,
    types.BinaryType: bytes,
    types.BooleanType: bool,
    types.DoubleType: float,
    types.DateType: datetime.date,
    **dict.fromkeys(_BITS, int),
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
            convert = _lenient(declared)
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
                return pa.array(list(map(_lenient(declared), result)), field.type)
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


def _lenient(declared: types.DataType) -> Convert:
    """Makes a value that has been through `toInternal` fit its type, as Spark's JVM does."""
    kinds, convert = _rule(declared)

    def fit(value: Any) -> Any:
        if type(value).__module__ == "numpy":
            value = value.tolist()
        is_number = isinstance(value, bool) and kinds is int
        return convert(value) if isinstance(value, kinds) and not is_number else None

    return fit


def _rule(declared: types.DataType) -> tuple[Any, Convert]:
    """The Python types that can become `declared`, and how they do."""
    match declared:
        case types.IntegralType():
            half = 1 << _BITS[type(declared)] - 1
            return int, lambda n: (n + half) % (2 * half) - half if -(2**63) <= n < 2**63 else None
        case types.FloatType() | types.DoubleType():
            return float, float
        case types.BooleanType():
            return bool, bool
        case types.DecimalType():
            unit = decimal.Decimal(1).scaleb(-declared.scale)
            exact = decimal.Context(declared.precision, decimal.ROUND_HALF_UP)
            return decimal.Decimal, lambda d: d.quantize(unit, context=exact) if d == d else None
        case types.StringType():
            return object, lambda value: None if value is None else _java_text(value)
        case types.BinaryType():
            return bytes | bytearray | str, lambda b: b.encode() if isinstance(b, str) else b
        case types.ArrayType():
            element = _lenient(declared.elementType)
            return list | tuple | packed.array, lambda values: list(map(element, values))
        case types.MapType():
            key, item = _lenient(declared.keyType), _lenient(declared.valueType)
            return dict, lambda entries: [(key(k), item(v)) for k, v in entries.items()]
        case types.StructType():
            fields = [_lenient(field.dataType) for field in declared]
            return tuple, lambda row: tuple(f(v) for f, v in zip(fields, row, strict=True))
        case types.NullType():
            return NoneType, lambda _: None
    # Dates, times and intervals are counts by now.
    return int, int


def _java_text(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float() if value != value or abs(value) == float("inf"):
            return str(decimal.Decimal(value))
        case float() if value and not 1e-3 <= abs(value) < 1e7:
            digits, _, power = f"{decimal.Decimal(repr(value)).normalize():E}".partition("E")
            return f"{digits if '.' in digits else digits + '.0'}E{int(power)}"
        case list():
            return f"[{', '.join(map(_java_text, value))}]"
        case dict():
            return f"{{{', '.join(f'{_java_text(k)}={_java_text(v)}' for k, v in value.items())}}}"
    return str(value)
