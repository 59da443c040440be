"""Reads the messages in which Beam describes a pipeline: which transform is which, and which of
them keyfold runs whole, or refuses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from typing import Any

from apache_beam.internal import pickler
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.portability.fn_api_runner import translations
from apache_beam.transforms import PTransform, core, util

from keyfold._consumers import only_reduced
from keyfold.beam._dofns import unwrapped
from keyfold.beam._errors import UnsupportedError
from keyfold.beam._transforms import GROUP_BY_KEY_SORTED

PAR_DO = common_urns.primitives.PAR_DO.urn
FLATTEN = common_urns.primitives.FLATTEN.urn
ASSIGN_WINDOWS = common_urns.primitives.ASSIGN_WINDOWS.urn
COMBINE_VALUES = common_urns.combine_components.COMBINE_GROUPED_VALUES.urn
SPLIT = common_urns.sdf_components.SPLIT_AND_SIZE_RESTRICTIONS.urn
IMPULSE = common_urns.primitives.IMPULSE.urn
GROUP_BY_KEY = common_urns.primitives.GROUP_BY_KEY.urn
COMBINE_PER_KEY = common_urns.composites.COMBINE_PER_KEY.urn
RESHUFFLE = common_urns.composites.RESHUFFLE.urn
CO_GROUP = "keyfold:transform:co_group:v1"
GROUP_NEIGHBOURS = "keyfold:transform:group_neighbours:v1"
FANOUT = "keyfold:transform:combine_with_fanout:v1"

# A larger `DoFn` holds data, and is not worth loading to see whether it only adds up.
_INSPECTED_BYTES = 16 << 10


def main_inputs(transform: Any) -> list[str]:
    sides = translations.side_inputs(transform)
    return [collection for tag, collection in transform.inputs.items() if tag not in sides]


def replace_main_input(transform: Any, collection: str) -> None:
    tag = only(transform.inputs.keys() - translations.side_inputs(transform).keys())
    transform.inputs[tag] = collection


def collection_like(collection: str, components: Any) -> str:
    """Adds one with the same coder and windowing."""
    name: str = translations.unique_name(components.pcollections, collection)
    components.pcollections[name].CopyFrom(components.pcollections[collection])
    return name


def add_transform(label: str, parent: Any, components: Any) -> Any:
    name = translations.unique_name(components.transforms, label)
    parent.subtransforms.append(name)
    components.transforms[name].unique_name = label
    return components.transforms[name]


def load_dofn(payload: Any) -> tuple[core.DoFn, Any, Any]:
    """A `ParDo`'s `DoFn`, with its arguments and keyword arguments."""
    data = core.DoFnInfo.from_runner_api(payload.do_fn, None).serialized_dofn_data()
    dofn, args, kwargs, *_ = pickler.loads(data)
    return dofn, args, kwargs


def is_result(transform: Any) -> bool:
    """Whether it gathers the result of an expression such as `[1, 2] | Map(f)`, in the client."""
    label: str = transform.unique_name
    return label.startswith("_MaterializeValues") and transform.spec.urn == PAR_DO


def only(collections: Iterable[str]) -> str:
    [collection] = collections
    return collection


def is_a(transform: Any, kind: type) -> bool:
    stated = transform.annotations.get("python_type", b"").decode()
    if stated == f"{PTransform.__module__}.PTransform":
        # A `TestPipeline` is rebuilt from its message, and then a composite has only its `str`.
        return bool(transform.spec.payload.startswith(f"<{kind.__name__}(".encode()))
    return bool(stated == f"{kind.__module__}.{kind.__qualname__}")


def parts_of(transform: Any, components: Any) -> list[Any]:
    return [components.transforms[part] for part in transform.subtransforms]


def grouped_input(transform: Any, components: Any) -> str | None:
    """What a composite groups. Beam has given its key a deterministic coder."""
    for part in reversed(parts_of(transform, components)):
        if part.spec.urn in (GROUP_BY_KEY, COMBINE_PER_KEY):
            return only(part.inputs.values())
    return None


def refuse_unbounded(pipeline: Any) -> None:
    components = pipeline.components
    hint = "keyfold runs batch pipelines. Read from files, or from another bounded source."
    for leaf in translations.leaf_transform_stages(pipeline.root_transform_ids, components):
        [transform] = leaf.transforms
        outputs = [components.pcollections[output] for output in transform.outputs.values()]
        if transform.spec.urn == common_urns.primitives.TEST_STREAM.urn:
            raise UnsupportedError(f"TestStream, in '{transform.unique_name}'", hint)
        if any(output.is_bounded == api.IsBounded.UNBOUNDED for output in outputs):
            raise UnsupportedError(f"the unbounded source '{transform.unique_name}'", hint)


def mark_composites(components: Any) -> None:
    """Leaves the URN of a transform that keyfold runs whole on just those that it can."""
    for transform in components.transforms.values():
        spec = transform.spec
        if is_a(transform, util._CoGBKImpl) and grouped_input(transform, components):
            spec.urn = CO_GROUP
        elif is_a(transform, core._CombinePerKeyWithHotKeyFanout):
            _drop_fanout(transform, components)
        elif (spec.urn == COMBINE_VALUES and _has_side_inputs(transform, components)) or (
            spec.urn == GROUP_BY_KEY_SORTED and not grouped_input(transform, components)
        ):
            spec.urn = python_urns.GENERIC_COMPOSITE_TRANSFORM


def _has_side_inputs(transform: Any, components: Any) -> bool:
    return any(translations.side_inputs(part) for part in parts_of(transform, components))


def _drop_fanout(transform: Any, components: Any) -> None:
    """Every combine here spreads a hot key over all tasks, and merges in a tree.

    Beam's own expansion would also assign windows anew, which moves the bounds of sessions.
    """
    last = parts_of(transform, components)[-1]
    if last.spec.urn == COMBINE_PER_KEY:
        payload = api.CombinePayload.FromString(last.spec.payload)
        combine_fn = core.CombineFn.from_runner_api(payload.combine_fn, None)._combine_fn_copy
        payload.combine_fn.CopyFrom(combine_fn.to_runner_api(None))
        transform.spec.urn, transform.spec.payload = FANOUT, payload.SerializeToString()


def reduction(reader: Any) -> str | None:
    """The built-in, such as "sum", that is all that this transform applies to a group."""
    if reader.spec.urn == COMBINE_VALUES:
        message = api.CombinePayload.FromString(reader.spec.payload).combine_fn
        function = getattr(core.CombineFn.from_runner_api(message, None), "_fn", None)
        return only_reduced(function, "values") if function else None
    payload = (
        api.ParDoPayload.FromString(reader.spec.payload) if reader.spec.urn == PAR_DO else None
    )
    if not payload or payload.side_inputs or len(payload.do_fn.payload) > _INSPECTED_BYTES:
        return None
    if payload.do_fn.urn != python_urns.PICKLED_DOFN_INFO:
        return None
    _, function, spreads = unwrapped(load_dofn(payload)[0])
    return only_reduced(function, "key_and_values" if spreads else "pair")


def in_order(transforms: list[Any]) -> Iterator[Any]:
    makers = {made: i for i, t in enumerate(transforms) for made in t.outputs.values()}
    needs = {i: [makers[c] for c in t.inputs.values()] for i, t in enumerate(transforms)}
    return (transforms[i] for i in TopologicalSorter(needs).static_order())


def foreign(transform: Any) -> UnsupportedError:
    return UnsupportedError(
        f"the transform '{transform.unique_name}' ({transform.spec.urn})",
        "keyfold runs transforms that are written in Python, and none from other languages.",
    )
