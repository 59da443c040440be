"""Records real Spark's answers to `rdd_jobs.py`. It needs the full `pyspark` and Java.

PYTHONHASHSEED=0 python tests/rdd/record_rdd_jobs.py [JOB...]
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
    quiet = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    spark = SparkSession.builder.master("local[2]").config(map=quiet).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    path = Path(__file__).with_name("answers.json")
    answers = json.loads(path.read_text())
    answers |= {name: repr(JOBS[name](spark.sparkContext, spark)) for name in sys.argv[1:] or JOBS}
    path.write_text(json.dumps({name: answers[name] for name in JOBS}, indent=1) + "\n")
