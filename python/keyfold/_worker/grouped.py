"""Functions that turn a partition, a group or the two groups of a key into any rows."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from keyfold._worker import checks, kinds
from keyfold._worker.arrays import Arrays, Cut
from keyfold._worker.channel import Channel, Pace, Parcel


def map_partition(channel: Channel) -> None:
    (call,) = channel.calls
    dialect = kinds.dialect(channel, call)
    kind = dialect.batch_kind
    batches = (
        dialect.table_cutter(batch, call.columns, call.names, kind)(0, batch.num_rows)
        for batch in channel.batches()
    )
    for result in checks.each_of_kind(call.function(batches), kind):
        dialect.gather(result, is_group=False)
        channel.send(dialect.take())


class _Results:
    """Gathers the rows of many small groups into one batch."""

    def __init__(self, channel: Channel, dialect: Arrays) -> None:
        self._channel, self._dialect, self._pace, self._rows = channel, dialect, Pace(), 0
        channel.flush = self.flush

    def add(self, result: Any) -> None:
        self._dialect.gather(result, is_group=True)
        self._rows += len(result)
        if self._rows >= self._pace.rows:
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._dialect.take(), 0
        if rows.num_rows:
            self._pace.learn(rows)
            self._channel.send(rows)


def map_groups(channel: Channel) -> None:
    (call,) = channel.calls
    dialect = kinds.dialect(channel, call)
    results, function = _Results(channel, dialect), call.function
    sides = 1 if channel.left is None else 2
    takes_key = len(inspect.getfullargspec(function).args) > sides

    def keyed(rows: Any) -> Callable[[int], Callable[..., Any]]:
        """Gives the function for the group that starts at a row."""
        if not takes_key:
            return lambda _: function
        readers = [dialect.key_reader(rows.column(key)) for key in channel.keys]
        return lambda row: functools.partial(function, tuple([read(row) for read in readers]))

    if call.eval_type in kinds.ITERATORS:
        kind, known, function_at = dialect.batch_kind, None, keyed(channel.schema.empty_table())
        cutter = functools.partial(
            dialect.table_cutter, columns=call.columns, names=call.names, kind=kind
        )
        for rows, start, group in channel.streamed_groups(cutter):
            if rows is not known:
                known, function_at = rows, keyed(rows)
            for result in checks.each_of_kind(function_at(start)(group), kind):
                results.add(result)
        return

    def map_parcel(parcel: Parcel) -> None:
        function_at, cuts = keyed(parcel.rows), _side_cutters(channel, dialect, parcel)
        for start, end in parcel.spans():
            result = function_at(start)(*[cut(start, end) for cut in cuts])
            results.add(checks.of_kind(result, dialect.table_kind))

    channel.each_whole(map_parcel)


def _side_cutters(channel: Channel, dialect: Arrays, parcel: Parcel) -> list[Cut]:
    """One for a plain group. The rows of a cogroup are mixed, and each side has its own columns."""
    (call,), kind = channel.calls, dialect.table_kind
    if channel.left is None:
        return [dialect.table_cutter(parcel.rows, call.columns, call.names, kind)]

    def side(is_own: list[bool], columns: slice) -> Cut:
        rows = parcel.rows.select(call.columns[columns]).filter(pa.array(is_own, pa.bool_()))
        cut = dialect.table_cutter(rows, list(range(rows.num_columns)), call.names[columns], kind)
        before = list(itertools.accumulate(is_own, initial=0))
        ends = {end: before[end] for end in (0, *parcel.ends)}
        return lambda start, end: cut(ends[start], ends[end])

    is_left, split = parcel.rows.column(call.columns[0]).to_pylist(), 1 + channel.left
    return [side(is_left, slice(1, split)), side([not own for own in is_left], slice(split, None))]
