"""Record Apache Spark's answers to conformance cases. Needs the full pyspark package and Java.

python tests/conformance/record.py keys windows.some_case
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from pyspark.sql import SparkSession

from suite import all_cases, answer, answers_path, recorded_answers


def local_spark() -> SparkSession:
    os.environ["TZ"] = "UTC"  # the client shows timestamps in its own zone
    time.tzset()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
    spark = builder.config("spark.ui.showConsoleProgress", False).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", metavar="AREA[.CASE]", nargs="*", help="default: every case")
    cases = list(all_cases())
    only = set(parser.parse_args().only) or {case.area for case in cases}
    if unknown := only - {name for case in cases for name in (case.area, str(case))}:
        parser.error(f"no such area or case: {', '.join(sorted(unknown))}")

    spark = local_spark()
    status = 0
    for case in cases:
        if not only & {case.area, str(case)}:
            continue
        with tempfile.TemporaryDirectory() as folder:
            got = answer(case, spark.newSession(), Path(folder))
        message = got.pop("message", "")
        if got == {"error": None}:
            print(f"{case} fails without an error condition: {message}", file=sys.stderr)
            status = 1
            continue
        answers = {**recorded_answers(case.area), case.name: got}
        names = [other.name for other in cases if other.area == case.area]
        lines = [f' "{name}": {json.dumps(answers[name])}' for name in names if name in answers]
        answers_path(case.area).write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(f"{case}: {json.dumps(got)[:200]}")
    return status


if __name__ == "__main__":
    sys.exit(main())
