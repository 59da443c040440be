"""Tells the server which line of the script each query comes from, for its profile.

A line's text is worked out once, so a query in a loop pays only for finding the frame.
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import sys
import sysconfig
import textwrap
import types
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The server knows the message by this name. It is five texts with a NUL between them.
_TYPE_URL = "keyfold/origin"
_MOST_LETTERS = 2000

_OWN = os.path.dirname(__file__) + os.sep
_LAYERS = {f"{_OWN}_rdd{os.sep}": "rdd", f"{_OWN}_context.py": "rdd", f"{_OWN}beam{os.sep}": "beam"}
_LIBRARIES = (
    _OWN,
    "<frozen ",
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
)


def tell_origins(spark: SparkSession) -> None:
    """Has each of the session's queries say where it was written."""
    build = spark.client._execute_plan_request_with_metadata

    def build_with_origin(*arguments: Any, **named: Any) -> Any:
        request = build(*arguments, **named)
        request.user_context.extensions.add(type_url=_TYPE_URL, value=_origin(sys._getframe()))
        return request

    if build.__name__ != build_with_origin.__name__:
        spark.client._execute_plan_request_with_metadata = build_with_origin  # type: ignore[method-assign]


@functools.cache
def _library(file: str) -> str | None:
    """`None` for the user's own code, and otherwise the layer that a file is part of, if any."""
    if not file.startswith(_LIBRARIES) and f"{os.sep}pyspark{os.sep}sql{os.sep}" not in file:
        return None
    return next((layer for folder, layer in _LAYERS.items() if file.startswith(folder)), "")


def _origin(frame: types.FrameType | None) -> bytes:
    api, called = "", None
    while frame and (layer := _library(frame.f_code.co_filename)) is not None:
        api, called, frame = layer or api, frame.f_code, frame.f_back
    if frame is None or called is None:
        return f"{api}\0\0\0\0".encode()
    return _message(api, called.co_name, frame.f_code.co_filename, frame.f_lineno or 0)


@functools.lru_cache(maxsize=1024)
def _message(api: str, action: str, file: str, line: int) -> bytes:
    code = _statement(file, line)[:_MOST_LETTERS]
    return "\0".join([api, action, file, str(line), code]).encode(errors="replace")


def _statement(file: str, line: int) -> str:
    """The line, with those before it if it is the end of a chain of calls."""
    text = linecache.getline(file, line).strip()
    if not text.startswith((".", ")")) and not text.endswith(("(", ",", "\\")):
        return text
    spans = [(first, last) for first, last in _simple_statements(file) if first <= line <= last]
    if not spans:
        return text
    first, last = spans[0]
    return textwrap.dedent("".join(linecache.getlines(file)[first - 1 : last])).strip()


@functools.lru_cache(maxsize=16)
def _simple_statements(file: str) -> list[tuple[int, int]]:
    """The first and last line of each statement that has no others within it."""
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    except (SyntaxError, ValueError, RecursionError):
        return []
    simple = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Assert)
    return [(node.lineno, node.end_lineno or 0) for node in nodes if isinstance(node, simple)]
