"""Finds which fields of a row a function reads, so that the others need not be scanned or built.

It reads bytecode and never calls the function. Any use of the row but `row.name`, `row["name"]`
and `row[3]` means that the function may read them all.
"""

from __future__ import annotations

import dis
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

# With these a function can reach its variables without naming them.
_INTROSPECTION = frozenset(
    {"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals"}
)


def fields_read(function: Callable[[Any], Any]) -> list[tuple[str, Any]] | None:
    """Each use as `("attribute", name)` or `("item", constant)`, or `None` if there are others."""
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    if code.co_argcount < 1 or _INTROSPECTION.intersection(code.co_names):
        return None
    row = code.co_varnames[0]
    if row in code.co_cellvars:
        return None

    instructions = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    uses = []
    for at, step in enumerate(instructions):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "_FAST" not in step.opname or row not in names:
            continue
        # Python 3.13 can load two variables at once, of which only the last is on top.
        if "STORE" in step.opname or not step.opname.startswith("LOAD") or row in names[:-1]:
            return None
        use = _use(instructions[at + 1 : at + 3])
        if use is None:
            return None
        uses.append(use)
    return uses


def _use(following: list[dis.Instruction]) -> tuple[str, Any] | None:
    match list(map(operator.attrgetter("opname", "argrepr"), following)):
        case [("LOAD_ATTR", _), *_]:
            return "attribute", following[0].argval
        case [("LOAD_CONST" | "LOAD_SMALL_INT", _), ("BINARY_SUBSCR", _) | ("BINARY_OP", "[]")]:
            return "item", following[0].argval
    return None
