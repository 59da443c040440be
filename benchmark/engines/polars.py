"""Polars, with categoricals and the better of its two engines for a loaded table."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.engines import Engine, Resources, Way, text_columns
from benchmark.query import Query


class Polars(Engine):
    # Whether its in-memory engine is tried on files too. For a group-by, streaming is the faster.
    either = False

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
        self.folder, self.loaded = folder, load
        self.table = self._scan(folder.name)
        if load:
            # A dictionary of its own for each column keeps the codes dense.
            types = {
                name: self.pl.Categorical(self.pl.Categories(name)) for name in text_columns(folder)
            }
            self.table = self.table.cast(types).collect().rechunk().lazy()

    def ways(self, query: Query) -> list[Way]:
        forms = query.polars(self.pl, self.table, *map(self._scan, query.others))
        engines = ["streaming", "in-memory"] if self.loaded or self.either else ["streaming"]

        def write(result: Any, folder: Path) -> None:
            path = folder / "all.parquet"
            result.sink_parquet(path, compression="snappy", maintain_order=query.ordered)

        return [
            Way(partial(result.collect, engine=engine), partial(write, result))
            for result in (forms if isinstance(forms, list) else [forms])
            for engine in engines
        ]

    def _scan(self, name: str) -> Any:
        return self.pl.scan_parquet(self.folder.with_name(name) / "*.parquet")


class EitherEngine(Polars):
    either = True
