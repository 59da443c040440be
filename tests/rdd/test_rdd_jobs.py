"""RDD jobs give real Spark's answers, down to the partition and the spelling of each key."""

import json
from pathlib import Path

import pytest
from rdd_jobs import JOBS

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_sparks_answer(sc, spark, name):
    assert repr(JOBS[name](sc, spark)) == ANSWERS[name]
