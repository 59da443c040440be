"""A server that belongs to one Python process, and never outlives it.

The server stops when its standard input closes. Only its owner holds the other end of that pipe,
so it cleans up and exits however the owner ends, `kill -9` included.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from keyfold._hatch import Hatch, hatches
from keyfold._job import address_of, attach
from keyfold._origin import tell_origins

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# What a server said last, such as that its report cannot be saved, gets this long to be passed on.
_LAST_WORDS_SECONDS = 0.2
# On loopback, compressing a plan takes longer than sending it. It serves only to fit a request.
_LATE_COMPRESSION = {
    "_plan_compression_threshold": 100 << 20,
    "_plan_compression_algorithm": "ZSTD",
}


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


def _bypass_proxy() -> None:
    """gRPC would otherwise send calls for localhost, token and all, to a configured proxy."""
    exempt = os.getenv("no_grpc_proxy", os.getenv("no_proxy", "")).split(",")  # noqa: SIM112
    if "localhost" not in exempt:
        os.environ["no_grpc_proxy"] = ",".join(filter(None, [*exempt, "localhost"]))  # noqa: SIM112


class PrivateServer:
    """Runs `keyfold serve` on a free port. `address` is what a client connects to.

    If the server ends unasked, `on_death` gets its exit status, on another thread. Its workers
    start to import the modules in `preload` at once, so that they are ready when they are needed.
    An `attended` server shows progress and advice on this process's terminal, if it has one.
    """

    # Under `keyfold run`: gives the script's one server, and starts it if need be.
    of_script: ClassVar[Callable[[], PrivateServer] | None] = None

    def __init__(
        self,
        binary: str,
        flags: Sequence[str],
        on_death: Callable[[int], None] | None = None,
        preload: Sequence[str] = (),
        attended: bool = False,
    ) -> None:
        _bypass_proxy()
        early = {"KEYFOLD_WORKER_PRELOAD": ",".join(preload), "PYSPARK_PYTHON": sys.executable}
        self._hatch = Hatch.open()
        shared = [self._hatch.descriptor] if self._hatch else []
        self._process = subprocess.Popen(
            [binary, "serve", "--private", "--port=0", *map("--hatch={}".format, shared), *flags],
            pass_fds=shared,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if attended and os.isatty(2) else subprocess.STDOUT,
            bufsize=0,
            env={**os.environ, **early} if preload else None,
            # Ctrl-C is for the owner, which may catch it and go on using the server.
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._lifeline, self._output = self._process.stdin, self._process.stdout
        self._sessions: weakref.WeakSet[SparkSession] = weakref.WeakSet()
        self._has_said_all = threading.Event()
        self.ui: str | None = None
        _servers.add(self)
        try:
            self.address = self._await_address()
        except BaseException:
            self.disown()
            self._process.wait()
            self._output.close()
            raise
        threading.Thread(target=self._watch, args=[on_death], name="keyfold", daemon=True).start()

    def _lines(self) -> Iterator[str]:
        return (line.decode(errors="replace") for line in self._output)

    def _await_address(self) -> str:
        said = ""
        for line in self._lines():
            if line.startswith("sc://"):
                sys.stderr.write(said)
                return line.strip()
            if line.startswith("http://"):
                self.ui = line.strip()
            else:
                said += line
        silence = f"The server exited with status {self._process.wait()}."
        raise ServerError(said.removeprefix("error: ").strip() or silence)

    def _watch(self, on_death: Callable[[int], None] | None) -> None:
        """Passes the server's messages to `sys.stderr`, where a notebook shows them."""
        with self._output:
            for line in self._lines():
                sys.stderr.write(line)
        self._has_said_all.set()
        if on_death and not self._lifeline.closed:
            on_death(self._process.wait())

    def adopt(self, session: SparkSession) -> None:
        """Ties a session to this server, so that it never waits for one that has gone."""
        from pyspark.sql.connect.client.retries import DefaultPolicy

        # By default a client retries for ten minutes. A private server does not come back.
        session.client.set_retry_policies([DefaultPolicy(max_retries=2)])
        vars(session.client).update(_LATE_COMPRESSION)
        self._sessions.add(session)
        if self._hatch:
            hatches[address_of(session.client)] = self._hatch
        attach(session)
        tell_origins(session)
        ui_addresses[session] = self.ui

    def close_clients(self) -> None:
        """Lets the clients finish their calls, and keeps their destructors from making more."""
        if not self._lifeline.closed:
            for session in list(self._sessions):
                session.client.close()

    def is_running(self) -> bool:
        return not self._lifeline.closed and self._process.poll() is None

    def stop(self) -> None:
        """Returns once the server has removed its files and exited.

        It is never killed. It gives up on its queries by itself within seconds, and only a write
        that is publishing its files keeps it longer.
        """
        if self._lifeline.closed:
            return
        self.disown()
        # A child that a library forked behind Python's back may still hold the pipe open.
        self._process.terminate()
        self._process.wait()
        self._has_said_all.wait(_LAST_WORDS_SECONDS)

    def disown(self) -> None:
        """Lets go of the server, which stops unless another process still holds it."""
        self._lifeline.close()
        for address, hatch in list(hatches.items()):
            if hatch is self._hatch:
                del hatches[address]
        self._hatch = None


# The link to the web UI of each session's server.
ui_addresses: weakref.WeakKeyDictionary[SparkSession, str | None] = weakref.WeakKeyDictionary()

_servers: weakref.WeakSet[PrivateServer] = weakref.WeakSet()


def _disown_all() -> None:
    for server in _servers:
        server.disown()


# A forked child must neither keep its parent's servers alive nor stop them.
os.register_at_fork(after_in_child=_disown_all)
