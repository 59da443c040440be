"""Gives a combine with side inputs the tree that other combines have.

Beam expands it into a `ParDo` that folds, a `GroupByKey`, and a `ParDo` that merges and finishes.
With many tasks, pairs of the last two go in between, in which neighbouring tasks meet and merge.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.transforms import combiners, core

from keyfold._shuffle.combine import FAN_IN
from keyfold.beam._messages import (
    GROUP_NEIGHBOURS,
    add_transform,
    collection_like,
    is_a,
    only,
    parts_of,
    replace_main_input,
)

# The annotation of a copy of Beam's last `ParDo` that must run as `MergeFn`.
MERGES_ONLY = "keyfold_merges_only"


class MergeFn(core.DoFn):  # type: ignore[misc]
    def __init__(self, fn: core.CombineFn) -> None:
        self._fn = fn

    def setup(self) -> None:
        self._fn.setup()

    def process(self, element: tuple[Any, Any], **sides: Any) -> Iterator[tuple[Any, Any]]:
        fn, (key, states) = self._fn, element
        args, kwargs = combiners._unpack_side_inputs(sides)
        yield key, fn.compact(fn.merge_accumulators(states, *args, **kwargs), *args, **kwargs)

    def teardown(self) -> None:
        self._fn.teardown()


def add_trees(components: Any, tasks: int) -> None:
    for combine in list(components.transforms.values()):
        if is_a(combine, combiners.LiftedCombinePerKey):
            _add_tree(combine, components, tasks)


def _add_tree(combine: Any, components: Any, tasks: int) -> None:
    *_, group, finish = parts_of(combine, components)
    strategy = components.pcollections[only(group.inputs.values())].windowing_strategy_id
    # The side input of a window that has only partly merged could be another.
    if components.windowing_strategies[strategy].merge_status == api.MergeStatus.NEEDS_MERGE:
        return
    while tasks > FAN_IN:
        tasks = -(-tasks // FAN_IN)
        gather = _copy(group, f"{combine.unique_name}/Gather{tasks}", combine, components)
        gather.spec.urn = GROUP_NEIGHBOURS
        gathered = collection_like(only(group.outputs.values()), components)
        _replace_output(gather, gathered)

        merge = _copy(finish, f"{combine.unique_name}/Merge{tasks}", combine, components)
        merge.annotations[MERGES_ONLY] = b""
        merged = collection_like(only(group.inputs.values()), components)
        replace_main_input(merge, gathered)
        _replace_output(merge, merged)
        replace_main_input(group, merged)


def _copy(transform: Any, label: str, parent: Any, components: Any) -> Any:
    copy = add_transform(label, parent, components)
    copy.CopyFrom(transform)
    copy.unique_name = label
    return copy


def _replace_output(transform: Any, collection: str) -> None:
    transform.outputs[only(transform.outputs)] = collection
