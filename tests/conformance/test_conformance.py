"""Each conformance case gives the answer that Apache Spark gave.

    pytest tests/conformance -k recipes.                  one area
    pytest tests/conformance --remote sc://HOST:PORT      any Spark Connect server

Cases in expected_failures.txt must fail on keyfold, so that the list can only shrink. `--runxfail`
shows why they fail. `record.py` records answers for new cases.
"""

import pytest

from suite import FOLDER, all_cases, answer, difference, recorded_answers

CASES = list(all_cases())
LINES = (FOLDER / "expected_failures.txt").read_text().splitlines()
EXPECTED_FAILURES = {line.partition("#")[0].strip() for line in LINES} - {""}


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
    if str(case) in EXPECTED_FAILURES and not request.config.getoption("--remote"):
        request.applymarker(pytest.mark.xfail(reason="in expected_failures.txt", strict=True))
    got = answer(case, spark, tmp_path)
    if problem := difference(want, got, case.name.endswith("_ordered")):
        pytest.fail(problem, pytrace=False)


def test_every_expected_failure_names_a_case():
    assert EXPECTED_FAILURES.issubset(map(str, CASES))
