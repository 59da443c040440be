"""How elements move between the steps of a stage: a chunk at a time.

A chunk is a list of values and their *frames*. A frame is a `WindowedValue` whose value is ignored:
it gives a timestamp, windows and a pane. Most chunks have one frame for all their values, so a step
is a plain loop over a list. Nobody may change a chunk's lists, since several steps read them.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, repeat
from typing import Any, TypeAlias, TypeVar

from apache_beam.metrics.execution import MetricsContainer
from apache_beam.runners.common import Receiver
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.utils.windowed_value import WindowedValue

from keyfold.beam._errors import StepError
from keyfold.beam._reuse import ReuseGuard

T = TypeVar("T")
Frames: TypeAlias = "WindowedValue | list[WindowedValue]"

# Beyond this, a chunk saves no more calls and outgrows the cache.
_LARGEST_CHUNK = 2048
# No code fills more than a few MiB in this time.
_CHUNK_SECONDS = 0.002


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
        except BaseException as error:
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
        self.guard = ReuseGuard()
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
        if self.guard.watching:
            element = element.with_value(self.guard.keep(element.value))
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
