"""What every RDD method builds on: identity, partitions, steps and persistence.

The methods are in layers, a file each: `Core`, `Transformations`, `Pairs`, `Actions`, `RDD`. They
have Spark's names and parameters, and Spark's reference describes them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain, count
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar

from pyspark.storagelevel import StorageLevel

from keyfold import _collector
from keyfold._rdd.keyed import Grouped
from keyfold._rdd.lineage import Node, Partitioner, Step
from keyfold._refusal import unsupported

if TYPE_CHECKING:
    from keyfold._context import SparkContext
    from keyfold._rdd.rdd import RDD

T = TypeVar("T")
U = TypeVar("U")

_ids = count()


def partition_count(asked: int) -> int:
    if operator.index(asked) < 1:
        raise ValueError(
            f"The number of partitions must be positive, but is {asked}.\nHint: Pass 1 or more."
        )
    return operator.index(asked)


class Core(Generic[T]):
    def __init__(self, context: SparkContext, node: Node) -> None:
        self.ctx, self._node = context, node
        self._id = next(_ids)
        self._name: str | None = None
        self._level = StorageLevel.NONE
        self.is_checkpointed = self._is_local_checkpoint = False

    def _of(self, node: Node) -> RDD[Any]:
        return self.ctx._rdd(node)

    def _then(
        self,
        name: str,
        apply: Callable[[Iterator[Any]], Iterable[U]],
        *,
        keeps_keys: bool = False,
        reader: Callable[[Any], Any] | None = None,
    ) -> RDD[U]:
        step = Step(name, lambda _, records: apply(records), reader)
        return self._of(self._node.then(step, keeps_keys=keeps_keys))

    def _gather(self, name: str, apply: Callable[[Iterator[T]], Iterable[U]]) -> list[U]:
        """Runs an action: all that `apply` gives for each partition, in order."""
        return self._then(name, apply)._fetch(name)

    def _fetch(self, name: str, only: Container[int] | None = None) -> list[T]:
        with _collector.seldom():
            return list(chain.from_iterable(self._node.fetch(name, only)))

    @property
    def context(self) -> SparkContext:
        return self.ctx

    @property
    def partitioner(self) -> Partitioner | None:
        return self._node.partitioner

    def id(self) -> int:
        return self._id

    def name(self) -> str | None:
        return self._name

    def setName(self, name: str) -> Self:
        self._name = name
        return self

    def getNumPartitions(self) -> int:
        return self._node.partitions()

    def __repr__(self) -> str:
        node = self._node
        return f"{self._name or 'RDD'}[{self._id}] at {(node.step or node.origin).name}"

    def toDebugString(self) -> bytes:
        """The stages behind this RDD, a line each, with their partitions and steps."""
        lines, seen = [], set()
        pending = [(self._node, 0)]
        while pending:
            node, depth = pending.pop()
            origin, steps = node.chain()
            names = " > ".join([origin.name, *(step.name for step in steps)])
            lines.append(f"{'  ' * depth}({node.partitions()}) {names}")
            if origin not in seen:
                seen.add(origin)
                pending += [(parent, depth + 1) for parent in reversed(origin.parents)]
        return "\n".join(lines).encode()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An RDD cannot be used inside a function that runs on an RDD.\n"
            "Hint: Join the two, or collect this one and broadcast the result."
        )

    @property
    def is_cached(self) -> bool:
        return self._level != StorageLevel.NONE

    def getStorageLevel(self) -> StorageLevel:
        return self._level

    def cache(self) -> Self:
        return self.persist()

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> Self:
        """At any level, what does not fit in memory goes to disk."""
        if self.is_cached and storageLevel != self._level:
            raise ValueError(
                f"This RDD is already persisted as {self._level}.\nHint: Call unpersist first."
            )
        self._level = storageLevel
        self._keep()
        return self

    def unpersist(self, blocking: bool = False) -> Self:
        self._level = StorageLevel.NONE
        self._keep()
        return self

    def _keep(self) -> None:
        node = self._node
        if not (self.is_cached or self.is_checkpointed or self._is_local_checkpoint):
            node.drop_cache()
        elif node.parent is None and isinstance(node.origin, Grouped):
            # The shuffle keeps these groups already, and a cache would need each in one piece.
            node.origin.is_kept = True
        else:
            node.keep()

    def checkpoint(self) -> None:
        """The engine keeps the records, in memory or in its spill folder."""
        self.is_checkpointed = True
        self._keep()

    def localCheckpoint(self) -> None:
        self._is_local_checkpoint = True
        self._keep()

    def isCheckpointed(self) -> bool:
        is_marked = self.is_checkpointed or self._is_local_checkpoint
        return is_marked and not self._node.chain()[0].waiting

    def isLocallyCheckpointed(self) -> bool:
        return self._is_local_checkpoint

    def getCheckpointFile(self) -> None:
        """No checkpoint is a file that a job could open."""

    def __getattr__(self, name: str) -> NoReturn:
        for words, hint in _REFUSED:
            if any(word in name for word in words):
                raise unsupported(f"RDD.{name}", hint)
        raise AttributeError(f"'RDD' object has no attribute '{name}'", name=name, obj=self)


_REFUSED = [
    (("Hadoop", "SequenceFile", "PickleFile"), "Use saveAsTextFile, or toDF().write.parquet."),
    (("countApprox", "sumApprox", "meanApprox"), "Use count, sum or mean."),
    (("barrier",), "Use mapPartitions, with tasks that do not wait for each other."),
    (("withResources", "getResourceProfile"), "Give keyfold --threads and --memory-limit."),
    (("cleanShuffleDependencies",), "A shuffle is freed with the last RDD that reads it."),
    (("collectWithJobGroup",), "Use collect."),
    (("_jrdd", "_to_java_object_rdd"), "There is no JVM. Use the Python API."),
]
