"""Splittable `DoFn`s, which include all bounded sources.

One step splits each element's restriction, a shuffle deals the parts out, and another step
processes them. A part is never split again once it runs.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from apache_beam.io import iobase
from apache_beam.runners import common
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms import core
from apache_beam.utils.windowed_value import WindowedValue

from keyfold.beam._dofns import Call, DoFnStep
from keyfold.beam._flow import Frames, Outlet, Step, each
from keyfold.beam._text import line_chunks, reads_plain_lines

_SOURCE_READER = (iobase.__name__, "SDFBoundedSourceDoFn")
# With this many, one part more or less makes little difference to a task.
_PARTS_PER_TASK = 16
# Beam's own least.
_LEAST_PART_BYTES = 1 << 20


def _part_bytes(source: iobase.BoundedSource, tasks: int) -> int:
    """Beam's own size is for runners that split a part again when others have run out of work."""
    try:
        total = source.estimate_size()
    except NotImplementedError:
        total = None
    usual: int = iobase.Read.get_desired_chunk_size(total)
    if not total:
        return usual
    return min(usual, max(_LEAST_PART_BYTES, int(total) // (_PARTS_PER_TASK * tasks)))


class SplitStep(Step):
    """Gives `(element, (restriction, estimator state))` for each part of each element."""

    def __init__(
        self, label: str, sampler: StateSampler, dofn: core.DoFn, outlet: Outlet, tasks: int
    ) -> None:
        super().__init__(label, sampler)
        self._tasks = tasks
        signature = common.DoFnSignature(dofn)
        self._restrictions = signature.get_restriction_provider()
        self._estimators = signature.get_watermark_estimator_provider()
        self._outlet = outlet

    def take(self, values: list[Any], frames: Frames) -> None:
        for element, frame in zip(values, each(frames), strict=False):
            whole = self._restrictions.initial_restriction(element)
            if type(self._restrictions) is iobase._SDFBoundedSourceRestrictionProvider:
                self._restrictions._desired_chunk_size = _part_bytes(element, self._tasks)
            for part, size in self._restrictions.split_and_size(element, whole):
                if size < 0:
                    raise ValueError(f"Expected size >= 0 but received {size}.")
                state = self._estimators.initial_estimator_state(element, part)
                self._outlet.push([(element, (part, state))], frame)


class _ChunkingHandler(common.OutputHandler):  # type: ignore[misc]
    """A source yields many records for one element, so they can share its frame."""

    def __init__(self, step: RestrictionStep) -> None:
        self._step = step

    def handle_process_outputs(
        self, frame: WindowedValue, outputs: Iterable[Any] | None, estimator: Any = None
    ) -> None:
        if outputs is not None:
            self._step._drain(outputs, frame)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._step._handler, name)


class RestrictionStep(DoFnStep):
    """Processes parts. One that defers its remainder goes on in a new bundle of the same task."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._deferred: list[tuple[float, WindowedValue]] = []
        # The class is local to a method, and loses its qualified name on the way here.
        kind = type(call.dofn)
        self._reads_source = (kind.__module__, kind.__name__) == _SOURCE_READER

    def _invokers_handler(self) -> Any:
        return self._handler if self._call.dofn._process_yields_batches else _ChunkingHandler(self)

    def take(self, values: list[Any], frames: Frames) -> None:
        for (element, (part, state)), frame in zip(values, each(frames), strict=False):
            if self._reads_source and reads_plain_lines(part.source()):
                for lines in line_chunks(part.source(), part.range_tracker()):
                    self._emit(lines, frame)
                continue
            for residual in self._invoker.invoke_process(frame.with_value(element), part, state):
                delay = residual.deferred_timestamp
                due = time.monotonic() + (delay.micros / 1e6 if delay else 0)
                self._deferred.append((due, residual.residual_value))

    def finish(self) -> None:
        super().finish()
        while self._deferred:
            self.commit()
            self._finalizer.reset()
            deferred, self._deferred = self._deferred, []
            self._invoker.invoke_start_bundle()
            for due, residual in deferred:
                time.sleep(max(0, due - time.monotonic()))
                self.take([residual.value[0]], residual)
            super().finish()
