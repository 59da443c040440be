"""Messages to and from the server. `crates/workers/src/wire.rs` describes them."""

from __future__ import annotations

import os
import socket
import struct
import traceback
from typing import Any

PROTOCOL = 1

ROWS, ENDS, END = b"R", b"G", b"E"
WANT, REPORT, DONE, FAILURE = b"W", b"I", b"D", b"F"

_HEADER = struct.Struct("<cQ")

# A traceback can quote a whole batch. Its end tells what went wrong.
_TRACEBACK_LETTERS = 50_000


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self._reader = connection.makefile("rb")
        self._writer = connection.makefile("wb")

    def receive(self) -> tuple[bytes, bytes]:
        """The next tag and body. If the server has let go of this worker, it ends here."""
        try:
            tag, length = _HEADER.unpack(self._reader.read(_HEADER.size))
            body = self._reader.read(length)
        except (struct.error, ConnectionError):
            os._exit(0)
        if len(body) < length:
            os._exit(0)
        return tag, body

    def send(self, tag: bytes, body: Any = b"") -> None:
        try:
            self._writer.write(_HEADER.pack(tag, len(body)))
            self._writer.write(body)
            self._writer.flush()
        except ConnectionError:
            os._exit(0)

    def send_failure(self, error: BaseException) -> None:
        """Sends the traceback, without the frames of the worker itself."""
        report = traceback.TracebackException.from_exception(error)
        own = os.path.dirname(__file__)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)]
        text = "".join(report.format())
        if len(text) > _TRACEBACK_LETTERS:
            text = f"{text[: _TRACEBACK_LETTERS // 2]} ... {text[-_TRACEBACK_LETTERS // 2 :]}"
        self.send(FAILURE, text.encode(errors="backslashreplace"))
