"""Only nodes with the cluster's token and version are served."""

import contextlib
import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from keyfold._server import find_binary
from tests.cluster_nodes import Cluster
from tests.resident import needs_linux

# An HTTP/2 client's opening, which a server that talks to it answers with its settings.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
TLS_ALERT = b"\x15"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), executors=1, apart=False) as cluster:
        yield cluster


@pytest.fixture(params=["scheduler", "executor"])
def connection(request, cluster):
    node = cluster.scheduler if request.param == "scheduler" else cluster.executors[0]
    host, port = node.address.split(":")
    assert host == "127.0.0.1"
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        yield connection


@pytest.fixture(params=["driver", "executor"])
def join(request, cluster):
    """Runs a node that comes to the scheduler, and gives what it says as it fails."""
    executor = ["executor", "--scheduler", cluster.scheduler.address]
    command = executor if request.param == "executor" else ["sql", cluster.flag, "SELECT 1"]

    def refusal(**env):
        ended = cluster.keyfold(*command, **env)
        assert (ended.returncode, ended.stdout) == (1, "")
        return ended.stderr

    return refusal


def test_no_port_answers_without_tls(connection):
    connection.sendall(GREETING)
    with contextlib.suppress(ConnectionResetError):
        assert connection.recv(1) in (b"", TLS_ALERT)


def test_no_port_answers_without_a_certificate(connection):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(connection) as secured, pytest.raises(ssl.SSLError, match="REQUIRED"):
        secured.recv(1)


def test_another_token_is_refused(join):
    assert "has another token" in join(KEYFOLD_CLUSTER_TOKEN="another")


def test_a_node_without_a_token_says_where_to_put_one(join):
    said = join(KEYFOLD_CLUSTER_TOKEN="", SPARK_CONNECT_AUTHENTICATE_TOKEN="")
    assert "needs a token" in said
    assert "KEYFOLD_CLUSTER_TOKEN" in said


def test_another_version_is_refused_with_both(join, cluster):
    version = cluster.keyfold("--version").stdout.split()[-1]
    said = join(KEYFOLD_BUILD="other")
    assert f"runs keyfold {version}, but this is keyfold {version}+other" in said


def test_the_token_of_spark_connect_will_do(cluster):
    token = cluster.env["KEYFOLD_CLUSTER_TOKEN"]
    env = {"KEYFOLD_CLUSTER_TOKEN": "", "SPARK_CONNECT_AUTHENTICATE_TOKEN": token}
    ended = cluster.keyfold("sql", cluster.flag, "SELECT sum(id) FROM range(101)", **env)
    assert "5050" in ended.stdout


@needs_linux
def test_a_function_finds_the_token_in_no_environment_of_a_node(cluster):
    nodes = [cluster.scheduler.process.pid, cluster.executors[0].process.pid]

    def environments(_):
        found = [str(os.environ)]
        for pid in ["self", os.getppid(), *nodes]:
            with contextlib.suppress(PermissionError):
                found.append(Path(f"/proc/{pid}/environ").read_text())
        return "".join(found)

    seen = cluster.server().session().range(1).select(F.udf(environments)("id")).first()[0]
    assert "PATH" in seen
    assert cluster.env["KEYFOLD_CLUSTER_TOKEN"] not in seen


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() == 0, reason="root reads any memory")
def test_no_other_process_can_read_a_nodes_memory(cluster):
    for node in [cluster.scheduler, *cluster.executors]:
        with pytest.raises(PermissionError):
            Path(f"/proc/{node.process.pid}/maps").read_text()


def test_a_node_takes_the_token_from_standard_input(cluster):
    command = [find_binary(), "scheduler", "--port=0", "--token-stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=cluster.env, **pipes) as node:
        try:
            node.stdin.write("from a pipe\n")
            node.stdin.close()
            query = ["sql", f"--cluster={node.stdout.readline().strip()}", "SHOW VIEWS"]
            assert "has another token" in cluster.keyfold(*query).stderr
            assert cluster.keyfold(*query, KEYFOLD_CLUSTER_TOKEN="from a pipe").returncode == 0
        finally:
            node.kill()


def test_an_endless_token_is_refused(join):
    assert "4096 bytes at most" in join(KEYFOLD_CLUSTER_TOKEN="x" * 100_000)


@pytest.mark.parametrize("address", ["localhost", "http://localhost:1", ":1", "localhost:port"])
def test_an_address_needs_a_host_and_a_port(cluster, address):
    assert "expected HOST:PORT" in cluster.keyfold("serve", "--cluster", address).stderr


def test_no_other_user_can_read_shuffle_files(cluster):
    [folder] = cluster.executors[0].folder.glob("keyfold-shuffle-*")
    assert folder.stat().st_mode & 0o077 == 0
