"""Functions that give one result for each row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from keyfold._worker import checks, combine, kinds, tables
from keyfold._worker.arrays import Arrays, joined
from keyfold._worker.channel import Call, Channel, Pace


def compute(channel: Channel) -> None:
    """The functions of a task are all of one of the sorts here."""
    eval_type = channel.calls[0].eval_type
    if eval_type in kinds.ITERATORS:
        _over_iterator(channel)
    elif eval_type in (kinds.PICKLED_TABLE, kinds.ARROW_TABLE):
        tables.generate(channel)
    elif eval_type in (kinds.PICKLED_ROWS, kinds.ARROW_ROWS, kinds.COMBINER):
        _by_row(channel)
    else:
        _by_batch(channel)


def _arguments(columns: list[pa.Array], call: Call, dialect: Arrays) -> list[Any]:
    """`columns` are those that were sent, and then the results of the calls before this one."""
    return [dialect.column(columns[column], f"_{column}") for column in call.columns]


def _by_row(channel: Channel) -> None:
    """The last step of a combiner is such a function too, of the list of a key's accumulators."""
    pace, runners = Pace(), []
    for call, field in zip(channel.calls, channel.result_schema, strict=True):
        is_combiner = call.eval_type == kinds.COMBINER
        function = combine.finisher(channel, call) if is_combiner else call.positional()
        runners.append((call, field, function, kinds.dialect(channel, call)))
    for batch in channel.batches():
        while batch.num_rows:
            rows, batch = batch.slice(0, pace.rows), batch.slice(min(pace.rows, batch.num_rows))
            columns = rows.columns
            for call, field, function, dialect in runners:
                if arguments := _arguments(columns, call, dialect):
                    results = list(map(function, *arguments))
                else:
                    results = [function() for _ in range(rows.num_rows)]
                # `map` takes a function's StopIteration for the end of the rows.
                if len(results) < rows.num_rows:
                    raise checks.failure("STOP_ITERATION_OCCURRED", exc="")
                columns.append(dialect.from_column(results, call.return_type, field))
            result = channel.result(columns[rows.num_columns :])
            pace.learn(result)
            channel.send(result)


def _by_batch(channel: Channel) -> None:
    dialects = [kinds.dialect(channel, call) for call in channel.calls]
    for batch in channel.batches():
        columns = batch.columns
        for call, dialect, field in zip(
            channel.calls, dialects, channel.result_schema, strict=True
        ):
            result = call.positional()(*_arguments(columns, call, dialect))
            columns.append(joined([dialect.from_column(result, call.return_type, field)]))
            checks.same_length(len(columns[-1]), batch.num_rows)
        channel.send(channel.result(columns[batch.num_columns :]))


def _over_iterator(channel: Channel) -> None:
    (call,), (field,) = channel.calls, channel.result_schema
    dialect, batches, taken, given = kinds.dialect(channel, call), channel.batches(), 0, 0

    def arguments() -> Iterator[Any]:
        nonlocal taken
        for batch in batches:
            taken += batch.num_rows
            values = _arguments(batch.columns, call, dialect)
            yield values[0] if len(values) == 1 else tuple(values)

    results = call.function(arguments())
    if not isinstance(results, Iterator):
        raise checks.wrong_kind("iterator", type(results).__name__)
    for result in results:
        column = dialect.from_column(result, call.return_type, field)
        given += len(column)
        if given > taken:
            raise checks.failure("OUTPUT_EXCEEDS_INPUT_ROWS")
        channel.send(channel.result([column]))
    checks.same_length(given, taken)
    if next(batches, None) is not None:
        raise checks.failure("INPUT_NOT_FULLY_CONSUMED")
