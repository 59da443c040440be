"""Steps that run a user's function or `DoFn`.

Beam's invoker supplies the parameters and sorts out tags, timestamps and batches. A function that
asks for none of these is called in a plain loop over the chunk instead.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

from apache_beam.internal.util import insert_values_in_args
from apache_beam.runners import common
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms import combiners, core, util
from apache_beam.transforms.window import GlobalWindow, TimestampedValue
from apache_beam.utils.windowed_value import WindowedBatch, WindowedValue

from keyfold._shuffle.sizes import TABLE_BYTES, weigh
from keyfold.beam._assigning import framer, in_one_window
from keyfold.beam._flow import Frames, Outlet, Pace, Step, between, each
from keyfold.beam._reuse import DIRECTED, ReuseGuard, may_reuse
from keyfold.beam._side_inputs import SideInput

# As on Beam's own runners.
_BATCH_SIZE = 4096


@dataclass(frozen=True)
class Call:
    """A `DoFn` with all that it is applied to."""

    label: str
    dofn: core.DoFn
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    side_inputs: Sequence[SideInput]
    windowing: core.Windowing
    # By tag. The main output has None.
    outlets: Mapping[str | None, Outlet]
    sampler: StateSampler


class _Exploder(common.Receiver):  # type: ignore[misc]
    """Hands an outlet the elements of a `DoFn` that yields batches."""

    def __init__(self, outlet: Outlet, explode: Callable[[Any], Iterable[Any]]) -> None:
        self._outlet, self._explode = outlet, explode

    def receive(self, element: WindowedValue) -> None:
        self._outlet.receive(element)

    def receive_batch(self, batch: Any) -> None:
        self._outlet.push(list(self._explode(batch.values)), batch.as_empty_windowed_value())


class DoFnStep(Step):
    """Any `DoFn`, an element at a time. A task is one bundle."""

    def __init__(self, call: Call, state: Any = None) -> None:
        super().__init__(call.label, call.sampler)
        self._call = call
        self._main = call.outlets.get(None) or Outlet()
        self._outlets = list({self._main, *call.outlets.values()})
        self._main.is_prompt |= _times_its_readers(call.dofn)
        self._signature = common.DoFnSignature(call.dofn)
        self._handler = self._output_handler()
        self._framer = framer(call.windowing.windowfn)
        self._finalizer = core.DoFn.BundleFinalizerParam()
        suspected = may_reuse(unwrapped(call.dofn)[1])
        self._pace, self._guard = Pace(), ReuseGuard(suspected)
        for outlet in self._outlets:
            outlet.guard = ReuseGuard(suspected)
        self._is_set_up = False
        self._invoker = common.DoFnInvoker.create_invoker(
            self._signature,
            self._invokers_handler(),
            common.DoFnContext(call.label),
            list(call.side_inputs),
            call.args,
            call.kwargs,
            user_state_context=state,
            bundle_finalizer_param=self._finalizer,
        )

    def _output_handler(self) -> Any:
        dofn, signature = self._call.dofn, self._signature
        receivers: dict[str | None, Any] = {**self._call.outlets, None: self._main}
        if converter := getattr(dofn, "output_batch_converter", None):
            explode = converter.explode_batch
            receivers = {tag: _Exploder(outlet, explode) for tag, outlet in receivers.items()}
        process = signature.process_method.method_value
        return common._OutputHandler(
            self._call.windowing.windowfn,
            receivers[None],
            defaultdict(Outlet, receivers),
            None,
            converter,
            getattr(process, "_beam_yields_batches", False),
            getattr(signature.process_batch_method.method_value, "_beam_yields_elements", False),
            check_user_dofn_output=_may_return_text(dofn),
        )

    def _invokers_handler(self) -> Any:
        return self._handler

    def start(self) -> None:
        self._invoker.invoke_setup()
        self._is_set_up = True
        self._invoker.invoke_start_bundle()

    def take(self, values: list[Any], frames: Frames) -> None:
        process = self._invoker.invoke_process
        for value, frame in zip(values, each(frames), strict=False):
            process(frame.with_value(value))

    def finish(self) -> None:
        self._invoker.invoke_finish_bundle()
        for outlet in self._outlets:
            outlet.flush()

    def commit(self) -> None:
        self._finalizer.finalize_bundle()

    def close(self) -> None:
        if self._is_set_up:
            self._invoker.invoke_teardown()

    def _emit(self, outputs: list[Any], frames: Frames) -> None:
        kinds = set(map(type, outputs))
        if not any(issubclass(kind, DIRECTED) for kind in kinds):
            self._main.push(outputs, frames)
        elif kinds == {TimestampedValue} and self._framer and in_one_window(frames):
            times = [output.timestamp.micros for output in outputs]
            self._main.push([output.value for output in outputs], self._framer(times))
        elif isinstance(frames, list):
            for output, frame in zip(outputs, frames, strict=True):
                self._handler.handle_process_outputs(frame, (output,))
        else:
            self._handler.handle_process_outputs(frames, outputs)

    def _drain(self, outputs: Iterable[Any], frame: WindowedValue) -> None:
        for chunk in self._pace.chunks(self._guard.over(outputs)):
            self._emit(chunk, frame)


class _PlainStep(DoFnStep):
    """A step whose function gets the same further arguments for every element.

    The loops are comprehensions, because `map` would take a `StopIteration` from the function for
    the end of the chunk.
    """

    def __init__(self, call: Call, function: Callable[..., Any], spreads: bool = False) -> None:
        super().__init__(call)
        self._function, self._spreads = function, spreads
        self._bound: Callable[[Any], Any] | None = None

    def _unary(self) -> Callable[[Any], Any]:
        """Side inputs are read when the first element needs them, as Beam's invoker does."""
        if self._bound is None:
            call, function = self._call, self._function
            sides = [side[GlobalWindow()] for side in call.side_inputs]
            args, kwargs = insert_values_in_args(call.args, call.kwargs, sides)
            if self._spreads:
                self._bound = lambda value: function(*value, *args, **kwargs)
            elif args or kwargs:
                self._bound = lambda value: function(value, *args, **kwargs)
            else:
                self._bound = function
        return self._bound


class MapStep(_PlainStep):
    def take(self, values: list[Any], frames: Frames) -> None:
        function, pace, start = self._unary(), self._pace, 0
        while start < len(values):
            stop = start + pace.size
            pace.start()
            if self._guard.watching:
                keep = self._guard.keep
                outputs = [keep(function(value)) for value in values[start:stop]]
            else:
                outputs = [function(value) for value in values[start:stop]]
            pace.stop(len(outputs))
            self._emit(outputs, between(frames, start, stop))
            start = stop


class FilterStep(_PlainStep):
    def take(self, values: list[Any], frames: Frames) -> None:
        function = self._unary()
        passes = [True if function(value) else False for value in values]  # noqa: SIM210
        if isinstance(frames, list):
            frames = list(compress(frames, passes))
        self._main.push(list(compress(values, passes)), frames)


class FlatMapStep(_PlainStep):
    def __init__(self, call: Call, function: Callable[..., Any], spreads: bool = False) -> None:
        super().__init__(call, function, spreads)
        # Beam's handler refuses text from a `DoFn`, and looks only at the first result.
        self._checked = not _may_return_text(call.dofn)

    def take(self, values: list[Any], frames: Frames) -> None:
        function, handle = self._unary(), self._handler.handle_process_outputs
        if isinstance(frames, list):
            for value, frame in zip(values, frames, strict=True):
                handle(frame, function(value))
            return
        if not self._checked:
            self._checked = True
            handle(frames, function(values[0]))
            values = values[1:]
        results = (result for value in values if (result := function(value)) is not None)
        self._drain(chain.from_iterable(results), frames)


class BatchStep(DoFnStep):
    """A `DoFn` that has only `process_batch`."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._waiting: list[WindowedValue] = []

    def take(self, values: list[Any], frames: Frames) -> None:
        for value, frame in zip(values, each(frames), strict=False):
            self._waiting.append(frame.with_value(value))
            if len(self._waiting) == _BATCH_SIZE:
                self._process()

    def _process(self) -> None:
        elements, self._waiting = self._waiting, []
        produce = self._call.dofn.input_batch_converter.produce_batch
        for batch in WindowedBatch.from_windowed_values(elements, produce_fn=produce):
            self._invoker.invoke_process_batch(batch)

    def finish(self) -> None:
        self._process()
        super().finish()


class LiftedStep(DoFnStep):
    """Beam's first half of a combine with side inputs. It keeps its table until its bundle ends, so
    a full table ends the bundle."""

    def take(self, values: list[Any], frames: Frames) -> None:
        super().take(values, frames)
        if weigh(self._call.dofn._cache) > TABLE_BYTES:
            self.finish()
            self._invoker.invoke_start_bundle()


def _times_its_readers(dofn: core.DoFn) -> bool:
    """Beam's batchers size a batch by how long the last one's `yield` took."""
    return type(dofn).__module__ == util.__name__ and "Batch" in type(dofn).__name__


def _may_return_text(dofn: core.DoFn) -> bool:
    is_function = isinstance(dofn, core.CallableWrapperDoFn)
    return not is_function and not inspect.isgeneratorfunction(dofn.process)


# Beam wraps the function of each of these in a lambda that closes over it as `fn`.
_WRAPPERS: dict[str, tuple[type[_PlainStep], bool]] = {
    "Map.<locals>.<lambda>": (MapStep, False),
    "MapTuple.<locals>.<lambda>": (MapStep, True),
    "Filter.<locals>.<lambda>": (FilterStep, False),
    "FlatMapTuple.<locals>.<lambda>": (FlatMapStep, True),
}


def unwrapped(dofn: core.DoFn) -> tuple[type[_PlainStep], Callable[..., Any], bool]:
    """The step for a plain `DoFn`, the user's function, and whether it takes a tuple spread out."""
    wrapper = dofn.process
    if (
        type(dofn) is core.CallableWrapperDoFn
        and inspect.isfunction(wrapper)
        and wrapper.__module__ == core.__name__
        and wrapper.__code__.co_freevars == ("fn",)
        and (known := _WRAPPERS.get(wrapper.__code__.co_qualname))
    ):
        return known[0], inspect.getclosurevars(wrapper).nonlocals["fn"], known[1]
    return FlatMapStep, wrapper, False


def _parameters(dofn: core.DoFn) -> Iterator[Any]:
    """What `process` asks Beam for, such as its window."""
    for default in core.get_function_arguments(dofn, "process")[1]:
        if isinstance(default, core._DoFnParam) or default is core.DoFn.BundleFinalizerParam:
            yield default


def step_for(call: Call) -> DoFnStep:
    dofn = call.dofn
    if type(dofn) is combiners._PartialGroupByKeyCombiningValues:
        return LiftedStep(call)
    if dofn._process_batch_defined and not dofn._process_defined:
        return BatchStep(call)
    if (
        dofn._process_yields_batches
        or _times_its_readers(dofn)
        or next(_parameters(dofn), None) is not None
        or not all(side.is_globally_windowed() for side in call.side_inputs)
    ):
        return DoFnStep(call)
    kind, function, spreads = unwrapped(dofn)
    return kind(call, function, spreads)
