"""Transformations of records of any kind. Nothing runs until an action asks.

Users' functions are called in generators, where a stray `StopIteration` is an error and not a
silent end of the partition.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain, count, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark.rddsampler import RDDRangeSampler, RDDSampler

from keyfold._rdd import layout
from keyfold._rdd.core import Core, partition_count
from keyfold._rdd.lineage import Cache, Node, Step
from keyfold._rdd.piping import piped
from keyfold._shuffle import portable_hash

if TYPE_CHECKING:
    from keyfold._rdd.rdd import RDD

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")


class Transformations(Core[T]):
    def map(self, f: Callable[[T], U], preservesPartitioning: bool = False) -> RDD[U]:
        return self._then(
            "map",
            lambda records: (f(record) for record in records),
            keeps_keys=preservesPartitioning,
            reader=f,
        )

    def flatMap(self, f: Callable[[T], Iterable[U]], preservesPartitioning: bool = False) -> RDD[U]:
        return self._then(
            "flatMap",
            lambda records: chain.from_iterable(f(record) for record in records),
            keeps_keys=preservesPartitioning,
            reader=f,
        )

    def filter(self, f: Callable[[T], Any]) -> RDD[T]:
        step = Step("filter", lambda _, records: (r for r in records if f(r)), f, is_filter=True)
        return self._of(self._node.then(step, keeps_keys=True))

    def mapPartitions(
        self, f: Callable[[Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        return self._then("mapPartitions", f, keeps_keys=preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: Callable[[int, Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        step = Step("mapPartitionsWithIndex", f)
        return self._of(self._node.then(step, keeps_keys=preservesPartitioning))

    mapPartitionsWithSplit = mapPartitionsWithIndex

    def glom(self) -> RDD[list[T]]:
        return self._then("glom", lambda records: [list(records)])

    def keyBy(self, f: Callable[[T], K]) -> RDD[tuple[K, T]]:
        return self._then("keyBy", lambda records: ((f(record), record) for record in records))

    def pipe(
        self, command: str, env: Mapping[str, str] | None = None, checkCode: bool = False
    ) -> RDD[str]:
        return self._then("pipe", partial(piped, command, dict(env or {}), checkCode))

    def sample(self, withReplacement: bool, fraction: float, seed: int | None = None) -> RDD[T]:
        """PySpark's own sampler, so a seed picks the records that it picks there."""
        if not fraction >= 0:
            raise ValueError(f"A fraction cannot be {fraction}.\nHint: Pass 0 or more.")
        return self._sampled(RDDSampler(withReplacement, fraction, seed))

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list[RDD[T]]:
        if not (all(weight >= 0 for weight in weights) and sum(weights) > 0):
            raise ValueError(
                f"The weights {weights} split nothing.\nHint: Pass some above 0, and none below."
            )
        seed = random.getrandbits(32) if seed is None else seed
        bounds = accumulate((weight / sum(weights) for weight in weights), initial=0.0)
        return [self._sampled(RDDRangeSampler(low, high, seed)) for low, high in pairwise(bounds)]

    def _sampled(self, sampler: Any) -> RDD[T]:
        return self._of(self._node.then(Step("sample", sampler.func), keeps_keys=True))

    def zipWithUniqueId(self) -> RDD[tuple[T, int]]:
        stride = self.getNumPartitions()
        step = Step("zipWithUniqueId", lambda at, records: zip(records, count(at, stride)))
        return self._of(self._node.then(step))

    def zipWithIndex(self) -> RDD[tuple[T, int]]:
        """Stores the records now, so that the indexes are exact even if they are random."""
        node, starts = self._node, [0]
        if node.partitions() > 1:
            cache = node.cache or Cache(node)
            node, starts = Node(cache), list(accumulate(cache.sizes(), initial=0))
        step = Step("zipWithIndex", lambda at, records: zip(records, count(starts[at])))
        return self._of(node.then(step))

    def union(self, other: RDD[U]) -> RDD[T | U]:
        return self._of(layout.union([self._node, self._node_of(other)]))

    def __add__(self, other: RDD[U]) -> RDD[T | U]:
        return self.union(other)

    def zip(self, other: RDD[U]) -> RDD[tuple[T, U]]:
        return self._of(layout.zipped(self._node, self._node_of(other)))

    def cartesian(self, other: RDD[U]) -> RDD[tuple[T, U]]:
        return self._of(layout.cartesian(self._node, self._node_of(other)))

    def _node_of(self, other: RDD[Any]) -> Node:
        if not isinstance(other, Core):
            raise TypeError(
                f"An RDD is needed here, not a {type(other).__name__}.\n"
                "Hint: Make one with df.rdd or sc.parallelize."
            )
        if other.ctx is not self.ctx:
            raise ValueError(
                "These RDDs belong to different sessions.\nHint: Make both with one SparkContext."
            )
        return other._node

    def repartition(self, numPartitions: int) -> RDD[T]:
        return self._of(layout.repartition(self._node, partition_count(numPartitions)))

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> RDD[T]:
        if shuffle:
            return self.repartition(numPartitions)
        return self._of(layout.coalesce(self._node, partition_count(numPartitions)))

    def _as_keys(self, name: str) -> RDD[tuple[T, None]]:
        return self._then(name, lambda records: ((record, None) for record in records))

    def distinct(self, numPartitions: int | None = None) -> RDD[T]:
        return self._as_keys("distinct").reduceByKey(lambda a, _: a, numPartitions).keys()

    def intersection(self, other: RDD[T]) -> RDD[T]:
        self._node_of(other)
        sides = self._as_keys("intersection").cogroup(other._as_keys("intersection"))
        return sides.filter(lambda pair: all(pair[1])).keys()

    def subtract(self, other: RDD[T], numPartitions: int | None = None) -> RDD[T]:
        self._node_of(other)
        unwanted = other._as_keys("subtract")
        return self._as_keys("subtract").subtractByKey(unwanted, numPartitions).keys()

    def groupBy(
        self,
        f: Callable[[T], K],
        numPartitions: int | None = None,
        partitionFunc: Callable[[K], int] = portable_hash,
    ) -> RDD[tuple[K, Iterable[T]]]:
        return self.keyBy(f).groupByKey(numPartitions, partitionFunc)

    def sortBy(
        self, keyfunc: Callable[[T], Any], ascending: bool = True, numPartitions: int | None = None
    ) -> RDD[T]:
        return self.keyBy(keyfunc).sortByKey(ascending, numPartitions).values()
