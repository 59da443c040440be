"""A side input in a task: a whole collection, by window, in the view that a `DoFn` asked for.

A small one travels with the stage's function. A large one comes through the engine, as rows that
sort before all others in each partition, and waits on the worker's disk.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

from apache_beam.portability import common_urns
from apache_beam.pvalue import SideInputData
from apache_beam.transforms import sideinputs

from keyfold._shuffle import PICKLE, Spool, SpooledValues, Task, unzip
from keyfold.beam._coding import Keys
from keyfold.beam._context import Context
from keyfold.beam._flow import each

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# What a stage's small side inputs take in all, in coded bytes.
_SMALL_BYTES = 2 << 20


def large_ones(sizes: dict[str, int]) -> list[str]:
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(map(sizes.__getitem__, names))
    return [name for name, total in zip(names, totals, strict=True) if total > _SMALL_BYTES]


def copied_rows(rows: DataFrame, number: int, partition: int) -> DataFrame:
    """Those of a stage's large side input with this number, for one of its tasks."""
    from pyspark.sql.connect.functions import lit

    return rows.withColumns({"output": lit(number), "partition": lit(partition), "order": lit(b"")})


def take_rows(task: Task, count: int) -> list[SpooledValues]:
    """Takes the chunks of this many large side inputs off the front of the task's input."""
    sides = [SpooledValues(PICKLE, Spool()) for _ in range(count)]
    for batch in task.batches if sides else ():
        leading = batch.slice(0, batch.column("order").to_pylist().count(b""))
        for row in leading.select(["output", "chunk"]).to_pylist():
            sides[row["output"]].extend([row["chunk"]])
        if leading.num_rows < batch.num_rows:
            task.batches = chain([batch.slice(leading.num_rows)], task.batches)
            break
    return sides


class _MultiMap:
    def __init__(self, keys: Keys, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._keys = keys
        self._values: defaultdict[bytes, list[Any]] = defaultdict(list)
        names, values = unzip(list(pairs))
        for code, value in zip(keys.encode(names), values, strict=True):
            self._values[code].append(value)

    def __getitem__(self, key: Any) -> list[Any]:
        return self._values.get(self._keys.encode([key])[0], [])


class _Decoding:
    def __init__(self, elements: Any, chunks: Iterable[bytes]) -> None:
        self._elements, self._chunks = elements, chunks

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._elements.chunk(chunk)[0] for chunk in self._chunks)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class SideInput:
    """Indexed by the main element's window, as Beam's invoker expects."""

    def __init__(
        self, message: Any, context: Context, collection: str, chunks: Iterable[bytes]
    ) -> None:
        self._data = SideInputData.from_runner_api(message, None)
        self._context, self._collection, self._chunks = context, collection, chunks
        self._elements = context.elements(collection)
        self._views: dict[Any, Any] = {}

    def is_globally_windowed(self) -> bool:
        return self._data.window_mapping_fn is sideinputs._global_window_mapping_fn

    def __getitem__(self, main_window: Any) -> Any:
        window = self._data.window_mapping_fn(main_window)
        if window not in self._views:
            values: Any = self._values(window)
            if self._data.access_pattern == common_urns.side_inputs.MULTIMAP.urn:
                values = _MultiMap(Keys(self._context.coder(self._collection).key_coder()), values)
            self._views[window] = self._data.view_fn(values)
        return self._views[window]

    def _values(self, window: Any) -> Iterable[Any]:
        if not self.is_globally_windowed():
            return self._by_window.get(window, [])
        values = _Decoding(self._elements, self._chunks)
        return list(values) if isinstance(self._chunks, list) else values

    @cached_property
    def _by_window(self) -> dict[Any, list[Any]]:
        windows = defaultdict(list)
        for values, frames in map(self._elements.chunk, self._chunks):
            for value, frame in zip(values, each(frames), strict=False):
                for window in frame.windows:
                    windows[window].append(value)
        return windows
