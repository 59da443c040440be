"""The parts that begin a stage: they turn a partition of a shuffle into chunks of elements."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from operator import itemgetter
from typing import Any

from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms.window import GlobalWindow, GlobalWindows

from keyfold._shuffle import Task, read_cogroups, read_combined, read_groups, unzip
from keyfold.beam._context import Context
from keyfold.beam._flow import Frames, Pace, Part
from keyfold.beam._keying import Keying
from keyfold.beam._plan import Kind, Shuffle
from keyfold.beam._sorting import Gatherer, read_sorted
from keyfold.beam._windows import Record, sessions

Chunks = Iterator[tuple[list[Any], Frames]]


class Impulse(Part):
    def chunks(self) -> Chunks:
        yield [b""], GlobalWindows.windowed_value(None)


class ElementReader(Part):
    def __init__(self, shuffle: Shuffle, context: Context, sampler: StateSampler, task: Task):
        super().__init__(shuffle.label, sampler)
        self._shuffle, self._context, self._task = shuffle, context, task

    def chunks(self) -> Chunks:
        return map(self._context.elements(self._shuffle.inputs[0]).chunk, self._task.chunks())


class _Pane:
    """One key's records in one window: a group for each input, and their time."""

    def __init__(self, keying: Keying, inputs: int) -> None:
        self._pick_time = keying.windows.pick_time
        self._gatherers = [Gatherer(keying.values) for _ in range(inputs)]
        self.window: Any = None
        self.time = 0

    def extend(self, records: list[Record]) -> None:
        if not records:
            return
        time = self._pick_time(map(itemgetter(1), records))
        self.time = time if self.window is None else self._pick_time(self.time, time)
        self.window = records[0][0]
        for tag, gatherer in enumerate(self._gatherers):
            gatherer.extend([record[3] for record in records if record[2] == tag])

    def groups(self) -> list[Collection[Any]]:
        return [gatherer.group() for gatherer in self._gatherers]


class KeyedReader(Part):
    """Gives an element for each key in each window."""

    def __init__(self, shuffle: Shuffle, context: Context, sampler: StateSampler, task: Task):
        super().__init__(shuffle.label, sampler)
        self._shuffle, self._task = shuffle, task
        self._keying = self.run(Keying, shuffle, context)
        self._is_set_up = False

    def start(self) -> None:
        if self._shuffle.kind is Kind.COMBINE:
            self._keying.combiner.fn.setup()
            self._is_set_up = True

    def close(self) -> None:
        if self._is_set_up:
            self._keying.combiner.fn.teardown()

    def chunks(self) -> Chunks:
        windows, decode = self._keying.windows, self._keying.keys.decode
        if windows.are_global or self._shuffle.kind is Kind.STATE:
            frame = windows.frame(GlobalWindow())
            for chunk in Pace().chunks(self._results()):
                yield [(decode(code), result) for code, result in chunk], frame
            return
        for chunk in Pace().chunks(self._plain() if windows.are_plain else self._from_records()):
            yield unzip(chunk)

    def _results(self) -> Iterable[tuple[bytes, Any]]:
        """For each code, where values travel as they are."""
        keying, task, kind = self._keying, self._task, self._shuffle.kind
        if kind is Kind.COMBINE:
            finish = keying.combiner.finish
            states = read_combined(task, keying.combiner, keying.codec)
            return ((code, finish(state)) for code, state in states)
        if kind is Kind.CO_GROUP:
            names = self._shuffle.names
            groups = read_cogroups(task, len(names), keying.codec)
            return ((code, dict(zip(names, each))) for code, each in groups)  # noqa: B905
        if kind is Kind.SORTED:
            ordered = read_sorted(task, keying.codec, keying.sort_key)
            return ((code, self._gathered(pieces)) for code, pieces in ordered)
        return read_groups(task, keying.codec)

    def _gathered(self, pieces: Iterable[list[Any]]) -> Collection[Any]:
        gatherer = Gatherer(self._keying.values)
        for piece in pieces:
            gatherer.extend(piece)
        return gatherer.group()

    def _result(self, groups: list[Collection[Any]]) -> Any:
        if self._shuffle.kind is Kind.CO_GROUP:
            return dict(zip(self._shuffle.names, groups, strict=True))
        if self._shuffle.kind is Kind.COMBINE:
            combiner = self._keying.combiner
            return combiner.finish(combiner.merged(groups[0]))
        return groups[0]

    def _plain(self) -> Iterator[tuple[Any, Any]]:
        windows, decode = self._keying.windows, self._keying.keys.decode
        for code, result in self._results():
            key = windows.key_code(code)
            yield (decode(key), result), windows.frame_at(code, len(key))

    def _from_records(self) -> Iterator[tuple[Any, Any]]:
        keying = self._keying
        for code, panes in self._panes():
            for window, pane in panes:
                element = (keying.key(code), self._result(pane.groups()))
                yield element, keying.windows.frame(window, pane.time)

    def _panes(self) -> Iterator[tuple[bytes, Iterable[tuple[Any, _Pane]]]]:
        keying, windows = self._keying, self._keying.windows

        def new() -> _Pane:
            return _Pane(keying, len(self._shuffle.inputs))

        if not keying.sorts:
            for code, records in read_groups(self._task, keying.codec):
                yield code, windows.panes(records, new).items()
            return
        for code, pieces in read_sorted(self._task, keying.codec, keying.sort_key):
            if windows.are_sessions:
                yield code, sessions(pieces, new)
            else:
                pane = new()
                for piece in pieces:
                    pane.extend(piece)
                yield code, [(pane.window, pane)]
