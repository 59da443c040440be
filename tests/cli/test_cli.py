"""`keyfold run`, `keyfold serve` and `keyfold.session()`, as a user starts and ends them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import textwrap
from urllib.parse import urlparse

import psutil
import pytest

import keyfold
from tests.waiting import has_ended, wait_until

PRELUDE = """\
import os, signal, sys, time
from pyspark.sql import SparkSession
"""
SESSION = 'spark = SparkSession.builder.appName("job").master("local[*]").getOrCreate()\n'
ENDLESS_QUERY = "spark.range(10**15).selectExpr('max(id % 7)').collect()"


@pytest.fixture
def scratch(tmp_path):
    """The temporary folder of the jobs, which they must leave empty."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def start(keyfold_binary, tmp_path, scratch):
    """Starts `keyfold run` on a script with this body, in a process group of its own."""
    jobs = []

    def start(body, *arguments, flags=(), session=SESSION, env=None):
        (tmp_path / "job.py").write_text(PRELUDE + session + textwrap.dedent(body))
        job = subprocess.Popen(
            [keyfold_binary, "run", *flags, "job.py", *arguments],
            cwd=tmp_path,
            env={**os.environ, "TMPDIR": str(scratch), "PYTHONWARNINGS": "ignore", **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts background commands with Ctrl-C ignored, which the job would inherit.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        jobs.append(job)
        return job

    yield start
    for job in jobs:
        job.kill()
        job.wait()


def finish(job, given=None):
    out, err = job.communicate(given, timeout=60)
    return job.returncode, out, err


def server_of(job):
    """Waits for the job to print a line, and gives its server."""
    assert job.stdout.readline(), job.stderr.read()
    (server,) = psutil.Process(job.pid).children()
    return server


def wait_until_busy(server):
    before = server.cpu_times().user
    wait_until(lambda: server.cpu_times().user > before + 0.05)


def test_run_gives_the_script_its_arguments_input_and_exit_status(start):
    body = """
        print(__name__, sys.argv, input(), spark.range(5).count())
        sys.exit(7)
    """
    job = start(body, "--threads", "two words", "--", "--help", flags=["--threads=1"])
    expected = "__main__ ['job.py', '--threads', 'two words', '--', '--help'] typed 5\n"
    assert finish(job, "typed\n") == (7, expected, "")


def test_run_supplies_a_spark_context_that_refuses_the_jvm_by_name(start):
    body = """
        context = spark.sparkContext
        context.setLogLevel("warn")
        context.setJobDescription("counting")
        print(context.appName, context.getConf().get("spark.app.name"), context.defaultParallelism)
        context.sequenceFile("pairs")
    """
    status, out, err = finish(start(body, flags=["--threads=3", "--memory-limit=2GiB"]))
    assert (status, out) == (1, "job job 3\n")
    assert "does not support SparkContext.sequenceFile" in err


def test_run_imports_modules_beside_the_script(start, tmp_path):
    (tmp_path / "beside.py").write_text("ANSWER = 42")
    assert finish(start("import beside; print(beside.ANSWER)"))[:2] == (0, "42\n")


def test_run_shows_a_traceback_that_starts_in_the_script(start):
    status, _, err = finish(start("raise ValueError('mine')"))
    assert status == 1
    assert err.splitlines()[1].endswith('job.py", line 4, in <module>')
    assert err.endswith("ValueError: mine\n")


@pytest.mark.parametrize(
    "builder",
    [
        "builder.config('spark.master', 'yarn').enableHiveSupport()",
        "builder.config(conf=SparkConf().setMaster('local[2]'))",
        "builder.remote('local[*]')",
    ],
)
def test_run_redirects_however_the_script_names_its_master(start, builder):
    session = f"from pyspark import SparkConf\nspark = SparkSession.{builder}.getOrCreate()\n"
    job = start("print(spark.range(3).count())", session=session, env={"MASTER": "local"})
    assert finish(job)[:2] == (0, "3\n")


def test_run_serves_a_second_session_after_the_first_is_stopped(start):
    job = start(f"spark.stop()\n{SESSION}print(spark.range(3).count())")
    assert finish(job) == (0, "3\n", "")


def test_run_reads_relative_paths_from_the_folder_that_the_script_chose(start, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "rows.csv").write_text("a\nb\n")
    job = start("print(spark.read.csv('rows.csv').count())", session="os.chdir('data')\n" + SESSION)
    assert finish(job)[:2] == (0, "2\n")


def test_run_does_not_reach_its_server_through_a_proxy(start):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # never listening, so it refuses every connection
        env = {"grpc_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_grpc_proxy": ""}
        assert finish(start("print(spark.range(3).count())", env=env))[:2] == (0, "3\n")


def test_run_keeps_its_server_when_a_forked_child_ends(start):
    body = """
        import multiprocessing
        forking = multiprocessing.get_context("fork")
        begun = forking.Event()
        def idle():
            begun.set()
            for _ in range(600):
                time.sleep(0.1)
        child = forking.Process(target=idle)
        child.start()
        # Python drops a signal that comes while it is still setting the child up.
        begun.wait()
        child.terminate()
        child.join()
        print(spark.range(3).count())
    """
    assert finish(start(body))[:2] == (0, "3\n")


def test_run_ends_though_a_child_that_a_library_forked_lives_on(start):
    body = """
        import ctypes
        libc = ctypes.PyDLL(None)
        if libc.fork() == 0:
            libc.sleep(600)
            libc._exit(0)
    """
    job = start(body)
    try:
        assert job.wait(60) == 0
    finally:
        os.killpg(job.pid, signal.SIGKILL)


def test_run_has_stopped_its_server_by_the_time_it_exits(start, scratch):
    job = start("print(spark.range(5).count(), flush=True); input()")
    server = server_of(job)
    job.stdin.write("\n")
    job.stdin.flush()
    assert job.wait(60) == 0
    assert not server.is_running()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["process", "group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_run_and_its_busy_server(start, scratch, send, number):
    job = start(f"print(flush=True); {ENDLESS_QUERY}")
    server = server_of(job)
    wait_until_busy(server)
    send(job.pid, number)
    assert job.wait(60) == -number
    if number == signal.SIGKILL:
        wait_until(lambda: has_ended(server.pid))
    assert has_ended(server.pid)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_of_a_write(start, tmp_path, number):
    folder = tmp_path / "written"
    rows = "spark.range(3_000_000_000).selectExpr('md5(string(id))')"
    job = start(f"print(flush=True); {rows}.write.parquet('{folder}/result')")
    server = server_of(job)
    wait_until(lambda: any(folder.rglob("*.parquet")))
    os.killpg(job.pid, number)
    assert job.wait(60) == -number
    assert has_ended(server.pid)
    assert not list(folder.iterdir())


def test_a_script_can_catch_ctrl_c_and_go_on(start):
    body = f"""
        try:
            print(flush=True)
            {ENDLESS_QUERY}
        except KeyboardInterrupt:
            print(spark.range(3).count())
    """
    job = start(body)
    wait_until_busy(server_of(job))
    os.killpg(job.pid, signal.SIGINT)
    assert finish(job)[:2] == (0, "3\n")


def test_run_ends_with_a_message_when_its_server_is_killed(start, scratch):
    job = start("print(spark.range(5).count(), flush=True); time.sleep(600)")
    server_of(job).kill()
    status, _, err = finish(job)
    assert status != 0
    assert "server ended unexpectedly, with signal 9" in err
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("flags", "env", "complaint"),
    [
        (["--threads=0"], {}, "--threads"),
        ([], {"KEYFOLD_THREADS": "many"}, "--threads"),
        (["--memory-limit=lots"], {}, "such as 512MiB"),
        ([], {"KEYFOLD_MEMORY_LIMIT": "1MiB"}, "Hint:"),
        (["--spill-dir=job.py"], {}, "Hint:"),
    ],
)
def test_run_refuses_bad_flags_before_the_script_starts(start, flags, env, complaint):
    status, out, err = finish(start("print('started')", flags=flags, session="", env=env))
    assert status != 0
    assert out == ""
    assert complaint in err


def test_run_names_a_missing_script(keyfold_binary, tmp_path):
    done = subprocess.run([keyfold_binary, "run", "no.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1
    assert done.stderr.startswith(b"error: Cannot read the script no.py")


def test_run_takes_the_interpreter_installed_beside_it(keyfold_binary, tmp_path):
    with open(keyfold_binary, "rb") as binary:
        (tmp_path / "keyfold").write_bytes(binary.read())
    (tmp_path / "python3").write_text("#!/bin/sh\necho beside\n")
    for program in ("keyfold", "python3"):
        (tmp_path / program).chmod(0o755)
    assert subprocess.check_output([tmp_path / "keyfold", "run", __file__]) == b"beside\n"


def test_flags_reach_the_engine_and_override_variables(keyfold_binary):
    env = {**os.environ, "KEYFOLD_THREADS": "5", "KEYFOLD_MEMORY_LIMIT": "2g"}
    command = [keyfold_binary, "serve", "--port=0", "--threads=3"]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as serve:
        banner = serve.stderr.readline()
        serve.terminate()
    assert b"3 threads and 2.0 GiB" in banner


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_stops_cleanly_on_a_signal(start_server, scratch, number):
    server = start_server("--spill-dir", scratch)
    with server.session() as spark:
        assert spark.range(5).count() == 5
    server.process.send_signal(number)
    assert server.process.wait(30) == 0
    assert not list(scratch.iterdir())


def test_serve_listens_only_on_loopback(start_server):
    server = start_server()
    sockets = psutil.Process(server.process.pid).net_connections()
    listening = {tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN}
    port = urlparse(server.address).port
    assert ("127.0.0.1", port) in listening
    assert {host for host, _ in listening} <= {"127.0.0.1", "::1"}
    assert len({port for _, port in listening}) == 2, "Spark Connect and the web UI"


def test_serve_says_what_to_do_about_a_port_in_use(keyfold_binary):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [keyfold_binary, "serve", "--port", str(taken.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--port" in done.stderr


@contextlib.contextmanager
def new_children():
    before, found = set(psutil.Process().children()), []
    yield found
    found.extend(set(psutil.Process().children()) - before)


def test_session_has_a_server_of_its_own_until_it_stops(scratch):
    with new_children() as servers:
        spark = keyfold.session(
            threads=1, spill_dir=scratch, config={"spark.sql.ansi.enabled": False}
        )
    with spark:
        assert spark.sql("SELECT 1 / 0").first()[0] is None
    (server,) = servers
    assert not server.is_running()
    assert not list(scratch.iterdir())


def test_session_raises_what_the_server_refuses():
    with new_children() as servers, pytest.raises(keyfold.ServerError, match="such as 512MiB"):
        keyfold.session(memory_limit="lots")
    assert not servers


def test_session_ends_with_the_process_that_never_stopped_it():
    code = "import keyfold, psutil; keyfold.session(); print(psutil.Process().children()[0].pid)"
    assert not psutil.pid_exists(int(subprocess.check_output([sys.executable, "-c", code])))
