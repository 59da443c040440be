"""Counts a month's visitors from daily sketches, without reading the visits again.

Daily counts do not add up, since people come back. Daily sketches do: each is a few KiB however
many visitors it has seen, and any set of days can be merged later.

    keyfold run examples/sketches.py [VISITS]
"""

import sys
import tempfile

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

DAYS = 28


def main(count: int, folder: str) -> None:
    spark = SparkSession.builder.appName("sketches").getOrCreate()
    number = F.col("id")
    visits = spark.range(count).select(
        (number % DAYS).alias("day"),
        F.pmod(F.xxhash64(number), F.lit(count // 10 + 1)).alias("visitor"),
    )
    visits.groupBy("day").agg(F.hll_sketch_agg("visitor").alias("sketch")).write.parquet(folder)

    days = spark.read.parquet(folder)
    merged = F.hll_sketch_estimate(F.hll_union_agg("sketch"))
    added = F.sum(F.hll_sketch_estimate("sketch"))
    [(size, by_adding, by_merging)] = days.agg(F.sum(F.length("sketch")), added, merged).collect()
    [(exact,)] = visits.agg(F.countDistinct("visitor")).collect()

    print(f"{count:,} visits became {DAYS} sketches, {size:,} bytes in all.")
    print(f"Adding the days' counts: {by_adding:>12,} visitors")
    print(f"Merging their sketches:  {by_merging:>12,} visitors")
    print(f"Counting exactly:        {exact:>12,} visitors")
    spark.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000, f"{scratch}/days")
