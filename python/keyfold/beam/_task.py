"""One partition of a stage, in a worker. It is one bundle of each of the stage's transforms."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.worker import statesampler
from apache_beam.transforms import core, sideinputs
from apache_beam.transforms.window import WindowFn
from apache_beam.utils.counters import CounterFactory

from keyfold._insight import name_stage
from keyfold._shuffle import Route, Task, pieces
from keyfold._shuffle.combine import FAN_IN
from keyfold._shuffle.sizes import TABLE_BYTES
from keyfold.beam import _messages
from keyfold.beam._assigning import AssignStep
from keyfold.beam._context import Context
from keyfold.beam._dofns import Call, step_for
from keyfold.beam._errors import StepError
from keyfold.beam._flow import Frames, Outlet, Part, Step
from keyfold.beam._keying import Keying
from keyfold.beam._metrics import updates
from keyfold.beam._parquet import RowStep, makes_rows
from keyfold.beam._plan import Kind, Stage
from keyfold.beam._printing import printing_to
from keyfold.beam._readers import ElementReader, Impulse, KeyedReader
from keyfold.beam._side_inputs import SideInput, take_rows
from keyfold.beam._splittable import RestrictionStep, SplitStep
from keyfold.beam._state import StatefulStep
from keyfold.beam._text import RangeStep, reads_ranges
from keyfold.beam._tree import MERGES_ONLY, MergeFn
from keyfold.beam._writers import ElementWriter, KeyedWriter

_CALLS_PER_STEP = 8


@dataclass(frozen=True)
class StageWork:
    """A stage's outputs are its shuffles, its side inputs and what it prints, in that order."""

    stage: Stage
    context: Context
    # Of each shuffle that it writes.
    partitions: int
    # The chunks of its small side inputs, and the names of the large ones.
    small_sides: Mapping[str, list[bytes]]
    large_sides: list[str]
    # Whether a shuffle has rows for it. Then a task that gets none runs none of the user's code.
    is_fed: bool

    def __call__(self, task: Task) -> Iterator[None]:
        large = zip(self.large_sides, take_rows(task, len(self.large_sides)), strict=True)
        sides: dict[str, Iterable[bytes]] = {**self.small_sides, **dict(large)}
        if self.is_fed:
            first = next((batch for batch in task.batches if batch.num_rows), None)
            if first is None:
                return
            task.batches = chain([first], task.batches)
        else:
            task.batches = iter(())
        # It tells `Metrics` whose code is running. Its thread, which only times, is not started.
        sampler = statesampler.StateSampler("keyfold", CounterFactory())
        statesampler.set_current_tracker(sampler)
        # Each step calls the next, and the last must have as much room as the first.
        depth = sys.getrecursionlimit()
        sys.setrecursionlimit(depth + _CALLS_PER_STEP * len(self.stage.transforms))
        try:
            with self.context.entered(), printing_to(task, self.stage.printed):
                yield from _Bundle(self, task, sides, sampler).run()
        finally:
            statesampler.set_current_tracker(None)
            sys.setrecursionlimit(depth)


class _FlattenStep(Step):
    def __init__(self, label: str, sampler: statesampler.StateSampler, outlet: Outlet) -> None:
        super().__init__(label, sampler)
        self._outlet = outlet

    def take(self, values: list[Any], frames: Frames) -> None:
        self._outlet.push(values, frames)


class _CombineValuesFn(core.DoFn):  # type: ignore[misc]
    """Beam's own makes a list of the group first."""

    def __init__(self, fn: core.CombineFn) -> None:
        self._fn = fn

    def setup(self) -> None:
        self._fn.setup()

    def process(self, element: tuple[Any, Any]) -> Iterator[tuple[Any, Any]]:
        fn, (key, values) = self._fn, element
        state = fn.create_accumulator()
        for piece in pieces(values):
            state = fn.add_inputs(state, piece)
        yield key, fn.extract_output(state)

    def teardown(self) -> None:
        self._fn.teardown()


class _Bundle:
    def __init__(
        self,
        work: StageWork,
        task: Task,
        sides: Mapping[str, Iterable[bytes]],
        sampler: statesampler.StateSampler,
    ) -> None:
        self._work, self._task, self._sides, self._sampler = work, task, sides, sampler
        self._context = work.context
        self._outlets: defaultdict[str, Outlet] = defaultdict(Outlet)

    def run(self) -> Iterator[None]:
        stage = self._work.stage
        name_stage(stage.labels())
        reader = self._reader()
        parts: list[Part] = [reader]
        for collections, step in chain(self._transforms(), self._writers()):
            parts.append(step)
            for collection in collections:
                self._outlets[collection].steps.append(step)
        try:
            for part in reversed(parts):
                part.run(part.start)
            chunks = reader.run(reader.chunks)
            while chunk := reader.run(next, chunks, None):
                self._outlets[stage.root].push(*chunk)
                yield
            for part in parts:
                part.run(part.finish)
            for part in parts:
                part.run(part.commit)
        except StepError:
            for part in parts:
                # The first error is the one to tell.
                with contextlib.suppress(StepError):
                    part.run(part.close)
            raise
        for part in parts:
            part.run(part.close)
        self._task.note([update for part in parts for update in updates(part.metrics)])

    def _reader(self) -> Impulse | ElementReader | KeyedReader:
        source = self._work.stage.source
        if source is None:
            return Impulse("Impulse", self._sampler)
        kind = ElementReader if source.kind is Kind.SPREAD else KeyedReader
        return kind(source, self._context, self._sampler, self._task)

    def _transforms(self) -> Iterator[tuple[list[str], Step]]:
        for transform in self._work.stage.transforms:
            try:
                step = self._step(transform)
            except Exception as error:
                raise StepError(error, transform.unique_name) from error
            yield _messages.main_inputs(transform), step

    def _step(self, transform: Any) -> Step:
        urn, label, payload = transform.spec.urn, transform.unique_name, transform.spec.payload
        if urn == _messages.PAR_DO:
            return self._par_do(transform, api.ParDoPayload.FromString(payload))
        if urn == _messages.COMBINE_VALUES:
            message = api.CombinePayload.FromString(payload).combine_fn
            dofn = _CombineValuesFn(core.CombineFn.from_runner_api(message, None))
            return step_for(self._call(transform, dofn, (), {}, []))
        [output] = transform.outputs.values()
        outlet = self._outlets[output]
        if urn == _messages.SPLIT:
            dofn = _messages.load_dofn(api.ParDoPayload.FromString(payload))[0]
            return SplitStep(label, self._sampler, dofn, outlet, self._work.partitions)
        if urn == _messages.ASSIGN_WINDOWS:
            strategy = api.WindowingStrategy.FromString(payload)
            window_fn = WindowFn.from_runner_api(strategy.window_fn, None)
            return AssignStep(label, self._sampler, window_fn, outlet)
        return _FlattenStep(label, self._sampler, outlet)

    def _par_do(self, transform: Any, payload: Any) -> Step:
        sides = []
        for tag in sorted(payload.side_inputs, key=sideinputs.get_sideinput_index):
            collection = transform.inputs[tag]
            chunks = self._sides[collection]
            sides.append(SideInput(payload.side_inputs[tag], self._context, collection, chunks))
        dofn, args, kwargs = _messages.load_dofn(payload)
        if MERGES_ONLY in transform.annotations:
            dofn = MergeFn(dofn._combine_fn)
        call = self._call(transform, dofn, args, kwargs, sides)
        if payload.state_specs or payload.timer_family_specs:
            return StatefulStep(call)
        if payload.restriction_coder_id:
            return RestrictionStep(call)
        if reads_ranges(call):
            return RangeStep(call)
        return RowStep(call) if makes_rows(call) else step_for(call)

    def _call(
        self, transform: Any, dofn: core.DoFn, args: Any, kwargs: Any, sides: list[SideInput]
    ) -> Call:
        outlets: dict[str | None, Outlet] = {}
        for tag, collection in transform.outputs.items():
            outlets[tag] = self._outlets[collection]
            if tag == "None" or len(transform.outputs) == 1:
                outlets[None] = outlets[tag]
        windowing = self._context.windowing(_messages.main_inputs(transform)[0])
        label = transform.unique_name
        return Call(label, dofn, args, kwargs, sides, windowing, outlets, self._sampler)

    def _writers(self) -> Iterator[tuple[list[str], Step]]:
        stage, context, sampler, task = self._work.stage, self._context, self._sampler, self._task
        tables = sum(shuffle.kind is not Kind.SPREAD for shuffle, _ in stage.writes)
        for output, (shuffle, tag) in enumerate(stage.writes):
            collection, route = shuffle.inputs[tag], Route(self._work.partitions, output, tag)
            if shuffle.joins_neighbours:
                route = replace(route, partition_of=lambda _: task.index // FAN_IN)
            step: Step
            if shuffle.kind is Kind.SPREAD:
                elements = context.elements(collection)
                step = ElementWriter(shuffle.label, sampler, task, route, elements)
            else:
                keying = Keying(shuffle, context)
                step = KeyedWriter(shuffle, keying, sampler, task, route, TABLE_BYTES // tables)
            yield [collection], step
        for output, collection in enumerate(stage.shares, len(stage.writes)):
            elements, route = context.elements(collection), Route(1, output)
            yield [collection], ElementWriter("side input", sampler, task, route, elements)
