"""What every task needs of its pipeline, and how a worker takes it on.

A worker shares no memory and no disk with the client, and may have run another pipeline before.
"""

from __future__ import annotations

import contextlib
import logging
import tempfile
import uuid
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.internal import pickler
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics.metrics_flag import MetricsFlag
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.options.pipeline_options_context import scoped_pipeline_options
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.pipeline_context import PipelineContext

from keyfold.beam._coding import Elements
from keyfold.beam._script import ScriptClasses


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    """Beam saves and loads its registries of coders and schemas only by path."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "session")


class Context:
    """Made on the client. In a worker, use it only while it is `entered`."""

    # The last one that this worker took on, and its options.
    _installed: ClassVar[tuple[str, PipelineOptions] | None] = None

    def __init__(self, components: Any, options: PipelineOptions) -> None:
        self._id = uuid.uuid4().hex
        self._beam_version = beam.__version__
        self._components = components.SerializeToString()
        self._pickle_library = options.view_as(SetupOptions).pickle_library
        given = options.get_all_options(drop_default=True, retain_unknown_options=True)
        # The server's address holds its token.
        self._options = pickler.dumps({**given, "keyfold_server": None, "runner": None})
        self._log_level = logging.getLogger().level
        self._classes = ScriptClasses()
        with _scratch_file() as path:
            pickler.dump_session(str(path))
            self._session = path.read_bytes()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_objects"}

    def entered(self) -> contextlib.AbstractContextManager[None]:
        scope: contextlib.AbstractContextManager[None] = scoped_pipeline_options(self.install())
        return scope

    def install(self) -> PipelineOptions:
        if Context._installed is None or Context._installed[0] != self._id:
            Context._installed = (self._id, self._install())
        return Context._installed[1]

    def _install(self) -> PipelineOptions:
        if beam.__version__ != self._beam_version:
            raise RuntimeError(
                f"The pipeline was built with Beam {self._beam_version}, but the workers have "
                f"{beam.__version__}.\nHint: Install the same version for both."
            )
        logging.basicConfig()
        logging.getLogger().setLevel(self._log_level)
        pickler.set_library(self._pickle_library)
        self._classes.install()
        with _scratch_file() as path:
            path.write_bytes(self._session)
            pickler.load_session(str(path))
        given = pickler.loads(self._options)
        options = PipelineOptions([], **given)
        RuntimeValueProvider.set_runtime_options(given)
        FileSystems.set_options(options)
        MetricsFlag.set_default_pipeline_options(options)
        return options

    @cached_property
    def _objects(self) -> PipelineContext:
        return PipelineContext(api.Components.FromString(self._components))

    def coder_by_id(self, coder_id: str) -> Any:
        return self._objects.coders.get_by_id(coder_id)

    def coder(self, collection: str) -> Any:
        return self.coder_by_id(self._objects.pcollections.get_proto_from_id(collection).coder_id)

    def windowing(self, collection: str) -> Any:
        strategy = self._objects.pcollections.get_proto_from_id(collection).windowing_strategy_id
        return self._objects.windowing_strategies.get_by_id(strategy)

    def elements(self, collection: str, coder: Any = None) -> Elements:
        window_coder = self.windowing(collection).windowfn.get_window_coder()
        return Elements(coder or self.coder(collection), window_coder)
