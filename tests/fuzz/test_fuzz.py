"""No input breaks the server: neither what the fuzzers once found, nor their first few hundred."""

import ast
import contextlib
from pathlib import Path

import pytest

from tests.fuzz.campaign import FUZZERS, PASSES, encoded, run
from tests.fuzz.target import SETTINGS, Target

LINES = Path(__file__).with_name("findings.txt").read_text(encoding="utf-8").splitlines()
FINDINGS = [ast.literal_eval(line) for line in LINES if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def target():
    with contextlib.closing(Target()) as started:
        yield started


@pytest.mark.parametrize("case", FINDINGS, ids=lambda case: ascii(case)[1:60])
def test_a_finding_gets_an_answer_or_a_proper_error(target, case):
    for session in range(len(SETTINGS)):
        assert target.judge(encoded(case), session) in PASSES


@pytest.mark.parametrize("name", FUZZERS)
def test_a_fuzzer_finds_nothing(target, name):
    verdicts, findings = run(target, name, seed=0, executions=200)
    assert findings == {}
    assert verdicts["answer"], "its inputs never get past the parser"
    assert target.answers()


def test_the_judge_sees_a_server_die(target):
    target._server.kill()
    assert target.judge(encoded("SELECT 1")).startswith("crash")
    assert target.judge(encoded("SELECT 1")) == "answer"
