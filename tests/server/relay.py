"""A network between a client and its server, which a test can break."""

import contextlib
import socket
import threading
from urllib.parse import urlparse


class Relay:
    """Passes bytes from a port of its own to the server's. Clients connect to `address`."""

    def __init__(self, address):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._is_cut, self._is_silent = [], False, False
        # How many connections came while it was cut.
        self.refused = 0
        self.lead_to(address)
        self.address = address.replace(f":{self._port}", f":{self._listener.getsockname()[1]}", 1)
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, address):
        self._port = urlparse(address).port

    def cut(self):
        """Closes every connection, and each new one until `mend`."""
        self._is_cut = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def fall_silent(self):
        """Loses every byte and closes nothing, as when a machine loses its power."""
        self._is_silent = True

    def mend(self):
        self._is_cut = self._is_silent = False

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._is_cut:
                    client.close()
                    self.refused += 1
                    continue
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not self._is_silent:
                    target.sendall(data)
        if not self._is_silent:
            _hang_up(target)


def _hang_up(connection):
    with contextlib.suppress(OSError), connection:
        connection.shutdown(socket.SHUT_RDWR)
