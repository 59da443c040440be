"""What `run` and `sql` save with `--report`, and show on a terminal but not in a pipe."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import stat
import struct
import subprocess
import termios

import pytest

JOB = """\
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
events = spark.range(500_000).selectExpr("if(id % 10 > 0, '<b>\\x1b[31m', string(id)) user", "id")
(
    events.groupBy("user")
    .agg({"id": "collect_list"})
    .write.format("noop").mode("overwrite").save()
)
"""
LISTS = "select size(collect_list(id)) from range(500000) group by least(id, 9)"
ENDLESS = "select max(id % 7) from range(1000000000000000)"


@pytest.fixture
def command(keyfold_binary, tmp_path):
    def run(*arguments, job=JOB, env=None):
        (tmp_path / "job.py").write_text(job)
        environment = {**os.environ, "PYTHONWARNINGS": "ignore", **(env or {})}
        return subprocess.run(
            [keyfold_binary, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


@pytest.fixture
def on_terminal(keyfold_binary, tmp_path):
    """Gives what a terminal on standard error shows, up to the end or to a match of `until`."""

    def run(*arguments, job=JOB, until=None):
        (tmp_path / "job.py").write_text(job)
        screen, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
        environment = {**os.environ, "PYTHONWARNINGS": "ignore", "TERM": "xterm"}
        process = subprocess.Popen(
            [keyfold_binary, *arguments],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=device,
        )
        os.close(device)
        shown = b""
        # Reading fails once nobody holds the terminal.
        with process, contextlib.suppress(OSError):
            try:
                while not (until and re.search(until, shown.decode(errors="ignore"))):
                    assert select.select([screen], [], [], 120)[0], shown
                    if not (more := os.read(screen, 4096)):
                        break
                    shown += more
            finally:
                process.kill()
                os.close(screen)
        return shown.decode(errors="ignore")

    return run


def test_a_job_that_fails_leaves_its_report_and_a_pipe_stays_quiet(command, tmp_path):
    failing = (
        JOB + "try: spark.sql('select 1 / id from range(1)').show()\nexcept Exception: exit(3)"
    )
    ran = command("run", "--report", "out/report.json", "job.py", job=failing)
    assert ran.returncode == 3 and "advice" not in ran.stderr and "\x1b" not in ran.stderr
    lists, failure = json.loads((tmp_path / "out/report.json").read_text())["queries"]
    assert (lists["origin"]["line"], lists["advice"][0]["kind"]) == (7, "growing_list")
    assert 'events.groupBy("user")' in lists["origin"]["code"]
    assert failure["error"]["condition"] == "DIVIDE_BY_ZERO"
    assert stat.S_IMODE((tmp_path / "out/report.json").stat().st_mode) == 0o600


def test_a_script_that_fails_at_once_replaces_an_old_report(command, tmp_path):
    (tmp_path / "report.html").write_text("old")
    assert command("run", "--report", "report.html", "job.py", job="1 / 0").returncode == 1
    assert "The job ran no query" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("sql", "status"), [(LISTS, "succeeded"), ("selec 1", "failed")])
def test_sql_saves_its_report(command, tmp_path, sql, status):
    ran = command("sql", sql, env={"KEYFOLD_REPORT": "report.json"})
    (profile,) = json.loads((tmp_path / "report.json").read_text())["queries"]
    assert (profile["origin"]["sql"], profile["status"]) == (sql, status)
    assert (ran.stderr == "") == (status == "succeeded")


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--report=report.txt", "ends in .html or .json"),
        ("--report=job.py/report.html", "Cannot save the report"),
        ("--ui-port=many", "expected a port"),
    ],
)
def test_a_bad_flag_is_refused_before_the_job_starts(command, flag, complaint):
    ran = command("run", flag, "job.py", job="print('started')")
    assert ran.returncode != 0 and complaint in ran.stderr and ran.stdout == ""


def test_a_terminal_gets_advice_with_its_line_and_no_control_character_of_a_key(on_terminal):
    shown = on_terminal("run", "job.py")
    assert shown.count("advice for job.py:7: collect_list(id) keeps every value") == 1
    assert "<b>\\u{1b}[31m" in shown and "\x1b[31m" not in shown
    assert 'Window.partitionBy("user")' in shown


def test_sql_on_a_terminal_advises_only_when_there_is_cause(on_terminal):
    assert "advice: collect_list(id)" in on_terminal("sql", LISTS)
    assert "advice" not in on_terminal("sql", LISTS.replace("size(collect_list(id))", "count(*)"))


def test_a_long_query_gets_a_bar_and_the_link(on_terminal):
    bar = r"0% \d+ s, .* rows read"
    job = JOB.partition("events =")[0] + f"spark.sql({ENDLESS!r}).show()"
    for arguments, name in [(["run", "job.py"], "job.py:3"), (["sql", ENDLESS], "query 1")]:
        shown = on_terminal(*arguments, job=job, until=bar)
        assert re.search(bar, shown) and name in shown
        assert re.search(r"Watch it at http://127.0.0.1:\d+/\?token=\w+", shown)
