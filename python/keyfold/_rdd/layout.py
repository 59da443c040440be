"""Shuffles that move records between partitions without looking at keys."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

from keyfold._rdd.lineage import Cache, Node, Read, Shuffle, Staged, Step, read_records
from keyfold._shuffle import PICKLE, ChunkWriter, Route, Spool, SpooledValues, Task, exchange
from keyfold._shuffle.sizes import TABLE_BYTES, mean_weight
from keyfold._shuffle.task import BUCKET_BYTES
from keyfold._shuffle.writer import Writer

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class _Copies(Writer):
    """Sends a partition's records to each of the partitions that `targets` gives for its index."""

    def __init__(self, route: Route, targets: Callable[[int], Iterable[int]], task: Task) -> None:
        super().__init__(task, route)
        self._targets = list(targets(task.index))

    def _take(self, piece: list[Any]) -> None:
        for target in self._targets:
            self._emit(target, piece)


def _shifted(offset: int, index: int) -> list[int]:
    return [offset + index]


class _Concatenation(Shuffle):
    """A union in which each partition is one of a parent's."""


def union(nodes: Sequence[Node]) -> Node:
    partitioner = nodes[0].partitioner
    if partitioner and all(node.partitioner == partitioner for node in nodes):
        return _side_by_side("union", nodes, read_records, partitioner=partitioner)

    # A loop of unions would otherwise copy its first records once for each turn.
    parts: list[Node] = []
    for node in nodes:
        origin, steps = node.chain()
        is_union = isinstance(origin, _Concatenation) and origin.waiting and not steps
        parts += origin.parents if is_union else [node]
    *offsets, total = accumulate((node.partitions() for node in parts), initial=0)
    writes = [partial(_Copies, Route(total), partial(_shifted, offset)) for offset in offsets]
    return Node(_Concatenation("union", list(zip(parts, writes, strict=True)), total, read_records))


def _side_by_side(name: str, nodes: Sequence[Node], read: Read, partitioner: Any = None) -> Node:
    """Each partition has the same partition of every node, in turn."""
    count = nodes[0].partitions()
    inputs = [
        (node, partial(_Copies, Route(count, tag=tag), partial(_shifted, 0)))
        for tag, node in enumerate(nodes)
    ]
    return Node(Shuffle(name, inputs, count, read), partitioner=partitioner)


def repartition(node: Node, count: int) -> Node:
    write = partial(ChunkWriter, route=Route(count))
    return Node(Shuffle("repartition", [(node, write)], count, read_records))


def coalesce(node: Node, count: int) -> Node:
    before = node.partitions()
    if count >= before:
        return node.then(Step("coalesce", lambda _, records: records), keeps_keys=True)
    write = partial(_Copies, Route(count), lambda index: [((index + 1) * count - 1) // before])
    return Node(Shuffle("coalesce", [(node, write)], count, read_records))


def zipped(left: Node, right: Node) -> Node:
    if left.partitions() != right.partitions():
        raise ValueError(
            f"RDDs of {left.partitions()} and {right.partitions()} partitions cannot be zipped.\n"
            "Hint: Give each record its index with zipWithIndex, and join on that."
        )
    return _side_by_side("zip", [left, right], _read_zipped)


def _read_zipped(task: Task) -> Iterator[tuple[Any, Any]]:
    return zip(*_held_and_streamed(task), strict=True)


def cartesian(left: Node, right: Node) -> Node:
    width = right.partitions()
    count = left.partitions() * width
    rows = partial(_Copies, Route(count, tag=1), lambda at: range(at * width, (at + 1) * width))
    columns = partial(_Copies, Route(count), lambda at: range(at, count, width))
    return Node(Shuffle("cartesian", [(left, rows), (right, columns)], count, _read_product))


def _read_product(task: Task) -> Iterator[tuple[Any, Any]]:
    right, left = _held_and_streamed(task)
    return ((a, b) for a in left for b in right)


def _held_and_streamed(task: Task) -> tuple[Collection[Any], Iterator[Any]]:
    """The records of tag 0, which can be walked again, and then those of tag 1."""
    rows = task.ordered_chunks()
    held: list[Any] | SpooledValues = []
    weight = 0
    for order, chunk in rows:
        records = pickle.loads(chunk)
        if any(order[:BUCKET_BYTES]):
            rest = chain.from_iterable(pickle.loads(chunk) for _, chunk in rows)
            return held, chain(records, rest)
        weight += len(records) * mean_weight(records)
        if weight > TABLE_BYTES and isinstance(held, list):
            held, records = SpooledValues(PICKLE, Spool()), held + records
        held.extend(records)
    return held, iter(())


class Sliced(Staged):
    """The same records in the same order, in `count` partitions of equal length."""

    def __init__(self, node: Node, count: int) -> None:
        self._cache = Cache(node)
        super().__init__("slice", [Node(self._cache)], count)

    def _stages(self) -> tuple[DataFrame, Read]:
        starts = list(accumulate(self._cache.sizes(), initial=0))
        write = partial(_Slicer, Route(self.partitions()), starts)
        stored = self.parents[0].store(write, self.name).settled()
        return exchange([stored.rows()], self.partitions()), read_records


class _Slicer(Writer):
    def __init__(self, route: Route, starts: list[int], task: Task) -> None:
        super().__init__(task, route)
        self._position, self._total = starts[task.index], starts[-1]

    def _take(self, piece: list[Any]) -> None:
        count = self._route.partitions
        while piece:
            target = self._position * count // self._total
            room = -(-(target + 1) * self._total // count) - self._position
            mine, piece = piece[:room], piece[room:]
            self._emit(target, mine)
            self._position += len(mine)
