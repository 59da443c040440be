"""A session whose web UI the tests can ask for its profiles."""

import pytest

import keyfold
from tests.insight.watched import Watched


@pytest.fixture(scope="module")
def watched():
    with keyfold.session(threads=2, memory_limit="512MiB", ui_port=0) as spark:
        yield Watched(spark)
