"""Functions that give one result for a group, or for each frame of a window."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keyfold._worker import combine, kinds
from keyfold._worker.arrays import Cut
from keyfold._worker.channel import Channel, Pace, Parcel


class _Aggregates:
    """The functions of a task, and the results that they have given since the last were sent."""

    def __init__(self, channel: Channel, skipped: int = 0) -> None:
        self._channel, self._skipped, self._pace = channel, skipped, Pace()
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
        if len(self._rows) >= self._pace.rows:
            self.flush()

    def flush(self) -> None:
        channel, rows, self._rows = self._channel, self._rows, []
        if rows:
            parts = zip(*(self._dialects, channel.calls, channel.result_schema), strict=True)
            result = channel.result(
                [
                    dialect.from_scalars([row[number] for row in rows], call.return_type, field)
                    for number, (dialect, call, field) in enumerate(parts)
                ]
            )
            self._pace.learn(result)
            channel.send(result)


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


def over_frames(channel: Channel) -> None:
    aggregates = _Aggregates(channel, skipped=2)

    def framed(number: int, parcel: Parcel) -> Callable[[int, int], Any]:
        """Gives the result for a row, and the start of its group. Equal frames share one call."""
        result = aggregates.over(number, parcel.rows)
        ends, lengths = (parcel.rows[at].to_numpy() for at in channel.calls[number].columns[:2])
        frame, value = None, None

        def at(row: int, start: int) -> Any:
            nonlocal frame, value
            end = start + ends.item(row)
            if (wanted := (end - lengths.item(row), end)) != frame:
                frame, value = wanted, result(*wanted)
            return value

        return at

    def fold_parcel(parcel: Parcel) -> None:
        results = [framed(number, parcel) for number in range(len(channel.calls))]
        for start, end in parcel.spans():
            for row in range(start, end):
                aggregates.add([result(row, start) for result in results])

    channel.each_whole(fold_parcel)
