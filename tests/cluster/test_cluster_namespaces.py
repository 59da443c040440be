"""The cluster works with each executor in a network namespace of its own, reading and writing S3.

The test runs this file again in a new namespace, where it is the hub: it has the bridge, S3, the
scheduler and the driver. So nothing listens on the machine's own network, and every namespace ends
with its process.
"""

import contextlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cluster_nodes import Cluster
from tests.s3_server import S3Server

HUB = "10.77.0.1"
ROWS, KEYS = 120_000, 1000


def test_executors_in_other_namespaces_read_and_write_s3(tmp_path):
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs iproute2 and util-linux")
    probe = ["unshare", "--net", "ip", "link", "add", "name", "hub", "type", "bridge"]
    if refusal := subprocess.run(probe, capture_output=True, text=True).stderr:
        pytest.skip(f"network namespaces are not allowed here: {refusal.strip()}")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = ["unshare", "--net", sys.executable, __file__, tmp_path]
    hub = subprocess.run(command, env=env, capture_output=True, text=True, timeout=5 * 60)
    assert (hub.returncode, hub.stdout) == (0, "checked\n"), hub.stderr


def ip(*commands, launcher=()):
    for command in commands:
        subprocess.run([*launcher, "ip", *command.split()], check=True)


@contextlib.contextmanager
def machine(number):
    """A namespace on the hub's bridge. Gives what runs a command in it."""
    holder = ["unshare", "--net", "sh", "-c", "echo; read line"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        launcher = ["nsenter", f"--net=/proc/{process.pid}/ns/net"]
        ip(
            f"link add name to{number} type veth peer name eth0 netns {process.pid}",
            f"link set to{number} master hub up",
        )
        ip(f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up", launcher=launcher)
        yield launcher


def be_the_hub(folder, stack):
    ip("link set lo up", "link add name hub type bridge")
    ip(f"address add {HUB}/24 dev hub", "link set dev hub up")
    machines = [stack.enter_context(machine(number)) for number in (2, 3)]
    s3 = stack.enter_context(contextlib.closing(S3Server(HUB)))
    cluster = stack.enter_context(Cluster(folder, executors=0, host=HUB))

    short = cluster.keyfold("scheduler", f"--host={HUB}", "--port=0", KEYFOLD_CLUSTER_TOKEN="short")
    assert "can only guard loopback" in short.stderr
    hidden = cluster.keyfold("executor", f"--scheduler={cluster.scheduler.address}")
    assert f"Start it with --host {HUB}" in hidden.stderr

    cluster.add_executor("--host=10.77.0.2", launcher=machines[0])
    cluster.add_executor("--host=0.0.0.0", launcher=machines[1])
    assert [node.address.split(":")[0] for node in cluster.executors] == ["10.77.0.2", "10.77.0.3"]

    bucket = s3.new_bucket()
    for first in range(12):
        numbers, file = range(first, ROWS, 12), io.BytesIO()
        pq.write_table(pa.table({"k": [n % KEYS for n in numbers], "v": numbers}), file)
        s3.client.put_object(Bucket=bucket, Key=f"in/{first}.parquet", Body=file.getvalue())

    # Only the driver is given the keys.
    spark = cluster.server(env=s3.env).session()
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", 12)
    spark.conf.set("spark.sql.shuffle.partitions", 6)
    totals = spark.read.parquet(f"s3://{bucket}/in").groupBy("k").sum("v").cache()
    totals.write.parquet(f"s3://{bucket}/out")
    assert all(node.shuffle_files() for node in cluster.executors), "one executor did it all"

    parts = [key for key in s3.keys(bucket) if key.startswith("out/part-")]
    bodies = (s3.client.get_object(Bucket=bucket, Key=key)["Body"].read() for key in parts)
    rows = [row for body in bodies for row in pq.read_table(io.BytesIO(body)).to_pylist()]
    want = [(key, sum(range(key, ROWS, KEYS))) for key in range(KEYS)]
    assert sorted(tuple(row.values()) for row in rows) == want
    assert (len(parts), s3.uploads(bucket)) == (6, [])


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        be_the_hub(Path(sys.argv[1]), stack)
    print("checked", flush=True)
    # The client's threads may hold up a normal exit.
    os._exit(0)
