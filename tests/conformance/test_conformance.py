"""Each conformance case gives the answer that Apache Spark gave.

    pytest tests/conformance -k recipes.                  one area
    pytest tests/conformance --remote sc://HOST:PORT      any Spark Connect server

`record.py` records answers for new cases.
"""

import pytest

from suite import all_cases, answer, difference, recorded_answers

CASES = list(all_cases())

# Little enough memory that a few thousand rows spill.
SQUEEZED = {"spark.keyfold.batchRows": "3", "spark.executor.memory": "512k"}


@pytest.mark.parametrize("settings", [{}, SQUEEZED], ids=["roomy", "squeezed"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_answer_is_sparks(case, settings, spark, tmp_path, request):
    if settings and request.config.getoption("--remote"):
        pytest.skip("these settings are keyfold's")
    for key, value in settings.items():
        spark.conf.set(key, value)
    want = recorded_answers(case.area).get(case.name)
    assert want, f"no recorded answer: run record.py {case}"
    got = answer(case, spark, tmp_path)
    if problem := difference(want, got, case.name.endswith("_ordered")):
        pytest.fail(problem, pytrace=False)
