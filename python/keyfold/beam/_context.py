"""What every task needs of its pipeline, and how a worker takes it on.

A worker shares no memory and no disk with the client, and may have run another pipeline before.
"""

from __future__ import annotations

import contextlib
import logging
import uuid
from functools import cached_property
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.coders import typecoders
from apache_beam.internal import pickler
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics.metrics_flag import MetricsFlag
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.pipeline_options_context import scoped_pipeline_options
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.pipeline_context import PipelineContext
from apache_beam.typehints.schema_registry import SCHEMA_REGISTRY
from apache_beam.typehints.schemas import LogicalType

from keyfold.beam._coding import Elements
from keyfold.beam._script import ScriptClasses


class _Registries:
    """The coders, logical types and schemas that the client has registered.

    The pipeline's own coders travel with it. These serve code that looks one up while it runs, and
    may be left from other pipelines, so an entry that cannot travel must not fail this one.
    """

    def __init__(self) -> None:
        entries = [
            *(("coders", [pair]) for pair in typecoders.registry.get_custom_type_coder_tuples()),
            ("logical types", LogicalType._known_logical_types.copy_custom()),
            *(
                ("schemas", dict([each]))
                for each in SCHEMA_REGISTRY.get_registered_typings().items()
            ),
        ]
        self._pickled = []
        for entry in entries:
            with contextlib.suppress(Exception):
                self._pickled.append(cloudpickle.dumps(entry))

    def install(self) -> None:
        loaders = {
            "coders": typecoders.registry.load_custom_type_coder_tuples,
            "logical types": LogicalType._known_logical_types.load,
            "schemas": SCHEMA_REGISTRY.load_registered_typings,
        }
        for pickled in self._pickled:
            with contextlib.suppress(Exception):
                registry, entry = cloudpickle.loads(pickled)
                loaders[registry](entry)


class Context:
    """Made on the client. In a worker, use it only while it is `entered`."""

    # The last one that this worker took on, and its options.
    _installed: ClassVar[tuple[str, PipelineOptions] | None] = None

    def __init__(self, components: Any, options: PipelineOptions) -> None:
        self._id = uuid.uuid4().hex
        self._beam_version = beam.__version__
        self._components = components.SerializeToString()
        given = options.get_all_options(drop_default=True, retain_unknown_options=True)
        # The server's address holds its token.
        self._options = pickler.dumps({**given, "keyfold_server": None, "runner": None})
        self._log_level = logging.getLogger().level
        self._classes = ScriptClasses()
        self._registries = _Registries()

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
        self._classes.install()
        self._registries.install()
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
