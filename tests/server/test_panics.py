"""A panic fails its query, wherever it happens, and the server goes on with all the others."""

import subprocess
from pathlib import Path

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.resident import needs_linux
from tests.server.operations import Operation, endless, states, wait_for_states

pytestmark = needs_linux


def test_a_panic_fails_only_its_own_query(start_server, tmp_path, capfd):
    library, switch, table = tmp_path / "reads.so", tmp_path / "switch", str(tmp_path / "table")
    source = Path(__file__).with_name("overlong_reads.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    env = {"LD_PRELOAD": str(library), "OVERLONG_READS": str(switch)}
    server = start_server("--memory-limit=320MiB", env=env)
    spark, bystander = server.session(), server.session()
    spark.range(1000, numPartitions=4).write.parquet(table)
    known = spark.read.schema("id long").parquet(table)
    _stream = Operation(endless(bystander)).execute()
    wait_for_states(bystander, "RUNNING")

    def assert_panics(action):
        with pytest.raises(PySparkException, match="INTERNAL_ERROR"):
            action()
        assert "panicked" in capfd.readouterr().err

    switch.touch()
    assert_panics(lambda: spark.read.parquet(table).schema)
    assert_panics(known.collect)
    assert_panics(known.groupBy(F.col("id") % 2).count().collect)
    assert_panics(lambda: known.write.parquet(str(tmp_path / "copy")))
    assert_panics(known.cache().count)
    assert list(states(bystander).values()) == ["RUNNING"]
    bystander.interruptAll()
    # This one reads only what it has spilled, late in its run.
    assert_panics(spark.range(20_000_000).select(F.xxhash64("id")).distinct().count)
    switch.unlink()

    assert not (tmp_path / "copy").exists()
    assert known.count() == 1000
