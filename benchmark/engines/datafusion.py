"""DataFusion, through its Python package."""

from functools import partial
from pathlib import Path

import datafusion

from benchmark.engines import Engine, Resources, Way
from benchmark.query import Query


class DataFusion(Engine):
    version = datafusion.__version__

    def __init__(self, resources: Resources) -> None:
        config = datafusion.SessionConfig().with_target_partitions(resources.threads)
        runtime = datafusion.RuntimeEnvBuilder().with_temp_file_path(resources.spill_dir)
        if resources.memory_limit:
            runtime = runtime.with_fair_spill_pool(resources.memory_limit)
        self.context = datafusion.SessionContext(config, runtime)

    def open(self, folder: Path, load: bool) -> None:
        self.folder = folder
        table = self.context.read_parquet(str(folder))
        if load:
            self.context.register_record_batches("t", table.collect_partitioned())
        else:
            self.context.register_view("t", table)

    def ways(self, query: Query) -> list[Way]:
        texts = query.texts("datafusion", "t", self._view)
        return [Way(partial(self._drop, sql), partial(self._write, sql)) for sql in texts]

    def _view(self, name: str) -> str:
        if not self.context.table_exist(name):
            self.context.register_parquet(name, self.folder.with_name(name))
        return name

    def _drop(self, sql: str) -> None:
        for _ in self.context.sql(sql).execute_stream():
            pass

    def _write(self, sql: str, folder: Path) -> None:
        self.context.sql(sql).write_parquet(folder / "all.parquet", compression="snappy")
