"""keyfold's cluster and Spark's standalone one, on loopback, with an executor for each thread."""

import json
import os
import secrets
import socket
import subprocess
import sys
import urllib.request
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import pyspark
from pyspark.sql import SparkSession

from benchmark.engines import Resources, Way, keyfold_version
from benchmark.engines.spark import PySpark, start_keyfold
from benchmark.query import Query

LOOPBACK = "127.0.0.1"
# How long Spark's executors may take to start.
PATIENCE = "120s"


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


class Keyfold(PySpark):
    """Its peak memory is that of one executor."""

    apart = False

    def __init__(self, resources: Resources) -> None:
        os.environ["SPARK_CONNECT_AUTHENTICATE_TOKEN"] = secrets.token_hex(16)
        _, scheduler = start_keyfold("scheduler", "--port=0")
        memory = psutil.virtual_memory().total // 2 // resources.threads
        flags = ["--threads=1", f"--memory-limit={memory}", f"--spill-dir={resources.spill_dir}"]
        for number in range(resources.threads):
            host = f"--host=127.0.0.{1 + number * self.apart}"
            self.pid, _ = start_keyfold("executor", f"--scheduler={scheduler}", host, *flags)
        _, address = start_keyfold("serve", "--port=0", f"--cluster={scheduler}", "--ui-port=0")
        self.version = keyfold_version()
        self.connect(address)

    def shuffled_bytes(self) -> int:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        link = urlsplit(str(self.session.conf.get("spark.keyfold.uiWebUrl")))
        with opener.open(link._replace(path="/api/queries").geturl()) as page:
            last = max(json.load(page)["queries"], key=lambda profile: profile["id"])
        return int(last["summary"]["shuffled_bytes"])


class Apart(Keyfold):
    """Its executors take each other for other machines, and so exchange rows through TLS."""

    apart = True


class OneExecutor(Keyfold):
    def __init__(self, resources: Resources) -> None:
        super().__init__(replace(resources, threads=1))


class Standalone(PySpark):
    def __init__(self, resources: Resources) -> None:
        home, folder, port = Path(pyspark.__file__).parent, resources.spill_dir, _free_port()
        master = f"spark://{LOOPBACK}:{port}"
        memory = f"{psutil.virtual_memory().total // 2 // resources.threads >> 20}m"
        os.environ.update(
            SPARK_HOME=str(home), SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable
        )
        guarded = {
            "spark.authenticate": "true",
            "spark.authenticate.secret": secrets.token_hex(16),
            "spark.master.rest.enabled": "false",
        }
        properties = folder / "spark.properties"
        properties.write_text("".join(f"{key} {value}\n" for key, value in guarded.items()))

        def start(role: str, *arguments: str) -> None:
            flags = ["--host", LOOPBACK, "--webui-port", "0", "--properties-file", str(properties)]
            name = f"org.apache.spark.deploy.{role.lower()}.{role}"
            subprocess.Popen([home / "bin" / "spark-class", name, *flags, *arguments])

        start("Master", "--port", str(port))
        for number in range(resources.threads):
            work = str(folder / f"worker-{number}")
            start("Worker", "--cores", "1", "--memory", memory, "--work-dir", work, master)
        settings: dict[str, Any] = {
            **guarded,
            "spark.driver.host": LOOPBACK,
            "spark.executor.memory": memory,
            "spark.cores.max": resources.threads,
            # The clock starts only when every executor is there.
            "spark.scheduler.minRegisteredResourcesRatio": 1.0,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": PATIENCE,
            "spark.local.dir": str(folder),
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
        }
        self.session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
        self.session.sparkContext.setLogLevel("ERROR")
        self.version = self.session.version
        # An executor appears only once it has started, which its first task waits for.
        self.session.range(resources.threads).count()
        children = psutil.Process().children(recursive=True)
        commands = {p.pid: p.as_dict(["cmdline"], ad_value=[])["cmdline"] for p in children}
        self.pid = next(pid for pid, command in commands.items() if "--executor-id" in command)

    def ways(self, query: Query) -> list[Way]:
        ways = super().ways(query)
        # A first run is so slow that it would be the only one, and would time cold JVMs.
        ways[0].run()
        return ways
