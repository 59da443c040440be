"""A cluster's tasks come home as one profile, with the same names, keys and advice."""

import json

import pytest

from tests.cluster_nodes import Cluster
from tests.insight.watched import step, total

JOB = """
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.getOrCreate()
events = spark.range(1_000_000).selectExpr("if(id % 10 > 0, 'whale', string(id)) as user", "id")
events.groupBy("user").agg(F.size(F.collect_list("id"))).toArrow()
events.repartition(4).groupBy("user").count().toArrow()
events.toArrow()
"""


def test_executors_figures_are_merged_by_stage(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    report = tmp_path / "report.json"
    with Cluster(tmp_path) as cluster:
        ran = cluster.keyfold("run", cluster.flag, "--report", report, tmp_path / "job.py")
    assert ran.returncode == 0, ran.stderr
    lists, counts, rows = json.loads(report.read_text())["queries"]

    fold = step(lists, "Fold")
    assert (fold["detail"], fold["grouping"]["groups"]) == ("group by user", 100_001)
    assert (fold["task_count"], total(fold, "rows_in")) == (2, 1_000_000)
    assert fold["figures"]["rows_in"]["most"] > 900_000
    assert fold["heavy_keys"][0]["share"] == pytest.approx(0.9, abs=0.04)
    assert lists["summary"]["rows_read"] == 1_000_000 and lists["summary"]["rows_out"] == 100_001
    read = sorted(source for it in lists["steps"] for source in it["inputs"])
    assert read == list(range(len(lists["steps"]) - 1))

    advice = [[it["kind"] for it in profile["advice"]] for profile in (lists, counts, rows)]
    assert advice == [["growing_list"], ["needless_repartition"], ["large_result"]]
    assert 'partitionBy("user")' in lists["advice"][0]["code"]
