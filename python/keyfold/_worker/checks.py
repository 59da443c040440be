"""The errors that Spark raises for a result of the wrong kind, size or columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkRuntimeError, PySparkTypeError

from keyfold._refusal import months_in_python


def failure(condition: str, **parameters: object) -> PySparkRuntimeError:
    texts = {name: str(value) for name, value in parameters.items()}
    try:
        return PySparkRuntimeError(errorClass=condition, messageParameters=texts)
    except (AssertionError, ValueError):
        # Older versions of PySpark have no message for some conditions.
        details = ", ".join(f"{name}: {text.strip()}" for name, text in texts.items() if text)
        return PySparkRuntimeError(f"[{condition}] {details}")


def no_months(kinds: Iterable[pa.DataType]) -> None:
    """PyArrow has no array class for year-month intervals."""
    for kind in kinds:
        if str(kind) == "month_interval":
            raise months_in_python()
        no_months(kind.field(at).type for at in range(kind.num_fields))


def wrong_kind(expected: str, actual: str) -> PySparkTypeError:
    parameters = {"expected": expected, "actual": actual}
    return PySparkTypeError(errorClass="UDF_RETURN_TYPE", messageParameters=parameters)


def _label(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def of_kind(result: Any, kind: type) -> Any:
    if not isinstance(result, kind):
        raise wrong_kind(_label(kind), type(result).__name__)
    return result


def each_of_kind(results: Any, kind: type) -> Iterator[Any]:
    expected = f"iterator of {_label(kind)}"
    if not isinstance(results, Iterable):
        raise wrong_kind(expected, type(results).__name__)
    for result in results:
        if not isinstance(result, kind):
            raise wrong_kind(expected, f"iterator of {type(result).__name__}")
        yield result


def same_length(given: int, taken: int) -> None:
    if given != taken:
        raise failure("RESULT_ROWS_MISMATCH", output_length=given, input_length=taken)


def same_width(given: int, declared: int) -> None:
    if given != declared:
        raise failure("RESULT_COLUMN_SCHEMA_MISMATCH", expected=declared, actual=given)


def places(given: Sequence[Any], declared: Sequence[str], is_exact: bool) -> list[int]:
    """Where each declared column is among those given. Further ones are an error if `is_exact`."""
    if list(given) == list(declared):
        return list(range(len(declared)))
    missing = sorted(set(declared).difference(given))
    extra = sorted(map(str, set(given).difference(declared)))
    if missing or (extra and is_exact):
        raise failure(
            "RESULT_COLUMN_NAMES_MISMATCH",
            missing=f" Missing: {', '.join(missing)}." if missing else "",
            extra=f" Unexpected: {', '.join(extra)}." if extra else "",
        )
    if any(given.count(name) > 1 for name in declared):
        raise failure("RESULT_COLUMN_SCHEMA_MISMATCH", expected=len(declared), actual=len(given))
    return [given.index(name) for name in declared]
