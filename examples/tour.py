"""A tour of `groupBy`, on eight orders. It is plain PySpark.

keyfold run examples/tour.py
"""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

ORDERS = [
    ("Oslo", "ann", "tea", 4),
    ("Oslo", "ann", "jam", 9),
    ("Oslo", "bob", "tea", 6),
    ("Oslo", "cyd", "tea", None),
    ("Lima", "dan", "jam", 12),
    ("Lima", "dan", "jam", 3),
    ("Lima", "eva", "tea", 5),
    (None, "fay", "jam", 7),
]


def show(title: str, table: DataFrame) -> None:
    print(title)
    table.show(truncate=False)


def main() -> None:
    spark = SparkSession.builder.appName("tour").getOrCreate()
    orders = spark.createDataFrame(ORDERS, "city string, buyer string, item string, paid int")

    cities = orders.groupBy("city").agg(
        F.count("*").alias("orders"),
        F.count("paid").alias("paid_orders"),
        F.sum("paid").alias("total"),
        F.countDistinct("buyer").alias("buyers"),
    )
    show("A null key is a group, and a null value is skipped", cities.orderBy("city"))

    items = orders.groupBy("item").agg(
        F.median("paid").alias("median"),
        F.max_by("buyer", "paid").alias("paid_most"),
        F.sort_array(F.collect_set("city")).alias("cities"),
    )
    show("An aggregate can give a value from the group, or all of them", items.orderBy("item"))

    by_size = orders.groupBy((F.col("paid") >= 6).alias("large")).count()
    show("A key can be any expression", by_size.where("count > 1").orderBy("large"))

    pivoted = orders.groupBy("city").pivot("item").sum("paid")
    show("A pivot makes a column of each value", pivoted.orderBy("city"))

    levels = orders.dropna().rollup("city", "item")
    subtotals = levels.agg(F.sum("paid").alias("total"), F.grouping_id().alias("level"))
    show("A rollup adds subtotals", subtotals.orderBy("level", "city", "item"))

    share = F.col("paid") / F.sum("paid").over(Window.partitionBy("city"))
    shares = orders.where("city = 'Lima'").withColumn("share", share)
    show("A window keeps the rows of each group", shares.orderBy("paid"))

    orders.createOrReplaceTempView("orders")
    regulars = "SELECT buyer, sum(paid) AS total FROM orders GROUP BY buyer HAVING count(*) > 1"
    show("SQL asks the same questions", spark.sql(regulars).orderBy("buyer"))
    spark.stop()


if __name__ == "__main__":
    main()
