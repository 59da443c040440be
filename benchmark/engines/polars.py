"""Polars, with categoricals and the better of its two engines for a loaded table."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.engines import Engine, Resources, Way, text_columns
from benchmark.query import Query


class Polars(Engine):
    def __init__(self, resources: Resources) -> None:
        os.environ["POLARS_MAX_THREADS"] = str(resources.threads)
        os.environ["POLARS_OOC_SPILL_DIR"] = str(resources.spill_dir)
        if resources.memory_limit:
            os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(resources.memory_limit >> 20)
        # Polars reads those variables when it is imported.
        import polars

        self.pl: Any = polars
        self.version = polars.__version__

    def open(self, folder: Path, load: bool) -> None:
        self.table = self.pl.scan_parquet(folder / "*.parquet")
        self.engines = ["streaming", "in-memory"] if load else ["streaming"]
        if load:
            # A dictionary of its own for each column keeps the codes dense.
            types = {
                name: self.pl.Categorical(self.pl.Categories(name)) for name in text_columns(folder)
            }
            self.table = self.table.cast(types).collect().rechunk().lazy()

    def ways(self, query: Query) -> list[Way]:
        result = query.polars(self.pl, self.table)

        def write(folder: Path) -> None:
            result.sink_parquet(folder / "all.parquet", compression="snappy", maintain_order=False)

        return [Way(partial(result.collect, engine=engine), write) for engine in self.engines]
