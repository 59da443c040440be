"""The examples run, and print the right answers."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_flights_example_prints_sparks_tables(keyfold_binary):
    command = [keyfold_binary, "run", ROOT / "examples" / "flights.py"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed == Path(__file__).with_name("flights_on_spark.txt").read_text()


def test_whale_example_finishes_a_list_that_outgrows_its_budget(keyfold_binary):
    script = ROOT / "examples" / "whale.py"
    command = [keyfold_binary, "run", "--memory-limit=192MiB", script, "3000000"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "|  -1|  2500000| 499.5|" in printed
    assert "Wrote 500,001 lists" in printed


def test_rdd_example_counts_visits(keyfold_binary):
    command = [keyfold_binary, "run", ROOT / "examples" / "rdd_visits.py", "20000"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.splitlines() == [
        "Views: [('/', 5709), ('/cart', 2854), ('/item', 5709), ('/search', 5708)]",
        "crawler: 17,980 requests, 50.0% slower than their mean",
        "user0: 667 requests, 50.1% slower than their mean",
        "user1: 667 requests, 49.9% slower than their mean",
        "user2: 666 requests, 50.0% slower than their mean",
        "Skipped 20 lines",
    ]
