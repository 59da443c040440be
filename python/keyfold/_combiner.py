"""`keyfold.combiner`: a Python aggregate whose accumulators merge."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from keyfold._job import amend_functions

if TYPE_CHECKING:
    from pyspark.sql import Column
    from pyspark.sql.types import DataType

_METHODS = ("create_accumulator", "add_input", "merge_accumulators", "extract_output")


class CombineFn(Protocol):
    """What `combiner` needs. Any Beam `CombineFn` fits."""

    def create_accumulator(self) -> Any: ...
    def add_input(self, accumulator: Any, element: Any, /) -> Any: ...
    def merge_accumulators(self, accumulators: Iterable[Any], /) -> Any: ...
    def extract_output(self, accumulator: Any, /) -> Any: ...


class _Combiner:
    """Stands where PySpark expects a function. A worker takes `fn` out."""

    keyfold_eval_type = 900

    def __init__(self, fn: CombineFn) -> None:
        self.fn = fn

    def __call__(self, *columns: Any) -> NoReturn:
        raise RuntimeError("Only keyfold can run a keyfold.combiner.")


def combiner(fn: CombineFn, returnType: DataType | str) -> Callable[..., Column]:
    """Make an aggregate function of `fn`, for use in `agg`, over a window, or from SQL.

    Each task folds its rows into one accumulator for each key, and only those are exchanged. So
    `merge_accumulators` must give the same result however the rows are split and ordered.

    Args:
        fn: An object with `create_accumulator`, `add_input`, `merge_accumulators` and
            `extract_output`. Its accumulators must pickle. An element is the value of the
            argument, `None` for null, or a tuple of the values if there are several arguments.
        returnType: The type of what `extract_output` gives, as in `"double"`.

    Raises:
        TypeError: If `fn` is a class, or lacks one of the four methods.
    """
    from pyspark.sql.connect.udf import UserDefinedFunction
    from pyspark.util import PythonEvalType

    if isinstance(fn, type):
        raise TypeError(f"combiner takes an object, not a class.\nHint: Pass {fn.__name__}().")
    if missing := [name for name in _METHODS if not callable(getattr(fn, name, None))]:
        raise TypeError(
            f"{type(fn).__name__} has no {', '.join(missing)}.\n"
            f"Hint: A combiner needs the methods {', '.join(_METHODS)}."
        )
    amend_functions()
    # PySpark 4.0 has only the second, which cannot give a struct.
    kind = getattr(
        PythonEvalType, "SQL_GROUPED_AGG_ARROW_UDF", PythonEvalType.SQL_GROUPED_AGG_PANDAS_UDF
    )
    return UserDefinedFunction(_Combiner(fn), returnType, type(fn).__name__, kind)._wrapped()
