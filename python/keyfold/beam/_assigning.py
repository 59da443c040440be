"""Gives elements their windows. Beam's own `WindowFn`s are asked once for many elements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from itertools import repeat
from operator import attrgetter
from typing import Any

from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms import window as windows
from apache_beam.transforms.window import IntervalWindow, WindowFn
from apache_beam.utils import windowed_value
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from keyfold.beam._flow import Frames, Outlet, Step, each

# From timestamps in microseconds to their frames.
Framer = Callable[[list[int]], list[WindowedValue]]

_REMEMBERED_SPANS = 4096


def framer(window_fn: WindowFn) -> Framer | None:
    """For a `WindowFn` that goes by time alone."""
    assign = _assigner(window_fn)
    if assign is None:
        return None
    return lambda times: list(map(windowed_value.create, repeat(None), times, assign(times)))


def _assigner(window_fn: WindowFn) -> Callable[[list[int]], Iterable[tuple[Any, ...]]] | None:
    @functools.lru_cache(_REMEMBERED_SPANS)
    def at(micros: int) -> tuple[Any, ...]:
        return tuple(window_fn.assign(WindowFn.AssignContext(Timestamp(micros=micros))))

    kind = type(window_fn)
    if kind is windows.GlobalWindows:
        return lambda times: repeat(at(0))
    if kind is windows.Sessions:
        gap, interval = window_fn.gap_size.micros, IntervalWindow.from_micros
        return lambda times: [(interval(time, time + gap),) for time in times]
    if kind not in (windows.FixedWindows, windows.SlidingWindows):
        return None
    size, offset = window_fn.size.micros, window_fn.offset.micros
    period = getattr(window_fn, "period", window_fn.size).micros
    # A time is in the windows of the last instant at which one started or ended.
    if size % period == 0:
        return lambda times: [at(time - (time - offset) % period) for time in times]
    return lambda times: [
        at(time - min((time - offset) % period, (time - offset - size) % period)) for time in times
    ]


def in_one_window(frames: Frames) -> bool:
    some = frames if isinstance(frames, list) else [frames]
    return set(map(len, map(attrgetter("windows"), some))) == {1}


class AssignStep(Step):
    """`WindowInto`. An element that was in several windows is assigned once for each."""

    def __init__(self, label: str, sampler: StateSampler, window_fn: WindowFn, outlet: Outlet):
        super().__init__(label, sampler)
        self._window_fn, self._framer, self._outlet = window_fn, framer(window_fn), outlet

    def take(self, values: list[Any], frames: Frames) -> None:
        if self._framer and not isinstance(frames, list):
            for _ in frames.windows:
                self._outlet.push(values, self._framer([frames.timestamp_micros])[0])
        elif self._framer and in_one_window(frames):
            self._outlet.push(values, self._framer([frame.timestamp_micros for frame in frames]))
        else:
            assign, context = self._window_fn.assign, WindowFn.AssignContext
            assigned = [
                WindowedValue(value, time, tuple(assign(context(time, value, window))))
                for value, frame in zip(values, each(frames), strict=False)
                for time in [frame.timestamp]
                for window in frame.windows
            ]
            self._outlet.push([element.value for element in assigned], assigned)
