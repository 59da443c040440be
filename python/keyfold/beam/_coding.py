"""Keys, values and elements as bytes, by the coders that Beam chose for them."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from itertools import repeat
from operator import is_
from typing import Any

from apache_beam import coders
from apache_beam.coders import coder_impl
from apache_beam.internal import pickler
from apache_beam.utils import windowed_value

from keyfold._shuffle import Codec, unzip
from keyfold.beam._flow import Frames, each

# Keys of these types that Python holds equal have the same code.
_PLAIN = {str, int, type(None)}


class _Lists:
    """Unlike the compiled coder that it holds, it can be pickled."""

    def __init__(self, coder: coders.Coder) -> None:
        self._coder = coder
        self._impl = coder_impl.IterableCoderImpl(coder.get_impl(), use_abstract_iterable=False)

    def encode(self, values: list[Any]) -> bytes:
        data: bytes = self._impl.encode(values)
        return data

    def decode(self, data: bytes) -> list[Any]:
        values: list[Any] = self._impl.decode(data)
        return values

    def __getstate__(self) -> bytes:
        return bytes(pickler.dumps(self._coder))

    def __setstate__(self, state: bytes) -> None:
        _Lists.__init__(self, pickler.loads(state))


def codec_of(coder: coders.Coder) -> Codec:
    lists = _Lists(coder)
    return Codec(lists.encode, lists.decode)


class Keys:
    """Two keys are the same if their codes are, so `1` and `1.0` differ, as Beam says."""

    def __init__(self, coder: coders.Coder) -> None:
        self._encode = coder.get_impl().encode
        self.decode: Callable[[bytes], Any] = coder.get_impl().decode

    def encode(self, keys: Iterable[Any]) -> list[bytes]:
        return list(map(self._encode, keys))

    def for_table(self, pairs: list[Any]) -> list[tuple[Any, Any]]:
        """The pairs under keys that Python can compare: as they are, or else as their codes."""
        if {type(key) for key, _ in pairs} <= _PLAIN:
            return pairs
        keys, values = unzip(pairs)
        return list(zip(self.encode(keys), values, strict=True))

    def from_table(self, keys: Iterable[Any]) -> list[bytes]:
        encode = self._encode
        return [key if type(key) is bytes else encode(key) for key in keys]


class Elements:
    """Values with their frames. A frame that a whole chunk shares is written once."""

    def __init__(self, value_coder: coders.Coder, window_coder: coders.Coder) -> None:
        self._values = codec_of(value_coder)
        windows = coders.coders.TupleSequenceCoder(window_coder)
        fields = [coders.VarIntCoder(), windows, coders.coders.PaneInfoCoder()]
        self._frames = codec_of(coders.TupleCoder(fields))
        # For lists of `(value, frame)`.
        self.codec = Codec(self._encode, self._decode)

    def _encode(self, elements: list[tuple[Any, Any]]) -> bytes:
        values, frames = unzip(elements)
        if frames and all(map(is_, frames, repeat(frames[0]))):
            del frames[1:]
        fields = [(frame.timestamp_micros, frame.windows, frame.pane_info) for frame in frames]
        return pickle.dumps((self._values.encode(values), self._frames.encode(fields)))

    def _decode(self, data: bytes) -> list[tuple[Any, Any]]:
        return paired(*self.chunk(data))

    def chunk(self, data: bytes) -> tuple[list[Any], Frames]:
        values, fields = pickle.loads(data)
        frames = [windowed_value.create(None, *field) for field in self._frames.decode(fields)]
        return self._values.decode(values), frames[0] if len(frames) == 1 else frames


def paired(values: list[Any], frames: Frames) -> list[tuple[Any, Any]]:
    return list(zip(values, each(frames), strict=False))
