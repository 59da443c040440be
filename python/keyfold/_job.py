"""Tells the server where this job runs, so that workers use its interpreter and import path.

Each function carries that as it is sent. So it holds on a server that was already running, and
follows a script that changes `sys.path` late.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from keyfold._depth import allow_deep_messages, allow_deep_plans
from keyfold._releases import release_safely
from keyfold._versions import close_clients_once

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# These are slow to import and safe to fork after. The workers' parent imports those that a pickle
# mentions, so that no worker has to.
_SLOW_MODULES = ("numpy", "pandas", "keyfold._shuffle")
# Beyond this a pickle is data, such as a broadcast.
_SEARCHED_BYTES = 1 << 20

# By the server's address, since a session can make others.
_preloads: dict[str, list[str]] = {}


def attach(spark: SparkSession, preload: Iterable[str] = ()) -> None:
    """From now on, this server's workers run as this process does, with `preload` imported."""
    modules = _preloads.setdefault(address_of(spark.client), [])
    modules += [name for name in preload if name not in modules]
    amend_functions()
    allow_deep_plans()
    allow_deep_messages()
    close_clients_once()
    release_safely()


def address_of(client: Any) -> str:
    """A client with a channel builder of its own has none."""
    return getattr(client._builder, "endpoint", "")


@functools.cache
def amend_functions() -> None:
    """Has PySpark add what keyfold needs to know to each function that it sends."""
    from pyspark.sql.connect.expressions import PythonUDF
    from pyspark.sql.connect.plan import PythonUDTF

    for kind in (PythonUDF, PythonUDTF):
        kind.to_plan = _amended(kind.to_plan)  # type: ignore[method-assign]


def _amended(to_plan: Any) -> Any:
    @functools.wraps(to_plan)
    def amended(function: Any, session: Any) -> Any:
        message = to_plan(function, session)
        # A combiner passes for a kind that the client knows, or it could not be registered.
        message.eval_type = getattr(type(function._func), "keyfold_eval_type", message.eval_type)
        if (preload := _preloads.get(address_of(session))) is not None:
            job = _describe(preload, function._func, message.command)
            if hasattr(message, "additional_includes"):
                message.additional_includes.append(job)
            else:
                message.python_ver += job
        return message

    return amended


def _describe(preload: list[str], function: object, pickled: bytes) -> str:
    folder, start = None, pickled[:_SEARCHED_BYTES]
    with contextlib.suppress(FileNotFoundError):
        folder = os.getcwd()
    job = {
        "interpreter": sys.executable,
        "path": [os.path.join(folder or "", entry) for entry in sys.path if isinstance(entry, str)],
        "folder": folder,
        "reads_nothing": getattr(function, "keyfold_reads_nothing", False) is True,
        "preload": [*preload, *(name for name in _SLOW_MODULES if name.encode() in start)],
    }
    return "keyfold:" + json.dumps(job)
