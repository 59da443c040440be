"""How elements move between the steps of a stage: a chunk at a time.

A chunk is a list of values and their *frames*. A frame is a `WindowedValue` whose value is ignored:
it gives a timestamp, windows and a pane. Most chunks have one frame for all their values, so a step
is a plain loop over a list. Nobody may change a chunk's lists, since several steps read them.
"""

from __future__ import annotations

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any, TypeAlias, TypeVar

from apache_beam.metrics.execution import MetricsContainer
from apache_beam.pvalue import TaggedOutput
from apache_beam.runners.common import Receiver
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.windowed_value import WindowedValue

from keyfold.beam._errors import StepError

T = TypeVar("T")
Frames: TypeAlias = "WindowedValue | list[WindowedValue]"

# Beyond this, a chunk saves no more calls and outgrows the cache.
_LARGEST_CHUNK = 2048
# No code fills more than a few MiB in this time.
_CHUNK_SECONDS = 0.002
# A step that reuses its output object does so from the start.
_WATCHED_OUTPUTS = 64
_WATCH_SECONDS = 0.02
_DEEPLY_COPIED = 64

# Outputs that say more than their value.
DIRECTED = (TaggedOutput, TimestampedValue, WindowedValue)


def each(frames: Frames) -> Iterable[WindowedValue]:
    """A frame for every value, to zip with them."""
    return frames if isinstance(frames, list) else repeat(frames)


def between(frames: Frames, start: int, stop: int) -> Frames:
    return frames[start:stop] if isinstance(frames, list) else frames


class Pace:
    """Sizes a step's chunks by the time that they take to make.

    That bounds their memory whatever the elements are: records go by the thousand, and images one
    by one.
    """

    def __init__(self) -> None:
        self.size = 1
        self._started = 0.0

    def start(self) -> None:
        self._started = time.perf_counter()

    def stop(self, count: int) -> None:
        seconds = time.perf_counter() - self._started
        if seconds > _CHUNK_SECONDS:
            self.size = max(1, int(count * _CHUNK_SECONDS / seconds))
        elif count >= self.size and 2 * seconds < _CHUNK_SECONDS:
            self.size = min(2 * self.size, _LARGEST_CHUNK)

    def chunks(self, values: Iterable[Any]) -> Iterator[list[Any]]:
        values = iter(values)
        while True:
            self.start()
            chunk = list(islice(values, self.size))
            if not chunk:
                return
            self.stop(len(chunk))
            yield chunk


def _snapshot(value: Any) -> Any:
    """A copy of the built-in containers in a value, and of a long one only its top level."""
    kind = type(value)
    if kind not in (tuple, list, dict, set):
        return value
    if kind is set or len(value) > _DEEPLY_COPIED:
        return kind(value)
    if kind is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    return kind(map(_snapshot, value))


class ReuseGuard:
    """Keeps the outputs of a step that changes a list or dict after it has yielded it.

    Beam forbids that, but its local runners pass each element on before they ask for the next, so
    such code works there. Here the first outputs are copied and watched, and if one changes, all
    are copied.
    """

    def __init__(self) -> None:
        self.watching = True
        self._reused = False
        self._seen = 0
        self._seconds = 0.0
        self._last: tuple[Any, Any] = (None, None)

    def keep(self, output: Any) -> Any:
        if isinstance(output, DIRECTED):
            output = copy.copy(output)
            output.value = self.keep(output.value)
            return output
        if self._reused:
            return _snapshot(output)
        if not self.watching:
            return output
        started = time.thread_time()
        self._seen += 1
        try:
            original, before = self._last
            self._reused = original is not before and original != before
            self._last = (output, _snapshot(output))
            output = _snapshot(output)
        except (RecursionError, ValueError):
            # It contains itself, or an array was put in the place of another.
            self._seen = _WATCHED_OUTPUTS
        self._seconds += time.thread_time() - started
        if self._seen >= _WATCHED_OUTPUTS or (self._seen > 1 and self._seconds > _WATCH_SECONDS):
            self.watching, self._last = self._reused, (None, None)
        return output

    def over(self, values: Iterable[Any]) -> Iterable[Any]:
        if not self.watching:
            return values
        values = iter(values)
        return chain(self._watched(values), values)

    def _watched(self, values: Iterator[Any]) -> Iterator[Any]:
        for value in values:
            yield self.keep(value)
            if not self.watching:
                return


class Part:
    """A transform, or one side of it, in a task. Its metrics and its errors carry its label."""

    def __init__(self, label: str, sampler: StateSampler) -> None:
        self.label = label
        self.metrics = MetricsContainer(label)
        # Beam keeps one scope for a name, and a label may have several steps in a task.
        self._scope = sampler.scoped_state(label, str(id(self)), metrics_container=self.metrics)

    def run(self, action: Callable[..., T], *arguments: Any) -> T:
        """Calls a method that may reach the user's code."""
        try:
            with self._scope:
                return action(*arguments)
        except StepError:
            raise
        except (Exception, SystemExit) as error:
            raise StepError(error, self.label) from error

    def start(self) -> None:
        """Called after the parts that it feeds have started."""

    def finish(self) -> None:
        """Called after the parts that feed it have finished."""

    def commit(self) -> None:
        """Called when all parts have finished."""

    def close(self) -> None:
        """Called last, also if a part has failed."""


class Step(Part, ABC):
    @abstractmethod
    def take(self, values: list[Any], frames: Frames) -> None: ...


class Outlet(Receiver):  # type: ignore[misc]
    """A collection in a task. It hands chunks to its steps, and makes chunks of single elements."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._waiting: list[WindowedValue] = []
        self._pace = Pace()
        self._guard = ReuseGuard()
        # Passes each element on before it returns.
        self.is_prompt = False

    def push(self, values: list[Any], frames: Frames) -> None:
        if self._waiting:
            self.flush()
        if values:
            for step in self.steps:
                step.run(step.take, values, frames)

    def receive(self, element: WindowedValue) -> None:
        waiting = self._waiting
        if self._guard.watching:
            element = element.with_value(self._guard.keep(element.value))
        if not waiting:
            self._pace.start()
        waiting.append(element)
        if len(waiting) >= self._pace.size or self.is_prompt:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            elements, self._waiting = self._waiting, []
            self._pace.stop(len(elements))
            self.push([element.value for element in elements], elements)
