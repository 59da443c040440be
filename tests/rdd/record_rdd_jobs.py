"""Records real Spark's answers to `rdd_jobs.py`. It needs the full `pyspark` and Java.

PYTHONHASHSEED=0 python tests/rdd/record_rdd_jobs.py
"""

import json
import os
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession
from rdd_jobs import JOBS

if __name__ == "__main__":
    os.environ.update(TZ="UTC", PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    time.tzset()
    spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    answers = {name: repr(job(spark.sparkContext, spark)) for name, job in JOBS.items()}
    Path(__file__).with_name("answers.json").write_text(json.dumps(answers, indent=1) + "\n")
