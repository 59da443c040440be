"""The runner: plans a pipeline, and runs it to its end on a server."""

from __future__ import annotations

from apache_beam.options.pipeline_options import PipelineOptions, TypeOptions
from apache_beam.pipeline import Pipeline
from apache_beam.runners.pipeline_utils import group_by_key_input_visitor
from apache_beam.runners.runner import PipelineResult, PipelineRunner, PipelineState
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from keyfold.beam._connection import Connection
from keyfold.beam._context import Context
from keyfold.beam._errors import users_error
from keyfold.beam._job import Job
from keyfold.beam._metrics import Metrics
from keyfold.beam._options import KeyfoldOptions, partitions, refuse_unsupported
from keyfold.beam._plan import plan


class KeyfoldResult(PipelineResult):  # type: ignore[misc]
    """That of a pipeline that has succeeded."""

    def __init__(self, metrics: Metrics) -> None:
        super().__init__(PipelineState.DONE)
        self._metrics = metrics

    def wait_until_finish(self, duration: int | None = None) -> str:
        return str(self.state)

    def cancel(self) -> str:
        return str(self.state)

    def metrics(self) -> Metrics:
        """The user's, and for each shuffle `shuffled_records` and `shuffled_bytes`."""
        return self._metrics


class KeyfoldRunner(PipelineRunner):  # type: ignore[misc]
    """Runs a batch pipeline on keyfold. `run` returns when it is done, or raises what it raised.

    Each run has a private server, unless `--keyfold_server` names one. See `KeyfoldOptions`.
    """

    def default_environment(self, options: PipelineOptions) -> EmbeddedPythonEnvironment:
        return EmbeddedPythonEnvironment.default()

    def run_pipeline(self, pipeline: Pipeline, options: PipelineOptions) -> KeyfoldResult:
        refuse_unsupported(options)
        own = options.view_as(KeyfoldOptions)
        tasks = partitions(own)
        # The workers import Beam while the pipeline is planned.
        with Connection(own) as connection:
            any_key_coder = options.view_as(TypeOptions).allow_non_deterministic_key_coders
            pipeline.visit(group_by_key_input_visitor(not any_key_coder))
            message = pipeline.to_runner_api(default_environment=self.default_environment(options))
            spark, at_once = connection.open()
            tasks = tasks or at_once
            planned = plan(message, options, tasks)
            context = Context(planned.components, options)
            try:
                return KeyfoldResult(Job(spark, planned, context, tasks).run())
            except Exception as failure:
                error = users_error(failure)
                if error is None:
                    raise
            raise error
