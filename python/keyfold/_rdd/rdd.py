"""The class that jobs see: the layers below it, with statistics, files and DataFrames."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark.statcounter import StatCounter

from keyfold._rdd import files
from keyfold._rdd.actions import Actions
from keyfold._rdd.frames import to_frame
from keyfold._rdd.histogram import histogram

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType

T = TypeVar("T")


class RDD(Actions[T]):
    """PySpark's `RDD`, on keyfold's engine."""

    def stats(self) -> StatCounter:
        parts: list[Any] = self._gather("stats", lambda numbers: [StatCounter(numbers)])  # type: ignore[arg-type]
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
