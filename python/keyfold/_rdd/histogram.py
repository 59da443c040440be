"""`RDD.histogram`. `None` and NaN are not counted, and the last bucket includes its end."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keyfold._rdd.rdd import RDD


def _is_present(value: Any) -> bool:
    return value is not None and bool(value == value)


def histogram(rdd: RDD[Any], buckets: int | Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
    values = rdd.filter(_is_present)
    if isinstance(buckets, int):
        edges: Sequence[Any] = _even_edges(values, buckets)
    elif not isinstance(buckets, (list, tuple)):
        raise TypeError("Buckets are a number or a list.\nHint: Pass how many, or their edges.")
    elif (
        len(edges := buckets) < 2
        or not all(map(_is_present, edges))
        or any(low >= high for low, high in pairwise(edges))
    ):
        raise ValueError(
            f"{edges} are not the edges of buckets.\nHint: Pass two or more that rise strictly."
        )
    parts = values._gather("histogram", partial(_counts, edges))
    return edges, [sum(counts) for counts in zip(*parts, strict=True)]


def _even_edges(values: RDD[Any], buckets: int) -> list[Any]:
    if buckets < 1:
        raise ValueError(f"There cannot be {buckets} buckets.\nHint: Pass 1 or more.")
    ranges = values.map(lambda value: (value, value))
    low, high = ranges.reduce(lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))
    if low == high or buckets == 1:
        return [low, high]
    width = (high - low) / buckets
    if math.isinf(width):
        raise ValueError("Infinite values have no even buckets.\nHint: Pass the buckets' edges.")
    # Integers keep integer edges where they can.
    if int(width) * buckets == high - low:
        width = int(width)
    return [low + width * at for at in range(buckets)] + [high]


def _counts(edges: Sequence[Any], values: Iterator[Any]) -> list[list[int]]:
    counts = [0] * (len(edges) - 1)
    for value in values:
        if edges[0] <= value <= edges[-1]:
            counts[bisect_right(edges, value, hi=len(counts)) - 1] += 1
    return [counts]
