"""The Python half of `keyfold run`: runs a script as `python` would, with Spark redirected.

`keyfold run` replaces itself with this program, so the script's process is the one that the user
started. Signals, the terminal and the exit status need no passing on.

    python -P -m keyfold._launch BINARY [FLAG...] -- SCRIPT [ARGUMENT...]
"""

from __future__ import annotations

import atexit
import functools
import importlib.machinery
import os
import re
import signal
import sys
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from keyfold._classic import supply_context, supply_names
from keyfold._collector import paused
from keyfold._context import SparkContext
from keyfold._depth import allow_deep_plans
from keyfold._server import PrivateServer
from keyfold._session import builder_class

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    Build = Callable[[SparkSession.Builder], SparkSession]

# A script with these words will need workers, whose imports can then run beside its own.
_SIGNS = {
    "keyfold._rdd.rdd": rb"\.rdd\b|\.parallelize\(|\.textFile\(",
    "keyfold._worker.values": rb"\budt?f\b|\bcombiner\(",
    "keyfold._worker.frames": rb"pandas_udf|InPandas\(",
    "keyfold._worker.arrays": rb"arrow_udf|InArrow\(",
    "keyfold.beam._task": rb"KeyfoldRunner",
}


class Redirection:
    """Sends every session that the script builds to one private server.

    The server starts with the first session, as Spark's JVM does, so it sees the working folder
    and the environment that the script has set up by then.
    """

    def __init__(self, binary: str, flags: Sequence[str], preload: Sequence[str]) -> None:
        self._binary, self._flags, self._preload = binary, flags, preload
        self._server: PrivateServer | None = None
        self._starting = threading.Lock()

    def install(self) -> None:
        builder = builder_class()
        allow_deep_plans()
        # PySpark refuses a master beside a Connect address. Here the master means nothing.
        builder._validate_startup_urls = lambda self: None  # type: ignore[method-assign]
        for name in ("getOrCreate", "create"):
            setattr(builder, name, self._redirected(getattr(builder, name)))
        PrivateServer.of_script = self._started
        supply_names(replace=True)
        SparkContext._session_for = staticmethod(_built_session)

        atexit.register(self._finish)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminate)

    def _redirected(self, build: Build) -> Build:
        @functools.wraps(build)
        def redirected(builder: SparkSession.Builder) -> SparkSession:
            server = self._started()
            # The first session imports most of PySpark, and pandas.
            with paused():
                spark = build(builder.remote(server.address))
            server.adopt(spark)
            supply_context(spark)
            return spark

        return redirected

    def _started(self) -> PrivateServer:
        with self._starting:
            if self._server is None:
                self._server = PrivateServer(
                    self._binary, self._flags, _end_script, self._preload, attended=True
                )
                # Programs that the script starts find the same server.
                os.environ["SPARK_REMOTE"] = self._server.address
            return self._server

    def _finish(self) -> None:
        if self._server:
            self._server.close_clients()
            self._server.stop()

    def _terminate(self, number: int, _frame: types.FrameType | None) -> None:
        """Dies of the signal as the script would have, once the server has gone."""
        signal.signal(number, signal.SIG_DFL)
        if self._server:
            self._server.stop()
        signal.raise_signal(number)


def _built_session(settings: Mapping[str, str]) -> SparkSession:
    return builder_class()().config(map=dict(settings)).getOrCreate()


def _end_script(status: int) -> None:
    cause = f"signal {-status}" if status < 0 else f"status {status}"
    print(
        f"error: The keyfold server ended unexpectedly, with {cause}.\n"
        "Hint: If the system ran out of memory, lower --memory-limit.",
        file=sys.stderr,
        flush=True,
    )
    os.kill(os.getpid(), signal.SIGTERM)


def run_as_main(script: str, source: bytes, arguments: Sequence[str]) -> None:
    """Unlike `runpy`, leaves the script as `__main__` for its threads and exit handlers too."""
    path = os.path.abspath(script)
    module = types.ModuleType("__main__")
    module.__file__ = path
    module.__loader__ = importlib.machinery.SourceFileLoader("__main__", path)
    sys.modules["__main__"] = module
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        _hide_launcher_frames(path)
        raise


def _hide_launcher_frames(script: str) -> None:
    """Makes the traceback of the uncaught exception start in the script."""
    report = sys.excepthook

    def report_from_script(
        kind: type[BaseException], error: BaseException, frames: types.TracebackType | None
    ) -> None:
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        report(kind, error.with_traceback(frames), frames)

    sys.excepthook = report_from_script


def main() -> None:
    split = sys.argv.index("--")
    binary, *flags = sys.argv[1:split]
    script, *arguments = sys.argv[split + 1 :]
    with open(script, "rb") as file:
        source = file.read()
    preload = [module for module, sign in _SIGNS.items() if re.search(sign, source)]
    try:
        Redirection(binary, flags, preload).install()
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}")
    run_as_main(script, source, arguments)


if __name__ == "__main__":
    main()
