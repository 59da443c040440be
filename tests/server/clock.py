"""A server's clock in a test's hands, so that its timeouts are neither waited for nor raced."""

import ctypes
import datetime
import mmap
import subprocess
import uuid
from pathlib import Path

from pyspark.errors import PySparkException

from tests.conftest import new_session
from tests.waiting import wait_until

# A ping that is on its way when the clock jumps would time out, and close its connection.
NO_PINGS = "--reconnect-timeout=300d"


class Clock:
    def __init__(self, folder):
        self._folder, library, control = folder, folder / "clock.so", folder / "ahead"
        source = Path(__file__).with_name("clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        control.write_bytes(bytes(8))
        with control.open("r+b") as file:
            self._ahead = ctypes.c_long.from_buffer(mmap.mmap(file.fileno(), 8))
        self.env = {
            "LD_PRELOAD": str(library),
            "CLOCK_AHEAD": str(control),
            "KEYFOLD_SPILL_DIR": str(folder / "spill"),
        }

    def advance(self, **time):
        self._ahead.value += int(datetime.timedelta(**time).total_seconds())

    def advance_until(self, look, **time):
        """For a time that the server counts from a moment which the test cannot see."""
        wait_until(lambda: look() or self.advance(**time))

    def mark(self, spark):
        """Call it with an idle session. It must not be used again."""
        return Sentinel(spark, self._folder)

    def sentinel(self, server):
        """An idle session. Once it has expired, the server has looked at all the others too."""
        return self.mark(server.session())


class Sentinel:
    """A session that is watched through its artifact, since a call would keep it alive."""

    def __init__(self, spark, folder):
        self._id, own = spark.session_id, folder / uuid.uuid4().hex
        own.touch()
        spark.addArtifact(str(own), file=True)
        (self._artifact,) = (folder / "spill").rglob(own.name)

    def wait_until_expired(self):
        wait_until(lambda: not self._artifact.exists(), "the session expires")

    def is_open(self, server):
        """This ends it."""
        with new_session(f"{server.address};session_id={self._id}") as spark:
            try:
                return spark.range(1).count() == 1
            except PySparkException as error:
                assert error.getCondition() == "INVALID_HANDLE.SESSION_CLOSED"
                return False
