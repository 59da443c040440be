"""The examples run, and print the right answers. Those of `*_on_spark.txt` are Spark's."""

import re
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(keyfold_binary):
    def run(name, *arguments, flags=()):
        command = [keyfold_binary, "run", *flags, EXAMPLES / name, *map(str, arguments)]
        return subprocess.check_output(command, text=True)

    return run


def test_the_index_lists_every_example():
    listed = re.findall(r"\]\((\w+\.py)\)", (EXAMPLES / "README.md").read_text())
    assert sorted(listed) == sorted(script.name for script in EXAMPLES.glob("*.py"))


@pytest.mark.parametrize("name", ["flights", "tour"])
def test_an_example_prints_sparks_tables(run, name):
    assert run(f"{name}.py") == Path(__file__).with_name(f"{name}_on_spark.txt").read_text()


def test_whale_example_finishes_a_list_that_outgrows_its_budget(run):
    printed = run("whale.py", 3_000_000, flags=["--memory-limit=192MiB"])
    assert "|  -1|  2500000| 499.5|" in printed
    assert "Wrote 500,001 lists" in printed


def test_bounded_state_example_gives_the_same_pages_from_three_rows_a_user(run):
    growing, ranked, cut = re.split("rank_first|cut_first", run("bounded_state.py", 1000))
    for printed in (growing, ranked, cut):
        assert f"|crawler|{[time % 7 for time in (999, 998, 997)]}|" in printed
        assert f"|  user0|{[time % 7 for time in (990, 960, 930)]}|" in printed
    assert "the leading 3 rows a group" in ranked and "the leading 3 rows a group" in cut
    assert "leading" not in growing


def test_sketches_example_merges_what_cannot_be_added(run):
    figures = re.findall(r"([\d,]+) visitors", run("sketches.py", 200_000))
    added, merged, exact = (int(figure.replace(",", "")) for figure in figures)
    assert exact == pytest.approx(20_000, rel=0.001)
    assert merged == pytest.approx(exact, rel=0.05)
    assert added > 5 * exact


def test_rdd_example_counts_visits(run):
    assert run("rdd_visits.py", 20_000).splitlines() == [
        "Views: [('/', 5709), ('/cart', 2854), ('/item', 5709), ('/search', 5708)]",
        "crawler: 17,980 requests, 50.0% slower than their mean",
        "user0: 667 requests, 50.1% slower than their mean",
        "user1: 667 requests, 49.9% slower than their mean",
        "user2: 666 requests, 50.0% slower than their mean",
        "Skipped 20 lines",
    ]
