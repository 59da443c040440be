"""Which engines there are, and the Python environments that run them.

Nothing is installed into the user's environment: what it lacks goes into one in the cache.
"""

import importlib.util
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

# By module, the package that provides it.
HARNESS = {"duckdb": "duckdb", "numpy": "numpy", "psutil": "psutil", "pyarrow": "pyarrow"}


@dataclass(frozen=True)
class Contender:
    # The module in `benchmark.engines`, and the class in it.
    engine: str
    # By module, the packages that it needs.
    packages: dict[str, str]
    # It needs its own version of PySpark, and runs only when asked for.
    separate: bool = False
    # How many times wider than the usual bounds its sketches may stray.
    slack: int = 1
    # It runs only the suites that name it.
    special: bool = False


CONTENDERS = {
    "keyfold": Contender("spark:Keyfold", {"pyspark": "pyspark-client>=4.3,<5"}),
    # Its distinct count has a fixed standard error of 13%.
    "duckdb": Contender("duckdb:DuckDB", {"duckdb": "duckdb"}, slack=7),
    "clickhouse": Contender("clickhouse:ClickHouse", {"chdb": "chdb"}),
    # Its distinct counts by group stray by over 10%.
    "polars": Contender("polars:Polars", {"polars": "polars"}, slack=4),
    "datafusion": Contender("datafusion:DataFusion", {"datafusion": "datafusion"}),
    "spark": Contender(
        "spark:Spark",
        {"pyspark": "pyspark==4.3.*", "pandas": "pandas", "pyarrow": "pyarrow"},
        separate=True,
    ),
    "fnapi": Contender("beam:FnApi", {"apache_beam": "apache-beam==2.79.*"}, special=True),
    "executors_apart": Contender("cluster:Apart", {}, special=True),
    "one_executor": Contender("cluster:OneExecutor", {}, special=True),
    "sail": Contender(
        "spark:Sail", {"pysail": "pysail", "pyspark": "pyspark-client==4.2.*"}, separate=True
    ),
}


def main_python(engines: list[str], cache: Path) -> Path:
    """An interpreter with the harness and these engines, but for the separate ones."""
    packages = dict(HARNESS)
    for name in engines:
        packages |= {} if CONTENDERS[name].separate else CONTENDERS[name].packages
    if all(importlib.util.find_spec(module) for module in packages):
        return Path(sys.executable)
    return _install(cache / "environments" / "main", list(packages.values()))


def engine_python(name: str, cache: Path) -> Path:
    contender = CONTENDERS[name]
    if not contender.separate:
        return Path(sys.executable)
    return _install(cache / "environments" / name, ["psutil", *contender.packages.values()])


def _install(folder: Path, packages: list[str]) -> Path:
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    installed = set(receipt.read_text().split()) if receipt.exists() else set()
    if not installed.issuperset(packages):
        print(f"Installing {' '.join(packages)} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        receipt.write_text("\n".join(sorted(installed.union(packages))))
    return python
