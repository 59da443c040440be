"""Off loopback the server needs TLS and a long token, and the stock client connects to it."""

import os
import shutil
import subprocess
import sys

import pytest

TOKEN = "SPARK_CONNECT_AUTHENTICATE_TOKEN"
HOST = "10.77.0.1"

# gRPC reads its trusted certificates once, so each client is a process.
CLIENT = """
import os, sys
from pyspark.sql import SparkSession
for address in sys.argv[1:]:
    spark = SparkSession.builder.remote(address).create()
    spark.client.set_retry_policies([])
    try:
        print(spark.range(300_000).toArrow().num_rows, flush=True)
    except Exception as error:
        print(error.getGrpcStatusCode().name, flush=True)
os._exit(0)
"""


def certify(folder):
    """The flags for a new certificate, which is also what a client must trust."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder.mkdir()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = f"-addext subjectAltName=DNS:localhost,IP:{HOST} -keyout key.pem -out cert.pem"
    subprocess.run(f"{request} {names}".split(), cwd=folder, check=True, capture_output=True)
    return [f"--tls-cert={folder / 'cert.pem'}", f"--tls-key={folder / 'key.pem'}"]


def answers(addresses, trusted, launcher=()):
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = str(trusted / "cert.pem")
    (trusted / "client.py").write_text(CLIENT)
    command = [*launcher, sys.executable, trusted / "client.py", *addresses]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture(autouse=True)
def no_token_in_the_environment(monkeypatch):
    monkeypatch.delenv(TOKEN, raising=False)


@pytest.fixture
def namespace():
    """What runs a command on a network of its own, where `HOST` is an address."""
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs iproute2 and util-linux")
    script = f"ip link set lo up && ip address add {HOST}/24 dev lo && echo && read line"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", script], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("network namespaces are not allowed here")
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def refusal(command, **env):
    done = subprocess.run(
        command, env={**os.environ, **env}, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode != 0, done.stdout) == (True, "")
    return done.stderr


def test_a_client_needs_tls_and_the_token(start_server, tmp_path):
    address = start_server(*certify(tmp_path / "own")).address
    assert "/;use_ssl=true;token=" in address
    addresses = [address, address + "0", address.replace(";use_ssl=true", "")]
    assert answers(addresses, tmp_path / "own") == ["300000", "UNAUTHENTICATED", "UNAVAILABLE"]


@pytest.mark.parametrize("host", [HOST, "0.0.0.0"])
def test_it_serves_another_address_with_tls(keyfold_binary, namespace, tmp_path, host):
    flags = [f"--host={host}", "--port=15002", *certify(tmp_path / "own")]
    command = [*namespace, keyfold_binary, "serve", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            name, _, rest = server.stdout.readline().strip().partition(":15002")
            assert name == f"sc://{HOST if host == HOST else os.uname().nodename}"
            assert answers([f"sc://{HOST}:15002{rest}"], tmp_path / "own", namespace) == ["300000"]
            listing = subprocess.check_output([*namespace, "ss", "-Hltn"], text=True)
            ports = {line.split()[3] for line in listing.splitlines()}
            assert ports == {f"{host}:15002", "127.0.0.1:4040"}, "the web UI stays on loopback"
        finally:
            server.terminate()


@pytest.mark.parametrize("host", [HOST, "0.0.0.0", "::"])
def test_another_address_is_refused_without_tls(keyfold_binary, namespace, host):
    said = refusal([*namespace, keyfold_binary, "serve", f"--host={host}"])
    assert "needs TLS" in said and "--tls-cert" in said


def test_another_address_is_refused_with_a_short_token(keyfold_binary, namespace, tmp_path):
    command = [*namespace, keyfold_binary, "serve", f"--host={HOST}", *certify(tmp_path / "own")]
    assert "can only guard loopback" in refusal(command, **{TOKEN: "short"})


def test_a_certificate_that_cannot_serve_is_refused_before_the_address_is_printed(
    keyfold_binary, tmp_path
):
    (certificate, key), (_, other_key) = certify(tmp_path / "own"), certify(tmp_path / "other")
    serve = [keyfold_binary, "serve", "--port=0"]
    assert "--tls-key" in refusal([*serve, certificate])
    assert "Cannot read" in refusal([*serve, certificate, key + ".missing"])
    assert "Cannot serve TLS" in refusal([*serve, certificate, other_key])
    assert "Cannot serve TLS" in refusal([*serve, certificate.replace("cert.pem", "key.pem"), key])


def test_a_private_server_stays_on_loopback_whatever_the_variables_say(keyfold_binary, namespace):
    command = [*namespace, keyfold_binary, "serve", "--private", "--ui-port=off"]
    env = {**os.environ, "KEYFOLD_HOST": HOST}
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True, timeout=60)
    assert done.stdout.startswith("sc://localhost:")
