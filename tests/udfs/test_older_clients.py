"""Jobs whose environment has an older PySpark, which the workers then use too."""

import os
import subprocess
from pathlib import Path

import pytest

JOB = """
import keyfold
from pyspark.sql import SparkSession, functions as F

class Count:
    create_accumulator = lambda self: 0
    add_input = lambda self, count, value: count + 1
    merge_accumulators = lambda self, counts: sum(counts)
    extract_output = lambda self, count: count

numbers = SparkSession.builder.getOrCreate().range(0, 3, 1, 1)
listed = numbers.select(F.udf(lambda n: [n], "array<long>", useArrow=True)("id").alias("n"))
print(listed.mapInPandas(lambda frames: frames, listed.schema).collect()[2].n)
print(numbers.agg(keyfold.combiner(Count(), "long")("id")).first()[0])
numbers.foreach(id)
try:
    numbers.groupBy("id").applyInPandas(lambda frame: frame, "other long").collect()
except Exception as error:
    print("RESULT_COLUMN_NAMES_MISMATCH" in str(error))
try:
    print(numbers.rdd.map(lambda row: (0, row.id)).reduceByKey(max).toDF().first()[1])
except NotImplementedError as error:
    print(str(error).splitlines()[0])
"""


@pytest.mark.parametrize(
    ("version", "last"),
    [("4.0.1", "keyfold does not support RDDs with PySpark 4.0."), ("4.1.0", "2")],
)
def test_a_job_runs_with_an_older_client(keyfold_binary, tmp_path, version, last):
    client = Path.home() / ".cache/keyfold/pysparks" / version
    if not client.is_dir():
        pytest.skip("needs the clients of scripts/fetch_pysparks.sh")
    (tmp_path / "job.py").write_text(JOB)
    path = os.pathsep.join(filter(None, [str(client), os.getenv("PYTHONPATH")]))
    ran = subprocess.run(
        [keyfold_binary, "run", tmp_path / "job.py"],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.stdout.splitlines() == ["[2]", "3", "True", last], ran.stderr
