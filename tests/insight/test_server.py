"""The web server's token, port, history, metrics and cancelling, and Spark's progress messages."""

import json
import re
import socket
import time

import psutil
import pytest

from tests.insight.watched import fetch
from tests.server.operations import in_background
from tests.waiting import PATIENCE_SECONDS, wait_until

PATHS = ["/", "/queries/1", "/api/queries", "/api/queries/1", "/metrics", "/missing"]


def test_only_health_answers_without_the_token(watched):
    watched.spark.range(1).collect()
    for path in PATHS:
        for address, token in [(path, None), (path, "wrong"), (f"{path}?token=", None)]:
            assert fetch(watched.root + address, token=token)[0] == 401, address
    assert fetch(f"{watched.root}/queries/1/cancel", "POST")[0] == 401
    assert fetch(f"{watched.root}/health")[::2] == (200, "ok\n")
    statuses = [fetch(f"{watched.root}{path}?token={watched.token}")[0] for path in PATHS]
    assert statuses == [200, 200, 200, 200, 200, 404]


def test_a_page_sets_no_cookie_and_may_load_nothing(watched):
    _, headers, _ = fetch(watched.link)
    assert "Set-Cookie" not in headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert headers["Referrer-Policy"] == "no-referrer"


def listening(server):
    sockets = psutil.Process(server.process.pid).net_connections("tcp")
    own = int(re.search(r":(\d+)", server.address)[1])
    return [it.laddr for it in sockets if it.status == "LISTEN" and it.laddr.port != own]


def test_a_port_that_is_taken_gives_way_to_a_later_one_on_loopback(start_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (address,) = listening(start_server(env={"KEYFOLD_UI_PORT": str(port)}))
    assert address.ip == "127.0.0.1" and port < address.port <= port + 100


def test_the_ui_can_be_turned_off(start_server):
    assert listening(start_server("--ui-port=off")) == []


def test_a_chosen_token_opens_the_ui_and_is_not_printed(start_server, capfd):
    server = start_server("--ui-port=0", env={"KEYFOLD_UI_TOKEN": "a&b c"})
    link = wait_until(lambda: re.search(r"http://\S+", capfd.readouterr().err))[0]
    assert link == f"http://127.0.0.1:{listening(server)[0].port}/"
    assert 'href="/?token=a%26b+c"' in fetch(f"{link}?token=a%26b%20c")[2]


def test_a_query_is_cancelled_from_the_ui(watched):
    with watched.endless_query() as (number, future):
        assert "keyfold_running_queries 1\n" in watched.get("/metrics")
        fetch(f"{watched.root}/queries/{number}/cancel?token={watched.token}", "POST")
        with pytest.raises(Exception, match="OPERATION_CANCELED"):
            future.result(60)
    assert json.loads(watched.get(f"/api/queries/{number}"))["status"] == "cancelled"


def test_metrics_count_what_queries_did(watched):
    def scrape():
        lines = re.findall(r"^(keyfold_\S+) (\S+)$", watched.get("/metrics"), re.M)
        return {name: float(value) for name, value in lines}

    before = scrape()
    watched.spark.range(1234).collect()
    with pytest.raises(Exception, match="TABLE_OR_VIEW_NOT_FOUND"):
        watched.spark.table("missing").collect()
    after = scrape()
    grown = {name: after[name] - before[name] for name in after}
    assert grown["keyfold_read_rows_total"] == 1234
    assert grown['keyfold_queries_total{status="succeeded"}'] == 1
    assert grown['keyfold_queries_total{status="failed"}'] == 1
    assert 0 < after["keyfold_resident_memory_bytes"] < after["keyfold_memory_limit_bytes"] == 2**29


def test_the_history_is_bounded_and_brief_queries_do_not_push_out_a_failure(watched):
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        watched.spark.sql("select 1 / id from range(1)").collect()
    failure, one = watched.last()["id"], watched.spark.range(1)
    for _ in range(220):
        one.toArrow()
    history = json.loads(watched.get("/api/queries"))
    assert len(history["queries"]) <= 200 and history["forgotten"] >= 20
    assert failure in [profile["id"] for profile in history["queries"]]


def test_a_secret_in_a_query_reaches_no_profile(watched):
    with pytest.raises(Exception, match="PARSE_SYNTAX_ERROR"):
        watched.spark.sql("select 'fs.s3a.secret.key', 'hunter2' from from (")
    assert "hunter2" not in json.dumps(watched.last())


def test_progress_handlers_get_sparks_messages(spark, tmp_path):
    seen, go = [], tmp_path / "go"

    def stop_halfway(batches):
        for batch in batches:
            while batch["id"][0].as_py() >= 1_500_000 and not go.exists():
                time.sleep(0.01)
            yield batch

    def handle(stages, done, **_):
        seen.append((list(stages), done))
        if any(0 < stage.num_completed_tasks < stage.num_tasks for stage in stages):
            go.touch()

    spark.conf.set("spark.connect.progress.reportInterval", "10ms")
    spark.registerProgressHandler(handle)
    numbers = spark.range(3_000_000, numPartitions=1).mapInArrow(stop_halfway, "id long")
    assert in_background(numbers.count).result(PATIENCE_SECONDS) == 3_000_000
    counts = [sum(stage.num_completed_tasks for stage in stages) for stages, _ in seen]
    stages, done = seen[-1]
    assert counts == sorted(counts) and any(0 < count < counts[-1] for count in counts)
    assert done and all(stage.done for stage in stages)
    assert sum(stage.num_bytes_read for stage in stages) == 8 * 3_000_000
