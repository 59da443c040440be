"""Runs the conformance cases and the RDD jobs with whichever PySpark is first on the path.

    PYTHONPATH=~/.cache/keyfold/pysparks/4.0.1 keyfold run tests/clients/conform.py [STRIDE]

A stride of 20 takes every twentieth. It prints each mismatch, and then the counts.
"""

import json
import os
import re
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS / "conformance"), str(TESTS / "rdd")]

from rdd_jobs import JOBS  # noqa: E402

from suite import all_cases, answer, difference, recorded_answers  # noqa: E402

# How it shows that a case uses a part of PySpark that this version does not have yet.
LACKS = re.compile(
    r"AttributeError: (module 'pyspark|'\w+' object has no)|ImportError: cannot import name"
    r"|unexpected keyword argument|positional arguments? but|'Column' object is not callable"
    r"|ATTRIBUTE_NOT_SUPPORTED|UNSUPPORTED_SIGNATURE|Unsupported DataType `DataFrame`"
)
# Cases that show how PySpark itself has changed, each with the first version that does it so.
SINCE = {
    "udfs.values_that_rows_see": "4.1",  # bytes, where it gave a bytearray
    "udfs.groups_over_iterators": "4.1",
    "udfs.dtypes_of_each_group": "4.2",  # intervals in microseconds, where it gave nanoseconds
}


def conformance(case):
    spark = SparkSession.builder.create()
    with tempfile.TemporaryDirectory() as folder:
        got = answer(case, spark, Path(folder))
    spark.stop()
    want = recorded_answers(case.area)[case.name]
    return difference(want, got, case.name.endswith("_ordered"))


def rdd_job(name):
    spark = SparkSession.builder.create()
    want = json.loads((TESTS / "rdd/answers.json").read_text())[name]
    got = repr(JOBS[name](spark.sparkContext, spark))
    spark.stop()
    return None if got == want else f"want {want}, got {got}"


def main(stride):
    warnings.simplefilter("ignore")
    os.environ["TZ"] = "UTC"
    time.tzset()
    checks = [(conformance, case) for case in all_cases()]
    checks += [(rdd_job, name) for name in JOBS]
    counts = Counter()
    for check, case in checks[::stride]:
        problem = check(case)
        is_newer = LACKS.search(problem or "") or pyspark.__version__ < SINCE.get(str(case), "")
        verdict = "same" if not problem else "newer" if is_newer else "different"
        counts[verdict] += 1
        if verdict == "different":
            print(f"{case}: {problem[:400]!r}", flush=True)
    print(dict(counts))
    return int(counts["different"] > 0)


sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1))
