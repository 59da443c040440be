"""Reads an exchanged partition one bucket at a time, and splits a bucket that is too large."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter
from typing import Any

from keyfold._shuffle.chunks import Codec, Keyed
from keyfold._shuffle.native import merged_states
from keyfold._shuffle.route import hashes_of, spread
from keyfold._shuffle.sizes import PIECE_BYTES
from keyfold._shuffle.spool import Place, Spool
from keyfold._shuffle.task import BUCKET_BYTES, Task
from keyfold._shuffle.writer import divide

_SPLIT_WAYS = 16
# Keys that are still together after this many splits have one hash, and no split parts them.
MAX_SPLITS = 5


def buckets(task: Task, codec: Codec) -> Iterator[Iterator[Keyed]]:
    """The chunks of each bucket. A small partition is one, with its keys as they were met."""
    rows = _rows(task, codec)
    first: list[tuple[bytes, Keyed]] = []
    weight = 0
    for order, chunk in rows:
        first.append((order, chunk))
        weight += chunk.weight * len(chunk.values)
        if chunk.ranks is None or weight > PIECE_BYTES:
            break
    else:
        yield _as_met(first)
        return
    for _, bucket in groupby(chain(first, rows), lambda row: row[0][:BUCKET_BYTES]):
        yield map(itemgetter(1), bucket)


def _rows(task: Task, codec: Codec) -> Iterator[tuple[bytes, Keyed]]:
    for batch in task.batches:
        if batch.column("number").null_count < batch.num_rows:
            yield from merged_states(batch, codec)
        else:
            orders, chunks = batch.column("order").to_pylist(), batch.column("chunk").to_pylist()
            for order, chunk in zip(orders, chunks, strict=True):
                yield order, Keyed.decode(chunk, codec)


def _as_met(rows: list[tuple[bytes, Keyed]]) -> Iterator[Keyed]:
    """A chunk for each key of each task, in the order in which Spark's reader would meet them."""
    met = []
    flushes: dict[tuple[int, bytes], int] = {}
    for order, chunk in rows:
        bucket_and_task = order[: BUCKET_BYTES + 4]
        # A task's later chunk for the same bucket must stay behind its earlier one.
        flush = flushes[chunk.tag, bucket_and_task] = (
            flushes.get((chunk.tag, bucket_and_task), 0) + 1
        )
        for key, values, rank in zip(chunk.keys, lists_of(chunk), chunk.ranks or (), strict=True):
            counts = None if chunk.counts is None else [len(values)]
            single = Keyed([key], counts, values, chunk.tag, chunk.weight)
            met.append(((chunk.tag, bucket_and_task[BUCKET_BYTES:], flush, rank), single))
    return map(itemgetter(1), sorted(met, key=itemgetter(0)))


def lists_of(chunk: Keyed) -> list[list[Any]]:
    """The values of each key."""
    values = chunk.values
    if chunk.counts is None:
        return [[value] for value in values]
    return [values[start:end] for start, end in pairwise(accumulate(chunk.counts, initial=0))]


def split(chunks: Iterable[Keyed], codec: Codec, level: int) -> Iterator[Iterator[Keyed]]:
    """Divides a bucket among smaller ones on disk, and then gives the chunks of each."""
    spool = Spool()
    places: defaultdict[int, list[Place]] = defaultdict(list)
    for chunk in chunks:
        targets = spread(hashes_of(chunk.keys), _SPLIT_WAYS, level + 1)
        grouped = chunk.counts is not None
        values = lists_of(chunk) if grouped else chunk.values
        for target, part in divide(chunk.keys, values, targets, chunk.weight, grouped=grouped):
            data = part._replace(tag=chunk.tag, ranks=None).encode(codec)
            places[target].append(spool.keep(data))
    for bucket in places.values():
        yield (Keyed.decode(spool.read(place), codec) for place in bucket)
