"""Python values as Spark's JVM takes them without Arrow: one of the wrong type becomes null."""

from __future__ import annotations

import array as packed
import decimal
from collections.abc import Callable
from types import NoneType
from typing import Any

from pyspark.sql import types

Convert = Callable[[Any], Any]

BITS = {types.ByteType: 8, types.ShortType: 16, types.IntegerType: 32, types.LongType: 64}


def fitter(declared: types.DataType) -> Convert:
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
            half = 1 << BITS[type(declared)] - 1
            return int, lambda n: (n + half) % (2 * half) - half if -(2**63) <= n < 2**63 else None
        case types.FloatType() | types.DoubleType():
            return float, float
        case types.BooleanType():
            return bool, bool
        case types.DecimalType():
            unit = decimal.Decimal(1).scaleb(-declared.scale)
            exact = decimal.Context(declared.precision, decimal.ROUND_HALF_UP)
            return decimal.Decimal, lambda d: d.quantize(unit, context=exact) if d == d else None
        case types.StringType() | types.CharType() | types.VarcharType():
            return object, lambda value: None if value is None else _java_text(value)
        case types.BinaryType():
            return bytes | bytearray | str, lambda b: b.encode() if isinstance(b, str) else b
        case types.ArrayType():
            element = fitter(declared.elementType)
            return list | tuple | packed.array, lambda values: list(map(element, values))
        case types.MapType():
            key, item = fitter(declared.keyType), fitter(declared.valueType)
            return dict, lambda entries: [(key(k), item(v)) for k, v in entries.items()]
        case types.StructType():
            fields = [fitter(field.dataType) for field in declared]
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
