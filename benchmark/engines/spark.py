"""The engines that PySpark drives: keyfold, Spark and Sail. All get the same calls."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from pyspark.sql import DataFrame, SparkSession

from benchmark.engines import Engine, Resources, Way, keyfold_version
from benchmark.query import Query


def start_keyfold(*arguments: str) -> tuple[int, str]:
    """Runs keyfold, and gives its process id and the address that it prints."""
    node = subprocess.Popen(["keyfold", *arguments], stdout=subprocess.PIPE, text=True)
    address = node.stdout.readline().strip() if node.stdout else ""
    if not address:
        raise RuntimeError(f"keyfold {arguments[0]} exited with status {node.wait()}")
    return node.pid, address


class PySpark(Engine):
    session: SparkSession
    can_cache = True

    def open(self, folder: Path, load: bool) -> None:
        self.folder = folder
        table = self.session.read.parquet(str(folder))
        if load and self.can_cache:
            table.cache().write.format("noop").mode("overwrite").save()
        table.createOrReplaceTempView("t")

    def frame(self, query: Query) -> DataFrame:
        [sql] = query.texts("spark", "t", self._view)
        return self.session.sql(sql)

    def _view(self, name: str) -> str:
        self.session.read.parquet(str(self.folder.with_name(name))).createOrReplaceTempView(name)
        return name

    def ways(self, query: Query) -> list[Way]:
        # The DataFrame is lazy: each write plans it and runs it anew.
        result = self.frame(query)
        return [
            Way(
                lambda: result.write.format("noop").mode("overwrite").save(),
                lambda folder: result.write.mode("overwrite").parquet(str(folder)),
            )
        ]

    def connect(self, address: str) -> None:
        from pyspark.sql.connect.client.retries import DefaultPolicy

        session: Any = SparkSession.builder.remote(address).create()
        # By default the client waits ten minutes for a server that has died.
        session.client.set_retry_policies([DefaultPolicy(max_retries=1)])
        self.session = session


class Keyfold(PySpark):
    def __init__(self, resources: Resources) -> None:
        flags = ["--port=0", f"--threads={resources.threads}", f"--spill-dir={resources.spill_dir}"]
        if resources.memory_limit:
            flags.append(f"--memory-limit={resources.memory_limit >> 20}MiB")
        self.pid, address = start_keyfold("serve", *flags)
        self.version = keyfold_version()
        self.connect(address)


class KeyfoldJob(PySpark):
    """The session that `keyfold run` gives a script, with Python functions and RDDs."""

    def __init__(self, resources: Resources) -> None:
        import keyfold

        self.session = keyfold.session(
            threads=resources.threads,
            memory_limit=resources.memory_limit,
            spill_dir=resources.spill_dir,
        )
        [server] = psutil.Process().children()
        self.pid, self.version = server.pid, keyfold_version()


class Spark(PySpark):
    def __init__(self, resources: Resources) -> None:
        os.environ["PYSPARK_PYTHON"] = sys.executable
        heap = resources.memory_limit or psutil.virtual_memory().total // 2
        settings: dict[str, Any] = {
            "spark.driver.memory": f"{heap >> 20}m",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": str(resources.spill_dir),
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
        }
        builder = SparkSession.builder.master(f"local[{resources.threads}]")
        self.session = builder.config(map=settings).getOrCreate()
        self.session.sparkContext.setLogLevel("ERROR")
        self.pid = psutil.Process().children()[0].pid
        self.version = self.session.version


class Sail(PySpark):
    can_cache = False

    def __init__(self, resources: Resources) -> None:
        os.environ["SAIL_EXECUTION__DEFAULT_PARALLELISM"] = str(resources.threads)
        if resources.memory_limit:
            os.environ["SAIL_RUNTIME__MEMORY_POOL__TYPE"] = "fair"
            os.environ["SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE"] = str(resources.memory_limit)
        from pysail.spark import SparkConnectServer

        self.server = SparkConnectServer("127.0.0.1", 0)
        self.server.start(background=True)
        self.version = version("pysail")
        self.connect(f"sc://localhost:{self.server.listening_address[1]}")
