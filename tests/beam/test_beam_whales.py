"""One key whose values would not fit in a worker as a list.

Set `KEYFOLD_WHALE_VALUES` to run it larger: 50000000 takes a few minutes.
"""

import os
from itertools import pairwise

import apache_beam as beam
import pytest
from apache_beam.transforms import window

from keyfold.beam import GroupByKeySorted
from tests.resident import needs_linux, peak_mib

pytestmark = needs_linux

VALUES = int(os.getenv("KEYFOLD_WHALE_VALUES", "4000000"))
PARTS = 8


def numbers(part, count=VALUES):
    """All those below the count, in no order."""
    yield from (("moby", number * 7919 % count) for number in range(part, count, PARTS))
    yield "peak", int(peak_mib())


def walked_twice(key, values):
    if key == "peak":
        return "writers", max(values)
    return key, (sum(1 for _ in values), sum(values), peak_mib())


def in_order(key, values):
    assert key == "peak" or all(first + 1 == second for first, second in pairwise(values))
    return key, values


def co_grouped(pairs):
    other = pairs.pipeline | "Other" >> beam.Create([("moby", "dick")])
    groups = (pairs, other) | beam.CoGroupByKey()
    return groups | beam.MapTuple(lambda key, both: (key, both[0]))


GROUPINGS = {
    "GroupByKey": lambda pairs: pairs | beam.GroupByKey(),
    "CoGroupByKey": co_grouped,
    "GroupByKeySorted": lambda pairs: pairs | GroupByKeySorted() | beam.MapTuple(in_order),
}


@pytest.mark.parametrize("grouping", GROUPINGS.values(), ids=GROUPINGS)
def test_a_whale_is_walked_in_bounded_memory(collect, new_pipeline, start_server, grouping):
    def build(pipeline):
        pairs = pipeline | beam.Create(range(PARTS)) | beam.FlatMap(numbers)
        return grouping(pairs) | beam.MapTuple(walked_twice)

    server = start_server("--memory-limit=512MiB")
    found = dict(collect(build, new_pipeline(server=server)))
    count, total, reader_mib = found["moby"]
    server_mib = peak_mib(server.process.pid)
    print(f"Peak MiB: server {server_mib:.0f}, writer {found['writers']}, reader {reader_mib:.0f}")
    assert (count, total) == (VALUES, VALUES * (VALUES - 1) // 2)
    assert max(found["writers"], reader_mib) <= 256
    assert server_mib <= 512


def test_a_long_session_is_not_held_in_memory(collect):
    def events(part):
        for second in range(part, 30_000, PARTS):
            yield window.TimestampedValue(("moby", f"{second:010000}"), second)

    def build(pipeline):
        pairs = pipeline | beam.Create(range(PARTS)) | beam.FlatMap(events)
        groups = pairs | beam.WindowInto(window.Sessions(2)) | beam.GroupByKey()
        return groups | beam.MapTuple(lambda _, texts: (sum(map(len, texts)), peak_mib()))

    [(characters, worker_mib)] = collect(build)
    assert characters == 300_000_000
    assert worker_mib <= 256
