"""Asks real Spark for the answers that the files lack. It needs the full `pyspark` and Java."""

import os

from expressions import ANSWERS, Case, create_table, evaluate, read
from pyspark.sql import SparkSession


def main():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    create_table(spark)
    for path in ANSWERS:
        lines = []
        for item in read(path):
            if isinstance(item, Case):
                lines += [
                    item.expression,
                    *(f"  {line}" for line in item.answer or evaluate(spark, item)),
                ]
            else:
                lines.append(item)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
