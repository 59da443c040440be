"""What the tests of a server put between it and its clients, and in place of its clock."""

import contextlib

import pytest
from pyspark.sql import SparkSession
from pyspark.sql.connect.client.retries import DefaultPolicy

from tests.server.clock import Clock
from tests.server.relay import Relay


@pytest.fixture
def through_relay(start_server):
    """Gives a relay to a server, and a session that goes through it and is quick to retry."""
    with contextlib.ExitStack() as stack:

        def connect(server):
            relay = stack.enter_context(contextlib.closing(Relay(server.address)))
            spark = stack.enter_context(SparkSession.builder.remote(relay.address).create())
            spark.client.set_retry_policies([DefaultPolicy(max_retries=300, max_backoff=200)])
            stack.callback(relay.mend)
            return relay, spark

        yield connect


@pytest.fixture
def clock(tmp_path_factory):
    """Give `clock.env` to a server."""
    return Clock(tmp_path_factory.mktemp("clock"))
