"""Data that outgrows a worker: one huge group, too many keys, a long sort.

`KEYFOLD_WHALE_VALUES=50000000` runs the first test at full size.
"""

import operator
import os

import psutil
import pytest

import keyfold
from tests.resident import needs_linux, peak_mib

pytestmark = needs_linux

SERVER_MIB, WORKER_MIB = 512, 256
WHALE_VALUES = int(os.getenv("KEYFOLD_WHALE_VALUES", "8000000"))


@pytest.fixture
def sc(tmp_path):
    """On a new server, which must stay within its limit, as must its workers."""
    others = set(psutil.Process().children())
    with keyfold.session(threads=2, memory_limit=f"{SERVER_MIB}MiB", spill_dir=tmp_path) as spark:
        [server] = set(psutil.Process().children()) - others
        yield spark.sparkContext
        workers = [peak_mib(worker.pid) for worker in server.children(recursive=True)]
        print(f"server {peak_mib(server.pid):.0f} MiB, workers up to {max(workers):.0f} MiB")
        assert peak_mib(server.pid) <= SERVER_MIB
        assert max(workers) <= WORKER_MIB
    assert list(tmp_path.iterdir()) == []


def padded(number):
    return str(number).zfill(2000)


def test_a_whale_is_walked_twice(sc):
    groups = sc.range(WHALE_VALUES, numSlices=2).map(lambda n: ("moby", n)).groupByKey().cache()
    walked = groups.mapValues(lambda values: (len(values), sum(values), max(values))).collect()
    assert walked == [("moby", (WHALE_VALUES, sum(range(WHALE_VALUES)), WHALE_VALUES - 1))]


def test_a_whale_of_wide_values_is_joined_in_order(sc):
    left = sc.range(150_000, numSlices=2).map(lambda n: (n % 10 == 0 and n, padded(n)))
    joined = left.join(sc.parallelize([(0, "x")], 1), 2).values()
    numbers = joined.map(lambda pair: int(pair[0])).collect()
    assert numbers == [n for n in range(150_000) if n == 0 or n % 10]


def test_more_keys_than_a_reader_holds_are_split(sc):
    # Keys are spread over the buckets of 32 partitions, and all sent to the first.
    pairs = sc.range(200_000, numSlices=2).map(lambda n: (n // 2, padded(n)))
    for merged in (
        pairs.groupByKey(32, lambda key: 0).mapValues("".join),
        pairs.reduceByKey(operator.add, 32, lambda key: 0),
    ):
        right = merged.map(lambda p: p[1] == padded(2 * p[0]) + padded(2 * p[0] + 1))
        assert right.countByValue() == {True: 100_000}


@pytest.mark.parametrize("by_ranges", [True, False])
def test_a_long_partition_is_sorted_on_disk(sc, by_ranges):
    pairs = sc.range(150_000, numSlices=2).map(lambda n: (n * 7919 % 1000, padded(n)))
    within = pairs.repartitionAndSortWithinPartitions(1, ascending=False)
    numbers = (pairs.sortByKey(False, 1) if by_ranges else within).values().map(int).collect()
    assert numbers == sorted(range(150_000), key=lambda n: -(n * 7919 % 1000))
