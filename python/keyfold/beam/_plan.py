"""Cuts a pipeline into stages, which are plain data.

A stage reads one shuffle, or an impulse, passes it through a graph of transforms, and writes to any
number of shuffles and side inputs. A `Flatten` moves no data: what follows it is added to each
stage that feeds it. What cannot run is refused here, before anything has.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import Any

from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.portability.fn_api_runner import translations
from apache_beam.transforms import core

from keyfold._shuffle.broadcast import check_sendable
from keyfold.beam._bundling import delay_dealing
from keyfold.beam._messages import (
    ASSIGN_WINDOWS,
    CO_GROUP,
    COMBINE_PER_KEY,
    COMBINE_VALUES,
    FANOUT,
    FLATTEN,
    GROUP_BY_KEY,
    GROUP_NEIGHBOURS,
    IMPULSE,
    PAR_DO,
    RESHUFFLE,
    SPLIT,
    collection_like,
    foreign,
    grouped_input,
    in_order,
    is_result,
    main_inputs,
    mark_composites,
    only,
    parts_of,
    reduction,
    refuse_unbounded,
    replace_main_input,
)
from keyfold.beam._transforms import GROUP_BY_KEY_SORTED
from keyfold.beam._tree import add_trees


class Kind(enum.Enum):
    """What a shuffle makes of its elements."""

    SPREAD = enum.auto()
    GROUP = enum.auto()
    CO_GROUP = enum.auto()
    SORTED = enum.auto()
    COMBINE = enum.auto()
    # Groups of values with their frames, for a stateful `DoFn`.
    STATE = enum.auto()


@dataclass(frozen=True)
class Shuffle:
    kind: Kind
    label: str
    # Collections. Only `CO_GROUP` has several, and `names` are its names for them.
    inputs: tuple[str, ...]
    output: str
    # The collection of pairs that has the coders and the windowing to use.
    keyed_as: str
    names: tuple[str, ...] = ()
    # That of the transform: a `CombineFn`, or a sort key.
    payload: bytes = b""
    # Its input is `(key, values)`, in windows that have been merged.
    takes_groups: bool = False
    # For advice: the function, such as "sum", that is all that its groups are used for.
    reduced_by: str | None = None
    # A level of a tree: pairs go to a partition by the task that they come from, and not by key.
    joins_neighbours: bool = False


@dataclass
class Stage:
    # None for an impulse.
    source: Shuffle | None
    root: str
    # Each comes after those that feed it.
    transforms: list[Any] = field(default_factory=list)
    # Each with the position of the input that this stage gives it.
    writes: list[tuple[Shuffle, int]] = field(default_factory=list)
    # The collections that it makes, and that it reads, as side inputs.
    shares: list[str] = field(default_factory=list)
    side_inputs: set[str] = field(default_factory=set)

    def __getstate__(self) -> dict[str, Any]:
        """Beam's messages cannot be pickled."""
        return {**vars(self), "transforms": [each.SerializeToString() for each in self.transforms]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state, transforms=list(map(api.PTransform.FromString, state["transforms"]))
        )

    @property
    def printed(self) -> int:
        """The number of its last output."""
        return len(self.writes) + len(self.shares)

    def labels(self) -> list[str]:
        """Those of the transforms that the user applied, without their parts."""
        source = [self.source.label] if self.source else []
        transforms = [transform.unique_name for transform in self.transforms]
        labels = source + transforms + [shuffle.label for shuffle, _ in self.writes]
        return list(dict.fromkeys(label.partition("/")[0] for label in labels)) or ["Impulse"]


@dataclass(frozen=True)
class Plan:
    # Each comes after those that it needs.
    stages: list[Stage]
    # Coders, collections and windowing, without the transforms.
    components: Any
    # The `ParDo`s that must run in the client, at the end.
    results: list[Any]


class _Planner:
    def __init__(self, context: Any, transforms: list[Any]) -> None:
        self._context, self._components = context, context.components
        self._readers: dict[str, list[Any]] = defaultdict(list)
        for transform in transforms:
            for collection in transform.inputs.values():
                self._readers[collection].append(transform)
        self._stages: list[Stage] = []
        # Stages go by their position. These are the ones that each needs,
        self._needs: dict[int, set[int]] = {}
        # and the ones that make each collection.
        self._homes: dict[str, set[int]] = defaultdict(set)

    def stages(self) -> list[Stage]:
        ordered = (self._stages[i] for i in TopologicalSorter(self._needs).static_order())
        return [
            stage
            for stage in ordered
            if stage.transforms
            or stage.writes
            or stage.shares
            # Nobody reads its result, but it may raise.
            or (stage.source and stage.source.kind is Kind.COMBINE)
        ]

    def add(self, transform: Any) -> None:
        urn, label, payload = transform.spec.urn, transform.unique_name, transform.spec.payload
        inputs = tuple(main_inputs(transform))
        if is_result(transform):
            self._share(inputs[0])
        elif urn == PAR_DO:
            self._add_par_do(transform)
        elif urn in (FLATTEN, ASSIGN_WINDOWS, COMBINE_VALUES):
            self._fuse(transform)
        elif urn == IMPULSE:
            self._begin(None, only(transform.outputs.values()), set())
        elif urn == CO_GROUP:
            self._add_co_group(transform)
        elif kind := _KINDS.get(urn):
            keyed_as = grouped_input(transform, self._components) or inputs[0]
            output = only(transform.outputs.values())
            shuffle = Shuffle(kind, label, inputs, output, keyed_as, payload=payload)
            shuffle = replace(shuffle, joins_neighbours=urn == GROUP_NEIGHBOURS)
            if kind is Kind.GROUP and len(self._readers[output]) == 1:
                shuffle = replace(shuffle, reduced_by=reduction(self._readers[output][0]))
            self._shuffle(self._after_merging(shuffle) if kind is Kind.SORTED else shuffle)
        else:
            raise foreign(transform)

    def _after_merging(self, shuffle: Shuffle) -> Shuffle:
        """Sessions are found by one sort, and their values put in order by another."""
        components = self._components
        windowing = components.pcollections[shuffle.keyed_as].windowing_strategy_id
        if components.windowing_strategies[windowing].merge_status != api.MergeStatus.NEEDS_MERGE:
            return shuffle
        groups = self._like(shuffle.output)
        self._shuffle(replace(shuffle, kind=Kind.GROUP, output=groups))
        return replace(shuffle, inputs=(groups,), takes_groups=True)

    def _add_co_group(self, transform: Any) -> None:
        """Its first parts are named `Tag[name]`, one for each input."""
        label, prefix = transform.unique_name, f"{transform.unique_name}/Tag["
        tags = [
            p for p in parts_of(transform, self._components) if p.unique_name.startswith(prefix)
        ]
        inputs = tuple(only(tag.inputs.values()) for tag in tags)
        names = tuple(tag.unique_name[len(prefix) : -1] for tag in tags)
        keyed_as = grouped_input(transform, self._components) or ""
        output = only(transform.outputs.values())
        label = label.removesuffix("/CoGroupByKeyImpl")
        self._shuffle(Shuffle(Kind.CO_GROUP, label, inputs, output, keyed_as, names))

    def _add_par_do(self, transform: Any) -> None:
        payload = api.ParDoPayload.FromString(transform.spec.payload)
        known = (python_urns.PICKLED_DOFN_INFO, *core.StatelessDoFnInfo.REGISTERED_DOFNS)
        if payload.do_fn.urn not in known:
            raise foreign(transform)
        label, main = transform.unique_name, only(main_inputs(transform))
        sides = set(translations.side_inputs(transform).values())
        makers = {stage for side in sides for stage in self._homes[side]}
        if payload.state_specs or payload.timer_family_specs:
            self._shuffle_input(transform, Kind.STATE, main)
        elif payload.restriction_coder_id:
            parts = self._like(main, self._pair_coder(main, payload.restriction_coder_id))
            split = api.PTransform(unique_name=label, inputs={"": main}, outputs={"": parts})
            split.spec.urn, split.spec.payload = SPLIT, transform.spec.payload
            self._fuse(split)
            self._shuffle_input(transform, Kind.SPREAD, parts)
        elif sides and self._homes[main] & self._with_ancestors(makers):
            self._defer(transform, main)
        for side in sides:
            self._share(side)
        for home in self._fuse(transform):
            self._stages[home].side_inputs |= sides
            self._needs[home] |= makers

    def _share(self, collection: str) -> None:
        for stage in (self._stages[home] for home in self._homes[collection]):
            if collection not in stage.shares:
                stage.shares.append(collection)

    def _defer(self, transform: Any, main: str) -> None:
        """For a main input whose stage must end before a side input is complete."""
        home, *others = self._homes[main]
        stage = self._stages[home]
        combines = stage.source and stage.source.kind is Kind.COMBINE
        if not others and stage.root == main and not combines:
            # Reading the shuffle again is cheaper, and keeps its groups lazy.
            again = self._like(main)
            self._begin(stage.source, again, self._needs[home].copy())
            replace_main_input(transform, again)
        else:
            self._shuffle_input(transform, Kind.SPREAD, main)

    def _shuffle_input(self, transform: Any, kind: Kind, collection: str) -> None:
        output = self._like(collection)
        self._shuffle(Shuffle(kind, transform.unique_name, (collection,), output, collection))
        replace_main_input(transform, output)

    def _fuse(self, transform: Any) -> set[int]:
        homes = {home for main in main_inputs(transform) for home in self._homes[main]}
        for home in homes:
            self._stages[home].transforms.append(transform)
        for output in transform.outputs.values():
            self._homes[output] = homes
        return homes

    def _shuffle(self, shuffle: Shuffle) -> None:
        writers = set()
        for position, collection in enumerate(shuffle.inputs):
            for home in self._homes[collection]:
                self._stages[home].writes.append((shuffle, position))
                writers.add(home)
        self._begin(shuffle, shuffle.output, writers)

    def _begin(self, source: Shuffle | None, root: str, needs: set[int]) -> None:
        self._homes[root] = {len(self._stages)}
        self._needs[len(self._stages)] = needs
        self._stages.append(Stage(source, root))

    def _with_ancestors(self, stages: set[int]) -> set[int]:
        found, pending = set(stages), list(stages)
        while pending:
            new = self._needs[pending.pop()] - found
            found |= new
            pending += new
        return found

    def _like(self, collection: str, coder: str | None = None) -> str:
        name = collection_like(collection, self._components)
        if coder:
            self._components.pcollections[name].coder_id = coder
        return name

    def _pair_coder(self, collection: str, second: str) -> str:
        pair = api.Coder(
            spec=api.FunctionSpec(urn=common_urns.coders.KV.urn),
            component_coder_ids=[self._components.pcollections[collection].coder_id, second],
        )
        return str(self._context.add_or_get_coder_id(pair))


_KINDS = {
    GROUP_BY_KEY: Kind.GROUP,
    GROUP_NEIGHBOURS: Kind.GROUP,
    COMBINE_PER_KEY: Kind.COMBINE,
    FANOUT: Kind.COMBINE,
    RESHUFFLE: Kind.SPREAD,
    GROUP_BY_KEY_SORTED: Kind.SORTED,
}


def _check_size(stage: Stage) -> None:
    """A stage's transforms go to the server in one request, with the elements of its `Create`."""
    if messages := {each.unique_name: each.SerializeToString() for each in stage.transforms}:
        largest = max(messages, key=lambda label: len(messages[label]))
        check_sendable(b"".join(messages.values()), f"'{largest}', with the data that it holds,")


def plan(pipeline: Any, options: Any, tasks: int) -> Plan:
    """Takes the pipeline's message apart, for stages of this many tasks."""
    refuse_unbounded(pipeline)
    mark_composites(pipeline.components)
    add_trees(pipeline.components, tasks)
    # Beam keeps a combine whole anyway, and packs none that it is told are the runner's.
    whole = frozenset({*_KINDS, CO_GROUP, COMBINE_VALUES} - {COMBINE_PER_KEY})
    if options.is_compat_version_prior_to("2.65.0"):
        # Then a `Reshuffle` drops panes, as its parts do.
        whole -= {RESHUFFLE}
    else:
        delay_dealing(pipeline.components)
    context, leaves = translations.create_and_optimize_stages(
        pipeline, [translations.pack_combiners], whole
    )
    transforms = list(in_order([leaf.transforms[0] for leaf in leaves]))
    planner = _Planner(context, transforms)
    for transform in transforms:
        planner.add(transform)
    components = api.Components(
        coders=context.components.coders,
        pcollections=context.components.pcollections,
        windowing_strategies=context.components.windowing_strategies,
    )
    stages = planner.stages()
    for stage in stages:
        _check_size(stage)
    return Plan(stages, components, list(filter(is_result, transforms)))
