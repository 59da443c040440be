"""Adds up sales by shop in two ways, when one shop has nine sales in ten.

`CombinePerKey` adds them where they are read, and ships one accumulator for each shop from each
task. `GroupByKey` ships every sale, and one task then walks all those of the hot shop.

    python examples/hot_key.py [SALES] [pipeline options]
"""

import sys
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, is_empty

from keyfold.beam import KeyfoldRunner

PARTS = 20


def sales(part: int, count: int) -> Iterator[tuple[str, int]]:
    for number in range(part, count, PARTS):
        yield f"shop {number // 10 % 100}" if number % 10 == 0 else "online", number % 50


def main(count: int, flags: list[str]) -> None:
    pipeline = beam.Pipeline(KeyfoldRunner(), PipelineOptions(flags))
    amounts = pipeline | beam.Create(range(PARTS)) | beam.FlatMap(sales, count)
    combined = amounts | "Combine" >> beam.CombinePerKey(sum)
    groups = amounts | "Group" >> beam.GroupByKey()
    added = groups | beam.MapTuple(lambda shop, values: (shop, sum(values)))
    both = (combined, added) | "Compare" >> beam.CoGroupByKey()
    assert_that(both | beam.Filter(lambda shop: shop[1][0] != shop[1][1]), is_empty())

    metrics = pipeline.run().metrics()
    print(f"{count:,} sales. Both ways give the same totals.")
    for label in ("Combine", "Group"):
        found = metrics.query(MetricsFilter().with_namespace("keyfold").with_step(label))
        shuffled = {counter.key.metric.name: counter.committed for counter in found["counters"]}
        records, size = shuffled["shuffled_records"], shuffled["shuffled_bytes"]
        print(f"{label:<8}shipped {records:>12,} records in {size:>12,} bytes")


if __name__ == "__main__":
    counted = len(sys.argv) > 1 and sys.argv[1].isdigit()
    main(int(sys.argv[1]) if counted else 2_000_000, sys.argv[1 + counted :])
