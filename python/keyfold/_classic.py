"""Gives PySpark's Connect client the names and methods that only classic PySpark has.

Sessions that keyfold did not supply with a context behave as before.
"""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from keyfold._client import extend, quicken
from keyfold._context import SparkContext

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The modules of classic PySpark, with their names and the module of ours that has each.
_MODULES = {
    "context": {"SparkContext": "keyfold._context"},
    "files": {"SparkFiles": "keyfold._spark_files"},
    "broadcast": {"Broadcast": "keyfold._rdd.broadcasts"},
    "rdd": {
        "RDD": "keyfold._rdd.rdd",
        "PipelinedRDD": "keyfold._rdd.rdd",
        "portable_hash": "keyfold._shuffle",
    },
}
_EXPORTS = {
    **{name: home for names in _MODULES.values() for name, home in names.items()},
    "SQLContext": "pyspark.sql",
    "HiveContext": "pyspark.sql",
}


def _finder(module: str, homes: dict[str, str]) -> Callable[[str], Any]:
    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        return getattr(importlib.import_module(homes[name]), name)

    return find


def supply_names(*, replace: bool = False) -> None:
    """Makes `from pyspark import SparkContext, RDD` work, and imports each at its first use.

    The full PySpark has its own, which need a JVM. They stay, unless `replace`.
    """
    try:
        import pyspark
    except ModuleNotFoundError:
        return
    package = vars(pyspark)
    if "SparkContext" in package and not replace:
        return
    for name, homes in _MODULES.items():
        module = package[name] = sys.modules[f"pyspark.{name}"] = types.ModuleType(
            f"pyspark.{name}"
        )
        vars(module)["__getattr__"] = _finder(module.__name__, homes)
    for name in _EXPORTS:
        package.pop(name, None)
    package["__getattr__"] = _finder("pyspark", _EXPORTS)
    package["__all__"] = [name for name in pyspark.__all__ if name in package or name in _EXPORTS]
    _accept_context_in_constructors()


@functools.cache
def _accept_context_in_constructors() -> None:
    """`SparkSession(sc)` and `SQLContext(sc)`, as older jobs write them."""
    from pyspark.sql import SparkSession, SQLContext

    def wrapped(session: Any) -> Any:
        return importlib.import_module("pyspark.sql.connect.context").SQLContext(session)

    def accept(target: Any, make: Callable[[Any], Any]) -> None:
        def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
            context = args[0] if args else kwargs.get("sparkContext")
            is_ours = isinstance(context, SparkContext)
            return make(context._session) if is_ours else object.__new__(cls)  # type: ignore[union-attr]

        target.__new__ = staticmethod(__new__)

    accept(SparkSession, lambda session: session)
    accept(SQLContext, wrapped)


def supply_context(session: SparkSession) -> None:
    """Gives a session `sparkContext`, and its DataFrames `rdd`."""
    _extend_connect()
    quicken()
    vars(session).setdefault("sparkContext", SparkContext._of(session))


def _context_of(session: Any) -> SparkContext | None:
    context: SparkContext | None = vars(session).get("sparkContext")
    return context


def _is_rdd(value: object) -> bool:
    module = sys.modules.get("keyfold._rdd.rdd")
    return module is not None and isinstance(value, module.RDD)


@functools.cache
def _extend_connect() -> None:
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.readwriter import DataFrameReader
    from pyspark.sql.connect.session import SparkSession

    extensions: list[tuple[type, str, Callable[..., Any]]] = [
        (SparkSession, "createDataFrame", _create_frame),
        (SparkSession, "newSession", _derive_session),
        (SparkSession, "cloneSession", _derive_session),
        (DataFrame, "foreach", _visit),
        (DataFrame, "foreachPartition", _visit),
        (DataFrame, "toJSON", _to_json),
        (DataFrameReader, "json", _parse),
        (DataFrameReader, "csv", _parse),
    ]
    for owner, name, extension in extensions:
        extend(owner, name, extension)
    DataFrame.rdd = property(_rdd_of)  # type: ignore[assignment, method-assign]


def _rdd_of(frame: Any) -> Any:
    """Always the same one, so that `df.rdd.cache()` has an effect."""
    context = _context_of(frame.sparkSession)
    if context is None:
        return frame.__getattr__("rdd")
    if "_keyfold_rdd" not in vars(frame):
        vars(frame)["_keyfold_rdd"] = _new_rdd(context, frame, is_read_once=False)
    return frame._keyfold_rdd


def _new_rdd(context: SparkContext, frame: Any, *, is_read_once: bool) -> Any:
    from keyfold._rdd.lineage import Node
    from keyfold._rdd.sources import Frame

    return context._rdd(Node(Frame(frame.alias("rdd"), is_read_once=is_read_once)))


def _create_frame(
    method: Any,
    session: Any,
    data: Any,
    schema: Any = None,
    samplingRatio: float | None = None,
    verifySchema: bool | None = None,
) -> Any:
    if not _is_rdd(data):
        return method(session, data, schema, samplingRatio, verifySchema)
    from keyfold._rdd.frames import to_frame

    return to_frame(data, schema, samplingRatio, verifySchema is not False)


def _derive_session(method: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
    derived = method(session, *args, **kwargs)
    if _context_of(session):
        supply_context(derived)
    return derived


def _visit(method: Any, frame: Any, f: Any) -> Any:
    """Through an RDD, which makes rows faster and sends none back."""
    if context := _context_of(frame.sparkSession):
        return getattr(_new_rdd(context, frame, is_read_once=True), method.__name__)(f)
    return method(frame, f)


def _to_json(method: Any, frame: Any) -> Any:
    """An RDD of text, unless the job has asked for Spark's newer behaviour."""
    session, texts = frame.sparkSession, method(frame)
    setting = "spark.sql.pyspark.toJSON.returnDataFrame"
    if not _context_of(session) or session.conf.get(setting, None) == "true":
        return texts
    return texts.rdd.map(lambda row: row[0])


def _parse(method: Any, reader: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_rdd(path):
        return method(reader, path, *args, **kwargs)
    from keyfold._rdd.parsing import parse

    return parse(method, reader, path, *args, **kwargs)
