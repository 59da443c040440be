"""A job on RDDs, as it would be written for Spark: visits to a site, from its log.

    keyfold run examples/rdd_visits.py [LINES]

A crawler makes nine requests in ten. Its group is walked like any other, and is never in memory.
"""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from operator import add

from pyspark import SparkConf, SparkContext

PAGES = ["/", "/search", "/item", "/cart"]


def log_line(number: int) -> str:
    if number % 1000 == 999:
        return "-- truncated"
    visitor = "crawler" if number % 10 else f"user{number // 10 % 3}"
    return f"{visitor} {number % 7 % len(PAGES)} {100 + number % 400}"


def share_of_slow(times: Iterable[int]) -> float:
    """Walks the group twice: for its mean, and then for the requests above that."""
    count = total = 0
    for time in times:
        count, total = count + 1, total + time
    return round(sum(time > total / count for time in times) / count, 3)


def main(lines: int, folder: str) -> None:
    sc = SparkContext(conf=SparkConf().setAppName("visits").setMaster("local[*]"))
    sc.range(lines).map(log_line).saveAsTextFile(f"{folder}/log")

    pages, skipped = sc.broadcast(PAGES), sc.accumulator(0)

    def parse(line: str) -> Iterator[tuple[str, str, int]]:
        match line.split():
            case [visitor, page, time]:
                yield visitor, pages.value[int(page)], int(time)
            case _:
                skipped.add(1)

    requests = sc.textFile(f"{folder}/log").flatMap(parse).cache()
    views = requests.map(lambda request: (request[1], 1)).reduceByKey(add)
    print("Views:", sorted(views.collect()))

    times = requests.map(lambda request: (request[0], request[2])).groupByKey()
    for visitor, (count, slow) in sorted(
        times.mapValues(len).join(times.mapValues(share_of_slow)).collect()
    ):
        print(f"{visitor}: {count:,} requests, {slow:.1%} slower than their mean")
    print(f"Skipped {skipped.value:,} lines")
    sc.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, scratch)
