"""Beam's runners: keyfold's, and Beam's own `FnApiRunner` in each local mode that can be fastest.

Its third mode, `multi_threading`, adds gRPC to `in_memory` and still has one interpreter lock.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.options.pipeline_options import PipelineOptions

from benchmark.engines import Engine, Resources, Way, keyfold_version
from benchmark.query import Query
from benchmark.suites.beam import AGAIN

_RESULT = pa.schema([("name", pa.string()), ("number", pa.int64())])


class Beam(Engine):
    # The flags of each way to run.
    modes: list[list[str]]
    # Several processes do the work, and end with the run, so no peak memory is reported.
    pid = -1

    def __init__(self, resources: Resources) -> None:
        self._scratch = resources.spill_dir

    def open(self, folder: Path, load: bool) -> None:
        self._parquet, self._text = folder, self._scratch / "text"
        self._text.mkdir()
        for path in folder.iterdir():
            if pq.read_schema(path).names == ["line"]:
                lines = pq.read_table(path)["line"].to_pylist()
                (self._text / f"{path.stem}.txt").write_text("\n".join(lines) + "\n")

    def ways(self, query: Query) -> list[Way]:
        """A timed run writes its result, so the answer is that of the last one."""
        outputs = [Path(tempfile.mkdtemp(dir=self._scratch)) for _ in self.modes]
        return [
            Way(
                partial(self._run, query, flags, output),
                partial(shutil.copytree, output, dirs_exist_ok=True),
            )
            for flags, output in zip(self.modes, outputs, strict=True)
        ]

    def _run(self, query: Query, flags: list[str], output: Path) -> None:
        assert query.program
        shutil.rmtree(output)
        with beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
            pairs: Any = query.program(beam, pipeline, self._parquet, self._text)
            rows = pairs | "Name" >> beam.MapTuple(lambda k, v: {"name": k, "number": v})
            rows | beam.io.WriteToParquet(f"{output}/part", _RESULT, file_name_suffix=".parquet")


class Keyfold(Beam):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self.version = keyfold_version()
        runner = "--runner=keyfold.beam.KeyfoldRunner"
        self._flags = [runner, f"--keyfold_threads={resources.threads}"]

    def ways(self, query: Query) -> list[Way]:
        # A server with a spill folder of its own is not kept for the next run.
        afresh = [] if query is AGAIN else [f"--keyfold_spill_dir={self._scratch}"]
        self.modes = [[*self._flags, *afresh]]
        return super().ways(query)


class FnApi(Beam):
    version = beam.__version__

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        # By name, since `DirectRunner` would download Prism.
        runner = "--runner=FnApiRunner"
        processes = ["--direct_running_mode=multi_processing"]
        self.modes = [[runner], [runner, *processes, f"--direct_num_workers={resources.threads}"]]
