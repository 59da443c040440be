"""`keyfold.session()`: a SparkSession with a server of its own."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from keyfold._classic import supply_context
from keyfold._server import PrivateServer, find_binary

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The sessions that `session` has given and that have not stopped, oldest first.
running: list[SparkSession] = []


def builder_class() -> type[SparkSession.Builder]:
    """PySpark's session builder. The wheel does not depend on PySpark, so it may be missing."""
    try:
        from pyspark.sql import SparkSession
    except ModuleNotFoundError as error:
        if error.name != "pyspark":
            raise
        message = "keyfold needs a PySpark client.\nHint: pip install pyspark-client"
        raise ModuleNotFoundError(message, name="pyspark") from None
    return SparkSession.Builder


def import_connect() -> None:
    """Under `python -c`, PySpark takes a main module with no file for its doctests, and exits."""
    main = sys.modules["__main__"]
    if not hasattr(main, "__file__"):
        main.__file__ = "<string>"
        try:
            importlib.import_module("pyspark.sql.connect")
        finally:
            del main.__file__


def session(
    *,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    spill_dir: str | os.PathLike[str] | None = None,
    cluster: str | None = None,
    ui_port: int | Literal["off"] | None = None,
    report: str | os.PathLike[str] | None = None,
    config: Mapping[str, str | int | float | bool] | None = None,
) -> SparkSession:
    """Start a private server and return a session on it.

    Each call starts a new server. It ends with `spark.stop()`, at the end of a `with` block, or
    with this process.

    Args:
        threads: How many threads compute. Default: `KEYFOLD_THREADS`, or one for each core.
        memory_limit: The server's memory, in bytes or as in `"512MiB"`. Default:
            `KEYFOLD_MEMORY_LIMIT`, or a safe share of the machine.
        spill_dir: Where data that outgrows memory goes. Default: `KEYFOLD_SPILL_DIR`, or the
            system's temporary folder.
        cluster: The `HOST:PORT` of a scheduler whose executors do the work. Default:
            `KEYFOLD_CLUSTER`, or this machine alone.
        ui_port: The port of the web UI, whose link is `spark.sparkContext.uiWebUrl`. Default:
            `KEYFOLD_UI_PORT`, or 4040. If it is taken, the next free one is used.
        report: An `.html` or `.json` file for the queries' profiles. Default: `KEYFOLD_REPORT`.
        config: Spark settings, as for `SparkSession.builder.config(map=...)`.

    Raises:
        ServerError: If the server refuses these values or cannot start.
    """
    builder = builder_class()().config(map=dict(config or {}))
    import_connect()
    flags = {
        "threads": threads,
        "memory-limit": memory_limit,
        "spill-dir": spill_dir,
        "cluster": cluster,
        "ui-port": ui_port,
        "report": report,
    }
    server = PrivateServer(
        find_binary(), [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    )
    try:
        spark = builder.remote(server.address).create()
    except BaseException:
        server.stop()
        raise
    server.adopt(spark)
    supply_context(spark)
    stop_session = spark.stop

    def stop() -> None:
        atexit.unregister(stop)
        running[:] = [other for other in running if other is not spark]
        stop_session()
        server.stop()

    atexit.register(stop)
    running.append(spark)
    spark.stop = stop  # type: ignore[method-assign]
    return spark
