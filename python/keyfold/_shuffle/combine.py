"""Combining: values are folded into states before the exchange, and states merged after it.

A hot key therefore costs one state a task. A key's states are merged in the order of their tasks.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from itertools import chain, islice
from statistics import median_low
from typing import TYPE_CHECKING, Any, Protocol

from keyfold._shuffle.buckets import MAX_SPLITS, buckets, split
from keyfold._shuffle.chunks import PICKLE, Codec, Keyed
from keyfold._shuffle.native import Native, emit_natively
from keyfold._shuffle.route import Route
from keyfold._shuffle.sizes import ENTRY_BYTES, TABLE_BYTES, mean_weight, sample, weigh
from keyfold._shuffle.stage import Stored, run
from keyfold._shuffle.task import Task, Work
from keyfold._shuffle.writer import Pair, Writer

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The most tasks whose states one task merges.
FAN_IN = 64


class Combiner(Protocol):
    """Works on a table of states by key, many records at a time, so the loops are its own."""

    def fold(self, states: dict[Any, Any], pairs: list[Pair]) -> object:
        """Folds each value into its key's state, which it makes if there is none."""

    def merge(self, states: dict[Any, Any], keys: list[Any], others: list[Any]) -> None:
        """Merges each of `others` into its key's state, or makes it that state."""

    def compact(self, states: list[Any]) -> list[Any]:
        """The states as they should travel."""


def _weight(states: dict[Any, Any], recent: list[Any]) -> int:
    """The typical entry times their number, and in full the `recent` ones, which may be hot."""
    keys = [key for key in dict.fromkeys(recent) if key in states]
    keys += islice(reversed(states), 2)
    weights = [weigh(key) + weigh(states[key]) for key in dict.fromkeys(keys)] or [0]
    return len(states) * (ENTRY_BYTES + median_low(weights)) + sum(weights)


class CombineWriter(Writer):
    """Takes pairs, and emits its table of states whenever that is full.

    With `native`, the states that the engine can merge exactly are left to `merge_natively`.
    """

    def __init__(
        self,
        task: Task,
        route: Route,
        combiner: Combiner,
        budget: int = TABLE_BYTES,
        native: Native | None = None,
    ) -> None:
        super().__init__(task, route, budget)
        self._combiner, self._native = combiner, native
        self._states: dict[Any, Any] = {}
        self._taken = 0

    def _take(self, piece: list[Pair]) -> None:
        self._combiner.fold(self._states, piece)
        self._taken += len(piece)
        self._bound([next(iter(pair), None) for pair in sample(piece)])

    def merge(self, keys: list[Any], states: list[Any]) -> None:
        """Takes states that were folded elsewhere."""
        self._write_added()
        self._combiner.merge(self._states, keys, states)
        self._taken += len(keys)
        self._bound(list(sample(keys)))

    def _bound(self, recent: list[Any]) -> None:
        if _weight(self._states, recent) >= self._budget:
            self._flush()

    def _flush(self) -> None:
        self._size_next_table(self._taken, len(self._states))
        table, self._states, self._taken = self._states, {}, 0
        keys, states = self._route.encode_keys(table), self._combiner.compact(list(table.values()))
        del table
        if not (
            self._native and emit_natively(self._task, self._route, self._native, keys, states)
        ):
            self._emit_keyed(keys, states, mean_weight(keys) + mean_weight(states))


def read_combined(task: Task, combiner: Combiner, codec: Codec = PICKLE) -> Iterator[Pair]:
    """Each key that `CombineWriter`s sent to this partition, with its merged state."""
    tables = (_merged(bucket, combiner, codec, 0) for bucket in buckets(task, codec))
    return chain.from_iterable(map(dict.items, chain.from_iterable(tables)))


def _merged(
    chunks: Iterator[Keyed], combiner: Combiner, codec: Codec, level: int
) -> Iterator[dict[Any, Any]]:
    states: dict[Any, Any] = {}
    arrived = 0
    for chunk in chunks:
        combiner.merge(states, chunk.keys, chunk.values)
        arrived += len(chunk.keys) * (chunk.weight + ENTRY_BYTES)
        if (
            arrived > TABLE_BYTES
            and level < MAX_SPLITS
            and len(states) > 1
            and (weight := _weight(states, list(sample(chunk.keys)))) > TABLE_BYTES
        ):
            held = _drained(states, weight // len(states))
            for part in split(chain(held, chunks), codec, level):
                yield from _merged(part, combiner, codec, level + 1)
            return
    yield states


def _drained(states: dict[Any, Any], weight: int) -> Iterator[Keyed]:
    chunk = Keyed(list(states), None, list(states.values()), 0, weight)
    states.clear()
    yield chunk


def merge_in_tree(stored: Stored, route: Route, combiner: Combiner) -> DataFrame:
    """The rows that a stage's `CombineWriter`s emitted, from at most `FAN_IN` tasks."""
    return in_tree(stored, route.output, functools.partial(merge_again, route, combiner), FAN_IN)


def in_tree(stored: Stored, output: int, merge: Work, fan_in: int) -> DataFrame:
    """An output's chunks, merged among neighbouring tasks until at most `fan_in` are left.

    Its native states are left as they are, for the engine.
    """
    tasks, rows = len(stored.reports), stored.rows(output)
    if tasks <= fan_in:
        return rows
    chunks = rows.where("number IS NULL")
    while tasks > fan_in:
        tasks = -(-tasks // fan_in)
        chunks = run(chunks.coalesce(tasks), merge, "merge states").rows(output)
    return chunks.union(rows.where("number IS NOT NULL"))


def merge_again(route: Route, combiner: Combiner, task: Task) -> Iterator[None]:
    """A task of the tree, for the chunks of `CombineWriter`s."""
    writer = CombineWriter(task, route, combiner)
    for data in task.chunks():
        chunk = Keyed.decode(data, route.codec)
        writer.merge(chunk.keys, chunk.values)
        yield
    writer.close()
