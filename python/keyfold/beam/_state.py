"""`DoFn`s with state and timers.

The shuffle brings a key's elements together, so state is held for one key at a time. In a batch
the watermark passes once all elements are in: then the key's timers fire, in the order of their
times, and its state is dropped.
"""

from __future__ import annotations

import copy
import heapq
from collections.abc import Iterable, Iterator
from itertools import count
from operator import itemgetter
from typing import Any

from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from keyfold.beam._dofns import Call, DoFnStep
from keyfold.beam._flow import Frames


class _Value(userstate.ReadModifyWriteRuntimeState):  # type: ignore[misc]
    _value: Any = None

    def read(self) -> Any:
        return self._value

    def write(self, value: Any) -> None:
        self._value = value

    def clear(self) -> None:
        self._value = None


class _Bag(userstate.BagRuntimeState):  # type: ignore[misc]
    def __init__(self) -> None:
        self._values: list[Any] = []

    def read(self) -> Iterable[Any]:
        return self._values.copy()

    def add(self, value: Any) -> None:
        self._values.append(value)

    def clear(self) -> None:
        self._values = []


class _Set(userstate.SetRuntimeState):  # type: ignore[misc]
    def __init__(self) -> None:
        self._values: set[Any] = set()

    def read(self) -> set[Any]:
        return self._values.copy()

    def add(self, value: Any) -> None:
        self._values.add(value)

    def clear(self) -> None:
        self._values = set()


class _OrderedList(_Bag, userstate.OrderedListRuntimeState):  # type: ignore[misc]
    def read(self) -> list[tuple[Timestamp, Any]]:
        self._values.sort(key=itemgetter(0))
        return self._values.copy()

    def read_range(self, start: Timestamp, stop: Timestamp) -> list[tuple[Timestamp, Any]]:
        return [entry for entry in self.read() if start <= entry[0] < stop]

    def clear_range(self, start: Timestamp, stop: Timestamp) -> None:
        self._values = [entry for entry in self._values if not start <= entry[0] < stop]


class _Combining(userstate.CombiningValueRuntimeState):  # type: ignore[misc]
    def __init__(self, combine_fn: Any) -> None:
        self._combine_fn = combine_fn
        self._accumulator = combine_fn.create_accumulator()

    def read(self) -> Any:
        # `extract_output` may take its accumulator apart.
        self._accumulator = self._combine_fn.compact(self._accumulator)
        return self._combine_fn.extract_output(copy.deepcopy(self._accumulator))

    def add(self, value: Any) -> None:
        self._accumulator = self._combine_fn.add_input(self._accumulator, value)

    def clear(self) -> None:
        self._accumulator = self._combine_fn.create_accumulator()


_STATES = {
    userstate.ReadModifyWriteStateSpec: _Value,
    userstate.BagStateSpec: _Bag,
    userstate.SetStateSpec: _Set,
    userstate.OrderedListStateSpec: _OrderedList,
}


class _Timer(userstate.BaseTimer):  # type: ignore[misc]
    def __init__(self, context: _KeyContext, spec: Any, window: Any, pane: Any) -> None:
        self._context, self._spec, self._window, self._pane = context, spec, window, pane

    def set(self, timestamp: Any, dynamic_timer_tag: str = "") -> None:
        name = (self._spec, self._window, dynamic_timer_tag)
        self._context.set_timer(name, Timestamp.of(timestamp), self._pane)

    def clear(self, dynamic_timer_tag: str = "") -> None:
        self._context.timers.pop((self._spec, self._window, dynamic_timer_tag), None)


class _KeyContext(userstate.UserStateContext):  # type: ignore[misc]
    """The state and the timers of the key in hand."""

    def __init__(self) -> None:
        self.states: dict[tuple[Any, Any], Any] = {}
        # By spec, window and tag: the entry of the queue that still counts.
        self.timers: dict[tuple[Any, Any, str], tuple[Any, ...]] = {}
        self.combine_fns: dict[Any, Any] = {}
        self._queue: list[tuple[Any, ...]] = []
        self._numbers = count()

    def get_state(self, spec: Any, key: Any, window: Any) -> Any:
        if (spec, window) not in self.states:
            self.states[spec, window] = self._new_state(spec)
        return self.states[spec, window]

    def _new_state(self, spec: Any) -> Any:
        if not isinstance(spec, userstate.CombiningValueStateSpec):
            return next(state for kind, state in _STATES.items() if isinstance(spec, kind))()
        if spec not in self.combine_fns:
            self.combine_fns[spec] = copy.deepcopy(spec.combine_fn)
            self.combine_fns[spec].setup()
        return _Combining(self.combine_fns[spec])

    def get_timer(self, spec: Any, key: Any, window: Any, timestamp: Any, pane: Any) -> _Timer:
        return _Timer(self, spec, window, pane)

    def set_timer(self, name: tuple[Any, Any, str], timestamp: Timestamp, pane: Any) -> None:
        self.timers[name] = entry = (timestamp.micros, next(self._numbers), name, timestamp, pane)
        heapq.heappush(self._queue, entry)
        # A timer that is set again for each element must not fill the queue.
        if len(self._queue) > 2 * len(self.timers) + 64:
            self._queue = sorted(self.timers.values())

    def due_timers(self) -> Iterator[tuple[Any, Any, str, Timestamp, Any]]:
        """Includes those that are set on the way."""
        while self._queue:
            entry = heapq.heappop(self._queue)
            _, _, name, timestamp, pane = entry
            if self.timers.get(name) is entry:
                del self.timers[name]
                yield (*name, timestamp, pane)


class StatefulStep(DoFnStep):
    """Takes `(key, elements)`, where the elements are the key's values with their frames."""

    def __init__(self, call: Call) -> None:
        self._context = _KeyContext()
        super().__init__(call, self._context)

    def take(self, values: list[Any], frames: Frames) -> None:
        for key, elements in values:
            for value, frame in elements:
                self._invoker.invoke_process(frame.with_value((key, value)))
            for spec, window, tag, timestamp, pane in self._context.due_timers():
                self._invoker.invoke_user_timer(spec, key, window, timestamp, pane, tag)
            self._context.states.clear()

    def close(self) -> None:
        super().close()
        for combine_fn in self._context.combine_fns.values():
            combine_fn.teardown()
