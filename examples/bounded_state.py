"""Finds each user's last three pages in two ways, when a crawler has nine visits in ten.

Both give the same answer. The first keeps every visit until the end, so its state grows with the
crawler. The second ranks and filters, and keyfold then keeps three rows for each user.

    keyfold run examples/bounded_state.py [VISITS]
"""

import sys

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

VISIT = F.struct("time", "page")


def keep_all_then_cut(visits: DataFrame) -> DataFrame:
    latest_first = F.sort_array(F.collect_list(VISIT), asc=False)
    return visits.groupBy("user").agg(F.slice(latest_first, 1, 3).alias("last"))


def keep_three(visits: DataFrame) -> DataFrame:
    place = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("time")))
    return keep_all_then_cut(visits.withColumn("place", place).where("place <= 3"))


def main(count: int) -> None:
    spark = SparkSession.builder.appName("bounded state").getOrCreate()
    number = F.col("id")
    user = F.concat(F.lit("user"), F.floor(number / 10) % 3)
    visits = spark.range(count).select(
        F.when(number % 10 > 0, "crawler").otherwise(user).alias("user"),
        number.alias("time"),
        (number % 7).alias("page"),
    )
    for way in (keep_all_then_cut, keep_three):
        print(way.__name__)
        pages = way(visits).select("user", F.col("last.page").alias("pages"))
        pages.explain()
        pages.orderBy("user").show()
    spark.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000)
