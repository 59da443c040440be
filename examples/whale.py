"""One user has five events in six, and the job collects each user's events into a list.

At the default size that one list is larger than the memory limit. It still becomes one row of a
Parquet file, and the user's exact median and distinct count come out beside it.

    keyfold run --memory-limit 512MiB examples/whale.py [EVENTS]
"""

import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def main(count: int) -> None:
    spark = SparkSession.builder.appName("whale").getOrCreate()
    number = F.col("id")
    events = spark.range(count).select(
        F.when(number % 6 == 0, number).otherwise(-1).alias("user"),
        F.concat(F.lit("event-"), F.lpad(number.cast("string"), 10, "0")).alias("event"),
        (number % 1000).alias("amount"),
    )
    users = events.groupBy("user").agg(
        F.collect_list("event").alias("events"),
        F.countDistinct("event").alias("different"),
        F.median("amount").alias("median"),
    )
    with tempfile.TemporaryDirectory() as folder:
        users.write.parquet(f"{folder}/users")
        written = spark.read.parquet(f"{folder}/users")
        written.drop("events").orderBy(F.desc("different"), "user").show(3)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.parquet"))
        print(f"Wrote {written.count():,} lists in {size / 2**20:,.0f} MiB.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60_000_000)
