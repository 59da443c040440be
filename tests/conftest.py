"""Fixtures that give a test a session, or a server of its own.

The tests run against the installed wheel. Without one they use `python/` from this checkout and
the `keyfold` binary on the PATH, so `cargo build --release` is enough while developing.
"""

import contextlib
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pyspark.sql import SparkSession
from pyspark.sql.connect.client.retries import DefaultPolicy

if importlib.util.find_spec("keyfold") is None:
    source = str(Path(__file__).parents[1] / "python")
    sys.path.insert(0, source)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [source, os.getenv("PYTHONPATH")]))

from keyfold._classic import supply_context
from keyfold._job import attach
from keyfold._server import find_binary
from tests.s3_server import S3Server

# The client shows timestamps in its own zone, and the server takes its default from there too.
os.environ["TZ"] = "UTC"
time.tzset()


def pytest_addoption(parser):
    parser.addoption(
        "--remote",
        metavar="sc://HOST:PORT",
        help="run the tests that need only a session against this server, such as real Spark",
    )


class Server:
    """A running `keyfold serve`, with its `process` and the `address` that it printed."""

    def __init__(self, *flags, env=None):
        self.process = subprocess.Popen(
            [find_binary(), "serve", "--port=0", *map(str, flags)],
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("sc://"), "the server did not start"
        self._sessions = []

    def session(self):
        """A new session, which ends with the server."""
        self._sessions.append(new_session(self.address))
        return self._sessions[-1]

    def close(self):
        for session in self._sessions:
            session.stop()
        self.process.terminate()
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.kill()


def new_session(address):
    session = SparkSession.builder.remote(address).create()
    # A test must fail at once if the server dies, and not wait for it to come back.
    session.client.set_retry_policies([DefaultPolicy(max_retries=1)])
    return session


@pytest.fixture(scope="session")
def keyfold_binary():
    return find_binary()


@pytest.fixture(scope="session")
def shared_server():
    """Gives the server that tests share, and replaces it if a test has brought it down."""
    servers = []

    def running():
        if not servers or servers[-1].process.poll() is not None:
            servers.append(Server())
        return servers[-1]

    yield running
    for server in servers:
        server.close()


@pytest.fixture
def address(request, shared_server):
    return request.config.getoption("--remote") or shared_server().address


@pytest.fixture
def spark(address):
    """A new session on the shared server, so that no setting or view passes between tests."""
    with new_session(address) as session:
        yield session


@pytest.fixture
def sc(spark):
    """The `SparkContext` that `keyfold run` would give the session, whose frames gain `rdd`."""
    attach(spark)
    supply_context(spark)
    return spark.sparkContext


@pytest.fixture
def start_server():
    """Starts servers for this test: `start_server("--threads=1", env={...}).session()`."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, env=None: stack.enter_context(
            contextlib.closing(Server(*flags, env=env))
        )


@pytest.fixture(scope="session")
def s3():
    """An S3 server on loopback. Give `s3.env` to a server, or `s3.settings` to a session."""
    with contextlib.closing(S3Server()) as server:
        yield server
