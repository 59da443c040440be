"""Combiners: accumulators are folded before the exchange, and merged and finished after it.

A task keeps an accumulator for each key until they outgrow their room. Then all go out but those of
hot keys, so a hot key costs one accumulator a task.
"""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Sequence
from typing import Any, cast

import pyarrow as pa
from pyspark import cloudpickle

from keyfold._worker import kinds
from keyfold._worker.channel import Call, Channel, Pace

_MAX_KEYS = 100_000
# Of the accumulators as pickles. As objects they may take ten times as much.
_MAX_BYTES = 8 << 20
_SAMPLES = 16
# A key is hot if it has one in this many of the rows of a batch.
_HOT_SHARE = 100
# How many accumulators are unpickled and merged at once.
_FAN_IN = 16


class _Steps:
    """A combiner's methods, with those that a Beam `CombineFn` may add."""

    def __init__(self, channel: Channel, call: Call) -> None:
        self.fn = fn = call.function.fn
        self._dumps: Callable[[Any], bytes] = pickle.dumps
        self._compact = getattr(fn, "compact", None)
        self.add_inputs = getattr(fn, "add_inputs", self._add_each)
        if hasattr(fn, "setup"):
            fn.setup()
        if hasattr(fn, "teardown"):
            channel.at_end.append(fn.teardown)

    def _add_each(self, accumulator: Any, elements: Sequence[Any]) -> Any:
        add_input = self.fn.add_input
        for element in elements:
            accumulator = add_input(accumulator, element)
        return accumulator

    def dumps(self, accumulator: Any, is_final: bool = False) -> bytes:
        if is_final and self._compact:
            accumulator = self._compact(accumulator)
        try:
            return self._dumps(accumulator)
        except (pickle.PicklingError, AttributeError):
            # A class of the job's own script cannot be imported here. This is the slower way.
            self._dumps = cast("Callable[[Any], bytes]", cloudpickle.dumps)
        return self._dumps(accumulator)


def _elements(columns: Sequence[list[Any]]) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def whole(channel: Channel, call: Call) -> Callable[..., Any]:
    """The combiner as a function of whole columns."""
    steps = _Steps(channel, call)
    return lambda *columns: steps.fn.extract_output(
        steps.add_inputs(steps.fn.create_accumulator(), _elements(columns))
    )


def finisher(channel: Channel, call: Call) -> Callable[..., Any]:
    """The combiner as a function of a key's pickled accumulators."""
    fn = _Steps(channel, call).fn

    def finish(pickles: list[bytes]) -> Any:
        merged = pickle.loads(pickles[0]) if pickles else fn.create_accumulator()
        for start in range(1, len(pickles), _FAN_IN):
            others = map(pickle.loads, pickles[start : start + _FAN_IN])
            merged = fn.merge_accumulators([merged, *others])
        return fn.extract_output(merged)

    return finish


class _Table:
    """For each combiner, the accumulators by key. All have the same keys in the same order."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._pace = channel, Pace()
        self._steps = [_Steps(channel, call) for call in channel.calls]
        self._dialect = kinds.dialect(channel, channel.calls[0])
        self._tables: list[dict[bytes, Any]] = [{} for _ in channel.calls]
        self._rows, self._weighed_at = 0, 0

    def fold(self, batch: pa.RecordBatch) -> None:
        coded = batch.columns[-1].dictionary_encode()
        keys = coded.dictionary.to_pylist()
        if len(keys) > 1:
            batch = batch.take(coded.indices.to_numpy().argsort(kind="stable"))
        # Codes number the keys in the order in which they first come, and so does this.
        counts = coded.indices.value_counts().field("counts").to_pylist()
        ends = list(itertools.accumulate(counts))
        for call, steps, table in zip(self._channel.calls, self._steps, self._tables, strict=True):
            elements = _elements([self._dialect.column(batch[at], "") for at in call.columns])
            create, add_inputs, start = steps.fn.create_accumulator, steps.add_inputs, 0
            for key, end in zip(keys, ends, strict=True):
                accumulator = table[key] if key in table else create()
                table[key], start = add_inputs(accumulator, elements[start:end]), end

        self._rows += batch.num_rows
        is_crowded = len(self._tables[0]) > _MAX_KEYS
        # Weighing takes time in proportion to the weight, so it is done ever more rarely.
        if is_crowded or self._rows > self._weighed_at * 1.5:
            self._weighed_at = self._rows
            pairs = zip(keys, counts, strict=True)
            hot = [key for key, count in pairs if count * _HOT_SHARE > batch.num_rows]
            self._make_room(hot, is_crowded)

    def _make_room(self, hot: list[bytes], is_crowded: bool) -> None:
        keys = self._tables[0].keys() - hot
        sample = list(itertools.islice(keys, _SAMPLES))
        hot_bytes = self._weigh(hot)
        cold_bytes = self._weigh(sample) * len(keys) // max(len(sample), 1)
        if is_crowded or hot_bytes + cold_bytes > _MAX_BYTES:
            self.emit([] if hot_bytes > _MAX_BYTES // 2 else hot)

    def _weigh(self, keys: list[bytes]) -> int:
        pairs = zip(self._steps, self._tables, strict=True)
        return sum(
            len(key) + len(steps.dumps(table[key])) for steps, table in pairs for key in keys
        )

    def emit(self, staying: list[bytes]) -> None:
        """Sends all accumulators but those of the keys in `staying`."""
        leaving = self._tables
        self._tables = [{key: table.pop(key) for key in staying} for table in leaving]
        self._rows = self._weighed_at = 0
        unsent = iter(list(leaving[0]))
        while keys := list(itertools.islice(unsent, self._pace.rows)):
            columns = [
                [steps.dumps(table.pop(key), is_final=True) for key in keys]
                for steps, table in zip(self._steps, leaving, strict=True)
            ]
            result = self._channel.result([pa.array(one, pa.binary()) for one in (*columns, keys)])
            self._pace.learn(result)
            self._channel.send(result)


def fold(channel: Channel) -> None:
    table = _Table(channel)
    for batch in channel.batches():
        table.fold(batch)
    table.emit([])
