"""A side input in a task: a whole collection, by window, in the view that a `DoFn` asked for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from apache_beam.portability import common_urns
from apache_beam.pvalue import SideInputData
from apache_beam.transforms import sideinputs

from keyfold._shuffle import Broadcast, unzip
from keyfold.beam._coding import Keys
from keyfold.beam._context import Context
from keyfold.beam._flow import each

# Beyond this many coded bytes, an iterable is decoded each time it is walked, not held as objects.
_DECODED_BYTES = 2 << 20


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
    def __init__(self, elements: Any, chunks: list[bytes]) -> None:
        self._elements, self._chunks = elements, chunks

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._elements.chunk(chunk)[0] for chunk in self._chunks)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class SideInput:
    """Indexed by the main element's window, as Beam's invoker expects."""

    def __init__(
        self, message: Any, context: Context, collection: str, chunks: Broadcast[list[bytes]]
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
        values = _Decoding(self._elements, self._chunks.value)
        return values if sum(map(len, self._chunks.value)) > _DECODED_BYTES else list(values)

    @cached_property
    def _by_window(self) -> dict[Any, list[Any]]:
        windows = defaultdict(list)
        for values, frames in map(self._elements.chunk, self._chunks.value):
            for value, frame in zip(values, each(frames), strict=False):
                for window in frame.windows:
                    windows[window].append(value)
        return windows
