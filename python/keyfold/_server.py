"""A server that belongs to one Python process, and never outlives it.

The server stops when its standard input closes. Only its owner holds the other end of that pipe,
so it cleans up and exits however the owner ends, `kill -9` included.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# A server needs milliseconds to stop. One that needs this long is stuck, and is killed.
_STOP_SECONDS = 10


class ServerError(RuntimeError):
    """The server could not be started."""


def find_binary() -> str:
    """The binary that was installed with this package, or else the one on the PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    binary = shutil.which("keyfold", path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if binary is None:
        raise ServerError("The keyfold binary is missing.\nHint: Install the keyfold wheel again.")
    return binary


class PrivateServer:
    """Runs `keyfold serve` on a free port. `address` is what a client connects to."""

    def __init__(self, binary: str, flags: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            [binary, "serve", "--private", "--port=0", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            # Ctrl-C is for the owner, which may catch it and go on using the server.
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._lifeline, self._output = self._process.stdin, self._process.stdout
        self._sessions: weakref.WeakSet[SparkSession] = weakref.WeakSet()
        _servers.add(self)

        # The server's first line is its address, or why it could not start.
        self.address = self._output.readline().decode().strip()
        if not self.address.startswith("sc://"):
            reason = f"{self.address}\n{self._output.readall().decode()}".strip()
            self.stop()
            raise ServerError(reason or f"The server exited with {self._process.returncode}.")

    def adopt(self, session: SparkSession) -> None:
        """Ties a session to this server, so that it never waits for one that has gone."""
        from pyspark.sql.connect.client.retries import DefaultPolicy

        # By default a client retries for ten minutes. A private server does not come back.
        session.client.set_retry_policies([DefaultPolicy(max_retries=2)])
        self._sessions.add(session)

    def on_death(self, callback: Callable[[int], None]) -> None:
        """Calls back, from another thread, with the exit status if the server ends unasked."""

        def watch() -> None:
            status = self._process.wait()
            if not self._lifeline.closed:
                callback(status)

        threading.Thread(target=watch, name="keyfold-watch", daemon=True).start()

    def close_clients(self) -> None:
        """Lets the clients finish their calls, and keeps their destructors from making more."""
        if not self._lifeline.closed:
            for session in list(self._sessions):
                session.client.close()

    def stop(self) -> None:
        """Returns once the server has removed its files and exited."""
        if self._lifeline.closed:
            return
        self.disown()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def disown(self) -> None:
        """Lets go of the pipes. The server stops unless another process still holds them."""
        self._lifeline.close()
        self._output.close()


_servers: weakref.WeakSet[PrivateServer] = weakref.WeakSet()


def _disown_all() -> None:
    for server in _servers:
        server.disown()


# A forked child must neither keep its parent's servers alive nor stop them.
os.register_at_fork(after_in_child=_disown_all)
