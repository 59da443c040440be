"""keyfold and DuckDB on text files, and writing partition folders."""

import itertools
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

from benchmark.engines import Resources, Way, sql_command
from benchmark.engines import duckdb as duckdb_engine
from benchmark.engines import spark as spark_engine
from benchmark.query import Query
from benchmark.suites.formats import FileQuery


def text_file(table: Path, format: str) -> Path:
    """The table as one CSV or JSON file, which is written beside its folder if it is not there."""
    path = table.with_suffix(f".{format}")
    if not path.exists():
        draft = path.with_suffix(".draft")
        with duckdb.connect() as db:
            db.execute(f"COPY (FROM '{table}/*.parquet') TO '{draft}' (FORMAT {format})")
        draft.rename(path)
    return path


def summarise(written: Path, column: str, answer: Path) -> None:
    """What each partition folder holds: its number of rows, and a checksum of each column."""
    with duckdb.connect() as db:
        db.execute(f"""
            COPY (
                SELECT {column}, count(*), bit_xor(hash(COLUMNS(* EXCLUDE {column})))::VARCHAR
                FROM read_parquet('{written}/*/*.parquet', hive_partitioning = true) GROUP BY ALL
            ) TO '{answer}/all.parquet'""")


class Writes:
    """Each run writes to a new folder, so that none is timed removing another's files."""

    def __init__(self, resources: Resources) -> None:
        self._folders = (resources.spill_dir / f"written-{n}" for n in itertools.count())

    def way(self, write: Callable[[str], object], column: str) -> Way:
        def answer(folder: Path) -> None:
            written = next(self._folders)
            write(str(written))
            summarise(written, column, folder)
            shutil.rmtree(written)

        return Way(lambda: write(str(next(self._folders))), answer)


class Keyfold(spark_engine.Keyfold):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._threads, self._writes = resources.threads, Writes(resources)

    def ways(self, query: Query) -> list[Way]:
        assert isinstance(query, FileQuery)
        if query.partition_by:
            writer = self.session.sql(query.sql.format(table="t")).write
            write = partial(writer.parquet, partitionBy=query.partition_by)
            return [self._writes.way(write, query.partition_by)]
        path = text_file(self.folder, query.format)
        if query.is_command:
            # The idle server's memory is not the command's, so no peak is reported.
            self.pid = -1
            return [sql_command(query, path, self._threads)]
        table = self.session.read.load(str(path), query.format, header=True, inferSchema=True)
        result = self.session.sql(query.sql, table=table)

        def run() -> None:
            # The server remembers the schema of a file for as long as that is not modified.
            os.utime(path)
            result.write.format("noop").mode("overwrite").save()

        return [Way(run, lambda folder: result.write.mode("overwrite").parquet(str(folder)))]


class DuckDB(duckdb_engine.DuckDB):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._writes = Writes(resources)

    def ways(self, query: Query) -> list[Way]:
        assert isinstance(query, FileQuery)
        if query.partition_by:
            write = partial(self._partition, query.sql.format(table=self.table), query.partition_by)
            return [self._writes.way(write, query.partition_by)]
        self.table = f"read_{query.format}('{text_file(self.folder, query.format)}')"
        return super().ways(query)

    def _partition(self, sql: str, column: str, folder: str) -> None:
        self.db.execute(f"COPY ({sql}) TO '{folder}' (FORMAT parquet, PARTITION_BY ({column}))")
