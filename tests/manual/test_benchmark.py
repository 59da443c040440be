"""The benchmark runs from one command, and its check tells right answers from wrong ones."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmark.answers import Check
from benchmark.query import grouped


def test_one_command_times_keyfold_against_a_peer(tmp_path):
    saved = tmp_path / "results.json"
    options = "--query q2 sketches whale_list --engine keyfold duckdb --scale 0.002 --seed 7"
    run = subprocess.run(
        [sys.executable, "-m", "benchmark", *options.split(), "--cache", tmp_path, "--json", saved],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    runs = json.loads(saved.read_text())["runs"]
    assert [suite["suite"] for suite in runs] == ["loaded", "files", "capped"]
    for suite in runs:
        [result] = suite["queries"]
        ours, theirs = (result["engines"][name]["seconds"] for name in ("keyfold", "duckdb"))
        assert result["ratio"] == pytest.approx(theirs / ours)
        assert f"{result['ratio']:.2f}x" in run.stdout
    assert not list(tmp_path.glob("run-*"))


@pytest.mark.parametrize(
    ("rows", "agrees"),
    [
        ([(None, 2.0 + 1e-13, ["c"]), (1, 1.0, ["b", "a", "a"])], True),
        ([(1, 1.0, ["a", "a", "b"])], False),
        ([(1, 1.0, ["a", "a", "b"]), (0, 2.0, ["c"])], False),
        ([(1, 2.0, ["a", "a", "b"]), (None, 1.0, ["c"])], False),
        ([(1, 1.000001, ["a", "a", "b"]), (None, 2.0, ["c"])], False),
        ([(1, 1.0, ["a", "b", "b"]), (None, 2.0, ["c"])], False),
    ],
    ids=["reordered", "missing row", "other key", "swapped sums", "other sum", "other list"],
)
def test_answers_agree_up_to_order_and_rounding(tmp_path, rows, agrees):
    def answer(name, rows):
        (tmp_path / name).mkdir()
        columns = dict(zip("kvl", zip(*rows, strict=True), strict=True))
        pq.write_table(pa.table(columns), tmp_path / name / "all.parquet")
        return tmp_path / name

    check = Check(grouped("q", "t", "k", "sum v", "list l"), tmp_path)
    check.expect(answer("expected", [(1, 1.0, ["a", "a", "b"]), (None, 2.0, ["c"])]))
    assert (check.fault(answer("found", rows)) is None) == agrees


def test_a_cluster_tells_what_it_shuffled(tmp_path):
    saved = tmp_path / "results.json"
    options = ["--query", "shuffle_spend", "--scale", "0.04", "--cache", tmp_path, "--json", saved]
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-m", "benchmark", "--threads=2", *options], cwd=root, check=True
    )
    (query,) = json.loads(saved.read_text())["runs"][0]["queries"]
    assert query["engines"]["keyfold"]["shuffled_bytes"] > 0
