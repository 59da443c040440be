"""A task of a combine's tree. It merges the accumulators that neighbouring tasks wrote, and writes
them as they did, so the next level or the reader cannot tell the difference."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from keyfold._shuffle import Route, Task
from keyfold._shuffle.buckets import lists_of
from keyfold._shuffle.chunks import Keyed
from keyfold._shuffle.combine import merge_again
from keyfold._shuffle.sizes import TABLE_BYTES
from keyfold.beam._context import Context
from keyfold.beam._errors import StepError
from keyfold.beam._keying import Keying
from keyfold.beam._plan import Shuffle
from keyfold.beam._sorting import read_sorted
from keyfold.beam._windows import Record
from keyfold.beam._writers import WindowCombiner


@dataclass(frozen=True)
class MergeWork:
    shuffle: Shuffle
    context: Context
    route: Route

    def __call__(self, task: Task) -> Iterator[None]:
        with self.context.entered():
            try:
                keying = Keying(self.shuffle, self.context)
                keying.combiner.fn.setup()
                try:
                    yield from _merge(task, replace(self.route, codec=keying.codec), keying)
                finally:
                    keying.combiner.fn.teardown()
            except Exception as error:
                raise StepError(error, self.shuffle.label) from error


def _merge(task: Task, route: Route, keying: Keying) -> Iterator[None]:
    if keying.combines_by_table:
        yield from merge_again(route, keying.combiner, task)
        return
    writer = WindowCombiner(task, route, TABLE_BYTES, keying, keying.combiner.merged)
    for code, records in _records(task, keying):
        for record in records:
            writer.add((code, record))
        yield
    writer.close()


def _records(task: Task, keying: Keying) -> Iterator[tuple[bytes, list[Record]]]:
    if keying.sorts:
        for code, pieces in read_sorted(task, keying.codec, keying.sort_key):
            yield from ((code, piece) for piece in pieces)
        return
    for data in task.chunks():
        chunk = Keyed.decode(data, keying.codec)
        yield from zip(chunk.keys, lists_of(chunk), strict=True)
