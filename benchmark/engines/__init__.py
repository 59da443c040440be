"""What the benchmark needs of an engine. Each module here imports only its own library."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark.query import Query


@dataclass(frozen=True)
class Resources:
    threads: int
    memory_limit: int | None
    spill_dir: Path


@dataclass(frozen=True)
class Way:
    """One way to run a query. `run` reuses nothing from an earlier run."""

    # Computes every column of every row, and drops it.
    run: Callable[[], object]
    # Writes the result, which may be that of the last run, as Parquet files in the given folder.
    write: Callable[[Path], object]


class Engine(ABC):
    version: str
    # The process that does the work, if that is not this one.
    pid: int | None = None
    # That of the open table. A query's other tables are beside it.
    folder: Path

    @abstractmethod
    def __init__(self, resources: Resources) -> None: ...

    @abstractmethod
    def open(self, folder: Path, load: bool) -> None:
        """Makes these files the table. `load` reads them into memory, in the best form there is."""

    @abstractmethod
    def ways(self, query: Query) -> list[Way]:
        """The ways worth timing, starting with the one that needs the least memory."""

    def shuffled_bytes(self) -> int | None:
        """What the last run wrote for other tasks to read, if it is a cluster that tells."""
        return None


def keyfold_version() -> str:
    return subprocess.check_output(["keyfold", "--version"], text=True).split()[-1]


def sql_command(query: Query, path: Path, threads: int) -> Way:
    """The query through `keyfold sql`, start-up included."""
    command = ["keyfold", "sql", f"--threads={threads}", query.sql.format(table=f"'{path}'")]
    return Way(
        lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True),
        lambda folder: subprocess.check_call([*command, f"-o{folder}/all.parquet"]),
    )


def text_columns(folder: Path) -> list[str]:
    """The columns that a loaded table keeps as dictionaries."""
    import pyarrow.parquet as pq

    return [field.name for field in pq.read_schema(min(folder.iterdir())) if field.type == "string"]
