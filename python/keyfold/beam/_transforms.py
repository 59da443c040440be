"""The transform that keyfold adds to Beam's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.internal import pickler

GROUP_BY_KEY_SORTED = "keyfold:transform:group_by_key_sorted:v1"

K = beam.typehints.TypeVariable("K")
V = beam.typehints.TypeVariable("V")


@beam.typehints.with_input_types(beam.typehints.Tuple[K, V])
@beam.typehints.with_output_types(beam.typehints.Tuple[K, beam.typehints.Iterable[V]])
class GroupByKeySorted(beam.PTransform):  # type: ignore[misc]
    """`GroupByKey`, with each key's values in order.

    On keyfold the engine sorts, and the values are never all in memory. Other runners sort each
    group in memory.

    Args:
        key: Gives a value's sort key, as for `sorted`: a number, text, bytes, a date or time, or a
            tuple of these. Default: the value itself. Values with equal keys come in any order.
    """

    def __init__(self, key: Callable[[Any], Any] | None = None) -> None:
        super().__init__()
        if key is not None and not callable(key):
            raise TypeError(
                f"The key of GroupByKeySorted must be a function, not {key!r}.\n"
                "Hint: Write it as for sorted, such as key=lambda event: event['time']."
            )
        self._key = key

    def expand(self, pairs: beam.PCollection[Any]) -> beam.PCollection[Any]:
        key = self._key
        groups = pairs | beam.GroupByKey()
        sort = beam.MapTuple(lambda name, values: (name, sorted(values, key=key)))
        return groups | "Sort" >> sort.with_output_types(groups.element_type)

    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return GROUP_BY_KEY_SORTED, pickler.dumps(self._key)


beam.PTransform.register_urn(
    GROUP_BY_KEY_SORTED, bytes, lambda _, payload, context: GroupByKeySorted(pickler.loads(payload))
)
