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

from pyspark.sql import SparkSession

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS / "conformance"), str(TESTS / "rdd")]

from rdd_jobs import JOBS  # noqa: E402

from suite import FOLDER, all_cases, answer, difference, recorded_answers  # noqa: E402

# How it shows that a case uses a part of PySpark that this version does not have yet.
LACKS = re.compile(
    r"AttributeError: (module 'pyspark|'\w+' object has no)|ImportError: cannot import name"
    r"|unexpected keyword argument|positional arguments? but|'Column' object is not callable"
)


def lines(path):
    return {line.partition("#")[0].strip() for line in path.read_text().splitlines()}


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
    excused = lines(FOLDER / "expected_failures.txt")
    checks = [(conformance, case) for case in all_cases() if str(case) not in excused]
    checks += [(rdd_job, name) for name in JOBS]
    counts = Counter()
    for check, case in checks[::stride]:
        problem = check(case)
        verdict = "same" if not problem else "newer" if LACKS.search(problem) else "different"
        counts[verdict] += 1
        if verdict == "different":
            print(f"{case}: {problem[:400]!r}", flush=True)
    print(dict(counts))
    return int(counts["different"] > 0)


sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1))
