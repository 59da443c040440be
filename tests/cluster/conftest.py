"""A cluster of a test's own, whose nodes it may kill."""

import pytest

from tests.cluster_nodes import Cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster
