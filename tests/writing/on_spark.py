"""Runs under the full `pyspark`: `on_spark.py FOLDER`, for test_other_engines.py.

Spark copies each table under FOLDER/keyfold to FOLDER/copied, as Parquet. It also writes the
typed rows to FOLDER/spark in each way that keyfold wrote them.
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

folder = Path(sys.argv[1])
settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.warehouse.dir": str(folder / "warehouse"),
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
for name, way in json.loads((folder / "ways.json").read_text()).items():
    reader = spark.read.format(way["format"]).options(**way["options"])
    if way["format"] != "parquet":
        reader = reader.schema(way["schema"])
    reader.load(str(folder / "keyfold" / name)).write.parquet(str(folder / "copied" / name))
    if way["query"]:
        writer = spark.sql(way["query"]).write.format(way["format"]).options(**way["options"])
        writer.partitionBy(way["partition_by"]).save(str(folder / "spark" / name))
