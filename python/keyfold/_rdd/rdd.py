"""The class that jobs see: the layers below it, with statistics, files and DataFrames."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pyspark.statcounter import StatCounter

from keyfold._rdd import files
from keyfold._rdd.actions import Actions
from keyfold._rdd.frames import to_frame
from keyfold._rdd.histogram import histogram
from keyfold._shuffle import pieces

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType

T = TypeVar("T")


def _summarise(numbers: Iterator[Any]) -> list[StatCounter]:
    """As `StatCounter(numbers)`, which spends most of its time in two calls of NumPy for each."""
    stats: Any = StatCounter()
    for piece in pieces(numbers):
        if not set(map(type, piece)) <= {int, float}:
            deque(map(stats.merge, piece), maxlen=0)
            continue
        count, mean, squares = stats.n, stats.mu, stats.m2
        for number in piece:
            delta = number - mean
            count += 1
            mean += delta / count
            squares += delta * (number - mean)
        stats.n, stats.mu, stats.m2 = count, mean, squares
        floats = np.array(piece, np.float64)
        stats.maxValue = np.maximum(stats.maxValue, floats.max())
        stats.minValue = np.minimum(stats.minValue, floats.min())
    return [stats]


class RDD(Actions[T]):
    """PySpark's `RDD`, on keyfold's engine."""

    def stats(self) -> StatCounter:
        parts: list[Any] = self._gather("stats", _summarise)
        return functools.reduce(StatCounter.mergeStats, parts, StatCounter())

    def mean(self) -> float:
        return self.stats().mean()

    def variance(self) -> float:
        return self.stats().variance()

    def stdev(self) -> float:
        return self.stats().stdev()

    def sampleVariance(self) -> float:
        return self.stats().sampleVariance()

    def sampleStdev(self) -> float:
        return self.stats().sampleStdev()

    def histogram(self, buckets: int | Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
        return histogram(self, buckets)

    def saveAsTextFile(self, path: files.Path, compressionCodecClass: str | None = None) -> None:
        files.save_lines(self._node, path, compressionCodecClass)

    def toDF(
        self,
        schema: DataType | str | Sequence[str] | None = None,
        sampleRatio: float | None = None,
    ) -> DataFrame:
        return to_frame(self, schema, sampleRatio, verify=True)


# What jobs test for with `isinstance`, since most of PySpark's RDDs are of that class.
PipelinedRDD = RDD
