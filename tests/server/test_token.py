"""The server answers only callers that have its token."""

import grpc
import pytest
from pyspark.errors.exceptions.connect import SparkConnectGrpcException
from pyspark.sql import SparkSession
from pyspark.sql.connect.proto import base_pb2

VARIABLE = "SPARK_CONNECT_AUTHENTICATE_TOKEN"
SERVICE = base_pb2.DESCRIPTOR.services_by_name["SparkConnectService"]


@pytest.fixture(autouse=True)
def no_token_in_the_environment(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)


def count_through(address):
    with SparkSession.builder.remote(address).create() as spark:
        return spark.range(3).count()


def test_each_server_makes_up_its_own_token(start_server):
    first, second = start_server().address, start_server(env={VARIABLE: ""}).address
    tokens = {address.partition(";token=")[2] for address in (first, second)}
    assert len(tokens) == 2
    assert all(len(token) >= 32 for token in tokens)
    assert count_through(second) == 3


def test_a_token_from_the_environment_is_used_and_not_printed(start_server, monkeypatch):
    monkeypatch.setenv(VARIABLE, "chosen-by-the-user")
    address = start_server().address
    assert "chosen" not in address
    assert count_through(address) == 3


@pytest.mark.parametrize("suffix", ["", "/;token=secre", "/;token=secret2", "/;token=SECRET"])
def test_a_missing_or_wrong_token_is_refused_with_a_hint(start_server, suffix):
    address = start_server(env={VARIABLE: "secret"}).address
    with pytest.raises(SparkConnectGrpcException, match=VARIABLE) as refusal:
        count_through(address + suffix)
    assert refusal.value.getGrpcStatusCode() == grpc.StatusCode.UNAUTHENTICATED


def test_every_method_needs_the_token(start_server):
    address = start_server(env={VARIABLE: "secret"}).address
    with grpc.insecure_channel(address.removeprefix("sc://")) as channel:
        for method in SERVICE.methods:
            call = channel.unary_unary(f"/{SERVICE.full_name}/{method.name}")
            with pytest.raises(grpc.RpcError) as refusal:
                call(b"", timeout=30)
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED, method.name
