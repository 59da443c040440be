"""Runs a plan on a session, one stage after another. Each runs once, and the engine keeps its rows
until their last reader has run."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from apache_beam.portability.api import beam_runner_api_pb2 as api

from keyfold._shuffle import Route, Stored, exchange, impulse, merge_natively, run
from keyfold._shuffle.combine import FAN_IN, in_tree
from keyfold._shuffle.stage import union, will_iterate
from keyfold.beam._context import Context
from keyfold.beam._keying import Keying
from keyfold.beam._merging import MergeWork
from keyfold.beam._messages import load_dofn, only
from keyfold.beam._metrics import Metrics
from keyfold.beam._plan import Kind, Plan, Shuffle, Stage
from keyfold.beam._printing import show
from keyfold.beam._side_inputs import copied_rows, large_ones
from keyfold.beam._task import StageWork

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class _Output:
    """One of the outputs of a stage that has run."""

    def __init__(self, stored: Stored, number: int) -> None:
        self.stored, self.number = stored, number
        self.rows, self.traffic = stored.rows(number), stored.traffic(number)

    @cached_property
    def chunks(self) -> list[bytes]:
        return list(self.stored.chunks(self.number))


class Job:
    def __init__(self, spark: SparkSession, plan: Plan, context: Context, partitions: int) -> None:
        self._spark, self._plan, self._context = spark, plan, context
        self._partitions = partitions
        # By shuffle, or by the name of a side input. Outputs without rows are left out.
        self._kept: defaultdict[Shuffle | str, list[_Output]] = defaultdict(list)
        self._metrics = Metrics()

    def run(self) -> Metrics:
        stages = self._plan.stages
        readers = Counter(read for stage in stages for read in (stage.source, *stage.side_inputs))
        readers.update(only(result.inputs.values()) for result in self._plan.results)
        for stage in stages:
            self._run_stage(stage)
            readers.subtract([stage.source, *stage.side_inputs])
            for done in [name for name in self._kept if not readers[name]]:
                del self._kept[done]
        for result in self._plan.results:
            self._deliver(result)
        return self._metrics

    def _deliver(self, result: Any) -> None:
        collection = only(result.inputs.values())
        dofn = load_dofn(api.ParDoPayload.FromString(result.spec.payload))[0]
        for values, _ in map(self._context.elements(collection).chunk, self._chunks(collection)):
            for value in values:
                dofn.process(value)

    def _chunks(self, collection: str) -> list[bytes]:
        return [chunk for output in self._kept[collection] for chunk in output.chunks]

    def _run_stage(self, stage: Stage) -> None:
        is_fed = bool(stage.source and self._kept[stage.source])
        inputs = [self._rows(stage.source)] if stage.source and is_fed else []
        tasks = self._partitions if is_fed else 1
        sizes = {name: sum(o.traffic.bytes for o in self._kept[name]) for name in stage.side_inputs}
        large = large_ones(sizes)
        small = {name: self._chunks(name) for name in sizes if name not in large}
        for number, name in enumerate(large):
            rows = union([output.rows for output in self._kept[name]])
            inputs += [copied_rows(rows, number, task) for task in range(tasks)]
        frame = exchange(inputs, tasks) if inputs else impulse(self._spark, 1)
        work = StageWork(stage, self._context, self._partitions, small, large, is_fed)
        self._keep(stage, run(frame, work, stage.labels()[-1]))

    def _keep(self, stage: Stage, stored: Stored) -> None:
        for report in stored.reports:
            for updates in report.notes:
                self._metrics.add(updates)
        if stored.traffic(stage.printed).records:
            will_iterate(self._spark)
            show(stored.chunks(stage.printed))
        names: list[Shuffle | str] = [*(shuffle for shuffle, _ in stage.writes), *stage.shares]
        for number, name in enumerate(names):
            output = _Output(stored, number)
            if isinstance(name, Shuffle):
                self._metrics.add_traffic(name.label, output.traffic)
            if output.traffic.records:
                self._kept[name].append(output)

    def _rows(self, shuffle: Shuffle) -> DataFrame:
        outputs = self._kept[shuffle]
        if shuffle.kind is not Kind.COMBINE:
            return union([output.rows for output in outputs])
        fan_in = max(2, FAN_IN // len(outputs))
        rows = union([self._in_tree(shuffle, output, fan_in) for output in outputs])
        keying = Keying(shuffle, self._context)
        native = keying.combiner.native if keying.combines_by_table else None
        return merge_natively(rows, native) if native else rows

    def _in_tree(self, shuffle: Shuffle, output: _Output, fan_in: int) -> DataFrame:
        work = MergeWork(shuffle, self._context, Route(self._partitions, output.number))
        return in_tree(output.stored, output.number, work, fan_in)
