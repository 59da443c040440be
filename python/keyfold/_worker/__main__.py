"""The parent of the workers: imports what is slow to import, forks, and sees its children out.

Requests come on standard input. Each names modules to import, and may carry a new worker's two
sockets: one for its messages, and its leash. When a leash closes, that worker is killed with all
that it has started. When standard input closes, all are.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import logging
import os
import selectors
import signal
import socket
import struct
import sys
import warnings
from typing import NoReturn

from keyfold._collector import paused
from keyfold._worker.wire import Wire

_PR_SET_PDEATHSIG = 1


class Parent:
    def __init__(self) -> None:
        self._requests = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._leashes: dict[int, socket.socket] = {}
        self._tried: set[str] = set()
        self._signals, self._alarm = socket.socketpair()
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector = selectors.PollSelector()
        for connection in (self._requests, self._signals):
            self._selector.register(connection, selectors.EVENT_READ)

    def serve(self) -> None:
        try:
            while True:
                ready = self._selector.select()[0][0]
                if ready.fileobj is self._signals:
                    self._reap()
                elif ready.fileobj is not self._requests:
                    self._drop(ready.data)
                elif not self._answer():
                    return
        finally:
            for worker in self._leashes:
                _kill(worker)

    def _answer(self) -> bool:
        """Gives whether the server is still there."""
        length, sockets, _, _ = socket.recv_fds(self._requests, 4, 2)
        if not length:
            return False
        modules = self._requests.recv(int.from_bytes(length, "little"), socket.MSG_WAITALL)
        for descriptor in sockets:
            os.set_inheritable(descriptor, False)
        self._import(json.loads(modules))
        if sockets:
            self._fork(*(socket.socket(fileno=descriptor) for descriptor in sockets))
        return True

    def _import(self, modules: list[str]) -> None:
        for name in modules:
            if name not in self._tried:
                self._tried.add(name)
                # The job has imported the module too, and has shown what that logs.
                logging.disable(logging.WARNING)
                # A worker that needs the module fails in the same way, and can tell the user.
                with paused(), contextlib.suppress(Exception):
                    importlib.import_module(name)
                    # A collection in a worker would otherwise copy every page of these objects.
                    gc.freeze()
                logging.disable(logging.NOTSET)

    def _fork(self, messages: socket.socket, leash: socket.socket) -> None:
        parent = os.getpid()
        try:
            worker = os.fork()
        except OSError as error:
            Wire(messages).send_failure(error)
            messages.close()
            leash.close()
            return
        if worker == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for other in (self._requests, self._signals, self._alarm, leash):
                other.close()
            for other in self._leashes.values():
                other.close()
            _work(Wire(messages), parent)
        messages.close()
        self._leashes[worker] = leash
        self._selector.register(leash, selectors.EVENT_READ, worker)

    def _reap(self) -> None:
        self._signals.recv(4096)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                worker, status = ended
                if worker in self._leashes:
                    with contextlib.suppress(OSError):
                        obituary = struct.pack("<i", os.waitstatus_to_exitcode(status))
                        self._leashes[worker].send(obituary)
                    self._drop(worker, is_running=False)

    def _drop(self, worker: int, is_running: bool = True) -> None:
        with self._leashes.pop(worker) as leash:
            self._selector.unregister(leash)
        _kill(worker, is_running)


def _kill(worker: int, is_running: bool = True) -> None:
    """A worker leads a process group, though not in its very first moments."""
    if is_running:
        os.kill(worker, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)


def _work(wire: Wire, parent: int) -> NoReturn:
    try:
        os.setsid()
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            # When memory runs out, the system should take a worker and spare the server.
            with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
                score.write("1000")
        if "numpy.random" in sys.modules:
            # Unlike Python's own generator, this one would repeat in every worker.
            sys.modules["numpy.random"].seed()
        if os.getppid() == parent:
            importlib.import_module("keyfold._worker.task").serve(wire)
    except BaseException as error:
        wire.send_failure(error)
    finally:
        os._exit(1)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # The only other threads are those of Arrow's allocator, which is ready for a fork.
    warnings.filterwarnings("ignore", r".*use of fork\(\)", DeprecationWarning, "__main__")
    Parent().serve()
    os._exit(0)
