"""Functions that give one result for a group, or for each frame of a window."""

from __future__ import annotations

from typing import Any

import numpy as np

from keyfold._worker import combine, kinds
from keyfold._worker.arrays import Cut
from keyfold._worker.channel import Channel, Pace, Parcel


class _Aggregates:
    """The functions of a task, and the results that they have given since the last were sent."""

    def __init__(self, channel: Channel, skipped: int = 0) -> None:
        self._channel, self._skipped, self.pace = channel, skipped, Pace()
        self._dialects = [kinds.dialect(channel, call) for call in channel.calls]
        self._rows: list[list[Any]] = []
        self._functions = [
            combine.whole(channel, call)
            if call.eval_type == kinds.COMBINER
            else call.positional(skipped)
            for call in channel.calls
        ]
        channel.flush = self.flush

    def cutters(self, number: int, rows: Any) -> list[Cut]:
        """Of the arguments of one function. None sees what another does to its arguments."""
        columns = self._channel.calls[number].columns[self._skipped :]
        cutter, overlap = self._dialects[number].cutter, self._skipped > 0
        return [cutter(rows.column(column), f"_{column}", overlap) for column in columns]

    def over(self, number: int, rows: Any) -> Cut:
        """Gives the result of one function for some of `rows`."""
        function, cuts = self._functions[number], self.cutters(number, rows)
        if self._channel.calls[number].eval_type in kinds.ITERATORS:
            cut = _as_one(cuts)
            return lambda start, end: function(iter([cut(start, end)]))
        return lambda start, end: function(*[cut(start, end) for cut in cuts])

    def add(self, results: list[Any]) -> None:
        self._rows.append(results)
        if len(self._rows) >= self.pace.rows:
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            by_function = map(list, zip(*rows, strict=True))
            self.send([self.column(*numbered) for numbered in enumerate(by_function)])

    def column(self, number: int, results: list[Any]) -> Any:
        """Those of one function, in Arrow."""
        call, field = self._channel.calls[number], self._channel.result_schema[number]
        return self._dialects[number].from_scalars(results, call.return_type, field)

    def send(self, columns: list[Any]) -> None:
        result = self._channel.result(columns)
        self.pace.learn(result)
        self._channel.send(result)


def _as_one(cuts: list[Cut]) -> Cut:
    """An iterator gives a tuple only if the function has several arguments."""
    if len(cuts) == 1:
        return cuts[0]
    return lambda start, end: tuple([cut(start, end) for cut in cuts])


def aggregate(channel: Channel) -> None:
    """A function that takes an iterator is alone in its task."""
    aggregates, first = _Aggregates(channel), channel.calls[0]
    if first.eval_type in kinds.ITERATORS:
        for _, _, group in channel.streamed_groups(
            lambda rows: _as_one(aggregates.cutters(0, rows))
        ):
            aggregates.add([first.function(group)])
        return

    def fold_parcel(parcel: Parcel) -> None:
        results = [aggregates.over(number, parcel.rows) for number in range(len(channel.calls))]
        for start, end in parcel.spans():
            aggregates.add([result(start, end) for result in results])

    channel.each_whole(fold_parcel)


class _Framed:
    """One function over the frames of a parcel's rows. Neighbours with one frame share a call."""

    def __init__(self, result: Cut, parcel: Parcel, columns: list[int]) -> None:
        self._result, self._rows, self._columns = result, parcel.rows, columns[:2]
        self._starts = np.array([0, *parcel.ends])
        self._last: tuple[tuple[int, int], Any] = ((-1, -1), None)

    def results(self, first: int, count: int) -> tuple[list[Any], Any]:
        """For these rows: the results of their frames, and which of those each row has."""
        rows = self._rows.slice(first, count)
        ends, lengths = (rows[column].to_numpy() for column in self._columns)
        groups = np.searchsorted(self._starts, np.arange(first, first + len(rows)), "right") - 1
        ends = ends + self._starts[groups]
        is_new = np.concatenate([[True], (np.diff(ends) != 0) | (np.diff(lengths) != 0)])
        results = []
        for frame in zip((ends - lengths)[is_new].tolist(), ends[is_new].tolist(), strict=True):
            if frame != self._last[0]:
                self._last = frame, self._result(*frame)
            results.append(self._last[1])
        return results, is_new.cumsum() - 1


def over_frames(channel: Channel) -> None:
    aggregates = _Aggregates(channel, skipped=2)

    def fold_parcel(parcel: Parcel) -> None:
        functions = [
            _Framed(aggregates.over(number, parcel.rows), parcel, call.columns)
            for number, call in enumerate(channel.calls)
        ]
        first = 0
        while first < parcel.rows.num_rows:
            count, columns = aggregates.pace.rows, []
            for number, function in enumerate(functions):
                results, places = function.results(first, count)
                columns.append(aggregates.column(number, results).take(places))
            aggregates.send(columns)
            first += count

    channel.each_whole(fold_parcel)
