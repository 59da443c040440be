"""A server of the fuzzers' own, on loopback, and the judge of what it does with each request.

Any answer passes, and so does any error but an internal one. A request may also outlast its
deadline, since `range(1e18)` is a fair question, but the work must then stop when the call does.
"""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import grpc
import psutil
from pyspark.sql import SparkSession
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.retries import DefaultPolicy

from keyfold._server import find_binary
from tests.fuzz.seeds import create_tables

SERVICE = "/spark.connect.SparkConnectService/"
MEMORY_LIMIT = 1 << 30
DEADLINE_SECONDS = 3
# Of the server's own processor time, so that a busy machine raises no alarm.
STOPPING_SECONDS = 5
SETTINGS = [
    {"spark.sql.session.timeZone": "UTC"},
    {"spark.sql.session.timeZone": "America/New_York", "spark.sql.ansi.enabled": "false"},
]


def field(number, contents):
    """A protobuf field that holds bytes, which need not be a message that Python would accept."""
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def query(text):
    """Under a limit, where a command is parsed and then refused. So no request writes anything."""
    return proto.Relation(limit={"limit": 100, "input": {"sql": {"query": text}}})


class Target:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self._start()

    def _start(self):
        flags = ["--port=0", "--ui-port=off", "--threads=2", f"--memory-limit={MEMORY_LIMIT}"]
        with self._log.open("w") as log:
            self._server = psutil.Popen(
                [find_binary(), "serve", *flags, f"--spill-dir={self._folder.name}"],
                cwd=self._folder.name,
                env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        address = self._server.stdout.readline().strip()
        self._has_run_away = False
        threading.Thread(target=self._watch_memory, args=[self._server], daemon=True).start()
        self.sessions = [
            SparkSession.builder.remote(address).config(map=settings).create()
            for settings in SETTINGS
        ]
        for session in self.sessions:
            session.client.set_retry_policies([DefaultPolicy(max_retries=0)])
            create_tables(session)

    def _watch_memory(self, server):
        with contextlib.suppress(psutil.Error):
            while server.poll() is None:
                if server.memory_info().rss > 2 * MEMORY_LIMIT:
                    self._has_run_away = True
                    server.kill()
                time.sleep(0.05)

    def _stop(self):
        with contextlib.suppress(psutil.Error):
            self._server.kill()
        self._server.communicate()
        # A session that is not stopped stays PySpark's default one.
        for session in self.sessions:
            session.release_session_on_close = False
            session.stop()

    def close(self):
        self._stop()
        self._folder.cleanup()

    def judge(self, relation, session=0, explain=False):
        """Sends an encoded relation. Gives `answer`, `error` or `long`, or else what went wrong."""
        error = self._send(relation, self.sessions[session].client, explain)
        if error is None:
            return "answer"
        if "[INTERNAL_ERROR]" in error.details():
            panics = re.findall(r"panicked at (\S+)", self._log.read_text(errors="replace"))
            self._log.write_text("")
            return " ".join([*panics[-1:], error.details().splitlines()[0]])
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            if self._stops():
                return "long"
        elif error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return "long"
        elif error.code() != grpc.StatusCode.UNAVAILABLE:
            return "error" if error.details().startswith("[") else f"bare {error.details()}"
        return self._replace_server()

    def _replace_server(self):
        with contextlib.suppress(psutil.TimeoutExpired):
            self._server.wait(1)
        if self._has_run_away:
            fault = "runaway memory"
        elif self._server.poll() is None:
            fault = "hang"
        else:
            fault = f"crash {self._log.read_text(errors='replace').strip()[-200:]}"
        self._stop()
        self._start()
        return fault

    def _send(self, relation, client, explain):
        plan = field(1, relation)
        names = {"session_id": client._session_id, "user_context": {"user_id": client._user_id}}
        options = {"metadata": client._builder.metadata(), "timeout": DEADLINE_SECONDS}
        try:
            if explain:
                request = proto.AnalyzePlanRequest(**names, explain={"explain_mode": 2})
                encoded = request.SerializeToString() + field(5, field(1, plan))
                client._channel.unary_unary(SERVICE + "AnalyzePlan")(encoded, **options)
            else:
                encoded = proto.ExecutePlanRequest(**names).SerializeToString() + field(3, plan)
                for _ in client._channel.unary_stream(SERVICE + "ExecutePlan")(encoded, **options):
                    pass
        except grpc.RpcError as error:
            return error
        return None

    def _stops(self):
        """Whether the server comes to rest."""
        with contextlib.suppress(psutil.Error):
            first = last = sum(self._server.cpu_times()[:2])
            while last - first < STOPPING_SECONDS and self._server.poll() is None:
                time.sleep(0.5)
                before, last = last, sum(self._server.cpu_times()[:2])
                if last == before:
                    return self._server.poll() is None
        return False

    def answers(self):
        return self.sessions[0].range(5).count() == 5
