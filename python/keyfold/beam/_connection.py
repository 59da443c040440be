"""The server of one run, and a session on it. A script's own `SparkSession` is left alone."""

from __future__ import annotations

import contextlib
import warnings
from typing import TYPE_CHECKING, Any, Self

from keyfold._job import attach
from keyfold._origin import tell_origins
from keyfold._server import PrivateServer, ServerError
from keyfold._session import builder_class, import_connect
from keyfold.beam._options import KeyfoldOptions, refuse_flags, server_flags
from keyfold.beam._spare import Lease

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PRELOAD = ["keyfold.beam._task"]


class Connection:
    """Takes a private server at once, unless the options name one or `keyfold run` has one."""

    def __init__(self, options: KeyfoldOptions) -> None:
        self._open = contextlib.ExitStack()
        self._address: str = options.keyfold_server
        self._is_shared = bool(self._address)
        flags = server_flags(options)
        if self._address:
            refuse_flags(flags, "--keyfold_server names another", "that server when you start it")
        elif PrivateServer.of_script:
            refuse_flags(flags, "`keyfold run` has its own", "`keyfold run`, before the script")
            self._address = PrivateServer.of_script().address
        else:
            lease = Lease(flags, _PRELOAD)
            self._address = lease.server.address
            self._open.push(lambda failure, *_: lease.end(has_succeeded=failure is None))

    def open(self) -> tuple[SparkSession, int]:
        """A session, and how many tasks the server runs at once."""
        with warnings.catch_warnings():
            # It is about PySpark's use of pandas, which a pipeline never reaches.
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
            builder_class()
            import_connect()
            from pyspark.errors import PySparkException
            from pyspark.sql.connect.client.retries import DefaultPolicy
            from pyspark.sql.connect.session import SparkSession as ConnectSession

        try:
            spark: Any = ConnectSession(self._address)
            # Ending the session cancels what runs, and frees what the engine keeps for it.
            self._open.callback(spark.stop)
            # By default a client waits ten minutes for a server that is not there.
            spark.client.set_retry_policies([DefaultPolicy(max_retries=3)])
            tasks = int(spark.conf.get("spark.default.parallelism"))
        except PySparkException as error:
            raise ServerError(
                "The pipeline cannot use the keyfold server, for the reason above.\n"
                "Hint: Give --keyfold_server the whole address that `keyfold serve` printed."
            ) from error
        if self._is_shared:
            # About 40 seconds: such a server keeps a query for 30 while its client reconnects.
            spark.client.set_retry_policies([DefaultPolicy(max_retries=40, max_backoff=1000)])
        attach(spark, _PRELOAD)
        tell_origins(spark)
        return spark, tasks

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)
