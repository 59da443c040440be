"""What the two sides of a keyed shuffle must agree on.

Under plain windows a value travels as it is, with its window in the key. Where windows merge, or a
group's time depends on its elements', it travels in a record with its window and its time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from apache_beam import coders
from apache_beam.internal import pickler
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.transforms import core

from keyfold._shuffle import Codec
from keyfold.beam._coding import Keys, codec_of
from keyfold.beam._combiners import FnCombiner, combiner_for
from keyfold.beam._context import Context
from keyfold.beam._plan import Kind, Shuffle
from keyfold.beam._windows import Windows, session_start


class Keying:
    def __init__(self, shuffle: Shuffle, context: Context) -> None:
        self._shuffle, self._context = shuffle, context
        self._windowing = context.windowing(shuffle.keyed_as)
        self.keys = Keys(context.coder(shuffle.keyed_as).key_coder())
        self.windows = Windows(self._windowing, merged=shuffle.takes_groups)

    def key(self, code: bytes) -> Any:
        """The user's key, from that of the shuffle."""
        has_state = self._shuffle.kind is Kind.STATE
        return self.keys.decode(code if has_state else self.windows.key_code(code))

    @cached_property
    def combiner(self) -> FnCombiner:
        payload = api.CombinePayload.FromString(self._shuffle.payload)
        return combiner_for(core.CombineFn.from_runner_api(payload.combine_fn, None))

    @cached_property
    def input_coder(self) -> coders.Coder:
        """That of the values, before any combining."""
        shuffle = self._shuffle
        inputs = shuffle.inputs if shuffle.kind is Kind.CO_GROUP else [shuffle.keyed_as]
        first, *others = [_value_coder(self._context.coder(collection)) for collection in inputs]
        return first if all(other == first for other in others) else coders.FastPrimitivesCoder()

    @cached_property
    def _value_coder(self) -> coders.Coder:
        if self._shuffle.kind is not Kind.COMBINE:
            return self.input_coder
        payload = api.CombinePayload.FromString(self._shuffle.payload)
        return self._context.coder_by_id(payload.accumulator_coder_id)

    @cached_property
    def values(self) -> Codec:
        """For values, or for accumulators."""
        return codec_of(self._value_coder)

    @cached_property
    def codec(self) -> Codec:
        """For what travels."""
        if self._shuffle.kind is Kind.STATE:
            return self._context.elements(self._shuffle.keyed_as, self.input_coder).codec
        if self.windows.are_plain:
            return self.values
        window, number = self._windowing.windowfn.get_window_coder(), coders.VarIntCoder()
        return codec_of(coders.TupleCoder([window, number, number, self._value_coder]))

    @property
    def sorts(self) -> bool:
        kind = self._shuffle.kind
        return kind is Kind.SORTED or (kind is not Kind.STATE and self.windows.are_sessions)

    @cached_property
    def sort_key(self) -> Callable[[Any], Any] | None:
        """For what travels."""
        if self.windows.are_sessions:
            return session_start
        key: Callable[[Any], Any] | None = pickler.loads(self._shuffle.payload)
        if self.windows.are_plain:
            return key
        return lambda record: key(record[3]) if key else record[3]

    @property
    def combines_by_table(self) -> bool:
        return self._shuffle.kind is Kind.COMBINE and self.windows.are_plain


def _value_coder(pairs: coders.Coder) -> coders.Coder:
    return pairs.value_coder() if pairs.is_kv_coder() else coders.FastPrimitivesCoder()
