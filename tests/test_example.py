"""The README's example prints what it prints on Apache Spark."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_flights_example_prints_sparks_tables(keyfold_binary):
    command = [keyfold_binary, "run", ROOT / "examples" / "flights.py"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed == (ROOT / "tests" / "flights_on_spark.txt").read_text()
