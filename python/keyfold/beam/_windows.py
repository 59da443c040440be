"""Windows in a shuffle: keying by them, and merging them.

In a batch all data is in before any group is read, so each window has one pane, whatever its
trigger.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any, Protocol, TypeVar

from apache_beam.transforms import window as windows
from apache_beam.transforms.window import IntervalWindow, TimestampCombiner, WindowFn
from apache_beam.utils import windowed_value
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import PaneInfo, WindowedValue

from keyfold._shuffle import pieces
from keyfold.beam._flow import Frames, each

# A window, a timestamp in microseconds, which input it is from, and a value.
Record = tuple[Any, int, int, Any]

_LENGTH_BYTES = 4
_ON_TIME = windowed_value.PaneInfoTiming.ON_TIME


class _Collects(Protocol):
    def extend(self, records: list[Record], /) -> None: ...


P = TypeVar("P", bound=_Collects)


class Windows:
    """What a shuffle must know of its windowing."""

    def __init__(self, windowing: Any, merged: bool) -> None:
        self._window_fn = window_fn = windowing.windowfn
        self._coder = window_fn.get_window_coder().get_impl()
        self._times = TimestampCombiner.get_impl(windowing.timestamp_combiner, window_fn)
        self._at_end = windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_EOW
        self._transforms_times = (
            windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_EARLIEST_TRANSFORMED
        )
        latest = windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_LATEST
        # Of several elements' times, the one that their group has.
        self.pick_time = max if latest else min
        self.merges = window_fn.is_merging() and not merged
        self.are_sessions = self.merges and type(window_fn) is windows.Sessions
        # Whether a group's frame follows from its window alone. If not, values travel as records.
        self.are_plain = self._at_end and not self.merges
        self.are_global = self.are_plain and type(window_fn) is windows.GlobalWindows
        # As on Beam's own runner, where only the global window is known to have no late pane.
        self._pane = PaneInfo(True, type(window_fn) is windows.GlobalWindows, _ON_TIME, 0, 0)
        self._frame_of = functools.lru_cache(4096)(
            lambda code: self.frame(self._coder.decode(code))
        )

    def frame(self, window: Any, micros: int = 0) -> WindowedValue:
        """That of a group. Its time is in whole milliseconds, as on Beam's other runners."""
        micros = window.max_timestamp().micros if self._at_end else micros
        micros = max(micros - micros % 1000, windows.MIN_TIMESTAMP.micros)
        return windowed_value.create(None, micros, (window,), self._pane)

    def _suffix(self, window: Any) -> bytes:
        code: bytes = self._coder.encode(window)
        return code + len(code).to_bytes(_LENGTH_BYTES)

    def key_code(self, code: bytes) -> bytes:
        """Without the window that `keyed` or `records` has added."""
        if self.are_global or self.merges:
            return code
        return code[: -_LENGTH_BYTES - int.from_bytes(code[-_LENGTH_BYTES:])]

    def frame_at(self, code: bytes, key_length: int) -> WindowedValue:
        return self._frame_of(code[key_length:-_LENGTH_BYTES])

    def keyed(self, codes: list[bytes], values: list[Any], frames: Frames) -> list[tuple[Any, Any]]:
        """For plain windows: a pair for each window of each value, with the window in its key."""
        if self.are_global:
            return list(zip(codes, values, strict=True))
        if not isinstance(frames, list):
            return [
                (code + suffix, value)
                for suffix in map(self._suffix, frames.windows)
                for code, value in zip(codes, values, strict=True)
            ]
        # Frames share their windows, which outlive this call.
        shared = {id(frame.windows): frame.windows for frame in frames}
        suffixes = {same: list(map(self._suffix, own)) for same, own in shared.items()}
        return [
            (code + suffix, value)
            for code, value, frame in zip(codes, values, frames, strict=True)
            for suffix in suffixes[id(frame.windows)]
        ]

    def records(
        self, codes: list[bytes], values: list[Any], frames: Frames, tag: int
    ) -> list[tuple[bytes, Record]]:
        """For other windows. Those that may yet merge are not in the key."""
        return [
            (
                code if self.merges else code + self._suffix(window),
                (window, self._time(window, frame.timestamp_micros), tag, value),
            )
            for code, value, frame in zip(codes, values, each(frames), strict=False)
            for window in frame.windows
        ]

    def _time(self, window: Any, micros: int) -> int:
        if self._transforms_times:
            return int(self._times.assign_output_time(window, Timestamp(micros=micros)).micros)
        return 0 if self._at_end else micros

    def panes(self, records: Iterable[Record], new: Callable[[], P]) -> dict[Any, P]:
        """One key's records by merged window. They are walked twice."""
        final = self._merged({record[0] for record in records}) if self.merges else {}
        panes: defaultdict[Any, P] = defaultdict(new)
        for piece in pieces(records):
            divided = defaultdict(list)
            for record in piece:
                divided[final.get(record[0], record[0])].append(record)
            for window, part in divided.items():
                panes[window].extend(part)
        return panes

    def _merged(self, unmerged: set[Any]) -> dict[Any, Any]:
        context = _MergeContext(unmerged)
        self._window_fn.merge(context)
        return {window: final for final, parts in context.parts.items() for window in parts}


class _MergeContext(WindowFn.MergeContext):  # type: ignore[misc]
    def __init__(self, unmerged: set[Any]) -> None:
        super().__init__(unmerged)
        self.parts: dict[Any, list[Any]] = {}

    def merge(self, merging: Iterable[Any], result: Any) -> None:
        parts = [part for window in merging for part in self.parts.pop(window, [window])]
        self.parts.setdefault(result, []).extend(parts)


def session_start(record: Record) -> int:
    micros: int = record[0]._start_micros
    return micros


def sessions(pieces: Iterable[list[Record]], new: Callable[[], P]) -> Iterator[tuple[Any, P]]:
    """One key's sessions, one at a time, from its records in the order of their starts."""
    pane, start, end = None, 0, 0
    for piece in pieces:
        first = 0
        for position, window in enumerate(map(itemgetter(0), piece)):
            begins, ends = window._start_micros, window._end_micros
            if pane is not None and begins < end:
                end = max(end, ends)
                continue
            if pane is not None:
                pane.extend(piece[first:position])
                yield IntervalWindow.from_micros(start, end), pane
            pane, start, end, first = new(), begins, ends, position
        if pane is not None:
            pane.extend(piece[first:])
    if pane is not None:
        yield IntervalWindow.from_micros(start, end), pane
