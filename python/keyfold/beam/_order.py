"""Sort keys as bytes that compare as the keys do in Python, so that the engine can sort by them.

Equal keys have equal bytes, `1` and `1.0` among them. No encoding is a prefix of another, so a
tuple is its items one after the other.
"""

from __future__ import annotations

import datetime
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
from apache_beam.utils.timestamp import Duration, Timestamp

_END, _NONE, _TEXT, _SEQUENCE = b"\x00", b"\x01", b"\x07", b"\x08"
_LEAST, _NEGATIVE, _ZERO, _POSITIVE, _GREATEST = b"\x02", b"\x03", b"\x04", b"\x05", b"\x06"
_INVERTED = bytes(reversed(range(256)))
_MICROSECOND = datetime.timedelta(microseconds=1)


def _number(number: int | float | Decimal) -> bytes:
    """The sign, the power of ten and the digits, which are exact for all three types."""
    exact = Decimal(number)
    if exact.is_nan():
        raise ValueError("A sort key is NaN, which has no order.\nHint: Filter such values out.")
    if exact.is_infinite():
        return _GREATEST if exact > 0 else _LEAST
    if not exact:
        return _ZERO
    sign, digits, _ = exact.as_tuple()
    size = (exact.adjusted() + (1 << 63)).to_bytes(8) + bytes(d + 1 for d in digits).rstrip(b"\x01")
    return _NEGATIVE + (size + _END).translate(_INVERTED) if sign else _POSITIVE + size + _END


def _text(text: bytes) -> bytes:
    return _TEXT + text.replace(b"\x00", b"\x00\xff") + b"\x00\x00"


def order_bytes(key: Any) -> bytes:
    match key:
        case int() | float() | Decimal():
            return _number(key)
        case str():
            return _text(key.encode("utf-8", "surrogatepass"))
        case bytes():
            return _text(key)
        case tuple() | list():
            return _SEQUENCE + b"".join(map(order_bytes, key)) + _END
        case None:
            return _NONE
        case Timestamp() | Duration():
            # They compare with plain numbers as seconds.
            return _number(Decimal(key.micros).scaleb(-6))
        case datetime.datetime():
            epoch = datetime.datetime(1970, 1, 1, tzinfo=key.tzinfo and datetime.UTC)
            # The first is pandas' own.
            nanoseconds = getattr(key, "nanosecond", 0) + (key - epoch) // _MICROSECOND * 1000
            return _number(nanoseconds)
        case datetime.date():
            return _number(key.toordinal())
        case datetime.timedelta():
            return _number(getattr(key, "nanoseconds", 0) + key // _MICROSECOND * 1000)
        case datetime.time() if key.tzinfo is None:
            return order_bytes((key.hour, key.minute, key.second, key.microsecond))
        case numbers.Integral() | np.bool_() if not isinstance(key, np.timedelta64):
            return _number(int(key))
        case np.floating():
            return _number(float(key))
    raise TypeError(
        f"keyfold cannot sort by a key of type {type(key).__name__}.\n"
        "Hint: Have `key` return numbers, text, bytes, dates, times, or a tuple of them."
    )
