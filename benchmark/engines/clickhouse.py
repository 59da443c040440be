"""ClickHouse in process, with LowCardinality for the text of a loaded table."""

from functools import partial
from pathlib import Path
from typing import Any

import chdb.session

from benchmark.engines import Engine, Resources, Way, text_columns
from benchmark.query import Query


class ClickHouse(Engine):
    version = chdb.engine_version

    def __init__(self, resources: Resources) -> None:
        start: Any = chdb.session.Session
        self.session = start(str(resources.spill_dir))
        settings = {
            "max_threads": resources.threads,
            # Nullable columns are slower, and the one query that meets nulls asks for them.
            "schema_inference_make_columns_nullable": 0,
            "group_by_use_nulls": 1,
            "output_format_parquet_compression_method": "'snappy'",
        }
        if limit := resources.memory_limit:
            # Merging what was spilled needs as much memory again.
            settings["max_memory_usage"] = limit
            settings["max_bytes_before_external_group_by"] = limit // 3
            settings["max_bytes_before_external_sort"] = limit // 3
        for name, value in settings.items():
            self.session.query(f"SET {name} = {value}")

    def open(self, folder: Path, load: bool) -> None:
        self.folder = folder
        self.table = self._files(folder.name)
        if load:
            casts = ", ".join(
                f"toLowCardinality({name}) AS {name}" for name in text_columns(folder)
            )
            self.session.query(
                f"CREATE TABLE t ENGINE = Memory AS SELECT * REPLACE ({casts}) FROM {self.table}"
            )
            self.table = "t"

    def ways(self, query: Query) -> list[Way]:
        return [
            Way(partial(self.session.query, sql, "Null"), partial(self._write, sql))
            for sql in query.texts("clickhouse", self.table, self._files)
        ]

    def _files(self, name: str) -> str:
        return f"file('{self.folder.with_name(name)}/*.parquet', Parquet)"

    def _write(self, sql: str, folder: Path) -> None:
        self.session.query(f"INSERT INTO FUNCTION file('{folder}/all.parquet', Parquet) {sql}")
