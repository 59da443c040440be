"""The steps that end a stage: they hand elements to a shuffle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import itemgetter
from typing import Any

from apache_beam.runners.worker.statesampler import StateSampler

from keyfold._insight import ShuffleMeter
from keyfold._shuffle import (
    ChunkWriter,
    CombineWriter,
    GroupWriter,
    Route,
    Task,
    Writer,
    pieces,
    unzip,
)
from keyfold._shuffle.sizes import PIECE_BYTES, mean_weight
from keyfold.beam._coding import Elements, paired
from keyfold.beam._flow import Frames, Step, each
from keyfold.beam._keying import Keying
from keyfold.beam._plan import Kind, Shuffle
from keyfold.beam._sorting import SortWriter
from keyfold.beam._windows import Record, session_start, sessions


class ElementWriter(Step):
    """Deals elements out evenly, or keeps them for a side input.

    A task with few gives each partition a run of them, so a small collection keeps its order.
    """

    def __init__(
        self, label: str, sampler: StateSampler, task: Task, route: Route, elements: Elements
    ) -> None:
        super().__init__(label, sampler)
        self._task, self._route = task, replace(route, codec=elements.codec)
        self._dealer = ChunkWriter(task, self._route)
        # None once they are many.
        self._few: list[tuple[Any, Any]] | None = []
        self._weight = 0

    def take(self, values: list[Any], frames: Frames) -> None:
        elements = paired(values, frames)
        if self._few is not None:
            self._few += elements
            self._weight += len(values) * mean_weight(elements)
            if self._weight < PIECE_BYTES:
                return
            elements, self._few = self._few, None
        self._dealer.write(elements)

    def finish(self) -> None:
        self._dealer.close()
        few, partitions = self._few or [], self._route.partitions
        runs = min(len(few), partitions)
        for run in range(runs):
            writer = ChunkWriter(self._task, self._route, (self._task.index + run) % partitions)
            writer.write(few[len(few) * run // runs : len(few) * (run + 1) // runs])
            writer.close()


class KeyedWriter(Step):
    """Sends each pair to its key's partition. A combine sends accumulators instead."""

    def __init__(
        self,
        shuffle: Shuffle,
        keying: Keying,
        sampler: StateSampler,
        task: Task,
        route: Route,
        budget: int,
    ) -> None:
        super().__init__(shuffle.label, sampler)
        self._shuffle, self._keying, self._task, self._route = shuffle, keying, task, route
        self._combines, self._is_set_up = shuffle.kind is Kind.COMBINE, False
        self._budget = budget

    def start(self) -> None:
        keying, task, budget = self._keying, self._task, self._budget
        route = replace(self._route, codec=keying.codec, encode_keys=keying.keys.from_table)
        self._writer: Writer
        if self._combines:
            keying.combiner.fn.setup()
            self._is_set_up = True
        if keying.combines_by_table:
            self._writer = CombineWriter(
                task, route, keying.combiner, budget, keying.combiner.native
            )
        elif self._combines:
            self._writer = WindowCombiner(task, route, budget, keying, keying.combiner.folded)
        else:
            self._writer = _value_writer(task, route, budget, keying)
        self._writer.meter = ShuffleMeter(
            "beam",
            self.label,
            combines=self._combines,
            reduced_by=self._shuffle.reduced_by,
            decode=lambda key: keying.key(key) if type(key) is bytes else key,
        )

    def take(self, values: list[Any], frames: Frames) -> None:
        if not self._shuffle.takes_groups:
            self._writer.write(self._keyed(values, frames))
            return
        for (key, group), frame in zip(values, each(frames), strict=False):
            for piece in pieces(group):
                self._writer.write(self._keyed([(key, value) for value in piece], frame))

    def _keyed(self, pairs: list[Any], frames: Frames) -> list[tuple[Any, Any]]:
        keying, windows = self._keying, self._keying.windows
        has_state = self._shuffle.kind is Kind.STATE
        if windows.are_global and not keying.sorts and not has_state:
            return keying.keys.for_table(pairs)
        keys, values = unzip(pairs)
        codes = keying.keys.encode(keys)
        if has_state:
            return list(zip(codes, paired(values, frames), strict=True))
        if windows.are_plain:
            return windows.keyed(codes, values, frames)
        return windows.records(codes, values, frames, self._route.tag)

    def finish(self) -> None:
        self._writer.close()

    def close(self) -> None:
        if self._is_set_up:
            self._keying.combiner.fn.teardown()


def _value_writer(task: Task, route: Route, budget: int, keying: Keying) -> Writer:
    if keying.sorts:
        return SortWriter(task, route, budget, keying.sort_key)
    # A record has its tag in it.
    tag = route.tag if keying.windows.are_plain else 0
    return GroupWriter(task, replace(route, tag=tag), budget)


def _new_pane() -> list[Record]:
    return []


class WindowCombiner(Writer):
    """Merges the windows of the records that it holds, and passes on an accumulator for each.

    `reduce` makes that of what the window's records carry, which are values or accumulators.
    """

    def __init__(
        self,
        task: Task,
        route: Route,
        budget: int,
        keying: Keying,
        reduce: Callable[[Iterable[Any]], Any],
    ) -> None:
        super().__init__(task, route, budget // 4)
        self._keying, self._reduce = keying, reduce
        self._then = _value_writer(task, route, budget, keying)
        self._records: defaultdict[bytes, list[Record]] = defaultdict(list)
        self._weight = 0

    def _take(self, piece: list[tuple[bytes, Record]]) -> None:
        for code, record in piece:
            self._records[code].append(record)
        self._weight += len(piece) * mean_weight(piece)
        if self._weight >= self._budget:
            self._flush()

    def _flush(self) -> None:
        combiner, windows = self._keying.combiner, self._keying.windows
        held, self._records, self._weight = self._records, defaultdict(list), 0
        for code, records in held.items():
            panes = (
                sessions([sorted(records, key=session_start)], _new_pane)
                if windows.are_sessions
                else windows.panes(records, _new_pane).items()
            )
            for window, pane in panes:
                [state] = combiner.compact([self._reduce(map(itemgetter(3), pane))])
                time = windows.pick_time(map(itemgetter(1), pane))
                self._then.add((code, (window, time, 0, state)))

    def close(self) -> None:
        self._write_added()
        self._flush()
        self._then.close()
        if self.meter:
            traffic = self._task.traffic(self._route.output)
            self.meter.shipped(traffic.records, traffic.bytes)
        super().close()
