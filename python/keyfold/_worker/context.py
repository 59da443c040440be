"""What a function finds around it: the import path, the working folder and `TaskContext`."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from pyspark import TaskContext

_OWN_PATH = sys.path.copy()
_OWN_FOLDER = os.getcwd()

# Called after each task that ends well.
at_end: set[Callable[[], None]] = set()

_artifacts: str | None = None
_entered: object = None


def artifact_folder() -> str | None:
    """Where the files are that the session has added, if it has added any."""
    return _artifacts


def enter(task: dict[str, Any]) -> None:
    global _entered
    place = task["job"], task["artifacts"]
    if place != _entered:
        _move(*place)
        _entered = place
    context = TaskContext._getOrCreate()
    context._stageId, context._partitionId = task["stage"], task["partition"]
    context._attemptNumber, context._taskAttemptId = 0, task["attempt"]
    context._cpus, context._resources, context._localProperties = 1, {}, {}


def _move(job: dict[str, Any], artifacts: tuple[str, list[str]] | None) -> None:
    global _artifacts
    _artifacts, names = artifacts or (None, [])
    # On another machine, the job's folder may be missing.
    folder = job["folder"] if os.path.isdir(job["folder"] or "") else _OWN_FOLDER
    added = []
    if _artifacts:
        added.append(_artifacts)
        for kind, _, name in (name.partition("/") for name in names):
            if kind == "archives":
                _unpack(_artifacts, name)
            if kind != "pyfiles":
                # As in Spark Connect, a function opens an added file by its bare name.
                folder = _artifacts
            elif not name.endswith(".py"):
                added.append(os.path.join(_artifacts, name))
        # Only the full PySpark has this module.
        if files := sys.modules.get("pyspark.core.files"):
            files.SparkFiles._root_directory = _artifacts
            files.SparkFiles._is_running_on_worker = True
    # The packages of another interpreter must not hide this one's.
    is_the_jobs = job["interpreter"] == sys.executable
    path = [*job["path"], *_OWN_PATH] if is_the_jobs else [*_OWN_PATH, *job["path"], _OWN_FOLDER]
    sys.path[:] = dict.fromkeys([*added, *path])
    importlib.invalidate_caches()
    os.chdir(folder)


def _unpack(folder: str, name: str) -> None:
    """`model.zip#model` becomes the folder `model`. Workers may race to make it."""
    file, _, alias = name.partition("#")
    target = os.path.join(folder, alias or file)
    if os.path.exists(target):
        return
    archive, staging = os.path.join(folder, f".archive-{name}"), tempfile.mkdtemp(dir=folder)
    if file.endswith((".zip", ".jar")):
        shutil.unpack_archive(archive, staging, "zip")
    else:
        shutil.unpack_archive(archive, staging, "tar", filter="data")
    with contextlib.suppress(OSError):
        os.rename(staging, target)
