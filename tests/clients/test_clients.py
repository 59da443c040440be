"""Every build of PySpark 4 works, in the job and in its workers, with no Java to be found."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
BUILDS = ["4.0.1", "4.1.0", "4.2.0", "full"]
FRAMES = ["[2]", "3", "True", str(sum(range(300_000)))]


@pytest.fixture(params=BUILDS)
def environment(request, keyfold_binary):
    build = Path.home() / ".cache/keyfold/pysparks" / request.param
    if not build.is_dir():
        pytest.skip("needs the builds of scripts/fetch_pysparks.sh")
    folders = [Path(keyfold_binary).parent, Path(sys.executable).parent]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(build), os.getenv("PYTHONPATH")])),
        "PATH": os.pathsep.join(map(str, folders)),
        "JAVA_HOME": "",
    }


def output_of(command, environment):
    env = {**os.environ, **environment}
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout.splitlines()


def test_a_job_runs_in_a_session_of_its_own(environment):
    command = [sys.executable, FOLDER / "client_job.py", "session"]
    assert output_of(command, environment) == [*FRAMES, "2", "2", "202"]


def test_a_job_runs_unchanged(keyfold_binary, environment):
    command = [keyfold_binary, "run", FOLDER / "client_job.py", "run"]
    assert output_of(command, environment) == [*FRAMES, "2", "2", "202"]


def test_a_job_runs_on_a_server(start_server, environment):
    server = start_server(env=environment)
    command = [sys.executable, FOLDER / "client_job.py", server.address]
    assert output_of(command, environment) == FRAMES


def test_a_sample_of_the_conformance_cases_gives_sparks_answers(keyfold_binary, environment):
    (counts,) = output_of([keyfold_binary, "run", FOLDER / "conform.py", "23"], environment)
    assert "same" in counts
