"""Finds the last three pages of each user who has three, when a crawler has nine visits in ten.

All three ways give the same answer. The first measures the whole list, so its state grows with the
crawler. The second ranks and filters, and the third reads only one end of the sorted list. For
those, keyfold keeps three rows for each user.

    keyfold run examples/bounded_state.py [VISITS]
"""

import sys

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

LATEST_FIRST = F.sort_array(F.collect_list(F.struct("time", "page")), asc=False)


def keep_all(visits: DataFrame) -> DataFrame:
    histories = visits.groupBy("user").agg(LATEST_FIRST.alias("history"))
    return histories.where("size(history) >= 3").withColumn("last", F.slice("history", 1, 3))


def rank_first(visits: DataFrame) -> DataFrame:
    place = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("time")))
    return keep_all(visits.withColumn("place", place).where("place <= 3"))


def cut_first(visits: DataFrame) -> DataFrame:
    latest = visits.groupBy("user").agg(F.slice(LATEST_FIRST, 1, 3).alias("last"))
    return latest.where("size(last) = 3")


def main(count: int) -> None:
    spark = SparkSession.builder.appName("bounded state").getOrCreate()
    number = F.col("id")
    user = F.concat(F.lit("user"), F.floor(number / 10) % 3)
    visits = spark.range(count).select(
        F.when(number % 10 > 0, "crawler").otherwise(user).alias("user"),
        number.alias("time"),
        (number % 7).alias("page"),
    )
    for way in (keep_all, rank_first, cut_first):
        print(way.__name__)
        pages = way(visits).select("user", F.col("last.page").alias("pages"))
        pages.explain()
        pages.orderBy("user").show()
    spark.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000)
