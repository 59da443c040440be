"""Keeps a run's private server for a few seconds, for a run that follows.

Most of a small pipeline's time goes to its workers importing Beam, which a server needs only once.
Each run has its own session, and so workers that no earlier run has touched.
"""

from __future__ import annotations

import atexit
import os
import threading

from keyfold._server import PrivateServer, find_binary

_KEPT_SECONDS = 10
# With one of these the caller may look, when a run is over, for what its server leaves or frees.
_OBSERVABLE = ("report", "spill-dir", "ui-port")

# Each with what it was started under. Whoever pops one owns it.
_spares: dict[PrivateServer, tuple[object, threading.Timer]] = {}


def _circumstances(flags: list[str]) -> object:
    # pytest names the running test in this variable.
    return flags, {**os.environ, "PYTEST_CURRENT_TEST": ""}, os.stat(".").st_ino


class Lease:
    """A server that is as if it had been started now with these flags. It must be ended."""

    def __init__(self, flags: list[str], preload: list[str]) -> None:
        spare = _take(_circumstances(flags))
        self.server = spare or PrivateServer(find_binary(), flags, preload=preload)
        self._circumstances = _circumstances(flags)
        self._may_stay = not any(
            os.getenv(f"KEYFOLD_{name.upper().replace('-', '_')}")
            or any(flag.startswith(f"--{name}=") for flag in flags)
            for name in _OBSERVABLE
        )

    def end(self, has_succeeded: bool) -> None:
        if not (has_succeeded and self._may_stay):
            self.server.stop()
            return
        timer = threading.Timer(_KEPT_SECONDS, _stop, [self.server])
        timer.daemon = True
        _spares[self.server] = self._circumstances, timer
        timer.start()


def _take(circumstances: object) -> PrivateServer | None:
    """Stops those that do not fit."""
    for server in list(_spares):
        if entry := _spares.pop(server, None):
            entry[1].cancel()
            if entry[0] == circumstances and server.is_running():
                return server
            server.stop()
    return None


def _stop(server: PrivateServer) -> None:
    if _spares.pop(server, None):
        server.stop()


atexit.register(_take, None)
