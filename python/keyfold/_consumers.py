"""Tells whether a function uses a group's values only to reduce them, as `sum(values)` does.

It reads the function's bytecode and never calls it. Whatever it does not understand is `None`, so
the advice that rests on it may be missed but is not wrong.
"""

from __future__ import annotations

import builtins
import dis
import types
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

_REDUCERS = ("sum", "len", "min", "max")
# These load no value of the function's own.
_SILENT = {"RESUME", "NOP", "PRECALL", "PUSH_NULL", "CACHE", "EXTENDED_ARG", "NOT_TAKEN"}


class _Step(NamedTuple):
    """An instruction, in words that are the same in every version of Python."""

    kind: str
    argument: Any


_CALL = _Step("CALL", 1)
_INDEX = _Step("INDEX", None)


def only_reduced(
    function: Callable[..., Any], takes: Literal["values", "pair", "key_and_values"]
) -> str | None:
    """The name of the one built-in that `function` gives the values to, if it does nothing else.

    Args:
        function: What gets the groups.
        takes: Whether it is called with the values, with a pair, or with the key and the values.
    """
    for name in _REDUCERS:
        if takes == "values" and function is getattr(builtins, name):
            return name
    bound = isinstance(function, types.MethodType)
    plain = getattr(function, "__func__", function)
    position = bound + (takes == "key_and_values")
    if not isinstance(plain, types.FunctionType) or plain.__code__.co_argcount <= position:
        return None
    code, steps = plain.__code__, list(_steps(plain.__code__))
    parameter = code.co_varnames[position]
    uses = _uses_in_pair(steps, parameter) if takes == "pair" else _uses(steps, parameter)
    # An inner function's use of the values is not among these steps.
    if uses is None or set(code.co_cellvars) & {steps[start].argument for start, _ in uses}:
        return None
    reducers = {_reducer(steps, start, end, plain.__globals__) for start, end in uses}
    return reducers.pop() if len(reducers) == 1 and parameter not in code.co_cellvars else None


def _steps(code: types.CodeType) -> Iterator[_Step]:
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if isinstance(argument, tuple) and name.count("_FAST") == 2:
            yield _Step(name.partition("_")[0], argument[0])
            yield _Step("STORE" if name.endswith("STORE_FAST") else "LOAD", argument[1])
        elif name.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST", "STORE_DEREF")):
            yield _Step(name.partition("_")[0], argument)
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            yield _Step("CONSTANT", argument)
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
            yield _INDEX
        elif name not in _SILENT:
            yield _Step(name, argument)


def _uses(steps: list[_Step], name: str) -> list[tuple[int, int]]:
    """Where each stretch of steps that loads the values starts and ends."""
    return [(at, at + 1) for at, step in enumerate(steps) if step == ("LOAD", name)]


def _uses_in_pair(steps: list[_Step], pair: str) -> list[tuple[int, int]] | None:
    """`None` if the pair is used for more than being indexed or unpacked."""
    uses = []
    for start, end in _uses(steps, pair):
        match steps[end : end + 3]:
            case [("CONSTANT", 0), ("INDEX", _), *_]:
                pass
            case [("CONSTANT", 1 | -1), ("INDEX", _), *_]:
                uses.append((start, end + 2))
            case [("UNPACK_SEQUENCE", 2), ("STORE", _), ("STORE", values)]:
                uses += _uses(steps, values)
            case _:
                return None
    return uses


def _reducer(steps: list[_Step], start: int, end: int, scope: dict[str, Any]) -> str | None:
    """The built-in whose one argument is what these steps load, or a list of it."""
    while start > 0 and steps[end : end + 1] == [_CALL] and steps[start - 1].kind == "LOAD_GLOBAL":
        name = steps[start - 1].argument
        if name in scope or name not in (*_REDUCERS, "list", "tuple"):
            break
        if name in _REDUCERS:
            return str(name)
        start, end = start - 1, end + 1
    return None
