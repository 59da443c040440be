"""Each conformance case gives Spark's answer through a scheduler and two executors too."""

import pytest

from suite import answer, difference, recorded_answers
from test_conformance import CASES
from tests.cluster_nodes import Cluster
from tests.conftest import new_session

# The cases' tables are tiny, and would otherwise be read by one task and joined where they are.
SPLIT = {"spark.sql.leafNodeDefaultParallelism": "3", "spark.sql.autoBroadcastJoinThreshold": "100"}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), apart=False) as cluster:
        yield cluster.server().address


@pytest.mark.parametrize("case", CASES, ids=str)
def test_answer_on_a_cluster_is_sparks(case, address, tmp_path):
    with new_session(address) as spark:
        for key, value in SPLIT.items():
            spark.conf.set(key, value)
        got = answer(case, spark, tmp_path)
    want = recorded_answers(case.area)[case.name]
    if problem := difference(want, got, case.name.endswith("_ordered")):
        pytest.fail(problem, pytrace=False)
