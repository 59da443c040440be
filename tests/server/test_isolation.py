"""A session sees nothing of another: no view, setting, function, cache, upload, result or error."""

import json
import os
import re

import grpc
import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.artifact import Artifact, InMemory
from pyspark.storagelevel import StorageLevel

from tests.insight.watched import fetch
from tests.resident import needs_linux, peak_mib
from tests.server.operations import (
    UI_LINK,
    Operation,
    assert_fails,
    endless,
    states,
    wait_for_states,
)
from tests.waiting import wait_until

TOKEN = "SPARK_CONNECT_AUTHENTICATE_TOKEN"


@pytest.fixture
def other(shared_server):
    return shared_server().session()


def add(spark, name, data=b"x"):
    manager = spark.client._artifact_manager
    manager._request_add_artifacts(manager._add_artifacts([Artifact(name, InMemory(data))]))


def test_views_settings_and_functions_are_its_own(spark, other):
    spark.range(3).createTempView("mine")
    spark.conf.set("my.setting", "mine")
    spark.udf.register("my_function", lambda: 1, "int")
    assert "mine" not in [table.name for table in other.catalog.listTables()]
    assert "my.setting" not in other.conf.getAll
    assert not other.catalog.functionExists("my_function")
    with pytest.raises(AnalysisException) as refusal:
        other.sql("SELECT * FROM minx")
    assert "mine" not in str(refusal.value)


def test_a_cache_is_its_own(spark, other, tmp_path):
    (tmp_path / "rows.csv").write_text("old\n")
    mine, theirs = (each.read.text(str(tmp_path / "rows.csv")) for each in (spark, other))
    assert mine.cache().collect() == [("old",)]
    (tmp_path / "rows.csv").write_text("new\n")
    assert (theirs.storageLevel, theirs.collect()) == (StorageLevel.NONE, [("new",)])
    other.catalog.clearCache()
    assert mine.collect() == [("old",)]


def test_a_checkpoint_or_an_upload_is_not_reached_by_its_id(spark, other):
    spark.conf.set("spark.sql.session.localRelationCacheThreshold", "1")
    uploaded = spark.createDataFrame(pa.table({"n": range(100)}))
    for frame in (uploaded, spark.range(100).localCheckpoint()):
        assert frame.count() == 100
        with pytest.raises(AnalysisException, match="CONNECT_INVALID_PLAN"):
            other.client.to_table(frame._plan.to_proto(spark.client), {})


def test_a_result_is_not_reached_by_its_operations_id(spark, other):
    mine, theirs = Operation(endless(spark)), Operation(other.range(1))
    theirs.names["operation_id"] = mine.id
    _stream = mine.execute()
    wait_for_states(spark, "RUNNING")
    assert states(other) == {}
    assert_fails(theirs.reattach(), "OPERATION_NOT_FOUND")
    assert other.interruptOperation(mine.id) == other.interruptAll() == []
    theirs.release()
    assert states(spark) == {mine.id: "RUNNING"}


def test_a_long_error_is_not_reached_by_its_id(spark, other):
    with pytest.raises(grpc.RpcError) as failure:
        list(Operation(spark.range(1).select(F.raise_error("secret " * 1000))).execute())
    details = dict(failure.value.trailing_metadata())["grpc-status-details-bin"]
    error_id = re.search(rb"errorId..([0-9a-f-]{36})", details)[1].decode()

    def errors(session):
        names = {**Operation(session.range(1)).names, "error_id": error_id}
        del names["operation_id"]
        return session.client._stub.FetchErrorDetails(
            proto.FetchErrorDetailsRequest(**names)
        ).errors

    assert (len(errors(spark)), len(errors(other))) == (1, 0)


def test_artifacts_of_one_name_do_not_meet(spark, other):
    add(spark, "files/note.txt", b"mine")
    add(other, "files/note.txt", b"theirs")

    def read():
        with open("note.txt") as note:
            return note.read()

    notes = [each.range(1).select(F.udf(read)()).first()[0] for each in (spark, other)]
    assert notes == ["mine", "theirs"]


ESCAPES = [
    "../out",
    "files/{folder}/out",
    "files/../../out",
    "files/",
    "files/.",
    "files/a/../../../out",
    "files/a\0b",
    "pyfiles/../../out.py",
    "archives/a.zip#../../out",
    "archives/a.zip#{folder}/out",
    "jars/../../out.jar",
    "forward_to_fs/{folder}/out",
]


def test_no_name_takes_an_artifact_out_of_its_folder(start_server, tmp_path):
    spark = start_server(f"--spill-dir={tmp_path / 'a' / 'spill'}").session()
    for name in ESCAPES:
        with pytest.raises(grpc.RpcError, match=r"INVALID_ARTIFACT_PATH|UNSUPPORTED"):
            add(spark, name.format(folder=tmp_path))
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


@needs_linux
def test_an_artifact_may_be_larger_than_the_memory_limit(start_server, tmp_path):
    server = start_server("--memory-limit=192MiB", f"--spill-dir={tmp_path / 'spill'}")
    spark = server.session()
    with open(tmp_path / "large.bin", "wb") as file:
        file.truncate(200 << 20)
    spark.addArtifact(str(tmp_path / "large.bin"), file=True)
    size = F.udf(lambda: os.path.getsize("large.bin"), "long")
    assert spark.range(1).select(size()).first() == (200 << 20,)
    assert peak_mib(server.process.pid) <= 192


def test_a_function_does_not_inherit_the_servers_tokens(start_server, monkeypatch):
    for variable in (TOKEN, "KEYFOLD_UI_TOKEN", "KEYFOLD_CLUSTER_TOKEN"):
        monkeypatch.setenv(variable, "not-for-functions")
    spark = start_server().session()
    (variables,) = spark.range(1).select(F.udf(lambda: str(os.environ))()).first()
    assert "PATH" in variables and "not-for-functions" not in variables


def operators_link(capfd):
    return wait_until(lambda: re.search(r"http://\S+", capfd.readouterr().err))[0]


def at(link, path):
    return link.replace("/?", f"/{path}?")


def test_the_web_ui_shows_no_sessions_id_settings_or_rows(start_server, capfd):
    spark = start_server().session()
    spark.conf.set("my.setting", "private-setting")
    assert spark.createDataFrame([("private-row",)]).collect() == [("private-row",)]
    link = operators_link(capfd)
    pages = [fetch(at(link, path)) for path in ("", "queries/1", "api/queries")]
    assert [status for status, _, _ in pages] == [200] * 3
    for private in (spark.session_id, "private-setting", "private-row"):
        assert not any(private in text for _, _, text in pages)


@pytest.mark.parametrize("chosen", ["", "for-the-operator"])
def test_the_clients_token_opens_only_the_metrics(start_server, capfd, chosen):
    start_server(env={TOKEN: "for-clients", "KEYFOLD_UI_TOKEN": chosen})
    link = operators_link(capfd)
    root = link.partition("?")[0]
    for path in ("", "queries/1", "api/queries", "api/queries/1"):
        status, _, text = fetch(root + path, token="for-clients")
        assert status == 403 and UI_LINK in text
    assert fetch(root + "queries/1/cancel", "POST", "for-clients")[0] == 403
    assert fetch(root + "metrics", token="for-clients")[0] == 200
    assert fetch(link, token=chosen)[0] == 200


def test_a_sessions_link_shows_and_cancels_only_its_own_queries(start_server, capfd):
    server = start_server()
    sessions = {name: server.session() for name in ("anna", "bert")}
    for name, spark in sessions.items():
        spark.range(100).groupBy(F.concat(F.lit(f"key-of-{name}"), F.col("id") * 0)).count().first()
    _stream = Operation(endless(sessions["bert"])).execute()
    wait_for_states(sessions["bert"], "SUCCEEDED", "RUNNING")
    anna, bert = (spark.conf.get(UI_LINK) for spark in sessions.values())
    assert anna == sessions["anna"].conf.get(UI_LINK, None) != bert

    def shown(link):
        text = fetch(at(link, "api/queries"))[2]
        ids = [query["id"] for query in json.loads(text)["queries"]]
        assert sorted(set(map(int, re.findall(r"/queries/(\d+)", fetch(link)[2])))) == ids
        return ids, [name for name in sessions if f"key-of-{name}" in text]

    assert (shown(anna), shown(bert)) == (([1], ["anna"]), ([2, 3], ["bert"]))
    assert shown(operators_link(capfd)) == ([1, 2, 3], ["anna", "bert"])
    assert [fetch(at(anna, path))[0] for path in ("queries/2", "api/queries/2")] == [404, 404]
    assert fetch(at(anna, "queries/3/cancel"), "POST")[0] == 404
    wait_for_states(sessions["bert"], "SUCCEEDED", "RUNNING")
    assert fetch(at(bert, "queries/3/cancel"), "POST")[0] == 200
    wait_for_states(sessions["bert"], "SUCCEEDED", "CANCELLED")
    sessions["anna"].stop()
    assert shown(anna) == ([1], ["anna"])


def test_a_server_without_a_web_ui_gives_no_link(start_server):
    assert start_server("--ui-port=off").session().conf.get(UI_LINK) is None
