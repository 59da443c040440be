"""What differs between the versions of PySpark 4, in the private parts that keyfold calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from keyfold._refusal import unsupported


def call_with_known(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Leaves out the options that this version lacks, so the function does what it did then."""
    known = _parameters(function)
    return function(*arguments, **{name: options[name] for name in options.keys() & known})


@functools.cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def can_shuffle() -> bool:
    """Whether the client can say which partition a row goes to, as it can since 4.1."""
    from pyspark.sql.connect.dataframe import DataFrame

    return "repartitionById" in vars(DataFrame)


def check_can_shuffle() -> None:
    if not can_shuffle():
        refusal = unsupported("RDDs with PySpark 4.0", "Upgrade PySpark to 4.1 or later.")
        # From the property `df.rdd`, an `AttributeError` would give way to PySpark's own.
        raise NotImplementedError(*refusal.args)
