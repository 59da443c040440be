"""Long, wide and repeated pipelines, and unusual errors, behave as on Beam's own runner."""

import os
import sys

import apache_beam as beam
import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from keyfold.beam import KeyfoldRunner
from tests.waiting import wait_until


class Refused(Exception):
    def __init__(self, message, status):
        super().__init__(message, status)


@pytest.mark.parametrize(
    ("make", "kind", "start", "others"),
    [
        (lambda: Refused("no", 403), Refused, "no [while", (403,)),
        (lambda: KeyError("tea"), KeyError, "tea [while", ()),
        (lambda: b"\xff".decode(), UnicodeDecodeError, "utf-8", (b"\xff", 0, 1)),
        (lambda: ValueError("\0\n" * 100_000), ValueError, "\0\n\0", ()),
        (lambda: GeneratorExit(), RuntimeError, "GeneratorExit", ()),
    ],
    ids=["two arguments", "key", "bytes", "long", "no Exception"],
)
def test_an_error_keeps_its_class_and_arguments(collect, make, kind, start, others):
    def fail(_):
        raise make()

    with pytest.raises(kind) as raised:
        collect(beam.Create([1]) | "Fail" >> beam.Map(fail))
    message, *rest = raised.value.args
    assert message.startswith(start) and message.endswith("Fail']")
    assert tuple(rest[:3]) == others


def test_a_long_chain_of_steps_runs(collect):
    def build(pipeline):
        numbers = pipeline | beam.Create([0])
        for step in range(260):
            numbers |= f"Add {step}" >> beam.Map(lambda number: number + 1)
        return numbers

    assert collect(build) == [260]


def test_side_inputs_travel_with_a_stage_only_while_they_are_small_together(collect, monkeypatch):
    def build(pipeline):
        seed = pipeline | beam.Create([900_000])
        sides = [seed | f"Side {n}" >> beam.Map(os.urandom) for n in range(5)]
        views = map(beam.pvalue.AsSingleton, sides)
        return seed | "Measure" >> beam.Map(lambda _, *sides: sum(map(len, sides)), *views)

    carried = []
    work = sys.modules["keyfold.beam._job"].StageWork

    def spy(stage, context, partitions, small, *rest):
        carried.append(len(small))
        return work(stage, context, partitions, small, *rest)

    monkeypatch.setattr("keyfold.beam._job.StageWork", spy)
    assert collect(build) == [4_500_000]
    assert max(carried) == 2


def test_runs_share_a_server_while_nothing_changes_but_never_a_worker(collect, monkeypatch):
    def run():
        def look(_):
            parent = psutil.Process().parent()
            return parent.ppid(), os.getpid(), os.getenv("FLAVOUR")

        pipeline = beam.Pipeline(KeyfoldRunner(), PipelineOptions([]))
        return collect(beam.Create([1]) | beam.Map(look), pipeline)[0]

    first, second = run(), run()
    assert first[0] == second[0] and first[1] != second[1]
    monkeypatch.setenv("FLAVOUR", "mint")
    monkeypatch.setattr("keyfold.beam._spare._KEPT_SECONDS", 0.1)
    server, _, flavour = run()
    assert flavour == "mint" and not psutil.pid_exists(first[0])
    wait_until(lambda: not psutil.pid_exists(server))
