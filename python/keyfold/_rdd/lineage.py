"""How an RDD is computed: a chain of steps on each partition of an origin.

A shuffle or a cache runs once, at the first action that needs it, and is kept while its RDD is
alive. The steps before it are frozen when it is defined. Those after it run again at each action,
as they do in Spark.
"""

from __future__ import annotations

import copy
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pyspark import TaskContext

from keyfold import _insight
from keyfold._rdd.accumulators import Shipment
from keyfold._rdd.freezing import frozen
from keyfold._shuffle import ChunkWriter, Route, Stored, Task, exchange, run, stream
from keyfold._shuffle.writer import Writer

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

T = TypeVar("T")

Read = Callable[[Task], Iterable[Any]]
Write = Callable[[Task], Writer]
# Takes a partition's index and its records.
Apply = Callable[[int, Iterator[Any]], Iterable[Any]]


class Step(NamedTuple):
    name: str
    apply: Apply
    # The user's function, if each record goes to it and nothing else looks at one.
    reader: Callable[[Any], Any] | None = None
    # Whether the records that it lets through are those that it was given.
    is_filter: bool = False


def readers(steps: Sequence[Step]) -> list[Callable[[Any], Any]] | None:
    """All the functions that see the first step's records, if nothing else can."""
    found = []
    for step in steps:
        if step.reader is None:
            break
        found.append(step.reader)
        if not step.is_filter:
            return found
    return None


class Partitioner(NamedTuple):
    partitions: int
    function: Callable[[Any], int]


class Origin(ABC):
    """Where a chain of steps gets its records."""

    name: str
    parents: Sequence[Node] = ()

    @abstractmethod
    def partitions(self) -> int: ...

    @property
    def waiting(self) -> bool:
        """Whether it has stages to run before it can be read."""
        return False

    def run(self) -> None:  # noqa: B027
        """Runs those stages. Its parents' have run."""

    @abstractmethod
    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        """A stage's input, and what makes records of it for these steps."""


@dataclass
class _Keeping:
    """A node shares it with its frozen copies."""

    cache: Cache | None = None


class Node:
    """An origin, or a step on another node."""

    def __init__(
        self,
        source: Origin | Node,
        step: Step | None = None,
        partitioner: Partitioner | None = None,
    ) -> None:
        self.parent = source if isinstance(source, Node) else None
        self.origin: Origin = source.origin if isinstance(source, Node) else source
        self.step, self.partitioner = step, partitioner
        self._keeping, self._is_frozen = _Keeping(), False

    def partitions(self) -> int:
        return self.origin.partitions()

    @property
    def cache(self) -> Cache | None:
        return self._keeping.cache

    def keep(self) -> None:
        """Gives it a cache. Its records stay the same even when that is dropped."""
        if not self.cache:
            twin = self.frozen()
            self.parent, self.step, self._is_frozen = twin.parent, twin.step, True
            uncached = copy.copy(self)
            uncached._keeping = _Keeping()
            self._keeping.cache = Cache(uncached)

    def drop_cache(self) -> None:
        self._keeping.cache = None

    def frozen(self) -> Node:
        """The same node, whose steps no longer follow the job's variables."""
        node, live = self, []
        while node.parent and node.step and not node._is_frozen:
            live.append((node, node.step))
            node = node.parent
        # Together, so that what two functions share stays one object.
        functions = frozen([step.apply for _, step in live]) if live else []
        for at, (original, step) in reversed(list(enumerate(live))):
            twin = copy.copy(original)
            twin.step = step._replace(apply=partial(_apply_one, functions, at))
            twin.parent, twin._is_frozen = node, True
            node = twin
        return node

    def then(self, step: Step, *, keeps_keys: bool = False) -> Node:
        return Node(self, step, self.partitioner if keeps_keys else None)

    def chain(self) -> tuple[Origin, list[Step]]:
        """The nearest cache or origin, and the steps from there."""
        node, steps = self, []
        while node.parent and node.step and not node.cache:
            steps.append(node.step)
            node = node.parent
        return node.cache or node.origin, steps[::-1]

    def open(self) -> tuple[DataFrame, Pipeline]:
        origin, steps = self.chain()
        _run_waiting(origin)
        frame, read = origin.open(steps)
        names = [origin.name, *(step.name for step in steps)]
        context: Any = frame.sparkSession.sparkContext
        return frame, Pipeline(read, [step.apply for step in steps], names, {**context._properties})

    def store(self, write: Write, name: str) -> Written:
        """Runs a stage that hands each partition's records to a writer."""
        frame, pipeline = self.open()
        shipment = Shipment(partial(replace(pipeline, names=[*pipeline.names, name]).write, write))
        return Written(run(frame, shipment.work, name), shipment)

    def fetch(self, name: str, only: Container[int] | None = None) -> Iterator[list[Any]]:
        """Brings the records of all partitions, or of `only` these, to the client in lists."""
        frame, pipeline = self.open()
        shipment = Shipment(partial(replace(pipeline, only=only).write, in_place))
        return map(pickle.loads, stream(frame, shipment.work, shipment.settle, name))


def _apply_one(
    functions: list[Apply], at: int, index: int, records: Iterator[Any]
) -> Iterable[Any]:
    return functions[at](index, records)


class Written(NamedTuple):
    stored: Stored
    shipment: Shipment

    def settled(self) -> Stored:
        """Counts what the stage's tasks added to accumulators."""
        if self.shipment.accumulators:
            for report in self.stored.reports:
                self.shipment.settle(report)
        return self.stored

    def notes(self, kind: type[T]) -> list[T]:
        """Those of this kind that its tasks sent home."""
        notes = (note for report in self.stored.reports for note in report.notes)
        return [note for note in notes if isinstance(note, kind)]


@dataclass(frozen=True)
class Pipeline:
    """What a worker needs to compute a partition."""

    read: Read
    steps: list[Apply]
    names: list[str]
    # Those of `setLocalProperty`.
    properties: dict[str, str]
    only: Container[int] | None = None

    def records(self, task: Task) -> Iterable[Any]:
        _insight.name_stage(self.names)
        TaskContext._getOrCreate()._localProperties = self.properties
        records = self.read(task)
        for apply in self.steps:
            records = apply(task.index, iter(records))
        return records

    def write(self, write: Write, task: Task) -> Iterator[None]:
        if self.only is None or task.index in self.only:
            writer = write(task)
            yield from writer.write_all(self.records(task))
            writer.close()


def in_place(task: Task) -> Writer:
    return ChunkWriter(task, Route(1), task.index)


def read_records(task: Task) -> Iterator[Any]:
    return chain.from_iterable(map(pickle.loads, task.chunks()))


def _run_waiting(last: Origin) -> None:
    """Parents first, and without recursion, since a loop can make a lineage of any depth."""
    pending = [last]
    while pending:
        origin = pending[-1]
        parents = (node.chain()[0] for node in origin.parents) if origin.waiting else ()
        if parent := next((parent for parent in parents if parent.waiting), None):
            pending.append(parent)
        else:
            pending.pop().run()


class Staged(Origin):
    """An origin whose records come from stages, which run once however many threads ask."""

    def __init__(self, name: str, parents: Sequence[Node], partitions: int) -> None:
        self.name, self._partitions = name, partitions
        self.parents = [node.frozen() for node in parents]
        self._input: tuple[DataFrame, Read] | None = None
        self._running = threading.Lock()

    def partitions(self) -> int:
        return self._partitions

    @property
    def waiting(self) -> bool:
        return self._input is None

    def run(self) -> None:
        with self._running:
            if self._input is None:
                self._input = self._stages()

    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        assert self._input
        return self._input

    @abstractmethod
    def _stages(self) -> tuple[DataFrame, Read]: ...


class Kept(Origin):
    """The records that a stage has left in place, as one of its outputs."""

    def __init__(self, name: str, stored: Stored, output: int = 0) -> None:
        self.name, self._stored, self._output = name, stored, output

    def partitions(self) -> int:
        return len(self._stored.reports)

    def open(self, steps: Sequence[Step] = ()) -> tuple[DataFrame, Read]:
        return self._stored.rows(self._output), read_records


class Cache(Staged):
    def __init__(self, node: Node) -> None:
        super().__init__("cache", [node], 0)
        self._origin = node.origin
        self.stored: Stored | None = None

    def partitions(self) -> int:
        return self._origin.partitions()

    def _stages(self) -> tuple[DataFrame, Read]:
        self.stored = self.parents[0].store(in_place, self.name).settled()
        return self.stored.rows(), read_records

    def sizes(self) -> list[int]:
        """The number of records in each partition."""
        _run_waiting(self)
        assert self.stored
        return [sum(t.records for t in report.traffic.values()) for report in self.stored.reports]


class Shuffle(Staged):
    """Each parent's records go to a writer, and `read` makes records of what is exchanged."""

    def __init__(
        self, name: str, inputs: Sequence[tuple[Node, Write]], partitions: int, read: Read
    ) -> None:
        super().__init__(name, [node for node, _ in inputs], partitions)
        self._writes, self._read = [write for _, write in inputs], read

    def _stages(self) -> tuple[DataFrame, Read]:
        inputs = zip(self.parents, self._writes, strict=True)
        # Nothing is counted before all have succeeded, since a failure runs them all again.
        written = [node.store(write, self.name) for node, write in inputs]
        rows = [stage.settled().rows() for stage in written]
        return exchange(rows, self._partitions), self._read
