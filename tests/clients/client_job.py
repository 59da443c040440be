"""A job that touches what differs between the builds of PySpark. It prints what it finds.

client_job.py run|session|sc://ADDRESS
"""

import functools
import sys

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import keyfold


class Count:
    def create_accumulator(self):
        return 0

    def add_input(self, count, value):
        return count + 1

    def merge_accumulators(self, counts):
        return sum(counts)

    def extract_output(self, count):
        return count


way = sys.argv[1]
if way == "session":
    spark = keyfold.session(ui_port="off")
elif way == "run":
    spark = SparkSession.builder.master("local[*]").getOrCreate()
else:
    spark = SparkSession.builder.remote(way).getOrCreate()

numbers = spark.range(0, 3, 1, 1)
listed = numbers.select(F.udf(lambda n: [n], "array<long>", useArrow=True)("id").alias("n"))
print(listed.mapInPandas(lambda frames: frames, listed.schema).collect()[2].n)
print(numbers.agg(keyfold.combiner(Count(), "long")("id")).first()[0])
numbers.foreach(id)
try:
    numbers.groupBy("id").applyInPandas(lambda frame: frame, "other long").collect()
except Exception as error:
    print("RESULT_COLUMN_NAMES_MISMATCH" in str(error))

# Large enough to be uploaded ahead of the plan, and to come back through the hatch.
large = spark.createDataFrame(pd.DataFrame({"n": range(300_000)}))
print(large.where("n >= 0").toPandas()["n"].sum())

if not way.startswith("sc://"):
    print(numbers.rdd.map(lambda row: (0, row.id)).reduceByKey(max).toDF().first()[1])
    print(spark.sparkContext.parallelize("abcab", 2).countByValue()["a"])
    deep = functools.reduce(lambda value, _: value + 1, range(200), F.col("id"))
    long = functools.reduce(lambda it, _: it.withColumn("id", F.abs("id")), range(1100), numbers)
    print(long.agg(F.max(deep)).first()[0])
spark.stop()
