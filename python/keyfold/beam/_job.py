"""Runs a plan on a session, one stage after another. Each runs once, and the engine keeps its rows
until their last reader has run."""

from __future__ import annotations

import weakref
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from apache_beam.portability.api import beam_runner_api_pb2 as api

from keyfold._shuffle import (
    Broadcast,
    Route,
    Stored,
    exchange,
    impulse,
    merge_in_tree,
    merge_natively,
    run,
)
from keyfold._shuffle.combine import FAN_IN
from keyfold._shuffle.stage import union
from keyfold.beam._combiners import FnCombiner
from keyfold.beam._context import Context
from keyfold.beam._keying import Keying
from keyfold.beam._messages import load_dofn, only
from keyfold.beam._metrics import Metrics
from keyfold.beam._plan import Kind, Plan, Shuffle, Stage
from keyfold.beam._task import StageWork

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class _Output:
    stored: Stored
    number: int


class _TravellingCombiner:
    """Arrives in a worker as the shuffle's combiner, set up."""

    def __init__(self, shuffle: Shuffle, context: Context) -> None:
        self._arguments = (shuffle, context)

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_up_combiner, self._arguments


def _set_up_combiner(shuffle: Shuffle, context: Context) -> FnCombiner:
    context.install()
    combiner = Keying(shuffle, context).combiner
    combiner.fn.setup()
    weakref.finalize(combiner, combiner.fn.teardown)
    return combiner


class Job:
    def __init__(self, spark: SparkSession, plan: Plan, context: Context, partitions: int | None):
        self._spark, self._plan, self._context = spark, plan, context
        self._partitions = partitions or int(spark.conf.get("spark.default.parallelism") or 1)
        self._written: defaultdict[Shuffle, list[_Output]] = defaultdict(list)
        self._shared: defaultdict[str, list[bytes]] = defaultdict(list)
        self._metrics = Metrics()

    def run(self) -> Metrics:
        stages = self._plan.stages
        readers = Counter(read for stage in stages for read in (stage.source, *stage.side_inputs))
        readers.update(only(result.inputs.values()) for result in self._plan.results)
        for stage in stages:
            self._run_stage(stage)
            readers.subtract([stage.source, *stage.side_inputs])
            for kept in (self._written, self._shared):
                for done in [name for name in kept if not readers[name]]:
                    del kept[done]  # type: ignore[arg-type]
        for result in self._plan.results:
            self._deliver(result)
        return self._metrics

    def _deliver(self, result: Any) -> None:
        collection = only(result.inputs.values())
        dofn = load_dofn(api.ParDoPayload.FromString(result.spec.payload))[0]
        for values, _ in map(self._context.elements(collection).chunk, self._shared[collection]):
            for value in values:
                dofn.process(value)

    def _run_stage(self, stage: Stage) -> None:
        rows = self._rows(stage.source) if stage.source else None
        sides = {name: Broadcast(self._shared[name]) for name in stage.side_inputs}
        work = StageWork(stage, self._context, self._partitions, sides, is_fed=rows is not None)
        frame = impulse(self._spark, 1) if rows is None else exchange([rows], self._partitions)
        stored = run(frame, work, stage.labels()[-1])
        for report in stored.reports:
            for updates in report.notes:
                self._metrics.add(updates)
        for number, (shuffle, _) in enumerate(stage.writes):
            self._metrics.add_traffic(shuffle.label, stored.traffic(number))
            self._written[shuffle].append(_Output(stored, number))
        for number, collection in enumerate(stage.shares, len(stage.writes)):
            self._shared[collection] += stored.chunks(number)

    def _rows(self, shuffle: Shuffle) -> DataFrame | None:
        """None if there are none."""
        outputs = [o for o in self._written[shuffle] if o.stored.traffic(o.number).records]
        if not outputs:
            return None
        rows = union([output.stored.rows(output.number) for output in outputs])
        keying = Keying(shuffle, self._context) if shuffle.kind is Kind.COMBINE else None
        if not (keying and keying.combines_by_table):
            return rows
        if keying.combiner.native:
            return merge_natively(rows, keying.combiner.native)
        combiner: Any = _TravellingCombiner(shuffle, self._context)
        fan_in = max(2, FAN_IN // len(outputs))
        routes = [Route(self._partitions, o.number, codec=keying.codec) for o in outputs]
        return union(
            [
                merge_in_tree(output.stored, route, combiner, fan_in)
                for output, route in zip(outputs, routes, strict=True)
            ]
        )
