"""Transformations of `(key, value)` pairs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark.rddsampler import RDDStratifiedSampler

from keyfold._consumers import only_reduced
from keyfold._rdd.core import partition_count
from keyfold._rdd.keyed import Combined, Grouped, Pairwise, ResultIterable, cogrouped, route_of
from keyfold._rdd.lifting import Lifted, lift_of
from keyfold._rdd.lineage import Node, Partitioner, Shuffle, read_records
from keyfold._rdd.sorting import Order, Sorted
from keyfold._rdd.transformations import Transformations
from keyfold._shuffle import PairWriter, portable_hash
from keyfold._shuffle.groups import Cogroup

if TYPE_CHECKING:
    from keyfold._rdd.rdd import RDD

T = TypeVar("T")

Unary = Callable[[Any], Any]
Binary = Callable[[Any, Any], Any]
Cogroups = Iterator[Cogroup]

_IMMUTABLE = (int, float, complex, bool, str, bytes, type(None))


def _starting_from(zero: Any, add: Binary) -> Unary:
    """Each key gets a copy of a zero that `add` could change."""
    if all(type(part) in _IMMUTABLE for part in (zero if type(zero) is tuple else [zero])):
        return partial(add, zero)
    return lambda value: add(copy.deepcopy(zero), value)


def _joined(keep_left: bool, keep_right: bool, groups: Cogroups) -> Iterator[Any]:
    for key, (left, right) in groups:
        if (left or keep_right) and (right or keep_left):
            for first in left or [None]:
                for second in right or [None]:
                    yield key, (first, second)


def _as_iterables(groups: Cogroups) -> Iterator[Any]:
    return ((key, tuple(map(ResultIterable, sides))) for key, sides in groups)


def _unmatched(groups: Cogroups) -> Iterator[Any]:
    return ((key, value) for key, (left, right) in groups if not right for value in left)


class Pairs(Transformations[T]):
    def _partitioner(
        self, asked: int | None, function: Unary = portable_hash, *others: Node
    ) -> Partitioner:
        """By default there are as many partitions as in the union of the inputs."""
        if asked is None:
            asked = self.ctx._chosen_parallelism()
        if asked is None:
            own = self._node.partitioner
            aligned = own and all(node.partitioner == own for node in others)
            asked = sum(node.partitions() for node in [self._node, *(() if aligned else others)])
        return Partitioner(partition_count(asked), function)

    def _groups(self) -> Grouped | None:
        """The `groupByKey` whose result this is."""
        origin, steps = self._node.chain()
        return origin if isinstance(origin, Grouped) and not steps else None

    def keys(self) -> RDD[Any]:
        return self._then("keys", lambda pairs: (pair[0] for pair in pairs))

    def values(self) -> RDD[Any]:
        return self._then("values", lambda pairs: (pair[1] for pair in pairs))

    def map(self, f: Callable[[T], Any], preservesPartitioning: bool = False) -> RDD[Any]:
        if groups := self._groups():
            groups.reduced_by = only_reduced(f, takes="pair")
        return super().map(f, preservesPartitioning)

    def mapValues(self, f: Unary) -> RDD[Any]:
        if groups := self._groups():
            if lift := lift_of(f):
                return self._of(Node(Lifted(groups, f, lift), partitioner=self.partitioner))
            groups.reduced_by = only_reduced(f, takes="values")
        return self._then(
            "mapValues", lambda pairs: ((pair[0], f(pair[1])) for pair in pairs), keeps_keys=True
        )

    def flatMapValues(self, f: Callable[[Any], Iterable[Any]]) -> RDD[Any]:
        return self._then(
            "flatMapValues",
            lambda pairs: ((pair[0], value) for pair in pairs for value in f(pair[1])),
            keeps_keys=True,
        )

    def sampleByKey(
        self, withReplacement: bool, fractions: Mapping[Any, float], seed: int | None = None
    ) -> RDD[T]:
        if not all(fraction >= 0 for fraction in fractions.values()):
            raise ValueError("A fraction cannot be negative.\nHint: Pass 0 or more for each key.")
        return self._sampled(RDDStratifiedSampler(withReplacement, dict(fractions), seed))

    def partitionBy(
        self, numPartitions: int | None, partitionFunc: Unary = portable_hash
    ) -> RDD[T]:
        to = self._partitioner(numPartitions, partitionFunc)
        if to == self.partitioner:
            return self._then("partitionBy", iter, keeps_keys=True)
        write = partial(PairWriter, route=route_of(to))
        shuffle = Shuffle("partitionBy", [(self._node, write)], to.partitions, read_records)
        return self._of(Node(shuffle, partitioner=to))

    def repartitionAndSortWithinPartitions(
        self,
        numPartitions: int | None = None,
        partitionFunc: Unary = portable_hash,
        ascending: bool = True,
        keyfunc: Unary | None = None,
    ) -> RDD[Any]:
        placed = self.partitionBy(numPartitions, partitionFunc)
        return placed._then("sort", Order(keyfunc, ascending).sort, keeps_keys=True)

    def sortByKey(
        self,
        ascending: bool = True,
        numPartitions: int | None = None,
        keyfunc: Unary | None = None,
    ) -> RDD[T]:
        count = self._partitioner(numPartitions).partitions
        return self._of(Node(Sorted(self._node, Order(keyfunc, ascending), count)))

    def _combined(self, name: str, combiner: Pairwise, asked: int | None, place: Unary) -> RDD[Any]:
        to = self._partitioner(asked, place)
        return self._of(Node(Combined(name, self._node, combiner, to), partitioner=to))

    def combineByKey(
        self,
        createCombiner: Unary,
        mergeValue: Binary,
        mergeCombiners: Binary,
        numPartitions: int | None = None,
        partitionFunc: Unary = portable_hash,
    ) -> RDD[Any]:
        combiner = Pairwise(createCombiner, mergeValue, mergeCombiners)
        return self._combined("combineByKey", combiner, numPartitions, partitionFunc)

    def reduceByKey(
        self, func: Binary, numPartitions: int | None = None, partitionFunc: Unary = portable_hash
    ) -> RDD[Any]:
        combiner = Pairwise(None, func, func)
        return self._combined("reduceByKey", combiner, numPartitions, partitionFunc)

    def aggregateByKey(
        self,
        zeroValue: Any,
        seqFunc: Binary,
        combFunc: Binary,
        numPartitions: int | None = None,
        partitionFunc: Unary = portable_hash,
    ) -> RDD[Any]:
        combiner = Pairwise(_starting_from(zeroValue, seqFunc), seqFunc, combFunc)
        return self._combined("aggregateByKey", combiner, numPartitions, partitionFunc)

    def foldByKey(
        self,
        zeroValue: Any,
        func: Binary,
        numPartitions: int | None = None,
        partitionFunc: Unary = portable_hash,
    ) -> RDD[Any]:
        combiner = Pairwise(_starting_from(zeroValue, func), func, func)
        return self._combined("foldByKey", combiner, numPartitions, partitionFunc)

    def groupByKey(
        self, numPartitions: int | None = None, partitionFunc: Unary = portable_hash
    ) -> RDD[Any]:
        to = self._partitioner(numPartitions, partitionFunc)
        return self._of(Node(Grouped(self._node, to), partitioner=to))

    def _cogrouped(
        self,
        name: str,
        others: Iterable[RDD[Any]],
        asked: int | None,
        finish: Callable[[Cogroups], Iterator[Any]],
    ) -> RDD[Any]:
        nodes = [self._node_of(other) for other in others]
        to = self._partitioner(asked, portable_hash, *nodes)
        return self._of(cogrouped(name, [self._node, *nodes], to, finish))

    def cogroup(self, other: RDD[Any], numPartitions: int | None = None) -> RDD[Any]:
        return self._cogrouped("cogroup", [other], numPartitions, _as_iterables)

    def groupWith(self, other: RDD[Any], *others: RDD[Any]) -> RDD[Any]:
        return self._cogrouped("groupWith", [other, *others], None, _as_iterables)

    def subtractByKey(self, other: RDD[Any], numPartitions: int | None = None) -> RDD[T]:
        return self._cogrouped("subtractByKey", [other], numPartitions, _unmatched)

    def join(self, other: RDD[Any], numPartitions: int | None = None) -> RDD[Any]:
        return self._cogrouped("join", [other], numPartitions, partial(_joined, False, False))

    def leftOuterJoin(self, other: RDD[Any], numPartitions: int | None = None) -> RDD[Any]:
        finish = partial(_joined, True, False)
        return self._cogrouped("leftOuterJoin", [other], numPartitions, finish)

    def rightOuterJoin(self, other: RDD[Any], numPartitions: int | None = None) -> RDD[Any]:
        finish = partial(_joined, False, True)
        return self._cogrouped("rightOuterJoin", [other], numPartitions, finish)

    def fullOuterJoin(self, other: RDD[Any], numPartitions: int | None = None) -> RDD[Any]:
        finish = partial(_joined, True, True)
        return self._cogrouped("fullOuterJoin", [other], numPartitions, finish)
