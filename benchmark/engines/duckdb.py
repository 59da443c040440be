"""DuckDB, with enums for the text of a loaded table."""

from functools import partial
from pathlib import Path

import duckdb

from benchmark.engines import Engine, Resources, Way, text_columns
from benchmark.query import Query


class DuckDB(Engine):
    version = duckdb.__version__

    def __init__(self, resources: Resources) -> None:
        self.db = duckdb.connect()
        self.db.execute(f"SET threads = {resources.threads}")
        self.db.execute(f"SET temp_directory = '{resources.spill_dir}'")
        self.db.execute("SET preserve_insertion_order = false")
        self.db.execute("SET enable_progress_bar = false")
        self.db.execute("SET parquet_metadata_cache = true")
        if resources.memory_limit:
            self.db.execute(f"SET memory_limit = '{resources.memory_limit}B'")

    def open(self, folder: Path, load: bool) -> None:
        self.folder, self.loaded = folder, load
        self.table = self._files(folder.name)
        if load:
            casts = []
            for column in text_columns(folder):
                values = f"SELECT DISTINCT {column} FROM {self.table}"
                self.db.execute(f"CREATE TYPE {column}_enum AS ENUM ({values})")
                casts.append(f"{column}::{column}_enum AS {column}")
            self.db.execute(
                f"CREATE TABLE t AS SELECT * REPLACE ({', '.join(casts)}) FROM {self.table}"
            )
            self.table = "t"

    def texts(self, query: Query) -> list[str]:
        return query.texts("duckdb", self.table, self._files)

    def ways(self, query: Query) -> list[Way]:
        # EXPLAIN ANALYZE is how DuckDB drops a result. Its profiling shows in the shortest queries,
        # where fetching can be quicker.
        runs = [self._drop, self._fetch] if self.loaded else [self._drop]
        write = self._write_in_order if query.ordered else self._write
        texts = self.texts(query)
        return [Way(partial(run, sql), partial(write, sql)) for sql in texts for run in runs]

    def _files(self, name: str) -> str:
        return f"read_parquet('{self.folder.with_name(name)}/*.parquet')"

    def _drop(self, sql: str) -> None:
        self.db.execute(f"EXPLAIN ANALYZE {sql}").fetchall()

    def _fetch(self, sql: str) -> None:
        self.db.execute(sql).to_arrow_table()

    def _write(self, sql: str, folder: Path) -> None:
        self.db.execute(f"COPY ({sql}) TO '{folder}' (FORMAT parquet, PER_THREAD_OUTPUT)")

    def _write_in_order(self, sql: str, folder: Path) -> None:
        self.db.execute(f"COPY ({sql}) TO '{folder}/all.parquet' (PRESERVE_ORDER)")
